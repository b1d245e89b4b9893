"""UR Fall's three states over time, scored by frame against its own tables, with folds by video."""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from pyarrow import feather
from sklearn.metrics import f1_score

import kfds

FOLDS, FPS = 5, 30
STATES = {"-1": "upright", "0": "falling", "1": "lying"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("tables", nargs=2)
    parser.add_argument("--clip-seconds", type=float, default=0.4)
    parser.add_argument("--clip-stride", type=float, default=0.1)
    parser.add_argument("--frames", type=int, default=4)
    parser.add_argument("--backbone", default="vit_small_patch14_dinov2.lvd142m")
    parser.add_argument("--image-size", type=int, default=112)
    options = parser.parse_args()
    marked = {}
    for table in options.tables:
        with open(table) as file:
            for name, frame, state, *_ in list(csv.reader(file))[1:]:
                marked.setdefault(f"{name}-cam0.mp4", []).append((int(frame) - 1, STATES[state]))
    pairs = {}  # by video: the true and the predicted state of each marked frame
    with tempfile.TemporaryDirectory() as scratch:
        dataset = build(options, Path(scratch))
        rows = feather.read_table(f"{dataset}/manifest.arrow").to_pylist()
        for fold in range(1, FOLDS + 1):
            run = kfds.train(
                dataset,
                fold=fold,
                backbone=options.backbone,
                image_size=options.image_size,
                out=f"{scratch}/{fold}",
                progress=False,
            )
            names = sorted({row["source"] for row in rows if row["splits"][fold - 1] == "test"})
            videos = [Path(options.root, name) for name in names]
            for name, found in zip(names, kfds.predict(run.path, videos), strict=True):
                pairs[name] = [(state, shown(found, frame / FPS)) for frame, state in marked[name]]
    by_video, states = [np.array(found) for found in pairs.values()], list(STATES.values())

    def scores(videos):
        return f1_score(*np.concatenate(videos).T, labels=states, average=None)

    draws = np.random.default_rng(0).integers(len(by_video), size=(200, len(by_video)))
    means = [scores([by_video[number] for number in draw]).mean() for draw in draws]
    low, high = np.percentile(means, [2.5, 97.5])
    print(dict(zip(states, scores(by_video).round(3).tolist(), strict=True)))
    print(f"macro F1 {scores(by_video).mean():.3f} ({low:.3f} to {high:.3f}), {len(pairs)} videos")


def build(options, scratch):
    (scratch / "states.txt").write_text("".join(f"{n} {name}\n" for n, name in STATES.items()))
    return kfds.build(
        options.tables,
        root=options.root,
        per_video=True,
        columns={"path": "{name}-cam0", "start_frame": "{frame}-1"},
        class_names=scratch / "states.txt",
        clip_seconds=options.clip_seconds,
        clip_stride=options.clip_stride,
        method="uniform",
        frames=options.frames,
        format="jpeg",
        kfold=FOLDS,
        ignore_looks=True,
        out=scratch / "windows",
        progress=False,
    ).path


def shown(prediction, time):
    """The likeliest of the segments that hold this time."""
    held = [s for s in prediction.segments if s.start <= time + 1e-3 < s.end]
    return max(held, key=lambda segment: segment.probability).class_name if held else "none"


if __name__ == "__main__":
    main()
