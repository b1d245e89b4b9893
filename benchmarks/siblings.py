"""How well looks keep the clips of one recording together, on videos whose groups are known.

The videos are linked under numbers, in a folder per class, so that their names tell nothing.
"""

import argparse
import os
import random
import re
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from peers import videos_in

import kfds
from kfds.store.manifest import Manifest


def by_name(path):
    """UCF101's v_Run_g01_c02 and UCF11's v_run_01_02: (class, recording)."""
    found = re.fullmatch(r"(v_(.+)_g?\d+)_c?\d+", path.stem)
    return found[2], found[1]


def by_list(path):
    """Each address of a recording is followed by the names of its clips."""
    recordings = {}
    current = None
    for line in Path(path).read_text().splitlines():
        current = line if line.startswith("http") else current
        if found := re.match(r"(\w+): ", line):
            recordings[found[1]] = current
    return lambda video: (video.parent.name, recordings.get(video.stem, video.stem))


def leaked(rows, recordings):
    """Over all folds: test clips with a sibling in training."""
    folds = defaultdict(set)
    for row in rows:
        folds[recordings[row.source]].add(row.splits)
    return sum(len(folds[recordings[row.source]]) > 1 for row in rows) / len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("--recordings", help="a list of them, where the names do not say")
    parser.add_argument("--unlabelled", action="store_true", help="hide the classes too")
    parser.add_argument("--looks", default="mobilenetv3_small_100.lamb_in1k")
    options = parser.parse_args()
    identify = by_list(options.recordings) if options.recordings else by_name
    videos = videos_in(options.videos)
    recordings = {}
    random.Random(0).shuffle(videos)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KFDS_DATA"] = f"{scratch}/cache"
        for number, video in enumerate(videos):
            name, recording = identify(video)
            source = f"{'all' if options.unlabelled else name}/{number}{video.suffix}"
            (link := Path(scratch, "in", source)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(video.resolve())
            recordings[source] = recording
        ways = {"file": {"ignore_looks": True}, "looks": {}, "network": {"looks": options.looks}}
        for way, how in ways.items():
            started = time.perf_counter()
            built = kfds.build(
                "folder",
                root=f"{scratch}/in",
                out=f"{scratch}/{way}",
                frames=16,
                kfold=5,
                progress=False,
                **how,
            )
            seconds = time.perf_counter() - started
            rows = list(Manifest(built.path))
            sizes = Counter(row.group for row in rows)
            print(
                f"by {way}: {leaked(rows, recordings):.0%} of test "
                f"clips have a sibling in training; {len(sizes)} groups for "
                f"{len(set(recordings.values()))} recordings, the largest of "
                f"{max(sizes.values())} of {len(rows)} clips; built in {seconds:.1f} s"
            )


if __name__ == "__main__":
    main()
