"""Listing clips without decoding them, and tables to list them from."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import openpyxl
from hypothesis import strategies as st
from msgspec.structs import asdict

import kfds
from kfds.clips.clip import Annotation, Clip, Footage
from kfds.clips.listing import Listing
from kfds.options.building import Settings
from kfds.pipeline.core.plan import decode_tasks
from kfds.sources.catalog import LAYOUTS, list_clips
from kfds.sources.fetching.gather import Access
from kfds.sources.finding.files import Files
from kfds.sources.recipe import load_recipe
from kfds.splits.splitting import split_and_limit


class Facts(NamedTuple):
    source: str
    class_name: str
    start: float
    end: float | None
    split: str


def facts(listing):
    """Of each clip of a listing that has one fold."""
    return [
        Facts(c.source, c.class_name, c.span.start, c.span.end, *c.splits) for c in listing.clips
    ]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def from_annotations(recipe, root):
    """Every clip that a recipe's layout lists, whether or not its video is there."""
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    files = Files(str(root))
    files.add_folder(str(root))
    return flattened(LAYOUTS[recipe.layout](recipe, files))


def listed(recipe, root, partial=True, columns=None, class_names=None, encoding=None, **settings):
    """The clips that a build would make, with their splits. Nothing is decoded."""
    access = Access(root and str(root), partial)
    recipe = load_recipe(recipe, columns, class_names, encoding)
    settings = Settings(method="all", budget={}, **settings)
    listing = list_clips(recipe, access, settings)[0]
    split_and_limit(listing, replace(settings, ignore_looks=True), None)
    return flattened(listing)


def split_of(groups_and_classes, **settings):
    """The listing of a clip for each of these pairs, as kfds splits it."""
    clips = [
        Clip(str(number), Footage(f"{group}-{number}"), Annotation(class_name=name, group=group))
        for number, (group, name) in enumerate(groups_and_classes)
    ]
    listing = Listing(clips, sorted({clip.annotation.class_name for clip in clips}))
    split_and_limit(listing, Settings(method="all", budget={}, ignore_looks=True, **settings), None)
    return flattened(listing)


def flattened(listing):
    """With each clip's footage and its row's columns side by side."""
    clips = [
        SimpleNamespace(**asdict(task.clip.footage) | asdict(task.entry))
        for task in decode_tasks(listing)
    ]
    return replace(listing, clips=clips)


def refusal_allowed(allowed):
    return suppress(kfds.InputError) if allowed else nullcontext()


@st.composite
def mangled(draw, original):
    data = bytearray(original)
    junk = st.binary(max_size=4) | st.sampled_from(
        [b'"', b"\n", b",", b"\0", b"-", b"9" * 30, b"/..", b"{"]
    )
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 6))] = draw(junk)
    return bytes(data)


def harmless(original):
    """The same list as an editor may save it."""
    return st.builds(
        lambda bom, ending, blank, upper: (
            bom + (original.upper() if upper else original).replace(b"\n", ending * blank)
        ),
        st.sampled_from([b"", b"\xef\xbb\xbf"]),
        st.sampled_from([b"\n", b"\r\n", b" \n"]),
        st.integers(1, 2),
        st.booleans(),
    )
