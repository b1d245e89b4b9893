"""Accuracy on clips that their action fills."""

import random

from matplotlib.figure import Figure
from peers import videos_in
from scoring import BACKBONES, accuracy, compare, difference, jhmdb_rows, outcomes
from siblings import by_list

from kfds.selection.registry import METHODS

COUNTS, RATIOS = (1, 2, 4, 8, 16), (0.2, 0.3, 0.4, 0.5, 0.8)
DISTANCES = ["norm_rows", "norm_cols", "euclidean", "eigen_max"]  # eigen_sum picks as euclidean
PLOTTED = {"uniform": "black", "norm_rows": "C0", "medoids": "C2", "confident": "C3"}


def on_jhmdb(options, backbone, **grid):
    folder = options.out / f"jhmdb-{backbone}"
    return folder, compare(jhmdb_rows(options.jhmdb), options.jhmdb, folder, backbone, **grid)


def print_cells(folder, rows):
    everything = outcomes(folder, "all-every-frame")
    for cell, row in rows.items():
        found, facts = outcomes(folder, cell), []
        if row.method not in ("uniform", "all"):
            uniform = cell.replace(row.method, "uniform")
            facts.append(f"against uniform {difference(found, outcomes(folder, uniform))}")
            if row.coverage > 0:
                facts.append(f"uncovered {(1 - row.coverage) / (1 - rows[uniform].coverage):.2f}")
        if everything and row.method != "all":
            facts.append(f"against all {difference(found, everything)}")
        size = f"{row.bytes_per_clip / 1000:.0f} kB"
        print(f"{folder.name} {cell:26}{size:>8}  {accuracy(found)}", *facts, sep="  ", flush=True)


def frames(options):
    figure = Figure((9, 3.6), layout="constrained")
    by_frames, by_bytes = figure.subplots(1, 2, sharey=True)
    for backbone, line in zip(BACKBONES, (":", "-"), strict=True):
        _, rows = on_jhmdb(options, backbone, methods=["all"], frames=COUNTS)
        folder, more = on_jhmdb(options, backbone, methods=list(PLOTTED), frames=COUNTS[:3])
        print_cells(folder, rows := rows | more)
        for method, colour in PLOTTED.items():
            points = [
                row for row in rows.values() if row.method.replace("all", "uniform") == method
            ]
            scores = [100 * row.accuracy for row in points]
            style = {"color": colour, "linestyle": line, "marker": "o", "markersize": 4}
            label = method if line == "-" else None
            by_frames.plot([row.frames_per_clip for row in points], scores, label=label, **style)
            by_bytes.plot([row.bytes_per_clip / 1000 for row in points], scores, **style)
    for axes, label, ticks in (
        (by_frames, "frames per clip", [*COUNTS, 34]),
        (by_bytes, "kB per clip, as JPEG", [15, 50, 150, 500]),
    ):
        axes.set(xscale="log", xlabel=label, ylim=(0, 80))
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.axhline(100 * rows["all-every-frame"].commonest_class, color="grey", linewidth=0.8)
    by_frames.set_ylabel("test accuracy (%)")
    figure.suptitle("JHMDB. Solid: DINOv2-small. Dotted: ResNet-18. Grey: guessing.", size=10)
    figure.legend(loc="outside right center")
    figure.savefig(options.out / "accuracy.png", dpi=90)


def ratios(options):
    for backbone, methods in ("weak", DISTANCES), ("strong", DISTANCES[:1]):
        print_cells(*on_jhmdb(options, backbone, methods=[*methods, "all"], ratios=RATIOS))


def every_method(options):
    methods = [name for name in METHODS if name != "query"]
    print_cells(*on_jhmdb(options, "weak", methods=methods, frames=[4], quality_clips=32))


def random_split(options):
    """Each fold's splits are dealt anew within each class, without regard to recordings."""
    rows, rng = [row | {"group": ""} for row in jhmdb_rows(options.jhmdb)], random.Random(0)
    for label in sorted({row["label"] for row in rows}):
        members = [row for row in rows if row["label"] == label]
        folds = [
            rng.sample(fold, len(fold)) for fold in zip(*(r["split"] for r in members), strict=True)
        ]
        for row, splits in zip(members, zip(*folds, strict=True), strict=True):
            row["split"] = list(splits)
    for backbone in BACKBONES:
        folder, grid = options.out / f"random-{backbone}", {"methods": ["uniform"], "frames": [4]}
        compare(rows, options.jhmdb, folder, backbone, **grid, columns={"group": ""})
        official, _ = on_jhmdb(options, backbone, **grid)
        scores = (accuracy(outcomes(found, "uniform-4-frames")) for found in (official, folder))
        print("{}: official {}, at random {}".format(backbone, *scores))


def framing(options):
    identify = by_list(options.fights / "videos.txt")
    fights = [
        dict(zip(("path", "label", "group"), (str(video), *identify(video)), strict=True))
        for video in sorted(videos_in(options.fights))
    ]
    sets = {"jhmdb": (jhmdb_rows(options.jhmdb), options.jhmdb), "fights": (fights, options.fights)}
    for name, (rows, root) in sets.items():
        for backbone in BACKBONES:
            found = []
            for suffix in "", "-cropped":
                folder = options.out / f"{name}-{backbone}{suffix}"
                grid = {"methods": ["uniform"], "frames": [4], "whole_frame": not suffix}
                compare(rows, root, folder, backbone, **grid)
                found.append(outcomes(folder, "uniform-4-frames"))
            print(
                f"{name} {backbone}: whole frame {accuracy(found[0])}, against the centre "
                f"{difference(*found)}",
                flush=True,
            )
