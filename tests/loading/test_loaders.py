"""Both loaders, and export."""

import json
import os
import pickle
import random
import shutil
import subprocess
import sys
import tracemalloc
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import cv2
import msgpack
import numpy as np
import pytest
import simplejpeg
from conftest import contents, free_port
from hypothesis import given
from hypothesis import strategies as st
from videos import busy, number_on, numbered, psnr, write_video

import kfds
from kfds.common.arrays import parts
from kfds.store.formats import format_named


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def keys(samples):
    return [sample["key"] for sample in samples]


@pytest.fixture(scope="module", params=["jpeg", "mp4"])
def counting(request, tmp_path_factory):
    """One clip that keeps frames 1, 3, ... 39."""
    folder = tmp_path_factory.mktemp("counting")
    write_video(folder / "in" / "v.mp4", numbered(40))
    return kfds.build(
        "folder", root=folder / "in", out=folder / "o", method="uniform", format=request.param
    ).path


def test_frames_come_one_from_each_equal_part(counting):
    def shown(**options):
        sample = kfds.Dataset(counting, **options)[0]
        assert [number_on(frame) for frame in sample["frames"]] == sample["frame_indices"].tolist()
        assert sample["timestamps"] == pytest.approx(sample["frame_indices"] / 25)
        return sample["frame_indices"].tolist()

    assert shown() == list(range(1, 40, 2))
    assert shown(frames=4) == [5, 15, 25, 35]
    assert shown(frames=40) == sorted(shown() * 2)
    random.seed(0)
    draws = np.array([shown(frames=4, sampling="random") for _ in range(40)])
    assert (draws // 10 == range(4)).all() and len(np.unique(draws)) == 20
    assert same(next(iter(kfds.stream(counting, frames=3))), kfds.Dataset(counting, frames=3)[0])


@given(st.integers(1, 60), st.integers(1, 60))
def test_parts_are_ordered_and_cover_the_clip(length, count):
    flat = [index for part in parts(length, count) for index in part]
    assert all(parts(length, count)) and flat == sorted(flat) and set(flat) == set(range(length))


@given(st.lists(st.sampled_from([1, 255, 256, 65535, 65536]), min_size=1, max_size=20))
def test_byte_ranges_follow_msgpack(sizes):
    blobs = [bytes([number]) * size for number, size in enumerate(sizes)]
    member = msgpack.packb(blobs)
    row = SimpleNamespace(frame_sizes=sizes, checksums=None, size=len(member))
    extents = format_named("jpeg").extents(row, range(len(sizes)))
    assert [member[start:stop] for start, stop, _ in extents] == blobs


@pytest.mark.parametrize("size", [16, 100, 300])
def test_size_scales_and_centre_crops(tmp_path, size):
    frames = busy(2, 120, 200)
    write_video(tmp_path / "in" / "v.mp4", frames)
    out = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o").path
    sample = kfds.Dataset(out, size=size, transform=lambda frames: frames[0])[0]
    expected = cv2.resize(frames[0, :, 40:160], (size, size), interpolation=cv2.INTER_AREA)
    assert psnr(sample["frames"], expected) > 22


def test_only_the_returned_frames_are_decoded(jpeg_dataset, monkeypatch):
    calls, decode = [], simplejpeg.decode_jpeg
    monkeypatch.setattr(
        simplejpeg, "decode_jpeg", lambda *a, **k: calls.append(1) or decode(*a, **k)
    )
    assert len(kfds.Dataset(jpeg_dataset, frames=3)[-1]["frames"]) == len(calls) == 3


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"split": "tset"}, "train, val"),
        ({"fold": 2}, "1 to 1"),
        ({"frames": 0}, "at least 1"),
        ({"sampling": "x"}, "random"),
    ],
)
def test_wrong_arguments_say_what_is_allowed(dataset, options, allowed):
    with pytest.raises(kfds.InputError, match=allowed):
        kfds.Dataset(dataset, **options)


def test_collate_pads_in_time(dataset):
    samples = list(kfds.Dataset(dataset, "test"))
    batch = kfds.collate(samples)
    assert batch["key"] == keys(samples) and batch["frames"].shape == (3, 22, 48, 64, 3)
    for frames, length, sample in zip(batch["frames"], batch["lengths"], samples, strict=True):
        assert np.array_equal(frames[:length], sample["frames"]) and not frames[length:].any()


