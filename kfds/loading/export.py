"""A dataset as plain files: frame folders, MMAction2's list files, and JSON Lines."""

import json
from collections import defaultdict
from collections.abc import Iterable

import simplejpeg

from kfds.loading.stored import Stored, fetch, open_stored
from kfds.locations import Place, check_new_folder, local_path
from kfds.text import slug

MP4_FRAME_QUALITY = 95


def export(dataset: Place, out: Place) -> int:
    """Write the files, or continue an interrupted export, and return the number of clips."""
    manifest, folder = open_stored(dataset), local_path("OUT", out)
    marker = folder / f".kfds-exporting-{slug(manifest.header.sha256, 16)}"
    if not marker.exists():
        check_new_folder("OUT", folder)
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    lists = defaultdict(list)
    draft = folder / "clips.jsonl.part"
    with draft.open("w", encoding="utf-8") as lines:
        for row in manifest:
            count = len(row.frame_indices)
            paths = [f"frames/{row.key}/img_{number + 1:05}.jpg" for number in range(count)]
            if not (whole := folder / "frames" / row.key).exists():
                part = whole.with_suffix(".part")
                part.mkdir(parents=True, exist_ok=True)
                for path, jpeg in zip(paths, _jpegs(fetch(manifest, row)), strict=True):
                    (part / path.rpartition("/")[2]).write_bytes(jpeg)
                part.rename(whole)
            entry = {"key": row.key, "label": row.label, "splits": row.splits, "frames": paths}
            print(json.dumps(entry | row.sample_json()), file=lines)
            for fold, split in enumerate(row.splits, 1):
                if split != "unused":
                    lists[f"fold{fold}_{split}"].append(
                        f"frames/{row.key} {len(paths)} {row.label}"
                    )
    lists["classes"] = [" ".join(name.split()) for name in manifest.header.class_names]
    for name, entries in lists.items():
        (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in entries), "utf-8")
    draft.replace(folder / "clips.jsonl")
    marker.unlink()
    return len(manifest)


def _jpegs(stored: Stored) -> Iterable[bytes]:
    if stored.is_mp4:
        return (simplejpeg.encode_jpeg(frame, MP4_FRAME_QUALITY) for frame in stored.pictures())
    return stored.blobs
