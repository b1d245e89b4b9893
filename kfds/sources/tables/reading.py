"""From a recipe to its tables, each with a reader that knows its columns and its split."""

import fnmatch
import os
import posixpath
from dataclasses import dataclass

import msgspec

from kfds import locations
from kfds.errors import InputError
from kfds.sources.files import File, read_text
from kfds.sources.finder import Finder
from kfds.sources.labels import SPLIT_NAMES, split_in_name
from kfds.sources.recipe import Recipe, built_in, load_built_in
from kfds.sources.tables.columns import ColumnChooser, columns_of
from kfds.sources.tables.formats import read_sheets
from kfds.sources.tables.headers import spelled
from kfds.sources.tables.rows import RowReader
from kfds.sources.tables.sheet import Sheet
from kfds.sources.tables.templates import fields, place_of
from kfds.text import some


@dataclass
class Tables:
    recipe: Recipe
    readers: list[RowReader]
    has_splits: bool
    notes: list[str]
    finder: Finder

    def described(self) -> list[str]:
        """How the columns were read: once, if that is the same for all."""
        each = {os.path.basename(r.sheet.name): r.columns.described() for r in self.readers}
        if len(set(each.values())) == 1:
            return [*each.values()][:1]
        return [f"{name}: {text}" for name, text in each.items()]


def open_tables(recipe: Recipe, root: str, root_given: bool) -> Tables:
    finder, notes = Finder(root), list[str]()
    spoken_of = [field for own in recipe.all_columns.values() for field in fields(own)]
    named = {field.lower() for field in spoken_of if not field.isdecimal()}
    found: list[tuple[Sheet, Finder, str]] = []
    for location in recipe.table_files or _official_tables(recipe, finder, notes):
        own = finder if root_given else finder.beside(location)
        for sheet in read_sheets(location, named, own.exists):
            found.append((sheet, own, location))
    sheets = [sheet for sheet, _, _ in found]
    if like := _recognised(recipe, sheets):
        notes.append(f"the columns are those of the recipe {like.name}, and were read as it does")
        recipe = recipe.reading_as(like)
    if recipe.class_file and not recipe.classes and "label" not in recipe.users_columns:
        beside = locations.join(found[0][2].rpartition("/")[0], recipe.class_file)
        if locations.size_of(beside):
            recipe = msgspec.structs.replace(recipe, classes=read_text(beside).splitlines())
    by_name = recipe.all_columns.get("split") != ""
    apart = len({name.rpartition("/")[0] for _, _, name in found}) > 1
    splits = [
        (split_in_name(sheet.title) or _split_of(name, apart)) if by_name else None
        for sheet, _, name in found
    ]
    has_splits = len(found) > 1 and any(splits)
    readers = []
    for (sheet, own, _), split in zip(found, splits, strict=True):
        own.preferred = recipe.preferred_folders
        given = _given_for(sheet, sheets, recipe)
        columns = ColumnChooser(sheet, own.exists).choose(given)
        readers.append(RowReader(sheet, columns, recipe, own, split or "train"))
    by_column = [bool(reader.columns.roles.get("split")) for reader in readers]
    has_splits = has_splits or any(by_column) or recipe.official
    for sheet, split, has_column in zip(sheets, splits, by_column, strict=True):
        if has_splits and len(sheets) > 1 and not (split or has_column):
            raise InputError(
                f"The other tables give splits, and {sheet.name} does not: put train, val or test "
                "in its name, or give it a split column."
            )
    return Tables(recipe, readers, has_splits, notes, finder)


def _official_tables(recipe: Recipe, finder: Finder, notes: list[str]) -> list[str]:
    """Of each table's possible paths, the first that is there."""
    others, found = finder.files().others, []

    def matching(pattern: str) -> list[File]:
        folder, _, name = pattern.lower().rpartition("/")
        named = (file for found in fnmatch.filter(others, name) for file in others[found])
        return [
            f
            for f in named
            if not folder or posixpath.dirname(f.location).lower().endswith(f"/{folder}")
        ]

    for patterns in recipe.tables:
        files = next(filter(None, map(matching, patterns)), [])
        if len(files) > 1:
            raise InputError(
                f"{finder.root} has several tables that may be {patterns[0].rpartition('/')[2]} "
                f"({some([file.source for file in files])}): name the ones to build, as in "
                f"kfds build {recipe.name} TABLE..."
            )
        found += [file.location for file in files]
        if not files:
            notes.append(
                f"{patterns[0].rpartition('/')[2]} was not found, so its clips are not here"
            )
    if not found:
        raise InputError(f"{finder.root} holds no table of {recipe.name}. {recipe.needs}")
    return found


def _recognised(recipe: Recipe, sheets: list[Sheet]) -> Recipe | None:
    """The built-in recipe whose tables these are. By their headers alone, they would be misread."""
    columns = [column for sheet in sheets for column in sheet.columns]
    if "path" in recipe.all_columns or recipe.columns or place_of("path", columns) is not None:
        return None
    for known in map(load_built_in, built_in()):
        wanted = {field for own in known.columns.values() for field in fields(own)}
        lacking = {field for field in wanted if place_of(field, columns) is None}
        others = [column for column in columns if column.lower() not in wanted]
        unlabelled = lacking == set(fields(known.columns.get("label", ""))) and len(wanted) > 3
        fits = not lacking or (unlabelled and not spelled("label", others))
        if wanted and fits and not spelled("path", others):
            return known
    return None


def _given_for(sheet: Sheet, sheets: list[Sheet], recipe: Recipe) -> dict[str, str]:
    """A test split's table may lack the label's column. A column that all lack is a slip."""
    given = {}
    # A list without a header, such as a test split's answers, cannot have a recipe's column names.
    is_list = sheet.roles is not None and recipe.published
    for role, template in (recipe.users_columns if is_list else recipe.all_columns).items():
        lacking = [own for own in sheets if _lacking(template, own)]
        excused = role in ("label", "split") and (
            len(lacking) < len(sheets) or (recipe.published and role not in recipe.users_columns)
        )
        if sheet not in lacking:
            given[role] = template
        elif not excused:
            raise InputError(
                f"{columns_of(sheet)}, but not {_lacking(template, sheet)[0]}, which was given for "
                f"the {role}: see --columns."
            )
        elif role == "label":
            given[role] = ""
    return given


def _lacking(template: str, sheet: Sheet) -> list[str]:
    return [field for field in fields(template) if place_of(field, sheet.columns) is None]


def _split_of(table: str, by_folder: bool) -> str | None:
    """As in val.csv; or among tables in several folders, as in val/labels.csv."""
    folder, _, name = table.rpartition("/")
    return split_in_name(name) or (
        SPLIT_NAMES.get(folder.rpartition("/")[2].lower()) if by_folder else None
    )
