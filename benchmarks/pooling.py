"""Does max-pooling read a clip's length from its number of keyframes? Takes a recipe and its root.

Three builds with `uniform` have the same mean number of frames. In one, every clip has that
number. In one it follows the clip's length. In the last it varies as much, but at random.
"""

import argparse
import tempfile

import msgspec
import numpy as np

import kfds
from kfds.analysis.statistics import paired_difference
from kfds.common.arrays import centres
from kfds.options.training import ModelOptions
from kfds.store.manifest import Manifest
from kfds.training.config import make_config
from kfds.training.run import RunFolder
from kfds.training.train import open_features, train_run

RATIO = 0.2


class AnothersCount(kfds.Method):
    budgets = ("fps",)
    default_budget = kfds.Budget("fps", 1)

    def __init__(self, counts):
        self.counts = counts

    def view(self):
        return None

    def choose(self, clip, count):
        return centres(len(clip), count)

    def choose_freely(self, clip, value):
        return self.choose(clip, min(len(clip), self.counts[clip.seed % len(self.counts)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("root")
    options = parser.parse_args()
    model = ModelOptions(backbone="resnet18.a1_in1k", image_size=112)
    features = open_features(make_config(model), None, None)
    with tempfile.TemporaryDirectory() as scratch:

        def built(name, **how):
            source = {"root": options.root, "partial": True, "format": "jpeg", "progress": False}
            return Manifest(
                kfds.build(options.recipe, out=f"{scratch}/{name}", **source, **how).path
            )

        by_length = built("length", method="uniform", ratio=RATIO)
        counts = [len(row.frame_indices) for row in by_length]
        builds = {
            "fixed": built("fixed", method="uniform", frames=round(np.mean(counts))),
            "by length": by_length,
            "at random": built("random", method=AnothersCount(counts)),
        }
        for pooling in ("max", "mean"):
            hits = {}
            for name, manifest in builds.items():
                tests = []
                for fold, seed in np.ndindex(manifest.header.folds, 3):
                    config = make_config(model, fold=fold + 1, seed=seed)
                    config = msgspec.structs.replace(config, pooling=pooling)
                    run = RunFolder(f"{scratch}/{pooling}-{name}-{fold}-{seed}")
                    scores = train_run(run, manifest, config, features, progress=False).test
                    tests += sorted(scores.predictions, key=lambda clip: clip.key)
                hits[name] = np.array([clip.truth == clip.predicted for clip in tests], float)
                found = paired_difference(
                    hits[name] - hits["fixed"], [clip.group for clip in tests]
                )
                print(
                    f"{pooling}, count {name}: {100 * hits[name].mean():.1f} "
                    f"({100 * found.mean:+.1f}: {100 * found.low:+.1f} to {100 * found.high:+.1f})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
