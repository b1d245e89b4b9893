"""What a manifest says of its dataset as a whole, stored as JSON in the schema's metadata."""

import json
import shlex
from collections import Counter
from copy import copy
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kfds.common.text import option_name, plural, size_text, some
from kfds.errors import InputError, check_whole
from kfds.options.base import declared
from kfds.options.building import Settings, StoredOptions
from kfds.store.row import Row

if TYPE_CHECKING:
    from kfds.store.formats.base import Format

FORMAT_VERSION = 1
SPLITS = ("train", "val", "test", "unused")

MANIFEST = "manifest.arrow"
CARD = "README.md"
FAILURES = "failures.csv"
REPORT = "report.html"
WORK_FOLDER = ".kfds-unfinished"
LOCK = "lock"  # in the work folder
REPLACING = f"{WORK_FOLDER}/replacing"  # is there while files of two datasets may be mixed

PART_KEY_LENGTH = 16
ANONYMIZED = "names", "anonymized"  # a line of the summary

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class Fit(Struct, kw_only=True):
    """For a header that records what its method fitted."""

    fitted: dict[str, Any] = {}
    fitted_threshold: float | None = None  # the same, where it is a threshold
    held_out: list[dict[str, Any]] = []  # the same without part 1 of its groups, without 2, ...
    parts: dict[str, Positive] = {}  # by the start of its hash, of each source of those groups
    named_parts: dict[str, Positive] = {}  # the same by the hashes of their and the groups' names

    def __post_init__(self) -> None:
        if self.fitted_threshold is not None and not self.fitted:
            self.fitted = {"threshold": self.fitted_threshold}
        threshold = self.fitted.get("threshold")
        self.fitted_threshold = threshold if isinstance(threshold, float) else None

    @property
    def fits(self) -> list[dict[str, Any]]:
        return [self.fitted, *self.held_out]

    def part_of(self, source_sha256: str) -> int:
        """0 if no label of its group was learnt from."""
        return self.parts.get(source_sha256[:PART_KEY_LENGTH], 0)

    def record_fit(self, fit: "Fit") -> None:
        for name in Fit.__struct_fields__:
            setattr(self, name, copy(getattr(fit, name)))


class Origin(Struct, frozen=True, kw_only=True):
    """The video dataset that the clips come from."""

    recipe: str
    title: str = ""
    terms: str = ""
    citation: str = ""
    official_folds: bool = False
    absent_clips: Count = 0
    arguments: list[str] = []  # that follow the recipe in its command
    columns: list[str] = []  # how its tables were read
    class_numbers: dict[str, int] = {}  # by which its tables or its list of classes call each
    merged: Count = 0  # how many datasets it was merged from

    @property
    def name(self) -> str:
        return self.title or ("Videos" if self.recipe == "folder" else self.recipe)


class Shard(Struct, frozen=True):
    # The pattern keeps a stranger's manifest from naming a file outside its folder, or a URL.
    path: Annotated[str, Meta(pattern=r"\Ashards/[A-Za-z0-9_-]+\.tar\Z")]
    size: Count
    sha256: str
    splits: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.path.removeprefix("shards/").removesuffix(".tar")


class Failure(Struct, frozen=True, omit_defaults=True):
    source: str
    clip: str  # its key
    reason: str
    piece_of: str = ""  # the key of the clip that it was cut from
    splits: tuple[str, ...] = ()  # where it goes, once it builds
    sample_kept: bool = False  # an earlier version of its source gave one, which stays

    @property
    def planned_key(self) -> str:
        return self.piece_of or self.clip


class Departed(Struct, frozen=True):
    """The splits that kfds made for clips which updates have since removed."""

    files: dict[str, tuple[str, ...]] = {}  # by the start of their sources' hashes
    names: dict[str, tuple[str, ...]] = {}  # by hashes of their sources' and groups' names


