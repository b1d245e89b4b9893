"""Makes up untrimmed videos: each UCF101 clip is hidden among three clips of background.

  OUT/other.jsonl  all classes, with background from UCF11
  OUT/same.jsonl   every second class, with background from UCF101's remaining classes

The folds are UCF101's. The background is divided like the clips, so a test video's background
comes from recordings that no training video has.
"""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
from peers import decoded, videos_in
from siblings import by_name

FPS = 25
WIDTH = 320
HEIGHT = 240
BACKGROUND_CLIPS = 3
FOLDS = 3
GROUPS_PER_FOLD = 7  # the groups after these are never tested
ALSO_IN_UCF101 = "jumping"  # UCF11's trampoline clips would be no background


def encode(source, target):
    """All alike, so that their packets can be joined."""
    with av.open(str(target), "w") as container:
        options = {"crf": "20", "preset": "superfast", "g": str(2 * FPS), "threads": "1"}
        stream = container.add_stream("libx264", FPS, options=options, width=WIDTH, height=HEIGHT)
        for number, frame in enumerate(decoded(source)):
            frame = frame.reformat(WIDTH, HEIGHT, "yuv420p")
            frame.pts = number
            frame.time_base = Fraction(1, FPS)
            frame.pict_type = 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return target


def join(parts, target):
    """Gives the number of the first frame of each part, and of the frame after the last."""
    starts = [0]
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(target), "w") as joined:
        for part in parts:
            with av.open(str(part)) as container:
                video = container.streams.video[0]
                if not joined.streams:
                    joined.add_stream_from_template(video)
                shift = int(Fraction(starts[-1], FPS) / video.time_base)
                for packet in container.demux(video):
                    if not packet.size:
                        continue
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = joined.streams[0]
                    joined.mux(packet)
                starts.append(starts[-1] + video.frames)
    return starts


def testing_fold(clip):
    """From 0; FOLDS if none tests it."""
    return min(FOLDS, (int(by_name(clip)[1][-2:]) - 1) // GROUPS_PER_FOLD)


def make(table, clips, background, fold_of_background, encoded):
    pools = defaultdict(list)
    rng = random.Random(0)
    rows = []
    for clip in background:
        pools[fold_of_background(clip)].append(clip)
    for clip in clips:
        (label, group) = by_name(clip)
        fold = testing_fold(clip)
        parts = rng.sample(pools[fold], BACKGROUND_CLIPS)
        parts.insert(place := rng.randint(0, BACKGROUND_CLIPS), clip)
        path = f"{table.stem}/{clip.stem}.mp4"
        starts = join([encoded[part] for part in parts], table.parent / path)
        splits = ["test" if number == fold else "train" for number in range(FOLDS)]
        row = {"path": path, "label": label, "group": group, "split": splits}
        rows.append(row | {"shown_in": starts[place : place + 2]})
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("ucf101", "ucf11", "out"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    clips = sorted(videos_in(options.ucf101), key=lambda path: path.name)
    others = [clip for clip in videos_in(options.ucf11) if by_name(clip)[0] != ALSO_IN_UCF101]
    recordings = sorted({by_name(clip)[1] for clip in others})
    targets = sorted({by_name(clip)[0] for clip in clips})[::2]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        sources = clips + others
        copies = pool.map(encode, sources, [Path(scratch, f"{clip.stem}.mp4") for clip in sources])
        encoded = dict(zip(sources, copies, strict=True))
        make(
            options.out / "other.jsonl",
            clips,
            others,
            lambda clip: recordings.index(by_name(clip)[1]) % (FOLDS + 1),
            encoded,
        )
        make(
            options.out / "same.jsonl",
            [clip for clip in clips if by_name(clip)[0] in targets],
            [clip for clip in clips if by_name(clip)[0] not in targets],
            testing_fold,
            encoded,
        )


if __name__ == "__main__":
    main()
