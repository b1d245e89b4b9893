"""A generated dataset whose classes come in pairs: the same frames in opposite orders."""

from itertools import chain
from pathlib import Path

import numpy as np

from kfds.clips.clip import Annotation, Clip
from kfds.clips.keys import make_key
from kfds.clips.listing import Listing
from kfds.common.arrays import Pixels
from kfds.sources.finding.files import Files, footage_in
from kfds.sources.recipe import Recipe

PAIRS = (("right", "left"), ("down", "up"), ("grow", "shrink"))
SCENES = {"train": range(1, 11), "val": range(11, 13), "test": range(13, 17)}
WIDTH, HEIGHT = 160, 120


def read(recipe: Recipe, files: Files) -> Listing:
    clips = []
    for class_name in recipe.classes:
        for split, scenes in SCENES.items():
            for scene in scenes:
                name, group = f"{class_name}_{scene:02}", f"scene{scene:02}"
                annotation = Annotation(class_name=class_name, group=group, splits=(split,))
                clips.append(Clip(make_key(name), footage_in(files.video(name), name), annotation))
    return Listing(clips, recipe.classes)


def generate(folder: Path) -> None:
    from kfds.video.converter import SMPTE_170M, to_yuv
    from kfds.video.h264 import Mp4Writer

    for scene in chain(*SCENES.values()):
        for forward, backward in PAIRS:
            frames = _film(scene, forward)
            for class_name, ordered in ((forward, frames), (backward, frames[::-1])):
                path = folder / class_name / f"{class_name}_{scene:02}.mp4"
                path.parent.mkdir(exist_ok=True)
                with path.open("wb") as file:
                    writer = Mp4Writer(
                        file, WIDTH, HEIGHT, {"crf": "20", "preset": "superfast"}, SMPTE_170M
                    )
                    for frame in ordered:
                        writer.add(to_yuv(frame))
                    writer.close()


def _film(scene: int, motion: str) -> list[Pixels]:
    """A ball that rests, moves and rests again, before the scene's backdrop."""
    import cv2

    rng = np.random.default_rng(scene)
    backdrop = cv2.resize(rng.integers(20, 90, (3, 4, 3), np.uint8), (WIDTH, HEIGHT))
    colour = rng.integers(170, 256, 3).tolist()
    x, y = rng.uniform(0.42, 0.58, 2)
    rest = rng.integers(4, 12, 2)
    frames = []
    for progress in np.pad(np.linspace(0, 1, rng.integers(20, 30)), rest, mode="edge"):
        travel = 0.12 + 0.76 * progress
        centre = (
            round(WIDTH * (0.2 + 0.6 * progress if motion == "right" else x)),
            round(HEIGHT * (travel if motion == "down" else y)),
        )
        radius = round(5 + 38 * progress) if motion == "grow" else 15
        frame = cv2.circle(backdrop.copy(), centre, radius, colour, cv2.FILLED, cv2.LINE_AA)
        frames.append(np.asarray(frame, np.uint8))
    return frames
