"""`kfds evaluate`: a finished run on clips that it never saw."""

import numpy as np

from kfds.errors import InputError
from kfds.loading.stored import open_stored
from kfds.options.training import EvaluateOptions
from kfds.text import plural, some
from kfds.training.examples import read_examples, related
from kfds.training.loop import scores_of
from kfds.training.metrics import score
from kfds.training.results import Scores
from kfds.training.run import RunFolder
from kfds.training.sequences import Sequences
from kfds.training.train import open_features


def evaluate_run(options: EvaluateOptions) -> Scores:
    run, manifest = RunFolder(options.run), open_stored(options.dataset)
    split, fold = options.split, options.fold
    settings = run.settings()
    config = settings.config
    features = open_features(config, run.backbone_file(), options.device)
    head = run.head(features.device)
    if fold is None:
        fold = config.fold if manifest.header.folds > 1 else 1
    rows = manifest.indices(None if split == "all" else split, fold)
    examples = read_examples(manifest, rows, config.label)
    if not examples:
        raise InputError(
            f"{manifest.folder} has no labelled {split} clips in fold {fold}: see --split."
        )
    if seen := related(examples, run.trained_on()):
        raise InputError(
            f"The run trained on {len(seen):,} of these {plural(len(examples), 'clip')}, or on "
            f"their groups ({some([example.key for example in seen], 3)}): evaluate on the test "
            f"split of fold {config.fold}, or on other data."
        )
    if not any(example.truth in settings.classes for example in examples):
        raise InputError(f"No clip here is of one of the run's classes ({some(settings.classes)}).")
    numbers = [example.number for example in examples]
    clips = (keys for _, keys in features.of_rows(manifest, numbers, options.progress))
    with Sequences(features, clips, config) as sequences:
        scores = scores_of(head, sequences, np.arange(len(examples)), config.batch_size)
    return score(examples, scores.softmax(1).numpy(), settings.classes)
