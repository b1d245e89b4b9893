"""How time and memory grow: with clips, with length, at 1080p, and at a million rows."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import videos_in
from timing import KFDS, measure, race, ratio

MILLION = 1_000_000


def build(root, out):
    return [*KFDS, "build", "folder", "--root", root, "--out", out]


def looped(source, target, times):
    target.parent.mkdir()
    command = ["ffmpeg", "-v", "error", "-nostdin", "-stream_loop", str(times - 1), "-i", source]
    subprocess.run([*command, "-an", "-c", "copy", target], check=True)
    return target.parent


def report(name, measured):
    print(f"{name}: {measured.seconds:.0f} s, largest process {measured.peak_bytes / 1e6:.0f} MB")


def clips(videos, scratch):
    for copies in (1, 10):
        (scratch / str(copies)).mkdir()
        for number, video in enumerate(videos[:: max(1, len(videos) // 50)] * copies):
            (scratch / str(copies) / f"{number}{video.suffix}").symlink_to(video.resolve())
    seconds = race({n: build(scratch / n, scratch / "o") for n in ("1", "10")}, scratch / "o", 3)
    print(f"ten times the clips: {ratio(seconds['10'], seconds['1'])} × the time")


def length(videos, scratch):
    """The shorter video is already too long to hold, so both are decoded twice."""
    roots = {n: looped(videos[0], scratch / str(n) / "v.avi", n) for n in (40, 400)}
    seconds = race({n: build(root, scratch / "o") for n, root in roots.items()}, scratch / "o", 2)
    print(f"ten times the length: {ratio(seconds[400], seconds[40])} × the time")


def plan(videos, scratch):
    """A dry run plans everything, and decodes a sample."""
    copies = [shutil.copyfile(video, scratch / f".{n}") for n, video in enumerate(videos)]
    for number in range(700):
        (scratch / f"class{number:03}").mkdir()
    with (scratch / "clips.csv").open("w") as table:
        print("path,label,split,caption", file=table)
        for number in range(MILLION):
            path = Path(f"class{number % 700:03}") / f"video{number:07}.avi"
            os.link(copies[number % len(copies)], scratch / path)
            split = "train" if number % 11 else "test"
            print(f"{path},{path.parent},{split},the caption of clip {number}", file=table)
    for name, recipe in (
        ("table", [scratch / "clips.csv"]),
        ("folder", ["folder", "--root", scratch]),
    ):
        command = [*KFDS, "build", *recipe, "--out", scratch / "o", "--dry-run"]
        report(f"planning a million clips ({name})", measure(command, watch_memory=True))


def manifest(videos, scratch):
    """A million copies of a real row at ratio 0.5, under different keys."""
    import msgspec

    from kfds.store.manifest import Manifest, write_manifest

    (scratch / "in").mkdir()
    (scratch / "in" / videos[0].name).symlink_to(videos[0].resolve())
    measure(build(scratch / "in", scratch / "o"))
    small = Manifest(scratch / "o")
    header = small.header
    row = small[0]
    header.totals.clips = MILLION
    with (scratch / "manifest.arrow").open("wb") as file:
        write_manifest(
            file,
            header,
            lambda: (msgspec.structs.replace(row, key=f"{row.key}{n}") for n in range(MILLION)),
        )
    script = f"import kfds; assert len(kfds.Dataset({str(scratch)!r}, 'train')) == {MILLION}"
    name = f"opening a million rows of {len(row.frame_indices)} keyframes"
    report(name, measure([sys.executable, "-c", script], watch_memory=True))


def main():
    parts = {part.__name__: part for part in (clips, length, plan, manifest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", help="a folder of short AVI clips")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](videos_in(options.videos), Path(scratch))


if __name__ == "__main__":
    main()
