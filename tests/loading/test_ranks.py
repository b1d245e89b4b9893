"""A stream divided among the ranks of a distributed run."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from helpers.datasets import keys
from helpers.processes import free_port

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
            assert set(map(len, seen)) == {-(-12 // world_size)} and set(flat) == set(everything)
        else:
            assert flat == everything


DISTRIBUTED = """
import json, sys, torch, kfds
from torch.utils.data import DataLoader

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
stream = kfds.stream(sys.argv[1], "train", shuffle=True, frames=2)
train = DataLoader(stream, 2, num_workers=2, persistent_workers=True)
epochs = []
for epoch in range(2):
    epochs.append([])
    for batch in train:
        model(batch["frames"].float().mean((1, 2, 3))).sum().backward()  # hangs on unequal counts
        epochs[-1] += batch["key"]
print(json.dumps([*epochs, [sample["key"] for sample in kfds.stream(sys.argv[1], "test")]]))
torch.distributed.destroy_process_group()
"""


def printed_by_two_ranks(script, dataset):
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    group["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", script, dataset],
            env=os.environ | group | {"RANK": rank, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": "2"},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        return [json.loads(rank.communicate(timeout=120)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


ACCELERATED = """
import json, sys, torch, kfds
from accelerate import Accelerator
from torch.utils.data import DataLoader

early = kfds.stream(sys.argv[1], frames=1)
accelerator, seen = Accelerator(cpu=True), {}
keys = early.dataset.manifest.column("key")

def numbers(samples):
    return torch.tensor([keys.index(sample["key"]) for sample in samples])

def loader(**options):
    return DataLoader(kfds.stream(sys.argv[1], frames=1, **options), 2, collate_fn=numbers)

for name, batches in {
    "early": lambda: accelerator.prepare(DataLoader(early, 2, collate_fn=numbers)),
    "unsaid": lambda: accelerator.prepare(loader()),
    "prepared": lambda: accelerator.prepare(loader(world_size=1)),
    "shuffled": lambda: accelerator.prepare(loader(world_size=1, shuffle=True)),
    "unprepared": lambda: loader(world_size=accelerator.num_processes),
}.items():
    try:
        seen[name] = torch.cat(list(batches())).tolist()
    except kfds.InputError as error:
        seen[name] = str(error)
print(json.dumps(seen))
"""


def test_accelerate_gets_every_clip_or_is_told_what_to_pass(dataset):
    first, second = printed_by_two_ranks(ACCELERATED, dataset)
    for name in ("early", "unsaid"):
        assert "pass world_size=1" in first[name]
        assert "pass world_size=1" in second[name]
    for name in ("prepared", "shuffled", "unprepared"):
        assert sorted(first[name] + second[name]) == list(range(12))


def test_a_real_two_process_run_on_uneven_shards(videos, tmp_path):
    out = kfds.build("folder", root=videos, out=tmp_path / "o", shard_size=5).path
    assert sorted(Counter(kfds.Dataset(out).manifest.column("shard")).values()) == [3, 4, 5]
    a, b = printed_by_two_ranks(DISTRIBUTED, out)
    for epoch in (0, 1):
        assert len(a[epoch]) == len(b[epoch]) == 5
        assert set(a[epoch] + b[epoch]) == set(keys(kfds.Dataset(out, "train")))
    assert a[0] != a[1] and a[2] + b[2] == keys(kfds.Dataset(out, "test"))


INHERITED = """
import sys, torch, kfds
from torch.utils.data import DataLoader

def rank(number, stream, rendezvous):
    torch.distributed.init_process_group("gloo", rendezvous, rank=number, world_size=2)
    if number:
        torch.distributed.barrier()  # rank 0 has begun its pass by now
    keys = [sample["key"] for sample in DataLoader(stream, None)]
    if not number:
        torch.distributed.barrier()
    sys.stdout.write(" ".join(keys) + "\\n")
    sys.stdout.flush()

if __name__ == "__main__":
    arguments = kfds.stream(sys.argv[1], shuffle=True, frames=1), f"file://{sys.argv[0]}.store"
    torch.multiprocessing.start_processes(rank, arguments, 2, start_method=sys.argv[2])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and names the loopback interface")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_stream_made_before_the_ranks_is_divided_among_them(dataset, tmp_path, start):
    (tmp_path / "script.py").write_text(INHERITED)
    command = [sys.executable, tmp_path / "script.py", dataset, start]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    seen = subprocess.check_output(command, env=loopback, text=True, timeout=120).split()
    assert sorted(seen) == sorted(keys(kfds.Dataset(dataset)))
