"""16-frame samples on one core: kfds against decord reading the source videos."""

import argparse
import os
import statistics
import tempfile
import time

import decord
import numpy as np
from peers import videos_in
from timing import ratio

import kfds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    videos = videos_in(options.videos)

    def with_decord():
        for path in videos:
            reader = decord.VideoReader(str(path), num_threads=1)
            yield reader.get_batch(((np.arange(16) + 0.5) * len(reader) / 16).astype(int)).asnumpy()

    with tempfile.TemporaryDirectory() as scratch:
        jpeg, mp4 = (
            kfds.build("folder", root=options.videos, out=f"{scratch}/{name}", format=name).path
            for name in ("jpeg", "mp4")
        )
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        loaders = {
            "decord": with_decord,
            "Dataset": lambda: kfds.Dataset(jpeg, frames=16),
            "stream": lambda: kfds.stream(jpeg, frames=16, shuffle=True),
            "Dataset, size=224": lambda: kfds.Dataset(jpeg, frames=16, size=224),
            "Dataset, mp4": lambda: kfds.Dataset(mp4, frames=16),
        }
        seconds = {name: [] for name in loaders}
        for _ in range(options.rounds):
            for name, make in loaders.items():
                loader, started = make(), time.perf_counter()
                count = sum(1 for _ in loader)
                seconds[name].append((time.perf_counter() - started) / count)
    for name, times in seconds.items():
        speed = f"{1 / statistics.median(times):4.0f} samples/s"
        print(f"{name:20}{speed}   {ratio(seconds['decord'], times)} × as fast as decord")


if __name__ == "__main__":
    main()
