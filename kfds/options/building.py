"""The options that choose clips and keyframes, and that store them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Annotated, Any, Literal

from kfds.disk.locations import Place
from kfds.errors import InputError, check_whole
from kfds.options.base import Options, ProgressOptions
from kfds.options.kinds import (
    Choice,
    Crop,
    Distance,
    Encoding,
    Flag,
    Location,
    Name,
    Number,
    Option,
    Pairs,
    Parameters,
    ProperShare,
    Several,
    Share,
    Side,
    Subset,
    Tables,
    Whole,
)

FORMATS = ("mp4", "jpeg", "none")  # each is a module of kfds.store.formats
DECODERS = {"pyav": "av", "decord": "decord"}  # with their packages
ENGINES = ("local", "ray", "inline")
JUNK = ("blank", "blurred", "repeated")
MAX_PIXELS = 8192 * 8192
ASSUMED_FPS = 25.0

RECIPE = Tables(
    "A folder of videos; one or more tables; or a recipe's name (see kfds list) or .toml file. In "
    "Python, a table may also be a list of dictionaries, an Arrow table or a DataFrame.",
    Location(""),
    commas=False,
    metavar="recipe",
)
CROP = Crop("Keep only this region of the picture; auto removes black bars.")
SOURCE_FPS = Number(
    "The frame rate of folders of images, and of raw streams that state none.", metavar="F"
)


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    heading = "clips"
    root: Annotated[
        Place | None, Location("The videos' folder. Default: the table's, or a recipe's download.")
    ] = None
    partial: Annotated[bool, Flag("Build the clips present when some are absent.")] = False


@dataclass(frozen=True, kw_only=True)
class TableOptions(Options):
    heading = "clips"
    columns: Annotated[
        Mapping[str, str] | None,
        Pairs(
            "A table's column for path, label, start, end, split, group, crop or query.",
            metavar="ROLE=COLUMN",
        ),
    ] = None
    class_names: Annotated[
        Place | None, Location("The classes in their order, for numbered labels.", metavar="FILE")
    ] = None
    encoding: Annotated[str | None, Encoding("Of tables and lists that are not UTF-8.")] = None


@dataclass(frozen=True, kw_only=True)
class ShotOptions(Options):
    heading = "edited video"
    shots: Annotated[bool, Flag("Cut at shots. The budget is then for each shot.")] = False


@dataclass(frozen=True, kw_only=True)
class SkipOptions(Options):
    heading = "edited video"
    skip: Annotated[
        Sequence[str] | str | None,
        Subset("Never keep blank, blurred or repeated frames.", Choice("", JUNK), metavar="KIND"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class PictureOptions(SkipOptions):
    heading = "edited video"
    crop: Annotated[str | Sequence[int] | None, CROP] = None


@dataclass(frozen=True, kw_only=True)
class ClipOptions(ShotOptions):
    heading = "clips"
    classes: Annotated[
        Sequence[str] | str | int | None,
        Several("Only these classes, or N for the first N.", Name(""), commas=False),
    ] = None
    limit: Annotated[int | None, Whole("Only this many clips, from all classes and splits.")] = None
    per_video: Annotated[
        bool, Flag("Take all rows of a video as the timed labels of one clip.")
    ] = False
    background_videos: Annotated[
        bool, Flag("With --per-video, take videos that no row names as pure background.")
    ] = False
    label_fps: Annotated[
        float | None, Number("The rate of a table's frames, if not the video's.", metavar="F")
    ] = None
    clip_seconds: Annotated[
        float | None,
        Number("Cut clips into pieces, or with --per-video windows, of this length.", metavar="S"),
    ] = None
    clip_stride: Annotated[
        float | None,
        Number("Seconds from one window to the next. Default: their length.", metavar="S"),
    ] = None
    holdout: Annotated[
        float | None, ProperShare("Put this share of each class in a test split, by group.")
    ] = None
    kfold: Annotated[
        int | None, Whole("Make this many folds by group, to test every clip.", 2, 100, metavar="K")
    ] = None
    ignore_looks: Annotated[bool, Flag("Split without joining videos that look alike.")] = False
    looks: Annotated[
        str | None,
        Option("Compare looks by this timm network's features (extra: train).", metavar="BACKBONE"),
    ] = None
    drop_duplicates: Annotated[
        bool, Flag("Keep only the best of a video's copies and re-encodings.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holdout and self.kfold:
            raise InputError("Give --holdout or --kfold, not both.")
        if self.shots and self.clip_stride:
            raise InputError("Give --shots or --clip-stride, not both.")

    @property
    def cuts_clips(self) -> bool:
        return self.shots or bool(self.clip_seconds)

    @property
    def has_windows(self) -> bool:
        return self.per_video and self.cuts_clips

    @property
    def predicts_over_time(self) -> bool:
        return self.has_windows or self.shots

    @property
    def makes_split(self) -> bool:
        return bool(self.holdout or self.kfold)


@dataclass(frozen=True, kw_only=True)
class MethodOptions(Options):
    heading = "selection"
    method: Annotated[
        str | Callable[..., Any] | object,
        Option("A method's name (see kfds list), module:name, a function or a kfds.Method."),
    ] = "norm_rows"
    params: Annotated[
        Mapping[str, Any] | None, Parameters("The method's parameters.", flag="--param")
    ] = None


@dataclass(frozen=True, kw_only=True)
class SeedOptions(Options):
    heading = "selection"
    seed: Annotated[int, Whole("For the random method, shuffling and sampling.", 0, 2**63 - 1)] = 0


@dataclass(frozen=True, kw_only=True)
class BudgetOptions(Options):
    heading = "budget (give at most one, and any bounds)"
    ratio: Annotated[
        float | None, Share("Keep this share of each clip's frames. Default for norm_rows: 0.5.")
    ] = None
    frames: Annotated[int | None, Whole("Keep this many frames of each clip.", metavar="K")] = None
    threshold: Annotated[
        float | None, Distance("Keep frames farther than this from the last kept.", metavar="T")
    ] = None
    fps: Annotated[float | None, Number("Keep this many frames a second.", metavar="F")] = None
    min_frames: Annotated[int | None, Whole("At least this many, whatever the budget.")] = None
    max_frames: Annotated[int | None, Whole("At most this many, whatever the budget.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_frames and self.max_frames:
            check_whole("--max-frames", self.max_frames, self.min_frames)


@dataclass(frozen=True, kw_only=True)
class DatasetBudgetOptions(BudgetOptions):
    heading = BudgetOptions.heading
    dataset_ratio: Annotated[
        float | None, Share("Fit one threshold that keeps this share of all frames.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class StorageOptions(Options):
    heading = "storage"
    size: Annotated[int | Literal["native"] | None, Side("Cap on the shorter side.")] = 256
    format: Annotated[str, Choice("How frames are stored; none is a manifest alone.", FORMATS)] = (
        "mp4"
    )
    quality: Annotated[
        int,
        Whole(
            "Picture quality, from 1 to 100. Without it, a poor source gets less.",
            1,
            100,
            metavar="Q",
        ),
    ] = 85
    shard_size: Annotated[int, Whole("Clips per shard.")] = 128

    @property
    def max_side(self) -> int | None:
        return self.size if isinstance(self.size, int) else None


@dataclass(frozen=True, kw_only=True)
class DecodingOptions(PictureOptions):
    heading = "decoding"
    decoder: Annotated[str, Choice("decord numbers frames as decord does.", DECODERS)] = "pyav"
    keep_damaged: Annotated[bool, Flag("Keep what decodes of damaged videos.")] = False
    scan_fps: Annotated[
        float | None, Number("Let the method look at only this many frames a second.", metavar="F")
    ] = None
    snap: Annotated[
        bool, Flag("Move frames to nearby key frames of the codec, which are quick to read.")
    ] = False
    source_fps: Annotated[float | None, SOURCE_FPS] = None


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    heading = "running"

    device: Annotated[
        str | None, Option("For networks: cpu, cuda, cuda:N or mps. Default: the best present.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class WorkerOptions(DeviceOptions, ProgressOptions):
    heading = "running"
    workers: Annotated[int | None, Whole("Worker processes. Default: one per core.")] = None
    engine: Annotated[
        str, Choice("Where videos are decoded; inline is in this process, to debug.", ENGINES)
    ] = "local"
    timeout: Annotated[
        float, Number("Seconds without progress that fail a source.", 1e6, metavar="S")
    ] = 120
    max_pixels: Annotated[int, Whole("The most pixels that a frame may have.")] = MAX_PIXELS


@dataclass(frozen=True, kw_only=True)
class PublishingOptions(Options):
    heading = "publishing"
    metadata: Annotated[
        Sequence[str] | str | None,
        Several('Keep only these metadata fields; "" for none.', Name(""), False, metavar="COLUMN"),
    ] = None
    anonymize: Annotated[bool, Flag("Replace the names of sources, groups and keys.")] = False


@dataclass(frozen=True, kw_only=True)
class StoredOptions(ClipOptions, SeedOptions, StorageOptions, DecodingOptions, PublishingOptions):
    """The options that shape a dataset's bytes, and so are kept in its manifest.

    A manifest from before an option gets its default, which must therefore change nothing.
    """

    heading = "clips"
    fold: Annotated[
        int | None, Whole("Build for this fold alone. Default: all, or 1 if the method learns.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Settings(StoredOptions):
    """What a manifest records of how it was built. None of it is a path."""

    method: str
    budget: dict[str, int | float]
    params: dict[str, Any] = field(default_factory=dict)
    method_digest: str | None = None
    metadata_read: list[str] = field(default_factory=list)  # the fields that the method saw
    quality_follows_source: bool = False  # an MP4 of a poor source is made coarser than `quality`
    sampled_hashes: bool = False  # large files are known by their index and a sample of their bytes
    crops_by_row: bool = False  # a table gave clips regions of their own

    def for_new_video(self, **given: Any) -> "Settings":
        """To treat it as the dataset's were treated, apart from the options that are given."""
        if self.crops_by_row and not given.get("crop"):
            raise InputError("The dataset's table gave each clip its region: pass --crop X,Y,W,H.")
        return replace(self, **given)


