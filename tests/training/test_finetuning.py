"""Training the backbone too."""

import pytest
import torch
from helpers.files import contents
from helpers.training import train
from safetensors.torch import load_file

import kfds
from kfds.store.manifest import Manifest
from kfds.training import loop


@pytest.fixture(scope="module")
def tuning(tiny):
    return tiny | {"finetune": True, "image_size": 32, "epochs": 3}


def test_fine_tuning_on_one_tiny_frame_is_refused(grouped, tuning, tmp_path):
    with pytest.raises(kfds.InputError, match="raise --batch-size"):
        train(grouped[0], tmp_path, **tuning | {"steps": 1, "batch_size": 1, "image_size": 32})


def test_fine_tuning_resumes_exactly_and_its_run_stands_alone(
    grouped, videos, tuning, tmp_path, monkeypatch
):
    clean, train_epoch = train(grouped[0], tmp_path / "clean", **tuning), loop.Trainer._train_epoch
    tuned, original = load_file(clean.path / "weights.safetensors"), load_file(tuning["weights"])
    assert not torch.equal(tuned["extractor.model.conv1.0.weight"], original["conv1.0.weight"])

    def interrupted(self, epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_train_epoch", interrupted)
        patch.setattr(loop.Trainer, "_checkpoint_is_due", lambda self: True)
        train(grouped[0], tmp_path / "run", **tuning)
    assert (tmp_path / "run" / "checkpoint.safetensors").exists()
    assert contents(train(grouped[0], tmp_path / "run", **tuning).path) == contents(clean.path)
    assert list(clean.path.glob("backbone*")) == []
    assert kfds.evaluate(clean.path, grouped[0]) == clean.metrics.test
    rows = {row.key: row for row in Manifest(grouped[0])}
    whole = next(
        prediction
        for prediction in clean.metrics.test.predictions
        if not rows[prediction.key].start_frame
    )
    (found,) = kfds.predict(clean.path, videos / rows[whole.key].source)
    assert found.probabilities[whole.predicted] == pytest.approx(whole.probability, abs=5e-3)


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_trains(grouped, tuning, tmp_path, monkeypatch, precision):
    for module in ("finetuning", "loop"):
        monkeypatch.setattr(f"kfds.training.{module}.low_precision", lambda device: precision)
    history = train(grouped[0], tmp_path, **tuning | {"epochs": 1, "steps": 1}).metrics.history
    assert 0 < history[0]["train_loss"] < 5
