"""A first run with an empty feature cache against later ones, whole process."""

import argparse
import os
import statistics
import tempfile

from timing import KFDS, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KFDS_DATA"] = scratch
        first, *later = (
            measure([*KFDS, "train", options.dataset, "--out", f"{scratch}/{seed}", "--seed", seed])
            for seed in range(4)
        )
    again = statistics.median(run.seconds for run in later)
    print(
        f"first {first.seconds:.1f} s, later {again:.1f} s: {first.seconds / again:.1f} × as fast"
    )


if __name__ == "__main__":
    main()
