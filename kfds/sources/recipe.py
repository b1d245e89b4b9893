"""Recipes: the facts of a dataset, from a TOML file."""

import os
import posixpath
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from kfds.common.text import printable, slug, some
from kfds.disk import locations
from kfds.errors import InputError, check_choice
from kfds.options.building import RECIPE
from kfds.sources.finding.files import read_text
from kfds.sources.labels import ClassList
from kfds.sources.tables.class_names import read_class_names
from kfds.sources.tables.formats import SUFFIXES
from kfds.sources.tables.headers import ROLES

RECIPES = Path(__file__).parent.parent / "recipes"
READING = (
    "columns",
    "published",
    "class_file",
    "drop_from_labels",
    "preferred_folders",
    "max_seconds",
    "groups_may_cross",
    "rows_may_repeat",
    "frame_rates",
)


class Download(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(pattern=r"\Ahttps?://.+/[^/\\.?#][^/\\?#]*(\?.*)?\Z")]
    size: int | None = None
    sha256: str | None = None
    annotations: bool = False  # the file holds lists or labels, not videos

    @property
    def name(self) -> str:
        return self.url.partition("?")[0].rpartition("/")[2]


class Facts(Struct, kw_only=True, forbid_unknown_fields=True):
    """What a TOML file holds. docs/recipes.md explains each field."""

    name: str = ""
    title: str = ""
    layout: Literal["named", "hmdb51", "kth", "mmac", "folder", "table", "demo"]
    terms: str = ""
    citation: str = ""
    classes: list[str] = []
    needs: str = ""
    incomplete: bool = False
    clips: int | None = None
    downloads: list[Download] = []
    download_size: str = ""
    archives: list[str] = []
    damaged: list[str] = []
    # layout = "named"
    template: str = ""
    groups: Annotated[int, Meta(ge=0, le=1000)] = 0
    test_groups: list[list[int]] = []
    stems: dict[str, str] = {}
    counts: dict[str, Annotated[str, Meta(pattern=r"\A[0-9]*\Z")]] = {}
    # layout = "kth"
    subjects: dict[Literal["train", "val", "test"], list[int]] = {}
    # layout = "mmac"
    offsets: dict[str, Annotated[int, Meta(ge=0)]] = {}
    # layout = "table"
    table: str | list[str] = []
    tables: list[Annotated[list[str], Meta(min_length=1)]] = []
    columns: dict[str, str] = {}
    official_splits: bool = False
    class_file: str = ""
    drop_from_labels: str = ""
    preferred_folders: list[str] = []
    max_seconds: float | None = None
    groups_may_cross: bool = False
    rows_may_repeat: bool = False
    per_video: bool = False
    renamed_splits: dict[str, Literal["train", "val", "test", "unused"]] = {}
    frame_rates: dict[str, Annotated[float, Meta(gt=0)]] = {}


class Recipe(Facts, kw_only=True):
    """A file's facts, with what the user has added."""

    users_columns: dict[str, str] = {}
    class_list: ClassList | None = None
    records: list[list[Any]] = []  # tables of rows from Python
    encoding: str | None = None
    label_fps: float | None = None
    reads_queries: bool = False  # the method wants a text for each clip
    arguments: list[str] = []  # the words after its name in a command, without folders
    published: bool = False  # its columns are a built-in recipe's
    folder: str | None = None  # of videos, where that was given in place of a recipe

    @property
    def stem(self) -> str:
        """For the name of an output folder."""
        return slug(posixpath.basename(self.folder or "")) or short_name(self.name)

    @property
    def table_files(self) -> list[str]:
        return [self.table] if isinstance(self.table, str) else self.table

    @property
    def all_columns(self) -> dict[str, str]:
        return self.columns | self.users_columns

    def reading_as(self, known: "Recipe") -> "Recipe":
        """This recipe with another's way of reading tables."""
        taken = {name: getattr(known, name) for name in READING}
        if self.users_columns.get("label") in (None, known.columns.get("label")):
            taken["classes"] = self.classes or known.classes
        return msgspec.structs.replace(self, **taken)

    @property
    def official(self) -> bool:
        """Whether the recipe, and not the files at hand, says which clips and folds there are."""
        return self.layout not in ("folder", "table", "demo") or self.official_splits


def short_name(recipe_name: str) -> str:
    return slug(recipe_name.rpartition(".")[0] or recipe_name) or "dataset"


