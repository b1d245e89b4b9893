"""Recipes: the facts of a dataset, from a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kfds import locations
from kfds.errors import InputError
from kfds.sources.files import read_text
from kfds.text import printable, slug

RECIPES = Path(__file__).parent.parent / "recipes"
TABLE_SUFFIXES = (".csv", ".tsv")


class Download(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(pattern=r"\Ahttps?://.+/[^/\\.?#][^/\\?#]*(\?.*)?\Z")]
    size: int | None = None
    sha256: str | None = None
    annotations: bool = False  # the file holds lists or labels, not videos

    @property
    def name(self) -> str:
        return self.url.partition("?")[0].rpartition("/")[2]


class Recipe(Struct, kw_only=True, forbid_unknown_fields=True):
    """docs/recipes.md explains each field."""

    name: str = ""
    title: str = ""
    layout: Literal["named", "hmdb51", "kth", "mmac", "folder", "table", "demo"]
    terms: str = ""
    citation: str = ""
    classes: list[str] = []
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
    table: str = ""

    @property
    def official(self) -> bool:
        """Whether the recipe, and not the files at hand, says which clips and folds there are."""
        return self.layout not in ("folder", "table", "demo")


def short_name(recipe_name: str) -> str:
    return slug(recipe_name.rpartition(".")[0] or recipe_name) or "dataset"


def built_in() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def load_recipe(given: locations.Place) -> Recipe:
    """A built-in recipe by name, a user's TOML file, or a table."""
    name = os.fspath(given)
    if name.lower() in built_in():
        path = RECIPES / f"{name.lower()}.toml"
        return _parse(path.read_text("utf-8"), str(path), path.stem)
    location = locations.resolve(name)
    file_name = printable(os.path.basename(location))
    if name.lower().endswith(TABLE_SUFFIXES):
        return Recipe(name=file_name, layout="table", table=location)
    if name.lower().endswith(".toml"):
        return _parse(read_text(location), location, file_name)
    hint = f" (for a folder of videos: folder --root {name})" if os.path.isdir(name) else ""
    raise InputError(
        f"The recipe must be one of {', '.join(built_in())}, a .csv file or a .toml file, "
        f"not {name!r}{hint}."
    )


def _parse(text: str, location: str, name: str) -> Recipe:
    try:
        recipe = msgspec.convert(tomllib.loads(text), Recipe)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{location} is not a recipe: {error}.") from error
    recipe.name = name
    if len({name.casefold() for name in recipe.classes}) < len(recipe.classes):
        raise InputError(f"{location} lists a class twice.")
    if recipe.official and not recipe.classes:
        raise InputError(f"{location} must list its classes.")
    if recipe.layout == "table" and not recipe.table:
        raise InputError(f"{location} must name its table.")
    if recipe.table and not os.path.isabs(recipe.table):
        recipe.table = locations.join(os.path.dirname(location), recipe.table)
    return recipe
