"""A stream divided among the ranks of a distributed run."""

import sys
from collections import Counter

import pytest
from helpers import ranks
from helpers.datasets import keys

import kfds


@pytest.mark.parametrize("world_size", [1, 2, 5, 13])
def test_ranks_get_equal_counts_in_training_and_each_clip_once_in_evaluation(dataset, world_size):
    everything = keys(kfds.Dataset(dataset))
    for shuffle in (True, False):
        streams = [
            kfds.stream(dataset, shuffle=shuffle, rank=r, world_size=world_size)
            for r in range(world_size)
        ]
        seen = [keys(stream) for stream in streams]
        assert list(map(len, seen)) == list(map(len, streams))
        flat = [key for rank_keys in seen for key in rank_keys]
        if shuffle:
            assert set(map(len, seen)) == {-(-12 // world_size)}
            assert set(flat) == set(everything)
        else:
            assert flat == everything


def test_accelerate_gets_every_clip_or_is_told_what_to_pass(dataset):
    first, second = ranks.on_two_ranks(ranks.read_under_accelerate, dataset)
    for name in ("early", "unsaid"):
        assert "pass world_size=1" in first[name]
        assert "pass world_size=1" in second[name]
    for name in ("prepared", "shuffled", "unprepared"):
        assert sorted(first[name] + second[name]) == list(range(12))


def test_a_real_two_process_run_on_uneven_shards(videos, tmp_path):
    out = kfds.build("folder", root=videos, out=tmp_path / "o", shard_size=5).path
    assert sorted(Counter(kfds.Dataset(out).manifest.column("shard")).values()) == [3, 4, 5]
    a, b = ranks.on_two_ranks(ranks.train_and_test, out)
    for epoch in (0, 1):
        assert len(a[epoch]) == len(b[epoch]) == 5
        assert set(a[epoch] + b[epoch]) == set(keys(kfds.Dataset(out, "train")))
    assert a[0] != a[1]
    assert a[2] + b[2] == keys(kfds.Dataset(out, "test"))


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and names the loopback interface")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_stream_made_before_the_ranks_is_divided_among_them(dataset, tmp_path, start):
    ranks.in_new_processes(ranks.hand_a_stream_to_two_ranks, [dataset, tmp_path, start], [{}])
    seen = [key for rank in "01" for key in (tmp_path / f"rank{rank}").read_text().split()]
    assert sorted(seen) == sorted(keys(kfds.Dataset(dataset)))
