"""A folder of frames for each clip, with MMAction2's list files and JSON Lines."""

import json
from collections import defaultdict
from pathlib import Path

from kfds.disk.folders import drafted
from kfds.loading.stored import fetch
from kfds.store.manifest import Manifest
from kfds.store.row import Row


def write_folders(manifest: Manifest, folder: Path) -> None:
    lists = defaultdict(list)
    with drafted(folder / "clips.jsonl") as draft, draft.open("w", encoding="utf-8") as lines:
        for row in manifest:
            paths = _write_frames(manifest, row, folder)
            entry = {"key": row.key, "label": row.label, "splits": row.splits, "frames": paths}
            print(json.dumps(entry | row.sample_json()), file=lines)
            labels = " ".join(map(str, row.labels or [row.label]))
            for fold, split in zip(manifest.header.fold_numbers, row.splits, strict=True):
                if split != "unused":
                    lists[f"fold{fold}_{split}"].append(f"frames/{row.key} {len(paths)} {labels}")
        lists["classes"] = [" ".join(name.split()) for name in manifest.header.class_names]
        for name, entries in lists.items():
            (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in entries), "utf-8")


def _write_frames(manifest: Manifest, row: Row, folder: Path) -> list[str]:
    """Gives their paths in `folder`."""
    names = [f"img_{number + 1:05}.jpg" for number in range(len(row.frame_indices))]
    clip_folder = folder / "frames" / row.key
    if not clip_folder.exists():
        with drafted(clip_folder) as draft:
            draft.mkdir(parents=True)
            for name, jpeg in zip(names, fetch(manifest, row).jpegs(), strict=True):
                (draft / name).write_bytes(jpeg)
    return [f"frames/{row.key}/{name}" for name in names]
