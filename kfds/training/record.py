"""The files of a run that can be read without torch."""

import os
from pathlib import Path

import msgspec

from kfds.disk import locations
from kfds.errors import InputError
from kfds.store.header import MANIFEST
from kfds.training.results import Metrics

TRAINED_ON = "trained_on.json"
METRICS = "metrics.json"  # written last: without it a run is unfinished
DATASET = "dataset.txt"  # the way from the run's folder to its dataset, for its report


def is_run(folder: str) -> bool:
    return os.path.isfile(locations.join(folder, TRAINED_ON))


def read_metrics(run: Path) -> Metrics:
    try:
        return msgspec.json.decode((run / METRICS).read_bytes(), type=Metrics)
    except FileNotFoundError:
        raise InputError(f"{run} is unfinished: run its train command again.") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{run} is not a whole kfds run: {error}.") from error


def note_dataset(run: Path, dataset: str) -> None:
    """A URL is not noted, since a run from a stranger must not make kfds contact a host."""
    if not locations.is_remote(dataset):
        way = locations.relative(os.path.realpath(dataset), os.path.realpath(run))
        (run / DATASET).write_bytes(os.fsencode(way))


def dataset_of(run: Path) -> Path | None:
    """None if it is not where it was."""
    if not (run / DATASET).is_file():
        return None
    folder = run / os.fsdecode((run / DATASET).read_bytes())
    return folder.resolve() if os.path.isfile(folder / MANIFEST) else None
