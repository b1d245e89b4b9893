"""A dataset as plain files: frame folders, MMAction2's list files, and JSON Lines."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import simplejpeg

from kfds.loading.stored import Stored, fetch, open_stored
from kfds.locations import Place, check_new_folder

MP4_FRAME_QUALITY = 95


def export(dataset: Place, out: Place) -> int:
    """Write the files, and return the number of clips."""
    manifest, folder = open_stored(dataset), Path(out)
    check_new_folder("OUT", folder)
    folder.mkdir(parents=True, exist_ok=True)
    lists = defaultdict(list)
    draft = folder / "clips.jsonl.part"
    with draft.open("w", encoding="utf-8") as lines:
        for row in manifest:
            (folder / "frames" / row.key).mkdir(parents=True)
            paths = []
            for number, jpeg in enumerate(_jpegs(fetch(manifest, row)), 1):
                paths.append(f"frames/{row.key}/img_{number:05}.jpg")
                (folder / paths[-1]).write_bytes(jpeg)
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
    draft.rename(folder / "clips.jsonl")
    return len(manifest)


def _jpegs(stored: Stored) -> Iterable[bytes]:
    if stored.is_mp4:
        return (simplejpeg.encode_jpeg(frame, MP4_FRAME_QUALITY) for frame in stored.decode())
    return stored.blobs
