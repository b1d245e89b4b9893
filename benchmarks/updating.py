"""Adding 1% to a dataset, against building it: whole commands, on copies of any folder's videos."""

import argparse
import os
import tempfile
from pathlib import Path

from peers import videos_in
from timing import KFDS, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", help="AVI files, which may have bytes after their end")
    parser.add_argument("--clips", type=int, default=5000)
    options, more = parser.parse_known_args()
    videos = videos_in(options.videos)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KFDS_DATA"] = f"{scratch}/cache"

        def add(numbers):
            for number in numbers:
                video = videos[number % len(videos)]
                path = Path(scratch, "in", video.parent.name, f"{number}{video.suffix}")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(video.read_bytes() + bytes(2 * number))  # so no two are copies

        folders = ["--root", f"{scratch}/in", "--out", f"{scratch}/o"]
        build = [*KFDS, "build", "folder", *folders, *more]
        add(range(options.clips))
        built = measure(build).seconds
        print(f"building {options.clips:,} clips: {built:.1f} s")
        add(range(options.clips, options.clips * 101 // 100))
        for name, command in {
            "adding 1%": [*build, "--update"],
            "an update with nothing to do": [*build, "--update"],
            "merging it into new shards": [*KFDS, "merge", f"{scratch}/o", "--out", f"{scratch}/m"],
        }.items():
            seconds = measure(command).seconds
            print(f"{name}: {seconds:.1f} s, {seconds / built:.3f} of the build")


if __name__ == "__main__":
    main()
