"""The method query, on videos that are each joined from six MSVD clips: its aim, and its cost."""

import argparse
import json
import os
import random
import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import av
import numpy as np
from timing import as_in_a_worker, cpu_seconds

import kfds
from kfds.selection.query import Query
from kfds.video.opening import VideoFile

FPS, WIDTH, HEIGHT, CLIPS, CAPTIONS = 25, 640, 360, 6, 5


def join(clips, path):
    """Gives the time at which each begins, and the end."""
    edges = [0]
    with av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", FPS, options={"preset": "veryfast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for clip in clips:
            with av.open(str(clip)) as container:
                size = {"width": WIDTH, "height": HEIGHT, "format": "rgb24"}
                pictures = [frame.to_ndarray(**size) for frame in container.decode(video=0)]
            for picture in pictures:
                out.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            edges.append(edges[-1] + len(pictures) / FPS)
        out.mux(stream.encode())
    return edges


def questions(msvd, folder):
    """A row for each of the first captions of every clip."""
    if not (table := folder / "questions.json").exists():
        listed = json.loads((msvd / "testing_label.json").read_text())
        paths = {path.name: path for path in msvd.rglob("*.avi")}
        clips, rows = [clip for clip in listed if clip["id"] in paths], []
        random.Random(2027).shuffle(clips)
        for number in range(len(clips) // CLIPS):
            six = clips[CLIPS * number :][:CLIPS]
            edges = join([paths[clip["id"]] for clip in six], folder / f"{number}.mp4")
            rows += [
                {"path": f"{number}.mp4", "query": text, "answer": edges[place : place + 2]}
                for place, clip in enumerate(six)
                for text in list(dict.fromkeys(map(str.strip, clip["caption"])))[:CAPTIONS]
            ]
        table.write_text(json.dumps(rows))
    return json.loads(table.read_text())


def build(rows, folder, out, **options):
    options = {"method": "query", "frames": 4, "engine": "inline", "progress": False} | options
    return kfds.build(rows, root=folder, out=out, overwrite=True, **options).path


def aim(rows, folder, out, model):
    for cover in 0, 0.25, 0.5, 1:
        data = kfds.Dataset(build(rows, folder, out, params={"model": model, "cover": cover}))
        shares, gaps = [], []
        for row in data.to_arrow().to_pylist():
            (start, end), times = json.loads(row["metadata"])["answer"], np.array(row["timestamps"])
            shares.append(np.mean((times >= start - 1e-6) & (times < end - 1e-6)))
            gaps.append(
                np.diff([0, *times, row["duration_seconds"]]).max() / row["duration_seconds"]
            )
        print(
            f"cover={cover}: {np.mean(shares):.1%} of the picks of {len(shares)} questions are in "
            f"the right clip; the longest gap is {np.mean(gaps):.0%} of the video"
        )


def cost(rows, folder, scratch, model):
    """CPU time on one core, with the model loaded."""
    (method := Query(model=model, text="a")).setup_on(None)
    firsts = list({row["path"]: row for row in rows}.values())
    seconds = list({row["path"]: row for row in reversed(rows)}.values())

    def floor(path):
        with VideoFile(str(path)).open() as video:
            wanted = range(0, len(video.timeline), FPS)
            deque(video.moments(wanted), maxlen=0)
        for start in range(0, len(wanted), 32):
            method.describe(np.zeros((len(wanted[start:][:32]), 224, 224, 3), np.uint8))

    def timed(rows, cache):
        os.environ["KFDS_DATA"] = f"{scratch}/{cache}"
        method.network.of_text.cache_clear()
        return cpu_seconds(partial(build, rows, folder, f"{scratch}/o", params={"model": model}))

    first, later, both = timed(firsts, "a"), timed(seconds, "a"), timed(rows, "b")
    least = sum(cpu_seconds(partial(floor, folder / row["path"])) for row in firsts)
    further = (both - first) / (len(rows) / len(firsts) - 1)
    print(f"a build takes {first / least:.2f} times its network and decoding")
    print(f"a further question: {further / first:.3f} of the first")
    print(f"in a later build: {later / first:.3f}")
    method.network.of_text.cache_clear()
    select = partial(kfds.select, method="query", frames=4)
    first, later = (
        sum(
            cpu_seconds(
                partial(select, folder / r["path"], params={"model": model, "text": r["query"]})
            )
            for r in asked
        )
        for asked in (firsts, seconds)
    )
    print(f"with kfds.select: {later / first:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("msvd", type=Path, help="with the videos and testing_label.json")
    parser.add_argument("joined", type=Path, help="a folder for the joined videos, which are kept")
    parser.add_argument("--model", default=Query.model)
    parser.add_argument("--no-cost", action="store_true")
    options = parser.parse_args()
    as_in_a_worker()
    options.joined.mkdir(exist_ok=True)
    rows = questions(options.msvd, options.joined)
    with tempfile.TemporaryDirectory() as scratch:
        aim(rows, options.joined, f"{scratch}/o", options.model)
        if not options.no_cost:
            cost(rows, options.joined, scratch, options.model)


if __name__ == "__main__":
    main()
