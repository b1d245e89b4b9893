"""The default model's accuracy on two builds of the same clips, paired by clip over all folds."""

import argparse
import tempfile

import kfds
from kfds.analysis.statistics import paired_difference


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--backbone")
    options = parser.parse_args()
    first, second = (outcomes(dataset, options) for dataset in options.datasets)
    for dataset, right in zip(options.datasets, (first, second), strict=True):
        print(f"{dataset}: {100 * sum(right.values()) / len(right):.1f}")
    found = paired_difference([first[c] - second[c] for c in first], [group for group, *_ in first])
    print(f"difference {100 * found.mean:+.1f} ({100 * found.low:+.1f} to {100 * found.high:+.1f})")


def outcomes(dataset, options):
    """(group, key, fold, seed) -> whether the prediction was right."""
    right = {}
    for fold in range(1, len(kfds.info(dataset).splits) + 1):
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as run:
                test = kfds.train(
                    dataset,
                    out=run,
                    fold=fold,
                    seed=seed,
                    image_size=options.image_size,
                    backbone=options.backbone,
                ).metrics.test
            right |= {
                (p.group, p.key, fold, seed): p.truth == p.predicted for p in test.predictions
            }
    return right


if __name__ == "__main__":
    main()
