"""`kfds evaluate`: a finished run on clips that it never saw."""

import logging

from msgspec import structs

from kfds.common.text import plural, some
from kfds.disk.identity import is_sampled
from kfds.errors import InputError
from kfds.loading.stored import open_stored
from kfds.options.training import EvaluateOptions
from kfds.training.classifier import Classifier
from kfds.training.config import Config
from kfds.training.examples import Example, read_examples, related
from kfds.training.metrics import score
from kfds.training.results import Scores
from kfds.training.run import RunFolder
from kfds.training.train import open_features

logger = logging.getLogger(__name__)


def evaluate_run(options: EvaluateOptions) -> Scores:
    run = RunFolder(options.run)
    manifest = open_stored(options.dataset)
    split = options.split
    fold = options.fold
    settings = run.settings()
    config = settings.config
    classifier = Classifier(run, open_features(config, run.backbone_file(), options.device))
    fold = manifest.header.checked_fold(
        fold or (config.fold if manifest.header.folds > 1 else None)
    )
    rows = manifest.indices(None if split == "all" else split, fold)
    examples = read_examples(manifest, rows, config.label)
    if not examples:
        raise InputError(
            f"{manifest.folder} has no labelled {split} clips in fold {fold}: see --split."
        )
    if config.label is None:
        examples = [_labelled_for(config, example, manifest.folder) for example in examples]
    trained_on = run.trained_on()
    seen = related(examples, trained_on)
    if config.given_splits:  # only its training clips are refused; related ones count as leaks
        learnt = {(example.key, example.source_sha256) for example in trained_on}
        seen = [example for example in seen if (example.key, example.source_sha256) in learnt]
    if settings.dataset.sampled_hashes != manifest.header.settings.sampled_hashes:
        seen = seen or _with_other_hashes(examples, trained_on)
    if seen:
        raise InputError(
            f"The run trained on {len(seen):,} of these {plural(len(examples), 'clip')}, or on "
            f"their groups ({some([example.key for example in seen], 3)}): evaluate on the test "
            f"split of fold {config.fold}, or on other data."
        )
    if not any(name in settings.classes for example in examples for name in example.truths):
        raise InputError(f"No clip here is of one of the run's classes ({some(settings.classes)}).")
    lengths = settings.dataset.clip_seconds, manifest.header.settings.clip_seconds
    if settings.dataset.has_windows and lengths[0] != lengths[1]:
        logger.warning("The run learnt from windows of %g s, unlike these clips.", lengths[0])
    numbers = [example.number for example in examples]
    probabilities = classifier.probabilities(manifest, numbers, options.progress)
    return score(examples, probabilities, settings.classes, trained_on)


def _with_other_hashes(examples: list[Example], trained_on: list[Example]) -> list[Example]:
    """An earlier kfds hashed large files whole, so only their clips' keys can be compared."""
    kinds = {example.key: is_sampled(example.source_sha256) for example in trained_on}
    if any(kinds.values()) or any(is_sampled(example.source_sha256) for example in examples):
        logger.warning(
            "The run and the dataset hash large files differently, so a video that it trained on "
            "shows only by its name or its group."
        )
    return [e for e in examples if kinds.get(e.key) == (not is_sampled(e.source_sha256))]


def _labelled_for(config: Config, example: Example, dataset: str) -> Example:
    if not config.several_labels and len(example.labels) > 1:
        raise InputError(f"The run gives one class, and clips of {dataset} have several labels.")
    return structs.replace(example, labels=example.truths if config.several_labels else ())
