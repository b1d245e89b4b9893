"""`predict` with a run on windows, against the decoding and the network that it needs."""

import argparse
import tempfile
import time
from collections import deque

import torch
from timing import KFDS, looped, measure

import kfds
from kfds.common.threads import available_cores
from kfds.training.run import RunFolder
from kfds.training.train import open_features
from kfds.video.opening import VideoFile


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("clip", help="is repeated by a stream copy")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--memory", action="store_true", help="also for a sixth of that")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        video = looped(options.clip, f"{scratch}/long.mp4", 60 * options.minutes)
        [found] = kfds.predict(options.run, video, progress=False)
        decoding = seconds_to_decode(video, set(found.frame_indices))
        network = seconds_in_network(RunFolder(options.run), len(found.frame_indices))
        print(
            f"predict {found.seconds:.1f} s; decoding {decoding:.1f} s; network {network:.1f} s; "
            f"ratio {found.seconds / (decoding + network):.2f}"
        )
        if options.memory:
            short = looped(options.clip, f"{scratch}/short.mp4", 10 * options.minutes)
            for path in short, video:
                peak = measure([*KFDS, "predict", options.run, path], watch_memory=True).peak_bytes
                print(f"{path.rpartition('/')[2]}: {peak / 1e6:.0f} MB")


def seconds_to_decode(video, wanted):
    """Only the frames that the wanted ones need, on every core."""
    started = time.perf_counter()
    with VideoFile(video, cores=available_cores()).open() as opened:
        deque(opened.moments(wanted), maxlen=0)
    return time.perf_counter() - started


def seconds_in_network(run, frames):
    """Each distinct keyframe once, from memory."""
    features = open_features(run.settings().config, run.backbone_file(), "cpu")
    side, extractor = features.backbone.image_size, features.extractor
    batch = torch.randint(256, (features.batch_size, side, side, 3), dtype=torch.uint8)
    started = time.perf_counter()
    for _ in range(0, frames, len(batch)):
        extractor.frozen(batch)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
