"""A run's settings: the defaults, each model's, and each paper's."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from kfds.disk import locations
from kfds.errors import InputError
from kfds.networks.backbone import Backbone, pinned
from kfds.options.training import ModelOptions
from kfds.store.header import Header


class Config(Struct, frozen=True, kw_only=True):
    model: str
    backbone: Backbone
    preset: str | None = None
    label: str | None = None
    fold: int = 1
    seed: int = 0
    steps: int = 16
    pooling: Literal["mean", "max"] = "mean"
    hidden: int = 0
    dense: int = 0  # the width of a layer between the recurrent one and the classes
    readout: Literal["mean", "last"] = "mean"
    shortcut: bool = False  # add a linear classifier on the mean feature to the head's scores
    standardize: bool = True
    input_dropout: float = 0.2
    dropout: float = 0.5
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = 3e-3
    momentum: float = 0.0
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    cosine: bool = True
    batch_size: int = 32
    epochs: int = 12
    patience: int | None = None
    val_share: float = 0.15
    # Once held-out clips have chosen the number of epochs, train again with them included.
    refit: bool = True
    given_splits: bool = False
    finetune: bool = False
    backbone_rate: float | None = None  # None: by the kind of backbone
    mirror: bool = False
    several_labels: bool = False  # each class has a probability of its own
    background: float | None = None
    keeps_last: bool = False  # the last epoch, and not that of the least validation loss
    differences: bool = False  # the shortcut also sees the change from the first step to the last


RESNET = "resnet50.tv_in1k"
VGG = "vgg16.tv_in1k"
MODELS: dict[str, dict[str, Any]] = {
    "resnet-lstm": {"name": RESNET, "steps": 4, "hidden": 128, "shortcut": True},
    "vgg-lstm": {"name": VGG, "local": True, "hidden": 1024, "learning_rate": 1e-3},
    "vgg-convlstm": {"name": VGG, "local": True, "hidden": 64, "learning_rate": 1e-3},
    "linear": {"name": RESNET, "steps": 4},
}

# Chosen on the validation clips of UCF101's fold 1. A refit would double a long run.
FINETUNING = {"learning_rate": 1e-3, "batch_size": 8, "epochs": 8, "refit": False}

# What the papers state, without the defaults' additions.
_PLAIN = {
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "readout": "last",
    "shortcut": False,
    "standardize": False,
    "input_dropout": 0.0,
    "weight_decay": 0.0,
    "label_smoothing": 0.0,
    "cosine": False,
    "refit": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "norm-of-rows": {
        **_PLAIN,
        "model": "resnet-lstm",
        "image_size": 64,
        "grey": True,
        "pooling": "max",
        "momentum": 0.5,
        "batch_size": 32,
        "epochs": 5,
        "dropout": 0.2,
    },
    "action-template": {
        **_PLAIN,
        "model": "vgg-convlstm",
        "batch_size": 128,
        "dropout": 0.5,
        "val_share": 0.3,
        "epochs": 100,
        "patience": 5,
    },
}
PAPER_HEAD = {"hidden": 40, "dense": 256}  # of Rahnama and Mansouri, whom the first paper follows


def for_dataset(config: Config, header: Header) -> Config:
    """With what the dataset's labels call for."""
    if config.label is not None or not header.totals.several_labels:
        return config
    # What is marked in a recording may happen anywhere in the picture.
    whole_frame = config.backbone.whole_frame or header.settings.per_video
    windows = header.settings.has_windows and not config.preset
    return msgspec.structs.replace(
        config,
        several_labels=True,
        backbone=msgspec.structs.replace(config.backbone, whole_frame=whole_frame),
        differences=config.differences or (windows and config.shortcut),
        keeps_last=windows,  # the loss on a few held-out recordings stops training too early
    )


def make_config(chosen: ModelOptions, *, fold: int = 1, seed: int = 0) -> Config:
    """Defaults, then the model's settings, then the preset's, then the options given."""
    options = {name: v for name, v in chosen.values(ModelOptions).items() if v is not None}
    model, backbone, weights, preset = (
        options.pop(name, None) for name in ("model", "backbone", "weights", "preset")
    )
    stated = PRESETS.get(preset or "", {})
    model = model or stated.get("model", "resnet-lstm")
    values: dict[str, Any] = {"model": model, "preset": preset, "fold": fold, "seed": seed}
    if not chosen.finetune and (chosen.mirror or chosen.backbone_rate):
        raise InputError("--mirror and --backbone-rate are for --finetune.")
    finetuning = FINETUNING if chosen.finetune else {}
    values = MODELS[model] | finetuning | stated | options | values
    if chosen.given_splits and not values.get("patience"):  # early stopping needs its hold-out
        values["val_share"] = 0.0
    if (preset, model) == ("norm-of-rows", "resnet-lstm"):
        values = values | PAPER_HEAD | options
    if chosen.differences and not values.get("shortcut"):
        raise InputError("--differences is for the model resnet-lstm, without a preset.")
    if backbone:
        values["name"] = backbone
    if weights is not None:
        try:
            values["weights_sha256"] = locations.sha256(locations.resolve(weights))
        except OSError as error:
            raise InputError(f"--weights must be a readable file: {error}.") from error
    of_backbone = {name: values.pop(name) for name in Backbone.__struct_fields__ if name in values}
    config = Config(backbone=pinned(Backbone(timm_preprocessing=True, **of_backbone)), **values)
    # A linear head takes the mean, so frozen features need no more than that.
    averaged = model == "linear" and not config.finetune
    return msgspec.structs.replace(config, steps=1) if averaged else config
