"""KTH: 00sequences.txt cuts each source into about four clips."""

import re

from kfds.clips.clip import Annotation, Clip, Span
from kfds.clips.keys import make_key
from kfds.clips.listing import Listing
from kfds.errors import InputError
from kfds.sources.finding.files import Files, MissingAnnotations, footage_in, numbered_lines
from kfds.sources.recipe import Recipe

LIST = "00sequences.txt"
NAME = re.compile(r'"?(person([0-9]{1,4})_([a-z]+)_d[0-9])[\s,;"]*')
RANGE = re.compile(r"([0-9]{1,9})\s*[-–]\s*([0-9]{1,9})")


def read(recipe: Recipe, files: Files) -> Listing:
    listing = files.annotation(LIST)
    if listing is None:
        raise MissingAnnotations(LIST)
    splits = {person: split for split, people in recipe.subjects.items() for person in people}
    clips: list[Clip] = []
    for place, line in numbered_lines(listing):
        match = NAME.match(line.lower())
        if not match and not clips:  # the prose header, which differs between copies
            continue
        if not match or match[3] not in recipe.classes or int(match[2]) not in splits:
            raise InputError(f"{place}: {line[:80]!r} is not a known person, class and scenario.")
        name, person, class_name = match.groups()
        file = files.video(f"{name}_uncomp") or files.video(name)
        annotation = Annotation(
            class_name=class_name, group=f"person{person}", splits=(splits[int(person)],)
        )
        for span in _spans(line.lower()[match.end() :], place):
            clips.append(Clip(make_key(name, span), footage_in(file, name, span), annotation))
    return Listing(clips, recipe.classes)


def _spans(text: str, place: str) -> list[Span]:
    if "missing" in text:
        return []
    ranges = [(int(first), int(last)) for first, last in RANGE.findall(text)]
    leftover = RANGE.sub("", text.removeprefix("frames")).strip(' \t,;"')
    if leftover or not ranges or any(not 1 <= first <= last for first, last in ranges):
        raise InputError(f"{place}: expected ranges such as 'frames 1-95, 96-185'.")
    return [Span(first - 1, last, in_frames=True) for first, last in ranges]
