"""Which clips of a dataset train, validate and test, and what each is labelled."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from kfds.clips.clip import Span
from kfds.clips.names import group_identity
from kfds.errors import InputError
from kfds.loading.background import thinned
from kfds.sources.tables.sheet import value_of
from kfds.splits.leaks import Claim, clashes
from kfds.splits.looks import find_alike
from kfds.splits.splitter import Splitter
from kfds.store.manifest import Manifest
from kfds.training.config import Config
from kfds.training.looks import stored_looks


class Example(Struct, frozen=True, array_like=True, omit_defaults=True):
    number: int  # of its row
    key: str
    truth: str  # empty if it has no label
    group: str
    source_sha256: str
    start_frame: int
    stop_frame: int
    keyframes: int
    labels: tuple[str, ...] = ()  # where clips may have several; `truth` then covers most

    @property
    def truths(self) -> tuple[str, ...]:
        return self.labels or (self.truth,)


def read_examples(manifest: Manifest, numbers: Iterable[int], label: str | None) -> list[Example]:
    """The labelled clips among these rows."""
    if label in manifest.header.settings.metadata_read:
        raise InputError(
            f"{manifest.header.settings.method} read the field {label!r} when it chose the frames "
            f"of {manifest.folder}, so they would give it away: build with another method."
        )
    wanted, examples, hashes = set(map(int, numbers)), [], manifest.source_hashes()
    names = manifest.header.class_names
    for number, row in enumerate(manifest):
        if number in wanted:
            truth = row.class_name if label is None else value_of(row.parsed_metadata().get(label))
            # In place of no group, a row has a path. Other datasets know that file by its hash.
            group = hashes.get(row.group, row.group)
            labels = tuple(names[n] for n in row.labels or ()) if label is None else ()
            span = row.start_frame, row.start_frame + row.num_frames
            found = number, row.key, truth.strip(), group, row.source_sha256, *span
            examples.append(Example(*found, len(row.frame_indices), labels))
    return [example for example in examples if example.truth]


def related(examples: Iterable[Example], others: Iterable[Example]) -> list[Example]:
    """Those of `examples` that share a group, or frames of the same file, with any of `others`."""
    others = list(others)
    held = [claim for other in others for claim in _claims(other)]
    # A file's hash names its group too, unless looks have joined that with another.
    held += [Claim(other, ("group", group_identity(other.source_sha256))) for other in others]
    claims = (claim for example in examples for claim in _claims(example))
    return list(dict.fromkeys(claim.owner for claim, _ in clashes(claims, held)))


def _claims(example: Example) -> list[Claim[Example]]:
    frames = Span(example.start_frame, example.stop_frame, in_frames=True)
    group = "group", group_identity(example.group)
    return [Claim(example, group), Claim(example, example.source_sha256, frames)]


class Division(NamedTuple):
    train: list[Example]
    val: list[Example]
    test: list[Example]
    official_val: bool
    left_out: int  # training and validation clips that are related to test clips
    val_left_out: int  # of the dataset's validation clips, for being related to training clips
    unlabelled: int  # clips that are left out of a split whose others have a label


def divide(manifest: Manifest, config: Config, keys: Collection[str] | None = None) -> Division:
    everything = read_examples(manifest, range(len(manifest)), config.label)
    splits, unlabelled = {}, 0
    labelled = {example.number for example in everything}
    for split in ("train", "val", "test"):
        numbers = set(manifest.indices(split, config.fold).tolist())
        splits[split] = [
            e for e in everything if e.number in numbers and (keys is None or e.key in keys)
        ]
        unlabelled += len(numbers - labelled) if splits[split] else 0
    test = splits["test"]
    leaking = set(() if config.given_splits else related(splits["train"] + splits["val"], test))
    train, val = ([e for e in splits[name] if e not in leaking] for name in ("train", "val"))
    if len({name for example in train for name in example.truths}) < 2:
        what = "classes" if config.label is None else f"values of the field {config.label!r}"
        why = f", once the {len(leaking)} that share a group with test clips are left out"
        raise InputError(
            f"Training needs clips of at least two {what}, and fold {config.fold} of "
            f"{manifest.folder} lacks them{why if leaking else ''}."
        )
    # Validation clips that resemble training clips would choose an epoch that has overfitted.
    familiar = set(() if config.given_splits else related(val, train))
    official_val = 2 * len(familiar) < len(val)
    if official_val:
        val = [example for example in val if example not in familiar]
    else:
        settings = manifest.header.settings  # a build that made a split has compared looks already
        if config.val_share and not (settings.makes_split or settings.ignore_looks):
            train = _joined_by_looks(manifest, train)
        familiar, held = set(val), _validation_groups(train, config)
        val = [example for example in train if example.group in held]
        seen = set(related(val, (example for example in train if example.group not in held)))
        val = [example for example in val if example not in seen]
        train = [example for example in train if example.group not in held or example in seen]
    if config.background:
        kept = set(
            thinned(manifest, np.array([e.number for e in train]), config.background).tolist()
        )
        train = [example for example in train if example.number in kept]
    return Division(train, val, test, official_val, len(leaking), len(familiar), unlabelled)


def _joined_by_looks(manifest: Manifest, examples: list[Example]) -> list[Example]:
    """Where a group is only a file, its siblings would otherwise validate what it has taught."""
    files = list({e.group: e for e in reversed(examples) if e.group == e.source_sha256}.values())
    if len(files) < 2:
        return examples
    looks = stored_looks(manifest, (example.number for example in files))
    sets = find_alike(looks, [example.truth for example in files]).sets
    joined = {files[number].group: files[min(alike)].group for alike in sets for number in alike}
    return [structs.replace(e, group=joined.get(e.group, e.group)) for e in examples]


def _validation_groups(examples: list[Example], config: Config) -> set[str]:
    if not config.val_share:
        return set()
    members = ((example.group, name) for example in examples for name in example.truths)
    splitter = Splitter(members, config.seed, lambda group: f"validation {group}")
    return splitter.set_aside(config.val_share)
