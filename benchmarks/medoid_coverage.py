"""What medoids leaves uncovered, against uniform and the same search on grey thumbnails.

The argument is a dataset built with --method all. Coverage is on ResNet-18 features at 112 pixels.
"""

import argparse
from collections import defaultdict

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

import kfds
from kfds.analysis.quality import summary_quality
from kfds.loading.stored import open_stored
from kfds.options.training import ModelOptions
from kfds.selection.medoids import medoids
from kfds.training.config import make_config
from kfds.training.train import open_features


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("root", help="its videos")
    parser.add_argument("--split", help="of fold 1 (default: every clip)")
    options = parser.parse_args()
    manifest = open_stored(options.dataset)
    features = open_features(
        make_config(ModelOptions(backbone="resnet18.a1_in1k", image_size=112)), None, None
    )
    uncovered = defaultdict(float)
    for row, keys in features.of_rows(manifest, manifest.indices(options.split)):
        vectors = features.load(keys).astype(float)
        for count, picks in choices(f"{options.root}/{row.source}", vectors):
            for name, indices in picks.items():
                uncovered[name, count] += 1 - summary_quality(vectors, indices).coverage
    for (name, count), total in uncovered.items():
        print(f"{name:24}{count:3} frames  {total / uncovered['uniform', count]:.3f}")


def choices(video, vectors):
    thumbnails = []
    kfds.select(video, method=lambda frames, k: thumbnails.extend(frames) or range(k))
    grey = euclidean_distances(np.reshape(thumbnails, (len(vectors), -1)).astype(float))
    for count in (4, 16):
        kept = min(count, len(vectors))
        picks = {
            m: kfds.select(video, method=m, frames=count).frame_indices
            for m in ("uniform", "medoids")
        }
        yield count, picks | {"on 64×64 grey": medoids(grey, kept)}


if __name__ == "__main__":
    main()
