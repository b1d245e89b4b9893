"""The study of docs/results.md. Every step is kept in OUT, so the same command continues."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # the other benchmarks' helpers

import moments
import motion
import trimmed

PARTS = {
    "framing": trimmed.framing,
    "frames": trimmed.frames,
    "motion": motion.heads,
    "golf": moments.golf,
    "falls": moments.falls,
    "ratios": trimmed.ratios,
    "random": trimmed.random_split,
    "methods": trimmed.every_method,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, holds in {
        "jhmdb": "its videos, and HMDB51's lists",
        "fights": "its videos, and videos.txt",
        "golf": "GolfDB's swings",
        "golf_events": "a table of video,player,event,frame (from 0)",
        "falls": "UR Fall's videos of the first camera",
        "fall_states": "its urfall-cam0-falls.csv",
        "out": "a folder for all that is built and trained",
    }.items():
        parser.add_argument(name, type=Path, help=holds)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        print(f"\n== {name}", flush=True)
        PARTS[name](options)


if __name__ == "__main__":
    main()
