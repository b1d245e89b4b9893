"""What a random split does to the score: the same clips and model, without regard to groups.

The argument is a built dataset; the other options are those of the study in docs/results.md.
"""

import argparse
import csv
import random
import statistics
import tempfile
from pathlib import Path

import kfds
from kfds.store.manifest import Manifest

MODEL = {"backbone": "resnet18.a1_in1k", "image_size": 112, "progress": False}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("root", help="its videos")
    parser.add_argument("--draws", type=int, default=9)
    options = parser.parse_args()
    manifest = Manifest(options.dataset)
    rows = list(manifest)
    settings = manifest.header.settings
    accuracies = []
    leaked = []
    for seed in range(options.draws):
        random.Random(seed).shuffle(rows)
        tests = len(manifest.indices("test"))
        trained = {row.group for row in rows[tests:]}
        leaked += [row.group in trained for row in rows[:tests]]
        with tempfile.TemporaryDirectory() as scratch:
            table = Path(scratch) / "random.csv"
            with table.open("w", newline="") as file:
                lines = [
                    (r.source, r.class_name, "test" if n < tests else "train")
                    for n, r in enumerate(rows)
                ]
                csv.writer(file).writerows([("path", "label", "split"), *lines])
            chosen = {"method": settings.method, **settings.budget}
            built = kfds.build(
                table, root=options.root, out=f"{scratch}/data", progress=False, **chosen
            )
            run = kfds.train(built.path, out=f"{scratch}/run", seed=seed, **MODEL)
            accuracies.append(run.metrics.test.accuracy)
    mean, spread = statistics.mean(accuracies), statistics.stdev(accuracies)
    print(f"accuracy {100 * mean:.1f} ± {100 * spread:.1f} (standard deviation)")
    print(f"test clips with a sibling in training: {statistics.mean(leaked):.0%}")


if __name__ == "__main__":
    main()
