"""Shots and blank frames, on edits of real clips with cuts, fades, flashes, a title and bars."""

import argparse
import json
import random
import shutil
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import scenedetect
from long_video import decode
from peers import videos_in
from timing import KFDS, as_in_a_worker, cpu_seconds, race, ratio, worker_job

import kfds

FPS, FADE_FRAMES, SHOTS = 25, 12, 12
NEAR_BLACK = 0.1  # of full brightness


def fitted(picture, width, height):
    """Scaled to fill the frame."""
    scale = max(width / picture.shape[1], height / picture.shape[0])
    scaled = cv2.resize(picture, None, fx=scale * 1.001, fy=scale * 1.001)
    top, left = (len(scaled) - height) // 2, (scaled.shape[1] - width) // 2
    return scaled[top : top + height, left : left + width]


def title(width, height):
    card = np.full((height, width, 3), (20, 30, 70), np.uint8)
    place, scale = (width // 4, height // 2), height / 300
    return cv2.putText(card, "Chapter one", place, 0, scale, (255, 255, 255), max(1, height // 150))


def shots_of(clips, rng, width, height):
    """Each as its pictures. Two in a row never come from one clip."""
    yield [title(width, height)] * 40
    for clip in islice(rng.sample(clips, len(clips)) * 2, SHOTS - 1):
        with av.open(str(clip)) as container:
            frames = islice(container.decode(video=0), rng.randrange(40, 120))
            yield [fitted(frame.to_ndarray(format="rgb24"), width, height) for frame in frames]


def make_edit(path, clips, seed, height):
    """Gives the frames between which each change of shot lies, and the frames that are blank."""
    rng, width, bar = random.Random(seed), height * 16 // 9 // 2 * 2, height // 16 * 2 * (seed % 2)
    changes, blank, count, fades_in = [], [], 0, False
    with av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", FPS, options={"preset": "veryfast", "crf": "21"})
        stream.width, stream.height = width, height
        for number, pictures in enumerate(shots_of(clips, rng, width, height - 2 * bar)):
            gains, fades_out = np.ones(len(pictures)), rng.random() < 0.25
            gains[:FADE_FRAMES] = np.linspace(0, 1, FADE_FRAMES) if fades_in else 1
            gains[-FADE_FRAMES:] = np.linspace(1, 0, FADE_FRAMES) if fades_out else 1
            flash = len(pictures) // 2 if number and rng.random() < 0.3 else -9
            if number:
                margin = FADE_FRAMES if fades_in else 1
                changes.append((count - margin, count + margin))
            for place, (picture, gain) in enumerate(zip(pictures, gains, strict=True)):
                lit = cv2.convertScaleAbs(picture, None, gain, 130 * (flash <= place < flash + 2))
                framed = np.pad(lit, ((bar, bar), (0, 0), (0, 0)))
                out.mux(stream.encode(av.VideoFrame.from_ndarray(framed, "rgb24")))
                blank += [count] * bool(number == 0 or gain < NEAR_BLACK)
                count += 1
            fades_in = fades_out
        out.mux(stream.encode())
    return {"changes": changes, "blank": blank}


def f1(found, truths):
    """A change of shot is found once; any further cut near it is a false one."""
    right = sum(
        any(first <= cut <= last for cut in cuts)
        for cuts, truth in zip(found, truths, strict=True)
        for first, last in truth["changes"]
    )
    cuts, changes = sum(map(len, found)), sum(len(truth["changes"]) for truth in truths)
    return f"F1 {2 * right / (cuts + changes):.3f}: {right} of {changes}, {cuts - right} false"


def with_scenedetect(path, *detectors):
    manager = scenedetect.SceneManager()
    for detector in detectors:
        manager.add_detector(detector())
    manager.detect_scenes(scenedetect.open_video(str(path)))
    return [start.frame_num for start, _ in manager.get_scene_list()[1:]]


def judge(paths, truths):
    shots = [kfds.select(path, shots=True, frames=1).shots[1:] for path in paths]
    print("kfds --shots:", f1([[shot.start_frame for shot in found] for found in shots], truths))
    adaptive, fades = scenedetect.AdaptiveDetector, scenedetect.ThresholdDetector
    for detectors in [adaptive], [adaptive, fades]:
        found = [with_scenedetect(path, *detectors) for path in paths]
        print(" + ".join(detector.__name__ for detector in detectors) + ":", f1(found, truths))
    for method, skip in ("norm_rows", None), ("norm_rows", "blank"), ("medoids", None):
        options = {"method": method, "frames": 16, "skip": skip, "crop": "auto"}
        picks = [kfds.select(path, **options).frame_indices for path in paths]
        blank = sum(np.isin(p, t["blank"]).sum() for p, t in zip(picks, truths, strict=True))
        print(f"{method}, skip={skip}: {blank} of {sum(map(len, picks))} picks are blank")


def time_against_peers(paths, scratch):
    job = partial(worker_job, method="uniform", frames=3, shots=True, format="none")
    job(paths[0])  # loads the detectors
    seconds = [[cpu_seconds(partial(run, path)) for path in paths] for run in (job, decode)]
    print(f"--shots takes {ratio(*seconds)} times the CPU time of decoding")
    out, theirs, selecting, building = Path(scratch, "out"), [], [], []
    for path in paths:
        (folder := Path(scratch, path.stem)).mkdir()
        shutil.copy(path, folder)
        ours = ["--shots", "--method", "uniform", "--frames", 3, "--out", out]
        commands = {
            "select": [*KFDS, "select", path, *ours],
            "build": [*KFDS, "build", "folder", "--root", folder, *ours],
            "peer": [sys.executable, "-m", "scenedetect", "-i", path, "save-images", "-o", out],
        }
        found = race(commands, out, 1)
        theirs, selecting = theirs + found["peer"], selecting + found["select"]
        building += found["build"]
    print(
        f"three frames a shot, times as fast as scenedetect save-images: select "
        f"{ratio(theirs, selecting)}, build {ratio(theirs, building)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", help="a folder of videos, each of one shot")
    parser.add_argument("edits", type=Path, help="a folder for the edits, which are kept")
    parser.add_argument("--height", type=int, default=720)
    options = parser.parse_args()
    as_in_a_worker()
    options.edits.mkdir(exist_ok=True)
    paths, truths = [options.edits / f"edit{seed}.mp4" for seed in range(6)], []
    for seed, path in enumerate(paths):
        if not (truth := path.with_suffix(".json")).exists():
            made = make_edit(path, videos_in(options.clips), seed, options.height)
            truth.write_text(json.dumps(made))
        truths.append(json.loads(truth.read_text()))
    judge(paths, truths)
    with tempfile.TemporaryDirectory() as scratch:
        time_against_peers(paths, scratch)


if __name__ == "__main__":
    main()
