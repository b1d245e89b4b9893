"""Resuming a stream in the middle of an epoch."""

from itertools import islice

import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import kfds
from kfds.loading import streaming


def drawn(batches):
    return [(batch["key"], batch["frame_indices"].tolist()) for batch in batches]


@pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")
@pytest.mark.parametrize(("workers", "shuffle"), [(2, True), (0, True), (0, False)])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_resumed_stream_gives_exactly_what_was_left(demo, monkeypatch, workers, shuffle, rank):
    monkeypatch.setattr(streaming, "BUFFER_SAMPLES", 5)

    def loader():
        options = {"frames": 2, "sampling": "random", "rank": rank, "world_size": 2}
        data = kfds.stream(demo, "train", shuffle=shuffle, **options)
        return StatefulDataLoader(data, 4, num_workers=workers, collate_fn=kfds.collate)

    first, batches, states = loader(), [], []
    list(first)
    for batch in first:
        batches.append(batch)
        states.append(first.state_dict())
    ended, following = first.state_dict(), drawn(first)
    for done in (3, len(batches)):
        (again := loader()).load_state_dict(states[done - 1])
        assert drawn(again) == drawn(batches[done:])
        assert drawn(again) == following
    (again := loader()).load_state_dict(ended)
    assert drawn(again) == following


def test_a_resumed_stream_reads_only_what_is_left_and_refuses_anothers_state(demo, monkeypatch):
    first, again = (kfds.stream(demo, shuffle=True, frames=1) for _ in range(2))
    given = {sample["key"] for sample in islice(first, 40)}
    read, fetch = [], streaming.fetch
    monkeypatch.setattr(
        streaming, "fetch", lambda *arguments: read.append(arguments[1].key) or fetch(*arguments)
    )
    again.load_state_dict(first.state_dict())
    assert sorted(sample["key"] for sample in again) == sorted(read)
    assert len(read) == 56
    assert given.intersection(read) == set()
    with pytest.raises(kfds.InputError, match="another rank"):
        kfds.stream(demo, shuffle=True, frames=1, rank=0, world_size=2).load_state_dict(
            first.state_dict()
        )


def test_a_streams_own_state_yields_to_set_epoch_and_is_not_for_plain_workers(dataset):
    first, again = (kfds.stream(dataset, shuffle=True, frames=1) for _ in range(2))
    list(first)
    again.load_state_dict(first.state_dict())
    batches = iter(torch.utils.data.DataLoader(again, num_workers=1, collate_fn=kfds.collate))
    with pytest.raises(kfds.InputError, match="StatefulDataLoader"):
        list(batches)
    batches._shutdown_workers()  # left to the garbage collector, this waits five seconds
    again.set_epoch(1)
    assert [sample["key"] for sample in again] == [sample["key"] for sample in first]
