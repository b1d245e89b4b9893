"""Both loaders under a DataLoader's workers."""

import pickle

import numpy as np
import pytest
import torch
from helpers.datasets import keys

import kfds


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_dataset_under_a_dataloader_and_distributed_sampler(dataset, context):
    from torch.utils.data import DataLoader, DistributedSampler

    data = kfds.Dataset(dataset, frames=4)
    sampler = DistributedSampler(data, num_replicas=2, rank=1, shuffle=False)
    (batch,) = DataLoader(data, 6, sampler=sampler, num_workers=1, multiprocessing_context=context)
    np.testing.assert_array_equal(
        batch["frames"], [data[index]["frames"] for index in range(1, 12, 2)]
    )
    assert len(pickle.dumps(data)) < 2000


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("workers", "context", "persistent"),
    [
        (0, None, False),
        (5, "fork", False),
        (2, "fork", True),
        (1, "spawn", False),
        (2, "spawn", True),
    ],
)
def test_a_stream_has_a_new_order_each_epoch(dataset, workers, context, persistent):
    from torch.utils.data import DataLoader

    stream = kfds.stream(dataset, "train", shuffle=True, frames=1)
    loader = DataLoader(
        stream,
        None,
        num_workers=workers,
        multiprocessing_context=context,
        persistent_workers=persistent,
    )
    first, second = keys(loader), keys(loader)
    assert first != second
    assert sorted(first) == sorted(second) == sorted(keys(kfds.Dataset(dataset, "train")))
    assert len(loader) == 9
    if context != "spawn":
        stream.set_epoch(0)
        assert keys(loader) == first


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("drop_last", [False, True])
def test_lightning_validates_every_clip_of_a_stream_with_workers(dataset, drop_last):
    import pytorch_lightning as lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.validated = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch):
            return self.weight.sum()

        def validation_step(self, batch):
            self.validated += batch["key"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    def loader(**options):
        clips = kfds.stream(dataset, frames=1)
        return torch.utils.data.DataLoader(
            clips, 4, num_workers=2, collate_fn=kfds.collate, **options
        )

    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, num_sanity_val_steps=0, **quiet)
    trainer.fit(model := Model(), training := loader(drop_last=drop_last), loader())
    assert sorted(model.validated) == sorted(kfds.Dataset(dataset).manifest.column("key"))
    assert len(training) == sum(1 for _ in training)
    assert len(training.dataset) == 12
