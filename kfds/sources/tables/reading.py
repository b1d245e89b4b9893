"""From a recipe to its tables, each with a reader that knows its columns and its split."""

import fnmatch
import os
import posixpath
from dataclasses import dataclass

import msgspec

from kfds.common.queries import QUERY
from kfds.common.text import some
from kfds.disk import locations
from kfds.errors import InputError
from kfds.sources.finding.files import File, read_text
from kfds.sources.finding.finder import Finder
from kfds.sources.labels import SPLIT_NAMES, split_named, split_word, splits_of_siblings
from kfds.sources.recipe import Recipe, built_in, load_built_in
from kfds.sources.tables.columns import ColumnChooser
from kfds.sources.tables.formats import TEXT, from_records, read_sheets
from kfds.sources.tables.frame_lists import frame_list
from kfds.sources.tables.grid import Clues
from kfds.sources.tables.headers import spelled
from kfds.sources.tables.rows import RowReader
from kfds.sources.tables.sheet import Sheet
from kfds.sources.tables.subtitles import SUBTITLES, subtitle_sheet
from kfds.sources.tables.templates import fields, first_fitting, place_of

BY_NAME = "@name"  # as the split's column: it is in the table's name, however that is worded


@dataclass
class OpenedTables:
    recipe: Recipe
    readers: list[RowReader]
    has_splits: bool
    notes: list[str]
    finder: Finder

    def described(self) -> list[str]:
        """How the columns were read: once, if that is the same for all."""
        each = {os.path.basename(r.sheet.name): r.columns.described() for r in self.readers}
        if len(set(each.values())) == 1:
            return list(set(each.values()))
        return [f"{name}: {text}" for name, text in each.items()]


def open_tables(recipe: Recipe, root: str, root_given: bool) -> OpenedTables:
    finder = Finder(root)
    notes: list[str] = []
    given = {field.lower() for column in recipe.all_columns.values() for field in fields(column)}
    found = [
        (from_records("rows", records, nested=recipe.per_video), finder, "")
        for records in recipe.records
    ]
    official = not (recipe.table_files or recipe.records)
    for location in _official_tables(recipe, finder, notes) if official else recipe.table_files:
        beside = finder if root_given else finder.beside(location)
        found += [
            (sheet, beside, location) for sheet in _sheets_in(location, recipe, given, beside)
        ]
    sheets = [sheet for sheet, _, _ in found]
    if like := _recognised(recipe, sheets):
        notes.append(f"the columns are those of the recipe {like.name}, and were read as it does")
        recipe = recipe.reading_as(like)
    if recipe.class_file and not recipe.classes and "label" not in recipe.users_columns:
        class_file = locations.join(found[0][2].rpartition("/")[0], recipe.class_file)
        if locations.size_of(class_file):
            recipe = msgspec.structs.replace(recipe, classes=read_text(class_file).splitlines())

    readers = []
    for sheet, beside, _ in found:
        beside.preferred = recipe.preferred_folders
        roles = sheet.roles | _given_for(sheet, sheets, recipe)
        if recipe.reads_queries and place_of(QUERY, sheet.columns) is not None:
            roles.setdefault(QUERY, QUERY)
        columns = ColumnChooser(sheet, beside, roles, recipe.per_video).choose()
        readers.append(RowReader(sheet, columns, recipe, beside))
    splits = _splits_by_name(readers, [location for _, _, location in found], recipe)
    by_column = [bool(reader.columns.roles.get("split")) for reader in readers]
    has_splits = (len(found) > 1 and any(splits)) or any(by_column) or recipe.official
    for reader, split, has_column in zip(readers, splits, by_column, strict=True):
        reader.split = split or "train"
        if has_splits and len(readers) > 1 and not (split or has_column):
            raise InputError(
                f"The other tables give splits, and {reader.sheet.name} does not: name it train, "
                "val or test, or give it a split column."
            )
    return OpenedTables(recipe, readers, has_splits, notes, finder)


def _sheets_in(location: str, recipe: Recipe, given: set[str], finder: Finder) -> list[Sheet]:
    if location.lower().endswith(SUBTITLES):
        return [subtitle_sheet(read_text(location, recipe.encoding), location, finder)]
    if recipe.per_video and location.lower().endswith(TEXT):
        text = read_text(location, recipe.encoding)
        if sheet := frame_list(text, location, finder, has_rate=bool(recipe.label_fps)):
            return [sheet]
    return read_sheets(location, Clues(given, finder.exists), recipe.encoding, recipe.per_video)


