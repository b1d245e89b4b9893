"""A run's folder: what it holds, and reading it back."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from kfds.disk.folders import check_ours, drafted
from kfds.disk.locations import Place, local_path, sha256
from kfds.errors import InputError, Occupied
from kfds.options.building import Settings
from kfds.store.header import MANIFEST, REPORT, Fit
from kfds.training.config import Config
from kfds.training.examples import Example
from kfds.training.extractor import Extractor
from kfds.training.finetuning import Network
from kfds.training.heads import Head
from kfds.training.record import METRICS, TRAINED_ON, read_metrics
from kfds.training.results import Metrics
from kfds.version import __version__

RUN_VERSION = 3
ONE_LABEL_VERSION = 2  # of a run that needs nothing newer, so that an earlier kfds can open it
SETTINGS = "settings.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
REFIT_CHECKPOINT = "checkpoint-refit.safetensors"
CHECKPOINTS = (CHECKPOINT, REFIT_CHECKPOINT)
CONFUSION = "confusion.png"
BACKBONE_SAFETENSORS = "backbone.safetensors"
BACKBONE_PTH = "backbone.pth"
TIMING = "inference.json"  # added by a comparison
LOCK = ".lock"


class RunSettings(Fit, kw_only=True):
    run_version: int = RUN_VERSION
    kfds: str = __version__
    config: Config
    classes: list[str]
    dataset: Settings  # how its keyframes were chosen and stored
    data_sha256: str  # of the manifest, and of the clips taken from it


class RunFolder:
    def __init__(self, folder: Place) -> None:
        self.folder = local_path("A run's folder", folder)

    def settings(self) -> RunSettings:
        if (self.folder / MANIFEST).exists():
            raise InputError(f"{self.folder} is a dataset: give the folder that kfds train wrote.")
        with self._reading():
            data = (self.folder / SETTINGS).read_bytes()
            if json.loads(data)["run_version"] > RUN_VERSION:
                raise InputError(f"{self.folder} was written by a later kfds: upgrade kfds.")
            return msgspec.json.decode(data, type=RunSettings)

    def trained_on(self) -> list[Example]:
        with self._reading():
            return msgspec.json.decode((self.folder / TRAINED_ON).read_bytes(), type=list[Example])

    def metrics(self) -> Metrics | None:
        return read_metrics(self.folder) if (self.folder / METRICS).exists() else None

    def backbone_file(self) -> str | None:
        """The run's copy of the local weights that it was trained with, if it was."""
        config = self.settings().config
        wanted = config.backbone.weights_sha256
        if wanted is None or config.finetune:
            return None
        for path in (self.folder / BACKBONE_SAFETENSORS, self.folder / BACKBONE_PTH):
            if path.exists() and sha256(str(path)) == wanted:
                return str(path)
        raise InputError(f"{self.folder} lacks the backbone weights that it was trained with.")

    def finished(self) -> Metrics:
        self.settings()
        return read_metrics(self.folder)

    def model(self, device: torch.device, extractor: Extractor | None = None) -> Head | Network:
        """`extractor` is for a fine-tuned run, and gets its weights."""
        settings = self.settings()
        metrics = self.finished()
        with self._reading():
            head = Head(settings.config, metrics.feature_shape, len(settings.classes))
            model = Network(extractor, head) if extractor else head
            model.load_state_dict(load_file(self.folder / WEIGHTS))
        model.to(device).eval()
        return model

    def check_ours(self) -> None:
        check_ours("--out", self.folder, lambda names: TRAINED_ON in names)

    @contextmanager
    def locked(self, settings: RunSettings, overwrite: bool) -> Iterator[None]:
        """Hold the folder for a run with these settings: new, unfinished or finished."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / TRAINED_ON).touch()  # marks the folder as a run's
        try:
            with FileLock(self.folder / LOCK, timeout=0):
                finished = (self.folder / METRICS).exists()
                begun = finished or any((self.folder / name).exists() for name in CHECKPOINTS)
                same = begun and self._has(settings)
                if begun and not same and not overwrite:
                    raise Occupied(
                        f"{self.folder} holds a run with other settings or data: pass "
                        "--overwrite, or another --out."
                    )
                if not same or (overwrite and finished):  # an interrupted --overwrite continues
                    self.remove(METRICS, *CHECKPOINTS, WEIGHTS, CONFUSION, TIMING, REPORT)
                    self.write_json(SETTINGS, settings)
                yield
        except Timeout:
            raise InputError(f"Another run is training in {self.folder}.") from None

    def _has(self, settings: RunSettings) -> bool:
        with suppress(InputError):
            return msgspec.structs.replace(self.settings(), kfds=settings.kfds) == settings
        return False

    def keep_backbone(self, weights: str) -> None:
        """A copy makes the run complete wherever it goes."""
        name = BACKBONE_SAFETENSORS if weights.endswith(".safetensors") else BACKBONE_PTH
        with suppress(shutil.SameFileError):
            shutil.copyfile(weights, self.folder / name)

    def write_json(self, name: str, value: object) -> None:
        with drafted(self.folder / name) as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")

    def remove(self, *names: str) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{self.folder} is not a whole kfds run: {error}.") from error


def save_tensors(
    path: Path, tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None
) -> None:
    with drafted(path) as draft:
        save_file({k: v.cpu().contiguous() for k, v in tensors.items()}, draft, metadata)
