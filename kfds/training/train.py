"""`kfds train`: from a dataset to a finished run."""

import hashlib
import shlex
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path

import msgspec
import numpy as np
import torch

from kfds.common.arrays import Array
from kfds.common.text import plural, slug, summary_text
from kfds.disk import locations
from kfds.loading.stored import open_stored
from kfds.networks.backbone import pick_device
from kfds.options.training import TrainOptions
from kfds.store.manifest import Manifest
from kfds.training import run as files
from kfds.training.config import Config, for_dataset, make_config
from kfds.training.examples import Division, Example, divide
from kfds.training.extractor import Extractor
from kfds.training.features import Features
from kfds.training.finetuning import Frames, Network
from kfds.training.heads import Head
from kfds.training.loop import History, Trainer, probabilities_of, scores_of
from kfds.training.metrics import draw_confusion, score
from kfds.training.record import METRICS, TRAINED_ON, note_dataset
from kfds.training.results import ClipCounts, Metrics, Scores, TrainResult
from kfds.training.run import RunFolder, RunSettings
from kfds.training.sequences import Sequences

FEW_TEST_GROUPS = 20
NOTABLY_HIDDEN = 0.1


def train_dataset(options: TrainOptions) -> TrainResult:
    manifest = open_stored(options.dataset)
    fold = manifest.header.checked_fold(options.fold)
    config = for_dataset(make_config(options, fold=fold, seed=options.seed), manifest.header)
    model = f"{config.model}-finetuned" if config.finetune else config.model
    name = f"{slug(Path(manifest.folder).name, 80)}-{model}-fold{config.fold}-seed{config.seed}"
    run = RunFolder(Path("runs", name) if options.out is None else options.out)
    features = open_features(config, options.weights, options.device)
    metrics = train_run(
        run, manifest, config, features, overwrite=options.overwrite, progress=options.progress
    )
    facts = [
        *_facts(config, metrics, features.computed),
        *(("note", note) for note in _notes(config, metrics, manifest)),
        ("written to", run.folder),
        ("next", shlex.join(["kfds", "report", str(run.folder)])),
    ]
    summary, scores = summary_text(facts), metrics.test or metrics.val
    if scores and config.several_labels:
        summary = f"{scores.by_class}\n\n{summary}"
    return TrainResult(run.folder, metrics, summary)


def _facts(config: Config, metrics: Metrics, computed: int) -> Iterator[tuple[str, str]]:
    counts = metrics.clips
    held = "the dataset's" if metrics.official_val else "held out from training by group"
    val = f"{counts.val:,} val ({held}), " if counts.val else ""
    model = f"{config.model} on {config.backbone.name}"
    yield "model", f"{model}, fine-tuned" if config.finetune else model
    yield "clips", f"{counts.train:,} train, {val}{counts.test:,} test"
    if not config.finetune:
        yield "features", f"{plural(computed, 'frame')} computed and cached"
    best_epoch = f"{metrics.best_epoch} of {len(metrics.history)}"
    if metrics.refit:
        best_epoch += f"; then trained again to epoch {metrics.best_epoch} with the val clips"
    yield "kept epoch" if config.keeps_last else "best epoch", best_epoch
    for split, scores in (("val", metrics.val), ("test", metrics.test)):
        if scores:
            yield split, scores.summary
    if counts.left_out:
        left_out = plural(counts.left_out, "clip")
        yield "left out", f"{left_out} with the group or frames of a test clip"
    if counts.val_left_out:
        left_out = plural(counts.val_left_out, "val clip")
        yield "left out", f"{left_out}: val shares groups or frames with train"
    if counts.unlabelled:
        yield "left out", f"{plural(counts.unlabelled, 'clip')} without the field {config.label}"
    if not counts.test:
        yield "test", "none: this fold has no test clips with labels (see kfds build --holdout)"


def _notes(config: Config, metrics: Metrics, manifest: Manifest) -> Iterator[str]:
    sides = np.array([manifest.column(side) for side in ("width", "height")])
    hidden = 1 - np.median(sides.min(axis=0) / sides.max(axis=0).clip(1))
    if hidden > NOTABLY_HIDDEN and not config.backbone.whole_frame:
        yield (
            f"the model sees the middle square, and not the {hidden:.0%} of the picture beside it: "
            "--whole-frame shows all, which may cost accuracy where the action is central"
        )
    tested = {clip.group for clip in metrics.test.predictions} if metrics.test else set()
    if 0 < len(tested) < FEW_TEST_GROUPS:
        yield "a score on so few recordings says little: kfds compare tests every one, in folds"


def open_features(config: Config, weights: locations.Place | None, device: str | None) -> Features:
    path = None if weights is None else locations.resolve(weights)
    return Features(config.backbone, path, pick_device(device))