def _splits_by_name(
    readers: list[RowReader], tables: list[str], recipe: Recipe
) -> list[str | None]:
    """As in val.csv, a sheet named val, or among tables in several folders val/labels.csv."""
    asked = recipe.all_columns.get("split")
    if asked == "":
        return [None] * len(readers)
    names = [posixpath.splitext(posixpath.basename(table))[0] for table in tables]
    # Subtitles are named for their video.
    names = ["" if t.lower().endswith(SUBTITLES) else n for t, n in zip(tables, names, strict=True)]
    titles = [reader.sheet.title for reader in readers]
    siblings = splits_of_siblings(names) | splits_of_siblings(titles)
    read = split_word if asked == BY_NAME or recipe.published else split_named
    apart = len({posixpath.dirname(table) for table in tables}) > 1
    splits = []
    for reader, title, name, table in zip(readers, titles, names, tables, strict=True):
        folder = posixpath.basename(posixpath.dirname(table)).lower() if apart else ""
        by_names = (read(text) or siblings.get(text) for text in (title, name))
        splits.append(next(filter(None, by_names), SPLIT_NAMES.get(folder)))
        doubtful = split_word(title) or split_word(name)
        is_settled = splits[-1] or reader.columns.roles.get("split")
        if doubtful and not is_settled and (doubtful != "train" or len(readers) > 1):
            raise reader.sheet.refusal(
                f"its name may mean that it is the {doubtful} split",
                ("If it does", [f"split={BY_NAME}"]),
                ("If not", ["split="]),
            )
    return splits


def _official_tables(recipe: Recipe, finder: Finder, notes: list[str]) -> list[str]:
    """Of each table's possible paths, the first that is there."""
    others = finder.files().others
    found = []

    def matching(pattern: str) -> list[File]:
        names = fnmatch.filter(others, posixpath.basename(pattern.lower()))
        files = (file for name in names for file in others[name])
        return [f for f in files if fnmatch.fnmatch(f.location.lower(), f"*/{pattern.lower()}")]

    for patterns in recipe.tables:
        files = next(filter(None, map(matching, patterns)), [])
        name = posixpath.basename(patterns[0])
        if len(files) > 1:
            raise InputError(
                f"{finder.root} has several tables that may be {name} "
                f"({some([file.source for file in files])}): name the ones to build, as in "
                f"kfds build {recipe.name} TABLE..."
            )
        found += [file.location for file in files]
        if not files:
            notes.append(f"{name} was not found, so its clips are not here")
    if not found:
        raise InputError(f"{finder.root} holds no table of {recipe.name}. {recipe.needs}")
    return found


def _recognised(recipe: Recipe, sheets: list[Sheet]) -> Recipe | None:
    """The built-in recipe whose tables these are. By their headers alone, they would be misread."""
    columns = [column for sheet in sheets for column in sheet.columns]
    if "path" in recipe.all_columns or recipe.columns or place_of("path", columns) is not None:
        return None
    for known in map(load_built_in, built_in()):
        if len(known.columns) < 2 or (known.per_video and not recipe.per_video):
            continue
        templates = _as_fitting(known.columns, columns)
        wanted = {field.lower() for template in templates.values() for field in fields(template)}
        lacking = {field for field in wanted if place_of(field, columns) is None}
        others = [column for column in columns if column.lower() not in wanted]
        unlabelled = lacking == set(fields(templates.get("label", ""))) and len(wanted) > 3
        fits = not lacking or (unlabelled and not spelled("label", others))
        if fits and not spelled("path", others):
            return known
    return None


def _given_for(sheet: Sheet, sheets: list[Sheet], recipe: Recipe) -> dict[str, str]:
    """A test split's table may lack the label's column. A column that all lack is a slip."""
    given = {}
    # A list without a header, such as a test split's answers, cannot have a recipe's column names.
    is_list = not sheet.has_header and recipe.published
    asked = recipe.users_columns if is_list else recipe.all_columns
    for role, template in _as_fitting(asked, sheet.columns).items():
        lacking = [other for other in sheets if _lacking(template, other)]
        is_optional = recipe.published and role not in recipe.users_columns
        excused = role in ("label", "split") and (len(lacking) < len(sheets) or is_optional)
        if sheet not in lacking:
            given[role] = template
        elif (role, template) == ("split", BY_NAME) or (excused and role == "label"):
            given[role] = ""
        elif not excused:
            doubt = (
                f"it has no column {_lacking(template, sheet)[0]}, which was given for the {role}"
            )
            raise sheet.refusal(doubt, ("Give a column's name or number, as in", [f"{role}=1"]))
    return given


def _as_fitting(templates: dict[str, str], columns: list[str]) -> dict[str, str]:
    """A path's alternatives are tried on each row. Those of other roles choose a column."""
    return {
        role: t if role == "path" else first_fitting(t, columns) for role, t in templates.items()
    }


def _lacking(template: str, sheet: Sheet) -> list[str]:
    return [field for field in fields(template) if place_of(field, sheet.columns) is None]
