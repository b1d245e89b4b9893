"""How many of the events marked in golf swings have a keyframe nearby, with folds by player."""

import argparse
import csv
import tempfile
from collections import defaultdict

import numpy as np
from pyarrow import feather

import kfds

FOLDS, NEAR_FRAMES = 5, 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="GolfDB's events, as video,player,event,frame (from 0)")
    parser.add_argument("root")
    parser.add_argument("--methods", nargs="+", default=["uniform", "confident"])
    options = parser.parse_args()
    events = defaultdict(list)
    with open(options.table) as file:
        for row in csv.DictReader(file):
            events[row["video"]].append(int(row["frame"]))
    for method in options.methods:
        near = defaultdict(list)  # by player
        for fold in range(1, FOLDS + 1):
            for row in tested(options, method, fold):
                gaps = abs(np.subtract.outer(events[row["source"]], row["frame_indices"]))
                near[row["group"]] += list(gaps.min(axis=1) <= NEAR_FRAMES)
        hits, counts = np.array([(sum(found), len(found)) for found in near.values()]).T
        draws = np.random.default_rng(0).integers(len(hits), size=(2000, len(hits)))
        low, high = np.percentile(hits[draws].sum(1) / counts[draws].sum(1), [2.5, 97.5])
        share = hits.sum() / counts.sum()
        print(f"{method}: {share:.0%} ({low:.0%} to {high:.0%}) of {counts.sum()} events")


def tested(options, method, fold):
    with tempfile.TemporaryDirectory() as out:
        kfds.build(
            options.table,
            root=options.root,
            per_video=True,
            columns={"label": "event", "group": "player", "start_frame": "frame"},
            kfold=FOLDS,
            fold=fold,
            method=method,
            frames=8,
            scan_fps=30 if method == "confident" else None,
            out=out,
            progress=False,
        )
        rows = feather.read_table(f"{out}/manifest.arrow").to_pylist()
    return [row for row in rows if "test" in row["splits"]]


if __name__ == "__main__":
    main()
