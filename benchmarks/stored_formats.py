"""MP4 against JPEG and the source videos: size, picture quality, building and loading."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import decord
import numpy as np
from peers import decoded, videos_in
from timing import KFDS, PEERS, race, ratio

import kfds
from kfds.common.arrays import centres
from kfds.store.formats.base import Parts

FORMATS = ("mp4", "jpeg")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--frames", help="build with this budget, not with ratio 0.5")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        budget = {"frames": int(options.frames)} if options.frames else {}
        built = {
            name: kfds.build(
                "folder",
                root=options.videos,
                out=f"{scratch}/{name}",
                format=name,
                progress=False,
                **budget,
            ).path
            for name in FORMATS
        }
        for name, path in built.items():
            info = kfds.info(path)
            stored_bytes = info.stored_bytes + (path / "manifest.arrow").stat().st_size
            size = stored_bytes / info.source_bytes
            print(
                f"{name:5} {size:.3f} of the source's size, {decibels(path, options.videos):.2f} dB"
            )
        if options.rounds:
            time_builds(options, Path(scratch, "out"))
        time_loads(options, built)


def decibels(path, videos):
    """Over all stored RGB values, against the decoded source at the stored size."""
    data = kfds.Dataset(path)
    error = 0.0
    count = 0
    for row, sample in zip(data.manifest, data, strict=True):
        stored = dict(zip(row.frame_indices, sample["frames"], strict=True))
        for index, frame in enumerate(decoded(videos / row.source)):
            if index in stored:
                size = {"width": row.width, "height": row.height, "interpolation": "AREA"}
                source = frame.to_ndarray(format="rgb24", threads=1, **size)
                error += np.square(source.astype(np.float32) - stored[index]).sum(dtype=float)
                count += source.size
    return 10 * np.log10(255**2 * count / error)


def time_builds(options, out):
    build = [*KFDS, "build", "folder", "--root", options.videos, "--out", out, "--workers", 2]
    build += ["--frames", options.frames] if options.frames else []
    commands = {name: [*build, "--format", name] for name in FORMATS}
    commands["floor"] = [*PEERS, "mp4_floor", options.videos, out, 2, options.frames or 0]
    seconds = race(commands, out, options.rounds)
    print(f"building mp4: {statistics.median(seconds['mp4']):.1f} s")
    for name in ("floor", "jpeg"):
        print(f"  {ratio(seconds['mp4'], seconds[name])} × {name}'s time")


def time_loads(options, built):
    """Samples of 16 frames, on one core."""

    def with_decord():
        for path in videos_in(options.videos):
            reader = decord.VideoReader(str(path), num_threads=1)
            yield reader.get_batch(centres(len(reader), 16)).asnumpy()

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    ways = {
        "centred": lambda path: kfds.Dataset(path, frames=16),
        "random": lambda path: kfds.Dataset(path, frames=16, sampling="random"),
        "stream": lambda path: kfds.stream(path, frames=16, shuffle=True),
        "size=224": lambda path: kfds.Dataset(path, frames=16, size=224),
    }
    loaders = {(way, name): make(built[name]) for way, make in ways.items() for name in FORMATS}
    seconds = {name: [] for name in ("decord", *loaders)}
    for _ in range(options.rounds or 1):
        for name, loader in ({"decord": with_decord()} | loaders).items():
            started = time.perf_counter()
            count = sum(1 for _ in loader)
            seconds[name].append((time.perf_counter() - started) / count)
    print(f"decord: {1 / statistics.median(seconds['decord']):.1f} samples/s")
    for way, name in loaders:
        times = seconds[way, name]
        line = f"{name:5}{way:9}{1 / statistics.median(times):4.0f}/s"
        line += f"  {ratio(seconds['decord'], times)} × decord's rate"
        print(line + (f"  {ratio(seconds[way, 'jpeg'], times)} × JPEG's" if name == "mp4" else ""))
    for name in FORMATS:
        print(
            f"{name:5}checksums take {share_of_checksums(loaders['centred', name]):.1%} of loading"
        )


def share_of_checksums(data):
    check = Parts.check
    spent = []

    def timed(*arguments):
        started = time.perf_counter()
        check(*arguments)
        spent.append(time.perf_counter() - started)

    Parts.check = timed
    started = time.perf_counter()
    sum(1 for _ in data)
    Parts.check = check
    return sum(spent) / (time.perf_counter() - started)


if __name__ == "__main__":
    main()