@dataclass(frozen=True)
class BuildOptions(
    SourceOptions, TableOptions, MethodOptions, DatasetBudgetOptions, StoredOptions, WorkerOptions
):
    heading = "output"
    usual = ("root", "out", "method", "frames", "ratio", "holdout", "size", "dry_run", "update")
    recipe: Annotated[Place | Sequence[Place] | object, RECIPE] = None
    _: KW_ONLY
    out: Annotated[
        Place | None, Location("A folder or URL. Default: named for recipe, method and budget.")
    ] = None
    from_manifest: Annotated[
        Place | None, Location("Replay this manifest's selection.", metavar="FILE")
    ] = None
    dry_run: Annotated[
        bool, Flag("Only count clips, and estimate size and time; or list what --update would do.")
    ] = False
    update: Annotated[bool, Flag("Bring the dataset in --out in line with its sources.")] = False
    overwrite: Annotated[bool, Flag("Replace a dataset that kfds made in that folder.")] = False


@dataclass(frozen=True, kw_only=True)
class ChoiceOptions(MethodOptions, SeedOptions, BudgetOptions, DeviceOptions):
    heading = "selection"
    like: Annotated[
        Place | None,
        Location("Choose as this dataset did, with what its method learnt.", metavar="DATASET"),
    ] = None


@dataclass(frozen=True)
class SelectOptions(ChoiceOptions, ShotOptions, DecodingOptions):
    heading = "selection"
    usual = ("method", "frames", "params", "shots", "like")
    video: Annotated[
        Place, Location("A video file, a folder of images, or a URL.", metavar="video")
    ]
    _: KW_ONLY
    size: Annotated[
        int | Literal["native"] | None, Side("Cap on the keyframes' shorter side. Default: native.")
    ] = None


@dataclass(frozen=True)
class SelectFramesOptions(ChoiceOptions, SkipOptions):
    images: Annotated[Any, Option("uint8 frames: [N, H, W, 3] RGB, or [N, H, W] grey.")]
    _: KW_ONLY
    timestamps: Annotated[
        Any, Option("[N] increasing seconds. For fps, and to thin frames as a build does.")
    ] = None
