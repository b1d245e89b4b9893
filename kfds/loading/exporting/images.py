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


class ImageWriter:
    """A frame that several clips keep is written once."""

    def __init__(self, manifest: Manifest, folder: Path) -> None:
        self.manifest, self.folder, self.prefixes = manifest, folder, _prefixes(manifest)
        folder.mkdir(exist_ok=True)

    def write(self, row: Row) -> list[str]:
        """Gives the names of its keyframes' files."""
        stems = [f"{self.prefixes[row.source, row.region]}_{t:010.3f}s" for t in row.timestamps]
        if len(set(stems)) < len(stems):  # over a thousand frames a second
            stems = [
                f"{stem}_{index}" for stem, index in zip(stems, row.frame_indices, strict=True)
            ]
        paths = [self.folder / f"{stem}.jpg" for stem in stems]
        if missing := [position for position, path in enumerate(paths) if not path.exists()]:
            jpegs = fetch(self.manifest, row, missing).jpegs()
            for position, jpeg in zip(missing, jpegs, strict=True):
                with drafted(paths[position]) as draft:
                    draft.write_bytes(jpeg)
        return [path.name for path in paths]


def write_images(manifest: Manifest, folder: Path) -> None:
    writer, images = ImageWriter(manifest, folder), dict[str, Image]()
    for row in manifest:
        names = writer.write(row)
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