def train_run(
    run: RunFolder,
    manifest: Manifest,
    config: Config,
    features: Features,
    *,
    keys: Collection[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Metrics:
    """Bring `run` to its end, on the clips with these keys or on all; return its metrics."""
    division = divide(manifest, config, keys)
    # No more steps than the longest clip has keyframes: the rest would be repeats.
    longest = max(example.keyframes for example in division.train)
    config = msgspec.structs.replace(config, steps=min(config.steps, longest))
    header = manifest.header
    settings = RunSettings(
        run_version=files.RUN_VERSION if config.several_labels else files.ONE_LABEL_VERSION,
        config=config,
        classes=sorted({name for example in division.train for name in example.truths}),
        dataset=header.settings,
        data_sha256=_data_sha256(manifest, division),
    )
    settings.record_fit(header)
    run.check_ours()
    numbers = [example.number for example in division.train + division.val + division.test]
    # Try the backbone before the folder is touched, so that a wrong one destroys no earlier run.
    if config.finetune:
        extractor = Extractor(config.backbone, features.weights, features.device)
    else:
        list(features.of_rows(manifest, numbers[:1], progress=False))
    with run.locked(settings, overwrite), ExitStack() as stack:
        note_dataset(run.folder, manifest.folder)
        if metrics := run.metrics():
            return metrics
        clips: Sequences | Frames
        if config.finetune:
            clips = Frames(manifest, numbers, extractor, config)
        else:
            if features.weights:
                run.keep_backbone(features.weights)
            described = (
                frame_keys for _, frame_keys in features.of_rows(manifest, numbers, progress)
            )
            clips = stack.enter_context(Sequences(features, described, config))
        metrics = _fit_and_score(run, settings, division, clips, features.device, progress)
    return metrics


def _data_sha256(manifest: Manifest, division: Division) -> str:
    """Runs store this, so its fields and their order cannot change."""
    clips = division.train, division.val, division.test, division.official_val, division.left_out
    return hashlib.sha256(msgspec.json.encode((manifest.header.sha256, clips))).hexdigest()


def _fit_and_score(
    run: RunFolder,
    settings: RunSettings,
    division: Division,
    clips: Sequences | Frames,
    device: torch.device,
    progress: bool,
) -> Metrics:
    config = settings.config
    classes = settings.classes
    trained_on = division.train + ([] if division.official_val else division.val)
    run.write_json(TRAINED_ON, trained_on)
    shape = clips.extractor.shape if isinstance(clips, Frames) else clips.shape[1:]
    ends = np.cumsum([len(division.train), len(division.val), len(division.test)])
    train, val, test = np.split(np.arange(ends[-1]), ends[:2])
    label_of = {name: label for label, name in enumerate(classes)}
    learnt = division.train + division.val
    labels = np.array([label_of.get(example.truth, -1) for example in learnt])
    targets = torch.tensor(labels)
    if config.several_labels:
        targets = torch.tensor([[name in e.labels for name in classes] for e in learnt]).float()

    def fit(
        taught: Array, checks: Array, epochs: int, checkpoint: str
    ) -> tuple[Head | Network, History]:
        torch.manual_seed(config.seed)
        head = Head(config, shape, len(classes)).to(device)
        if config.several_labels:
            head.start_from(targets[taught].mean(0))
        model = Network(deepcopy(clips.extractor), head) if isinstance(clips, Frames) else head
        path = run.folder / checkpoint
        trainer = Trainer(model, config, clips, targets, taught, checks, path)
        return model, trainer.run(epochs, progress)

    def scored(numbers: Array, examples: list[Example], seen: list[Example]) -> Scores | None:
        if not examples:
            return None
        scores = scores_of(model, clips, numbers, config.batch_size)
        return score(examples, probabilities_of(scores, config), classes, seen)

    model, history = fit(train, val[labels[val] >= 0], config.epochs, files.CHECKPOINT)
    val_scores = scored(val, division.val, division.train)
    refit = config.refit and not division.official_val and len(val) > 0
    if refit:
        no_clips = np.array([], int)
        model, _ = fit(np.r_[train, val], no_clips, history.best_epoch, files.REFIT_CHECKPOINT)
    metrics = Metrics(
        val=val_scores,
        test=scored(test, division.test, trained_on),
        clips=ClipCounts(
            len(train),
            len(val),
            len(test),
            division.left_out,
            division.val_left_out,
            division.unlabelled,
        ),
        official_val=division.official_val,
        refit=refit,
        feature_shape=list(shape),
        best_epoch=history.best_epoch,
        history=[{**epoch} for epoch in history.epochs],
    )
    files.save_tensors(run.folder / files.WEIGHTS, model.state_dict())
    if shown := metrics.test or metrics.val:
        title = "test clips" if metrics.test else "val clips"
        draw_confusion(shown, title, run.folder / files.CONFUSION)
    run.write_json(METRICS, metrics)
    run.remove(*files.CHECKPOINTS)
    return metrics
