"""The options of training, scoring and comparing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from kfds.disk.locations import Place
from kfds.options.base import Options, ProgressOptions
from kfds.options.building import (
    CROP,
    FORMATS,
    RECIPE,
    SOURCE_FPS,
    ClipOptions,
    DecodingOptions,
    DeviceOptions,
    SourceOptions,
    StorageOptions,
    TableOptions,
    WorkerOptions,
)
from kfds.options.datasets import DATASET, DatasetOptions
from kfds.options.kinds import (
    Choice,
    Flag,
    Location,
    Number,
    Option,
    Parameters,
    Several,
    Share,
    Whole,
)

MODELS = ("resnet-lstm", "vgg-lstm", "vgg-convlstm", "linear")
PRESETS = ("norm-of-rows", "action-template")

RUN = Location("A finished run's folder.", metavar="RUN")
SEED = Whole("For the head's first weights, batches and validation clips.", 0, 2**31)


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """None leaves a setting to the preset or the model."""

    heading = "model and training"
    model: Annotated[str | None, Choice("Default: resnet-lstm, or the preset's.", MODELS)] = None
    backbone: Annotated[str | None, Option("Any timm model name, or hf-hub:OWNER/NAME.")] = None
    weights: Annotated[
        Place | None, Location("The backbone's weights, instead of a download.", metavar="FILE")
    ] = None
    preset: Annotated[str | None, Choice("A paper's stated settings.", PRESETS)] = None
    image_size: Annotated[int | None, Whole("The side of the backbone's input.", 32, 2048)] = None
    whole_frame: Annotated[
        bool, Flag("Show the backbone the whole frame, squeezed, and not its middle square.")
    ] = False
    differences: Annotated[
        bool, Flag("Show the head how the clip changes from its start to its end.")
    ] = False
    label: Annotated[
        str | None, Option("Learn this metadata field instead of the class.", metavar="FIELD")
    ] = None
    steps: Annotated[int | None, Whole("Pool a clip's keyframes to at most this many.")] = None
    epochs: Annotated[int | None, Whole("Passes over the training clips.")] = None
    batch_size: Annotated[int | None, Whole("Clips per step.")] = None
    learning_rate: Annotated[float | None, Number("At the first epoch.", metavar="RATE")] = None
    finetune: Annotated[bool, Flag("Train the backbone too, on random crops.")] = False
    backbone_rate: Annotated[
        float | None, Number("The backbone's learning rate, with --finetune.", metavar="RATE")
    ] = None
    mirror: Annotated[bool, Flag("With --finetune, also mirror half of the clips.")] = False
    background: Annotated[
        float | None, Share("Train on this share of the windows that are only background.")
    ] = None
    given_splits: Annotated[
        bool, Flag("Train on the splits exactly as given, even where groups leak.")
    ] = False


@dataclass(frozen=True)
class TrainOptions(ModelOptions, DeviceOptions, ProgressOptions, DatasetOptions):
    heading = "run"
    usual = ("out", "backbone", "image_size", "finetune")
    _: KW_ONLY
    out: Annotated[
        Place | None, Location("Default: runs/DATASET-MODEL-foldN-seedN.", metavar="RUN")
    ] = None
    fold: Annotated[int | None, Whole("Which of the dataset's folds. Default: its first.")] = None
    seed: Annotated[int, SEED] = 0
    overwrite: Annotated[bool, Flag("Replace a run that kfds made in that folder.")] = False


@dataclass(frozen=True)
class EvaluateOptions(DeviceOptions, ProgressOptions):
    run: Annotated[Place, RUN]
    dataset: Annotated[Place, DATASET]
    _: KW_ONLY
    split: Annotated[str, Choice("Which clips.", ("train", "val", "test", "unused", "all"))] = (
        "test"
    )
    fold: Annotated[int | None, Whole("Default: the run's.")] = None


@dataclass(frozen=True)
class PredictOptions(DeviceOptions, ProgressOptions):
    run: Annotated[Place, RUN]
    videos: Annotated[
        Sequence[Place] | Place,
        Several("Videos, or folders of them.", Location(""), commas=False, metavar="VIDEO"),
    ]
    _: KW_ONLY
    top: Annotated[int, Whole("How many of the likeliest classes to give.")] = 5
    out: Annotated[
        Place | None, Location("Also write them to a .csv, .json or .jsonl file.", metavar="FILE")
    ] = None
    windows: Annotated[
        bool, Flag("For a run on windows: give every window, with each class's probability.")
    ] = False
    source_fps: Annotated[float | None, SOURCE_FPS] = None
    crop: Annotated[str | Sequence[int] | None, CROP] = None
    method: Annotated[
        str | Callable[..., Any] | object,
        Option("Your own method, if it chose the run's keyframes.", metavar="module:name"),
    ] = None


@dataclass(frozen=True)
class CompareOptions(
    SourceOptions,
    TableOptions,
    ClipOptions,
    StorageOptions,
    DecodingOptions,
    ModelOptions,
    WorkerOptions,
):
    heading = "comparison"
    usual = ("root", "out", "methods", "frames", "seeds", "backbone", "image_size")
    recipe: Annotated[Place | Sequence[Place] | object, RECIPE]
    _: KW_ONLY
    out: Annotated[Place | None, Location("Default: RECIPE-compare.")] = None
    format: Annotated[str, Choice("In JPEG, a frame is the same whatever chose it.", FORMATS)] = (
        "jpeg"
    )
    methods: Annotated[Sequence[Any], Several("To compare with uniform.")] = ("norm_rows",)
    params: Annotated[
        Mapping[str, Any] | None,
        Parameters("For every method that takes it; METHOD.NAME for one.", flag="--param"),
    ] = None
    ratios: Annotated[Sequence[float], Several("Budgets, as shares.", Share(""), metavar="R")] = ()
    frames: Annotated[
        Sequence[int], Several("Budgets, as counts; 16 if none is given.", Whole(""), metavar="K")
    ] = ()
    folds: Annotated[Sequence[int], Several("Default: all.", Whole(""), metavar="N")] = ()
    seeds: Annotated[Sequence[int], Several("A run for each.", SEED, metavar="N")] = (0, 1, 2)
    quality_clips: Annotated[int, Whole("How many clips to measure coverage on.", 0)] = 32
    overwrite: Annotated[bool, Flag("Replace cells that were made with other settings.")] = False
