"""Where each method's picks fall, in real videos whose moments people have marked."""

import csv
from collections import defaultdict

import numpy as np
from peers import videos_in
from scoring import BACKBONES, accuracy, compare, difference, outcomes

import kfds
from kfds.selection.registry import METHODS
from kfds.store.manifest import Manifest

FOLDS, NEAR_FRAMES = 5, 2
COLOUR_HALF = "320,0,320,240"
COMPARED = [name for name in METHODS if name not in ("all", "eigen_sum")]  # that picks as euclidean


def read(table):
    with open(table) as file:
        return list(csv.DictReader(file))


def tested(rows, out, method, count, text, **options):
    """Every clip's row, from a fold that tests it."""
    options |= {"method": method, "kfold": FOLDS, "format": "none", "progress": False}
    options |= {"min_frames": count, "max_frames": count} if method == "fps" else {"frames": count}
    options |= {"params": {"text": text}} if method == "query" else {}
    found = []
    for fold in range(1, FOLDS + 1) if method == "confident" else [None]:
        built = kfds.build(rows, out=out / f"{method}-{fold}", fold=fold, **options)
        found += [row for row in Manifest(built.path) if "test" in row.splits]
    return found


def share(rows, flags_of):
    """With a bootstrap interval over groups."""
    by_group = defaultdict(list)
    for row in rows:
        by_group[row.group] += list(flags_of(row))
    hits, counts = np.array([(sum(flags), len(flags)) for flags in by_group.values()]).T
    draws = np.random.default_rng(0).integers(len(hits), size=(2000, len(hits)))
    low, high = 100 * np.percentile(hits[draws].sum(1) / counts[draws].sum(1), [2.5, 97.5])
    return f"{hits.sum() / counts.sum():.0%} ({low:.0f} to {high:.0f})"


def golf(options):
    events = defaultdict(list)
    for row in read(options.golf_events):
        events[row["video"]].append(int(row["frame"]))

    def in_swing(row):
        return [min(events[row.source]) <= i <= max(events[row.source]) for i in row.frame_indices]

    def with_a_pick(row):
        gaps = abs(np.subtract.outer(events[row.source], row.frame_indices))
        return gaps.min(axis=1) <= NEAR_FRAMES

    columns = {"label": "event", "group": "player", "start_frame": "frame"}
    for method in COMPARED:
        rate = {"confident": 30, "query": 6}.get(method)
        given = {"root": options.golf, "per_video": True, "columns": columns, "scan_fps": rate}
        text = "a golfer in mid-swing, with the club in the air"
        rows = tested(options.golf_events, options.out / "golf", method, 8, text, **given)
        print(
            f"{method:16} in the swing {share(rows, in_swing)}  events {share(rows, with_a_pick)}"
        )


def falls(options):
    """The methods know only whether a clip has a fall, and not when."""
    falling = defaultdict(set)
    for row in read(options.fall_states):
        if row["label"] == "0":
            falling[f"{row['name']}-cam0.mp4"].add(int(row["frame"]) - 1)
    names = sorted(video.name for video in videos_in(options.falls))
    clips = [{"path": name, "label": name.partition("-")[0], "group": name[:-4]} for name in names]

    def while_falling(row):
        return [index in falling[row.source] for index in row.frame_indices]

    for method in COMPARED:
        rate = 6 if method in ("confident", "query") else None
        given = {"root": options.falls, "crop": COLOUR_HALF, "scan_fps": rate}
        rows = tested(clips, options.out / "falls", method, 2, "a person falling down", **given)
        of_falls = [row for row in rows if row.class_name == "fall"]
        print(f"{method:16} while falling {share(of_falls, while_falling)}", flush=True)
    for backbone in BACKBONES:
        folder = options.out / f"falls-{backbone}"
        given = {"crop": COLOUR_HALF, "scan_fps": 6, "kfold": FOLDS}
        compare(clips, options.falls, folder, backbone, methods=["uniform"], frames=[16], **given)
        compare(clips, options.falls, folder, backbone, methods=["confident"], frames=[2], **given)
        few, many, sure = (
            outcomes(folder, f"{cell}-frames")
            for cell in ("uniform-2", "uniform-16", "confident-2")
        )
        print(
            f"{backbone}: uniform at 2 {accuracy(few)}, at 16 {accuracy(many)}; confident at 2 "
            f"{accuracy(sure)}, against uniform at 2 {difference(sure, few)}"
        )