def test_loading_needs_no_torch(dataset):
    script = (
        "import sys; sys.modules['torch'] = None; import kfds\n"
        f"path = {str(dataset)!r}\n"
        "batch = kfds.collate([*kfds.stream(path, shuffle=True), kfds.Dataset(path)[0]])\n"
        "print(type(batch['frames']).__name__, len(batch['key']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "ndarray 13\n"


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_dataset_under_a_dataloader_and_distributed_sampler(dataset, context):
    from torch.utils.data import DataLoader, DistributedSampler

    data = kfds.Dataset(dataset, frames=4)
    sampler = DistributedSampler(data, num_replicas=2, rank=1, shuffle=False)
    (batch,) = DataLoader(data, 6, sampler=sampler, num_workers=1, multiprocessing_context=context)
    assert np.array_equal(batch["frames"], [data[index]["frames"] for index in range(1, 12, 2)])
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
    assert first != second and sorted(first) == sorted(second) == sorted(
        keys(kfds.Dataset(dataset, "train"))
    )
    assert len(loader) == 9
    if context != "spawn":
        stream.set_epoch(0)
        assert keys(loader) == first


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
        flat = [key for own in seen for key in own]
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


def test_both_loaders_read_from_s3_and_dataset_fetches_little(s3, dataset, monkeypatch):
    from torch.utils.data import DataLoader

    s3.put(f"{dataset}/", "bucket/loading", recursive=True)
    local = kfds.Dataset(dataset, frames=2)
    assert all(map(same, kfds.stream("s3://bucket/loading", frames=2), local))
    remote, fetched, call = kfds.Dataset("s3://bucket/loading", frames=2), [], type(s3)._call_s3

    async def counted(self, method, *arguments, **options):
        reply = await call(self, method, *arguments, **options)
        fetched.append(reply["ContentLength"] if method == "get_object" else 0)
        return reply

    monkeypatch.setattr(type(s3), "_call_s3", counted)
    assert same(remote[0], local[0])
    assert len(fetched) == 1 and 0 < fetched[0] < remote.manifest[0].size
    forked = DataLoader(remote, None, num_workers=1, multiprocessing_context="fork", timeout=60)
    assert keys(forked) == keys(local)


@pytest.mark.parametrize("loader", [kfds.Dataset, kfds.stream])
def test_a_dataset_that_changes_under_a_reader_is_an_error(dataset, demo, tmp_path, loader):
    out = shutil.copytree(dataset, tmp_path / "o")
    data = loader(out, "train")
    for_a_worker = pickle.dumps(data)
    os.utime(out / "manifest.arrow", (1, 1))  # which changes nothing
    assert keys(data) == keys(pickle.loads(for_a_worker))
    shutil.rmtree(out)
    shutil.copytree(demo, out)
    for read in (lambda: keys(data), lambda: pickle.loads(for_a_worker)):
        with pytest.raises(kfds.InputError, match="changed since it was opened"):
            read()


def test_an_interrupted_export_continues(dataset, cli, tmp_path, monkeypatch):
    assert cli("export", dataset, "clean").status == 0
    written, write = [], Path.write_bytes

    def interrupted(path, data):
        written.append(path)
        if len(written) == 30:
            raise KeyboardInterrupt
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    assert "continues" in cli("export", dataset, "o").err
    assert cli("export", dataset, "o").status == 0 and written.count(written[0]) == 1
    assert contents(tmp_path / "o") == contents(tmp_path / "clean")


def test_export_holds_one_frame_of_an_mp4_at_a_time(tmp_path, cli, monkeypatch):
    write_video(tmp_path / "in" / "v.mp4", busy(200, 96, 128))
    kfds.build("folder", root="in", out="o", method="all", format="mp4", workers=1)
    peaks = []
    for out in ("imports", "files"):
        tracemalloc.start()
        assert cli("export", "o", out).status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 200 * 96 * 128 * 3 / 4


def test_export(counting, dataset, cli, tmp_path):
    assert cli("export", counting, "one").status == 0
    (entry,) = map(json.loads, (tmp_path / "one" / "clips.jsonl").read_text().splitlines())
    assert [number_on(cv2.imread(f"one/{path}")) for path in entry["frames"]] == entry[
        "frame_indices"
    ]
    assert cli("export", dataset, "one").status == 2 and cli("export", dataset, "all").status == 0
    lines = (tmp_path / "all" / "fold1_test.txt").read_text().splitlines()
    for line, sample in zip(lines, kfds.Dataset(dataset, "test"), strict=True):
        folder, count, label = line.split()
        assert (int(count), int(label)) == (len(sample["frames"]), sample["label"])
        assert sorted(os.listdir(f"all/{folder}")) == [
            f"img_{n + 1:05}.jpg" for n in range(int(count))
        ]
