"""Whole-process build time on any folder of videos, as ratios against peers in the same run."""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from peers import PEERS as PEER_NAMES
from timing import KFDS, PEERS, measure, race, ratio

DEFAULT_PEERS = ["decode", "floor", "script", "ffmpeg"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("--methods", nargs="+", default=["norm_rows"], help="at default budgets")
    parser.add_argument("--frames", help="build with this budget instead")
    parser.add_argument("--peers", nargs="+", default=DEFAULT_PEERS, choices=PEER_NAMES)
    parser.add_argument("--workers", default="2")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    peers = [name for name in options.peers if name != "ffmpeg" or shutil.which("ffmpeg")]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        build = [*KFDS, "build", "folder", "--root", options.videos, "--out", out]
        build += ["--workers", options.workers, "--format", "jpeg"]  # as the peers write
        build += ["--frames", options.frames] if options.frames else []
        commands = {method: [*build, "--method", method] for method in options.methods}
        peak = measure(commands[options.methods[0]], watch_memory=True).peak_bytes
        commands |= {name: [*PEERS, name, options.videos, out, options.workers] for name in peers}
        seconds = race(commands, out, options.rounds)
    for name, times in seconds.items():
        line = f"{name:16}{statistics.median(times):6.2f} s"
        if name in options.methods:
            for peer in peers:
                if peer in ("decode", "floor"):
                    line += f"   {ratio(times, seconds[peer])} × {peer}'s time"
                else:
                    line += f"   {ratio(seconds[peer], times)} × as fast as {peer}"
        print(line)
    print(f"largest process of {options.methods[0]}: {peak / 1e6:.0f} MB")
    print(f"kfds --help: {min(measure([*KFDS, '--help']).seconds for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
