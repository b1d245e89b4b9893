"""Every way in, on a folder of videos, to find the worst gap. Needs the extra `train`.

Times are wall-clock on two cores, through Python; a command adds its start-up, which is given too.
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import decord
import numpy as np
from peers import decoded, videos_in
from timing import KFDS, PEERS, measure

import kfds
from kfds.common.arrays import centres
from kfds.selection.registry import METHODS


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def show(name, kfds_time, peer=None):
    against = ""
    if peer:
        peer_name, peer_time = peer
        against = f"{kfds_time / peer_time:6.2f} × the time of {peer_name}"
    print(f"{name:28}{kfds_time:7.2f} s{against}", flush=True)


def builds(root, scratch):
    def peer(name):
        shutil.rmtree(scratch / "peer", ignore_errors=True)
        return name, measure([*PEERS, name, root, scratch / "peer", 2]).seconds

    def build(name, **options):
        return seconds(lambda: kfds.build(root=root, out=scratch / name, progress=False, **options))

    decoding = peer("decode")
    for method in (name for name in METHODS if name not in ("confident", "query")):
        budget = {} if method in ("fps", "all") else {"frames": 16}
        show(f"build {method}", build(method, recipe="folder", method=method, **budget), decoding)
    show("build, half as JPEG", build("jpeg", recipe="folder", format="jpeg"), peer("script"))
    show("replay of norm_rows", build("replay", from_manifest=scratch / "norm_rows"), decoding)


def single_videos(videos):
    def each(function):
        return seconds(lambda: [function(str(video)) for video in videos])

    def with_decord(path):
        reader = decord.VideoReader(path, num_threads=2)
        reader.get_batch(centres(len(reader), 16)).asnumpy()

    kfds_time = each(lambda path: kfds.select(path, method="uniform", frames=16).frames)
    show("select uniform, with frames", kfds_time, ("decord", each(with_decord)))
    scenes = None
    if find_spec("scenedetect"):
        from scenedetect import ContentDetector, detect

        scenes = "PySceneDetect", each(lambda path: detect(path, ContentDetector()))
    show("select norm_rows", each(partial(kfds.select, frames=16)), scenes)
    frames = np.stack([frame.to_ndarray(format="rgb24") for frame in decoded(videos[0])][:150])
    show(
        f"select_frames, {len(frames)} frames",
        seconds(lambda: kfds.select_frames(frames, frames=16)),
    )
    return "decord on the source", each(with_decord)


def datasets(root, videos, scratch, loading):
    built = scratch / "norm_rows"
    show("Dataset", seconds(lambda: list(map(len, kfds.Dataset(built)))), loading)
    stream = kfds.stream(built)
    show("stream", seconds(lambda: list(map(len, stream))), loading)
    show("export", seconds(lambda: kfds.export(built, scratch / "files")))
    show("verify", seconds(lambda: kfds.verify(built)))
    show("report", seconds(lambda: kfds.report(built)))
    show("report --root", seconds(lambda: kfds.report(built, root=root)))
    demo = kfds.build("demo", out=scratch / "demo", frames=16, limit=12, progress=False).path
    model = {"backbone": "resnet18.a1_in1k", "image_size": 112, "progress": False}
    run = kfds.train(demo, out=scratch / "run", **model).path
    show("predict", sum(found.seconds for found in kfds.predict(run, videos)))
    show("start-up of kfds info", measure([*KFDS, "info", built]).seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("--clips", type=int, default=24, help="how many of them to take")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        found = videos_in(options.videos)
        (root := scratch / "in").mkdir()
        for video in found[:: max(1, len(found) // options.clips)][: options.clips]:
            (root / video.name).symlink_to(video.resolve())
        builds(root, scratch)
        datasets(root, videos_in(root), scratch, single_videos(videos_in(root)))


if __name__ == "__main__":
    main()
