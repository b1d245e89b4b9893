"""The study of docs/results.md: its comparisons, its tables and its plot.

Every step is kept in OUT, so the same command continues.
"""

import argparse
import csv
import json
import logging
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from peers import videos_in
from siblings import by_list, by_name

import kfds
from kfds.analysis.results import difference_of
from kfds.store.manifest import Manifest

TITLES = {
    "other": "Untrimmed, background from UCF11",
    "same": "Untrimmed, background from UCF101",
    "ucf101": "UCF101",
    "ucf11": "UCF11",
    "fights": "Fights",
}
FEW = (1, 2, 4)
MANY = 16
PAPERS = ["norm_cols", "euclidean", "eigen_max", "eigen_sum", "action_template", "optical_flow"]
TRAINING = {"backbone": "resnet18.a1_in1k", "image_size": 112, "seeds": [0], "quality_clips": 0}


def table_of(videos, identify, path):
    with open(path, "w", newline="") as file:
        rows = [(video.relative_to(videos), *identify(video)) for video in videos_in(videos)]
        csv.writer(file).writerows([("path", "label", "group"), *rows])
    return {"recipe": path, "root": videos}


def source_of(name, options):
    if name == "ucf101":
        return {"recipe": name, "root": options.ucf101, "partial": True}
    if name == "ucf11":
        return table_of(options.ucf11, by_name, options.out / "ucf11.csv")
    if name == "fights":
        recordings = by_list(options.fights / "videos.txt")
        return table_of(options.fights, recordings, options.out / "fights.csv")
    return {"recipe": options.untrimmed / f"{name}.jsonl"}


def grids_of(name):
    grids = [{"methods": ["uniform"], "frames": [MANY]}, {"methods": ["confident"], "frames": FEW}]
    if name in ("other", "same"):  # these look at every frame, which is slow here
        return [*grids, {"methods": ["norm_rows", "motion"], "frames": [4]}]
    grids.append({"methods": ["norm_rows", "medoids"], "frames": FEW})
    if name == "ucf101":
        methods = ["confident", "norm_rows", *PAPERS, "motion", "medoids", "fps", "random"]
        grids.append({"methods": methods, "frames": [4], "quality_clips": 64})
    return grids


def outcomes(folder, cell):
    """By run and clip: whether it was right, and its group."""
    return {
        (path.parent.name, clip["key"]): (clip["truth"] == clip["predicted"], clip["group"])
        for path in (folder / "runs" / cell).glob("*/metrics.json")
        for clip in json.loads(path.read_text())["test"]["predictions"]
    }


def difference(folder, cell, baseline):
    found = difference_of(outcomes(folder, cell), outcomes(folder, baseline))
    return f"{100 * found.mean:+.1f} ({100 * found.low:+.1f} to {100 * found.high:+.1f})"


def share_in_action(folder, cell):
    """Of the test clips' keyframes in a made-up video."""
    inside = []
    for dataset in (folder / "datasets").glob(f"{cell}*"):
        for row in Manifest(dataset):
            if "test" in row.splits:
                start, stop = row.parsed_metadata()["shown_in"]
                inside += [start <= index < stop for index in row.frame_indices]
    return np.mean(inside)


def print_table(name, folder, rows):
    tested = outcomes(folder, f"uniform-{MANY}-frames").values()
    print(f"\n{TITLES[name]}: {len(tested)} test clips of {len({g for _, g in tested})} groups")
    for (method, count), row in sorted(rows.items()):
        cell = f"{method}-{count}-frames"
        uncovered = (1 - row.coverage) / (1 - rows["uniform", count].coverage)
        facts = [
            f"{method:16}{count:3} frames {row.bytes_per_clip / 1000:4.0f} kB",
            f"{100 * row.accuracy:.1f}",
        ]
        for frames in sorted({count, 4, MANY}):
            if (method, count) != ("uniform", frames):
                against = difference(folder, cell, f"uniform-{frames}-frames")
                facts.append(f"against uniform at {frames}: {against}")
        if not np.isnan(row.p_value):
            facts.append(f"p {row.p_value:.2g}")
        if not np.isnan(uncovered):
            facts.append(f"uncovered {uncovered:.2f}")
        if name in ("other", "same"):
            facts.append(f"in the action {share_in_action(folder, cell):.0%}")
        print("  ".join(facts))


def plot(results, path):
    figure = Figure((2.6 * len(results), 5.6), layout="constrained")
    axes = figure.subplots(2, len(results), sharey="col", squeeze=False)
    colours = {"uniform": "black", "confident": "C3", "norm_rows": "C0", "medoids": "C2"}
    for (by_frames, by_bytes), (name, rows) in zip(axes.T, results.items(), strict=True):
        for method, colour in colours.items():
            points = [row for (chosen, _), row in sorted(rows.items()) if chosen == method]
            accuracies = [100 * row.accuracy for row in points]
            style = {"color": colour, "marker": "o", "markersize": 4, "label": method}
            by_frames.plot([row.frames_per_clip for row in points], accuracies, **style)
            by_bytes.plot([row.bytes_per_clip / 1000 for row in points], accuracies, **style)
        by_frames.set_title(TITLES[name].replace(", ", ",\n"), size=10)
        for panel, label, ticks in (
            (by_frames, "frames per clip", [*FEW, MANY]),
            (by_bytes, "kB per clip, as JPEG", [15, 50, 200]),
        ):
            panel.set(xscale="log", xlabel=label, ylim=(0, 100))
            panel.set_xticks(ticks, map(str, ticks))
            panel.minorticks_off()
            panel.grid(axis="y", alpha=0.3)
    figure.supylabel("test accuracy (%)", size=10)
    axes[0, 0].legend(loc="upper left", fontsize=8)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("ucf101", "ucf11", "fights"):
        parser.add_argument(name, type=Path, help="its videos")
    parser.add_argument("untrimmed", type=Path, help="what untrimmed.py wrote")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    results = {}
    logging.basicConfig(level="INFO", format="%(asctime)s %(message)s")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        folder = options.out / name
        rows = results.setdefault(name, {})
        common = source_of(name, options) | TRAINING | {"out": folder, "workers": options.workers}
        for grid in grids_of(name):
            for row in kfds.compare(**common | grid).rows:
                rows[row.method, int(row.budget.split()[0])] = row
        print_table(name, folder, rows)
    plot(results, options.out / "accuracy.png")


if __name__ == "__main__":
    main()
