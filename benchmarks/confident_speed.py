"""A build with `confident`, from an empty cache and then again, against one with `norm_rows`."""

import argparse
import os
import tempfile

from timing import KFDS, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", help="a folder for each class, or a table")
    parser.add_argument("--frames", default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KFDS_DATA"] = f"{scratch}/cache"
        build = [*KFDS, "build", options.videos, "--frames", options.frames, "--method"]
        peer, first, again = (
            measure([*build, method, "--out", f"{scratch}/{number}"]).seconds
            for number, method in enumerate(["norm_rows", "confident", "confident"])
        )
    print(
        f"norm_rows {peer:.0f} s; confident {first / peer:.2f} of that, and then {again / peer:.2f}"
    )


if __name__ == "__main__":
    main()