class Looks(Struct, frozen=True):
    """How many videos' looks were compared, and how many of them could not be told apart."""

    compared: Count
    indistinct: Count = 0
    copies: Count = 0  # that open as another does, frame for frame


class Totals(Struct, kw_only=True):
    clips: Count = 0
    keyframes: Count = 0
    frames: Count = 0
    source_bytes: Count = 0
    metadata_fields: list[str] | None = None  # unknown in the first manifests
    sizes: list[str] = []  # of the stored frames, as WIDTH×HEIGHT; the commonest first
    copies: Count | None = None  # clips that repeat another; unknown if none was looked at
    skipped: dict[str, int] = {}  # frames, by reason
    several_labels: bool = False  # its rows have `labels`, `segments` and `frame_labels`
    splits: list[dict[str, int]] = []  # clips per split, for each fold
    classes: list[dict[str, int]] = []  # clips per split of fold 1, for each class


class Header(Fit, kw_only=True):
    format_version: int = FORMAT_VERSION
    versions: dict[str, str]
    origin: Origin
    settings: Settings
    class_names: list[str]
    folds: Positive
    plan: str  # a hash of the clip list
    revision: Count = 0  # how often it has been updated
    notes: list[str] = []
    looks: Looks | None = None  # None unless they were compared
    joined: list[str] = []  # the groups that were made of videos that look alike
    departed: Departed = Departed()
    totals: Totals = msgspec.field(default_factory=Totals)
    shards: list[Shard] = []
    failures: list[Failure] = []
    dropped: list[Row] = []  # pieces that were left out on purpose; each one's note says why
    column_sha256: dict[str, str] = {}  # of each column that the first manifests lack
    sha256: str = ""  # of the rest of the header and the rows: see manifest.content_digests

    @classmethod
    def parse(cls, data: bytes) -> "Header":
        fields = json.loads(data)
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"This dataset has format version {version}, and this kfds reads up to "
                f"{FORMAT_VERSION}: upgrade kfds."
            )
        return msgspec.json.decode(data, type=cls)

    @property
    def format(self) -> "Format":
        from kfds.store.formats import format_named  # workers start before NumPy is loaded

        return format_named(self.settings.format)

    @property
    def stored_bytes(self) -> int:
        return sum(shard.size for shard in self.shards)

    @property
    def fold_numbers(self) -> range:
        """Of the folds whose splits the rows list."""
        first = self.settings.fold or 1
        return range(first, first + self.folds)

    def checked_fold(self, fold: int | None) -> int:
        """None stands for the first."""
        if fold is None:
            return self.fold_numbers[0]
        if self.settings.fold not in (None, fold):
            raise InputError(
                f"This dataset was built for fold {self.settings.fold} alone: for fold {fold}, "
                f"build another with --fold {fold}."
            )
        check_whole("fold", fold, 1, self.fold_numbers[-1])
        return fold

    def command(self) -> str:
        """The command that builds this dataset, less its paths."""
        if self.origin.merged:
            return "kfds merge " + " ".join(f"DATASET{n + 1}" for n in range(self.origin.merged))
        settings = self.settings
        options: list[tuple[str, object]] = [("method", settings.method), *settings.budget.items()]
        options += [("param", f"{k}={json.dumps(v)}") for k, v in settings.params.items()]
        for option in declared(StoredOptions):
            if (value := getattr(settings, option.name)) != option.default:
                options.append((option.name, "native" if value is None else value))
        if self.origin.absent_clips:
            options.append(("partial", True))
        words = ["kfds", "build", self.origin.recipe, *self.origin.arguments]
        for name, value in options:
            words.append(option_name(name))
            if value is not True:
                words += (value or [""]) if isinstance(value, list) else [str(value)]
        return shlex.join(words)

    def facts(self) -> list[tuple[str, str]]:
        """The summary that the command line, the card and the report share."""
        totals, origin = self.totals, self.origin
        budget = ", ".join(f"{name} {value:g}" for name, value in self.settings.budget.items())
        if self.fitted_threshold is not None:
            budget += f", fitted threshold {self.fitted_threshold:.6g}"
        pieces = " windows" if self.settings.has_windows else ""
        if self.settings.shots:
            pieces = " parts of shots" if self.settings.clip_seconds else " shots"
        classes = plural(len(self.class_names), "class")
        clips = f"{totals.clips:,}{pieces}" + (f" in {classes}" if self.class_names else "")
        if origin.absent_clips:
            clips += f" (partial: {plural(origin.absent_clips, 'clip')} absent)"
        share = totals.keyframes / max(totals.frames, 1)
        size = "manifest only"
        if self.shards:
            size = (
                f"{size_text(self.stored_bytes)} of {self.settings.format} in "
                f"{plural(len(self.shards), 'shard')}, "
                f"{self.stored_bytes / max(totals.source_bytes, 1):.2f} times the source's "
                f"{size_text(totals.source_bytes)}"
            )
        by_reason = Counter(row.note for row in self.dropped)
        reasons = [f"{count:,} {reason}" for reason, count in by_reason.most_common()]
        skipped = [f"{count:,} {reason}" for reason, count in totals.skipped.items()]
        copies = self.looks.copies if totals.copies is None and self.looks else totals.copies
        advice = "" if self.settings.drop_duplicates else "; see --drop-duplicates"
        return [
            ("dataset", origin.name),
            *(("columns", described) for described in origin.columns),
            ("method", f"{self.settings.method} ({budget})" if budget else self.settings.method),
            ("clips", clips),
            *class_facts(self.class_names, totals.classes),
            *([("metadata", some(fields, 50))] if (fields := totals.metadata_fields) else []),
            *([ANONYMIZED] if self.settings.anonymize else []),
            ("frames kept", f"{totals.keyframes:,} of {totals.frames:,} ({share:.1%})"),
            *([("frames skipped", some(skipped) or "0")] if self.settings.skip else []),
            *([("frame size", some(totals.sizes, 3))] if totals.sizes else []),
            ("size", size),
            *self.fold_facts(totals.splits),
            ("failures", f"{len(self.failures):,} (see {FAILURES})" if self.failures else "0"),
            *([("dropped", some(reasons))] if reasons else []),
            *([("duplicates", f"{copies:,} of the clips{advice}")] if copies else []),
            *(("note", note) for note in self.notes),
        ]

    def fold_facts(self, counts: list[dict[str, int]]) -> list[tuple[str, str]]:
        facts = []
        if self.settings.fold:
            facts.append(("folds", f"built for fold {self.settings.fold} alone"))
        elif self.origin.official_folds:
            facts.append(("folds", f"{len(counts)}, the official ones"))
        shown = zip(self.fold_numbers, counts if len(counts) <= 5 else counts[:3], strict=False)
        return facts + [(f"fold {number}", _by_split(splits)) for number, splits in shown]


def class_facts(names: list[str], counts: list[dict[str, int]]) -> list[tuple[str, str]]:
    """Each class with its clips in fold 1's splits, and the classes that a split lacks."""
    classes = dict(zip(names, counts, strict=False))
    described = [f"{name} ({_by_split(splits)})" for name, splits in classes.items() if splits]
    described += [name for name in names if not classes.get(name)]
    facts = [("classes", some(described, 10) or "none")]
    for split in ("train", "test"):
        lacking = [name for name, splits in classes.items() if splits and split not in splits]
        if lacking and any(split in splits for splits in counts):
            facts.append((f"not in {split}", some(lacking)))
    return facts


def _by_split(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[split]:,} {split}" for split in SPLITS if counts.get(split))


def count_splits(folds: int, clips_by_splits: dict[tuple[str, ...], int]) -> list[dict[str, int]]:
    counts: list[dict[str, int]] = [{} for _ in range(folds)]
    for splits, clips in sorted(clips_by_splits.items()):
        for fold, split in zip(counts, splits, strict=True):
            fold[split] = fold.get(split, 0) + clips
    return counts