def built_in() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def load_built_in(name: str) -> Recipe:
    path = RECIPES / f"{name}.toml"
    return msgspec.structs.replace(_parse(path.read_text("utf-8"), str(path), name), published=True)


def load_recipe(
    given: object,
    columns: Mapping[str, str] | None = None,
    class_names: locations.Place | ClassList | None = None,
    encoding: str | None = None,
) -> Recipe:
    """A folder, a built-in recipe's name or a TOML file; or tables, which may follow a recipe."""
    parts = RECIPE.checked("recipe", given)
    names = [os.fspath(part) for part in parts if not isinstance(part, list)]
    records = [part for part in parts if isinstance(part, list)]
    recipe = _named_recipe(names[0]) if names else None
    tables = names[1:] if recipe else names
    words = [printable(os.path.basename(name)) for name in names] + ["rows"] * len(records)
    for name in tables:
        if name.lower().endswith(SUFFIXES):
            continue
        if name.endswith(("/", os.sep)) and not os.path.isdir(name):
            raise InputError(f"There is no folder {name}.")
        hint = " (give a folder alone, or as --root)" if os.path.isdir(name) else ""
        raise InputError(
            f"The recipe must be a folder, one of {', '.join(built_in())}, a .toml file, or tables "
            f"({' '.join(SUFFIXES)}), not {name!r}{hint}."
        )
    if recipe is None:
        recipe = Recipe(name=words[0], title=some(words) if len(words) > 1 else "", layout="table")
    if (tables or records or columns) and recipe.layout != "table":
        raise InputError(f"Tables and --columns are not for {recipe.name}, which has no table.")
    if tables or records:
        recipe.table = list(map(locations.resolve, tables))
        recipe.records = records
    recipe.users_columns = _checked(columns or {}, "--columns")
    recipe.encoding = encoding
    if recipe.columns and recipe.all_columns.get("label") != recipe.columns.get("label"):
        recipe.classes = []  # they were those of another column
    if class_names is not None:
        if recipe.layout not in ("table", "folder"):
            raise InputError(f"--class-names is not for {recipe.name}, which has its own.")
        if not isinstance(class_names, ClassList):
            class_names = read_class_names(locations.resolve(class_names), encoding)
        recipe.classes = [*class_names.names.values()]
        recipe.class_list = class_names
    class_file = recipe.class_list.file_name if recipe.class_list else None
    recipe.arguments = [*words[1:], *reading_arguments(recipe.users_columns, encoding, class_file)]
    return recipe


def reading_arguments(
    columns: Mapping[str, str], encoding: str | None, class_file: str | None
) -> list[str]:
    """As they are typed in a command, and as an update reads them back."""
    arguments = ["--columns", *map("=".join, columns.items())] if columns else []
    if encoding:
        arguments += ["--encoding", encoding]
    if class_file:
        arguments += ["--class-names", class_file]
    return arguments


def _named_recipe(name: str) -> Recipe | None:
    if name.lower() in built_in():
        return load_built_in(name.lower())
    if name.lower().endswith(SUFFIXES):
        return None
    location = locations.resolve(name)
    if not name.lower().endswith(".toml"):
        is_folder = bool(name) and locations.is_folder(location)
        return (
            msgspec.structs.replace(load_built_in("folder"), folder=location) if is_folder else None
        )
    return _parse(read_text(location), location, printable(os.path.basename(location)))


def _checked(columns: Mapping[str, object], name: str) -> dict[str, str]:
    for role in columns:
        check_choice(f"Each role in {name}", role, ROLES)
    if columns.get("path", "path") in ("", None):
        raise InputError(f"{name} cannot leave out the path.")
    return {role: "" if column is None else str(column) for role, column in columns.items()}


_toml = cache(tomllib.loads)  # every table is held against all built-in recipes


def _parse(text: str, location: str, name: str) -> Recipe:
    try:
        recipe = Recipe(**msgspec.structs.asdict(msgspec.convert(_toml(text), Facts)))
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{location} is not a recipe: {error}.") from error
    recipe.name = name
    _checked(recipe.columns, f"the columns of {location}")
    if len({name.casefold() for name in recipe.classes}) < len(recipe.classes):
        raise InputError(f"{location} lists a class twice.")
    if recipe.official and recipe.layout != "table" and not recipe.classes:
        raise InputError(f"{location} must list its classes.")
    folder = os.path.dirname(location)
    recipe.table = [
        locations.resolve(table) if os.path.isabs(table) else locations.join(folder, table)
        for table in recipe.table_files
    ]
    return recipe
