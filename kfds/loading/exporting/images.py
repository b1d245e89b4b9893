"""One flat folder of images with a CSV, as labelling tools take them."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kfds.clips.names import without_suffixes
from kfds.common.region import Region
from kfds.common.text import csv_bytes, slug
from kfds.disk.folders import drafted
from kfds.loading.stored import fetch
from kfds.store.manifest import Manifest
from kfds.store.row import Row

HEADER = ("image", "source", "frame", "seconds", "split", "group", "key", "label")


@dataclass
class Image:
    cells: tuple[object, ...]  # but for its name and its labels
    labels: set[int]


def write_images(manifest: Manifest, folder: Path) -> None:
    """A frame that several clips keep is written once, with the labels of all."""
    prefixes, images = _prefixes(manifest), dict[str, Image]()
    for row in manifest:
        names = [
            f"{prefixes[row.source, row.region]}_{time:010.3f}s.jpg" for time in row.timestamps
        ]
        if len(set(names)) < len(names):  # over a thousand frames a second
            names = [
                f"{name[:-4]}_{i}.jpg" for name, i in zip(names, row.frame_indices, strict=True)
            ]
        _write_frames(manifest, row, [folder / name for name in names])
        facts = zip(names, row.frame_indices, row.timestamps, row.all_labels()[2], strict=True)
        for name, index, time, labels in facts:
            cells = row.source, index, round(time, 6), row.splits[0], row.group, row.key
            images.setdefault(name, Image(cells, set())).labels.update(labels)
    classes = manifest.header.class_names
    lines = [
        (name, *image.cells, "; ".join(classes[label] for label in sorted(image.labels)))
        for name, image in sorted(images.items())
    ]
    with drafted(folder / "images.csv") as draft:
        draft.write_bytes(csv_bytes([HEADER, *lines]))


def _prefixes(manifest: Manifest) -> dict[tuple[str, Region | None], str]:
    """Each picture's: its source's path, with a hash where that alone would not tell it apart."""
    pictures = {(row.source, row.region) for row in manifest}
    plain = {picture: slug(without_suffixes(picture[0]), 150) or "video" for picture in pictures}
    counts = Counter(name.lower() for name in plain.values())
    for picture, name in plain.items():
        if counts[name.lower()] > 1:
            plain[picture] += "-" + hashlib.sha256(repr(picture).encode()).hexdigest()[:12]
    return plain


def _write_frames(manifest: Manifest, row: Row, paths: list[Path]) -> None:
    if missing := [position for position, path in enumerate(paths) if not path.exists()]:
        for position, jpeg in zip(missing, fetch(manifest, row, missing).jpegs(), strict=True):
            with drafted(paths[position]) as draft:
                draft.write_bytes(jpeg)
