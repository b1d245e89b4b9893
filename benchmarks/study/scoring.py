"""What the parts of the study share: the backbones, JHMDB's rows, and paired differences."""

import json
import re

from peers import videos_in

import kfds
from kfds.analysis.results import difference_of
from kfds.training.uncertainty import accuracy_interval

BACKBONES = {"weak": "resnet18.a1_in1k", "strong": "vit_small_patch14_dinov2.lvd142m"}
CODES = {"0": "unused", "1": "train", "2": "test"}


def jhmdb_rows(root):
    """With HMDB51's folds. A clip that the lists lack goes with its recording, or to training."""

    def recording(name):
        return name.rsplit("_", 6)[0]

    def identity(name):
        return re.sub(r"[^a-z0-9]", "", name.lower())

    listed = {}
    for path in sorted(root.rglob("*_test_split[123].txt")):
        for name, code in re.findall(r"(\S+)\.avi\s+(\d)", path.read_text(errors="replace")):
            listed.setdefault(name, []).append(CODES[code])
    by_clip = {identity(name): splits for name, splits in listed.items()}  # copies differ in signs
    by_recording = {recording(name): splits for name, splits in listed.items()}
    return [
        {
            "path": str(video.relative_to(root)),
            "label": video.parent.name,
            "group": recording(video.stem),
            "split": listed.get(video.stem)
            or by_clip.get(identity(video.stem))
            or by_recording.get(recording(video.stem), ["train"] * 3),
        }
        for video in sorted(videos_in(root))
    ]


def compare(rows, root, out, backbone, **options):
    """Gives its rows by their cells' names."""
    fixed = {"image_size": 112, "seeds": [0], "quality_clips": 0, "progress": False}
    fixed["whole_frame"] = True  # the model sees all that the methods chose by
    found = kfds.compare(rows, root=root, out=out, backbone=BACKBONES[backbone], **fixed | options)
    return {f"{row.method}-{row.budget.replace(' ', '-')}": row for row in found.rows}


def outcomes(folder, cell):
    """By run and clip: whether it was right, and its group."""
    return {
        (path.parent.name, clip["key"]): (clip["truth"] == clip["predicted"], clip["group"])
        for path in (folder / "runs" / cell).glob("*/metrics.json")
        for clip in json.loads(path.read_text())["test"]["predictions"]
    }


def accuracy(found):
    hits, groups = zip(*found.values(), strict=True)
    low, high = accuracy_interval(hits, groups, len({key for _, key in found}))
    return f"{100 * sum(hits) / len(hits):.1f} ({100 * low:.1f} to {100 * high:.1f})"


def difference(found, baseline):
    paired = difference_of(found, baseline)
    return f"{100 * paired.mean:+.1f} ({100 * paired.low:+.1f} to {100 * paired.high:+.1f})"
