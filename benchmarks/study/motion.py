"""How many frames a model needs if it sees motion, on JHMDB's classes that motion tells apart."""

from itertools import pairwise, product

import cv2
import numpy as np
from scoring import accuracy, compare, difference, jhmdb_rows, outcomes
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kfds

PAIRS = ("sit", "stand"), ("run", "walk"), ("catch", "throw")
COUNTS, FOLDS, GRID, DIRECTIONS = (2, 4, 16), 5, 2, 8


def flow_features(frames):
    """How much moves in each direction, less the camera's motion, in each cell of a grid."""
    greys = [cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (160, 120)) for frame in frames]
    flows, sums = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), 0
    rows, columns = np.indices(greys[0].shape)
    cells = rows * GRID // 120 * GRID + columns * GRID // 160
    for pair in pairwise(greys):
        flow = flows.calc(*pair, None)
        camera = np.median(flow, axis=(0, 1))
        length, angle = cv2.cartToPolar(*np.moveaxis(flow - camera, 2, 0).copy())
        direction = np.round(angle / (2 * np.pi) * DIRECTIONS).astype(int) % DIRECTIONS
        bins = (cells * DIRECTIONS + direction).ravel()
        counts = np.bincount(bins, length.ravel(), GRID * GRID * DIRECTIONS)
        sums += np.r_[counts / length.size, np.hypot(*camera)]
    return np.r_[np.sqrt(sums / (sums.sum() + 1e-6)), np.log1p(sums.sum())]


def by_flow(dataset):
    """A linear classifier that sees nothing but motion."""
    data, found = kfds.Dataset(dataset), {}
    rows = data.to_arrow().to_pylist()
    features = np.array([flow_features(sample["frames"]) for sample in data])
    labels = np.array([row["label"] for row in rows])
    for fold in range(FOLDS):
        tested = np.array([row["splits"][fold] == "test" for row in rows])
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
        right = model.fit(features[~tested], labels[~tested]).predict(features) == labels
        found |= {
            (fold, rows[n]["key"]): (bool(right[n]), rows[n]["group"])
            for n in np.flatnonzero(tested)
        }
    return found


def heads(options):
    found = {}
    for pair, head in product(PAIRS, ("default", "differences")):
        rows = [row for row in jhmdb_rows(options.jhmdb) if row["label"] in pair]
        folder = options.out / "-".join([*pair, head])
        grid = {"methods": ["uniform"], "frames": COUNTS, "kfold": FOLDS, "columns": {"split": ""}}
        compare(rows, options.jhmdb, folder, "strong", differences=head != "default", **grid)
        for count in COUNTS:
            cell = f"uniform-{count}-frames"
            found[pair, head, count] = outcomes(folder, cell)
            if head == "default":
                found[pair, "flow", count] = by_flow(folder / "datasets" / cell)
    for head, pairs in product(("default", "differences", "flow"), [*([p] for p in PAIRS), PAIRS]):
        scores = [
            {case: value for pair in pairs for case, value in found[pair, head, count].items()}
            for count in COUNTS
        ]
        name = "/".join(pairs[0]) if len(pairs) == 1 else "all three"
        gain = difference(scores[-1], scores[0])
        print(f"{head:12}{name:12}", *map(accuracy, scores), f"16 against 2: {gain}", sep="  ")
