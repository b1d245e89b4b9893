"""Carrying a user's edits of a dataset card over to the card that replaces it."""

import re
from difflib import SequenceMatcher, get_close_matches
from typing import Any

import yaml

FRONT_MATTER = re.compile(r"\s*---\n(.*?\n)---\n", re.DOTALL)
TITLE, STEADY_FROM = re.compile("pretty_name:|# "), re.compile("## (Classes|Terms)")
LOADER_FIELDS = ("configs", "dataset_info")  # they must match the shards


def with_edits(new: bytes, old: bytes, edited: bytes) -> bytes:
    """`new` with what the user changed from `old` to `edited`. Where both differ, the user wins."""
    if edited == old:
        return new
    (front, body), (old_front, old_body), (own_front, own_body) = map(_parts, (new, old, edited))
    if own_front:
        changed = {name: value for name, value in own_front.items() if old_front.get(name) != value}
        kept = {n: v for n, v in front.items() if n in own_front or n not in old_front}
        front = kept | changed | {name: front[name] for name in LOADER_FIELDS if name in front}
    found = FRONT_MATTER.match(_text(edited))
    comments = re.findall(r"^ *(#.*\n)", found[1], re.MULTILINE) if found and own_front else []
    matter = "".join(comments) + yaml.safe_dump(front, sort_keys=False, allow_unicode=True)
    text = f"---\n{matter}---\n" + "".join(_merged(body, old_body, own_body))
    return text.encode(errors="surrogateescape")


def as_worded_in(edited: bytes, old: bytes) -> bytes:
    """A guess at the card that another kfds wrote, so that its wording is not taken for edits."""
    own = _text(edited).splitlines(keepends=True)
    lines, known = _text(old).splitlines(keepends=True), set(own)
    strange = [line for line in own if line not in lines]
    # The title, the classes, the terms and the citation have always been worded alike.
    steady = next(n for n, line in enumerate([*lines, "## Terms"]) if STEADY_FROM.match(line))
    known |= {*lines[steady:], *filter(TITLE.match, lines)}
    guess = []
    for line in lines:
        if line in known:
            guess.append(line)
        elif near := get_close_matches(line, strange, 1, 0.5):
            guess += near
            strange.remove(near[0])  # one old line may have become several
    return "".join(guess).encode(errors="surrogateescape")


def _text(card: bytes) -> str:
    return card.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def _parts(card: bytes) -> tuple[dict[str, Any], list[str]]:
    """The front matter and the other lines. Front matter that does not parse counts as text."""
    text = _text(card)
    match = FRONT_MATTER.match(text)
    try:
        front = yaml.safe_load(match[1]) if match else None
    except yaml.YAMLError:
        front = None
    if match and isinstance(front, dict):
        return front, text[match.end() :].splitlines(keepends=True)
    return {}, text.splitlines(keepends=True)


def _merged(new: list[str], old: list[str], edited: list[str]) -> list[str]:
    places = {  # of the old lines that the user has left as they were
        start + step: own + step
        for start, own, size in SequenceMatcher(None, old, edited, False).get_matching_blocks()
        for step in range(size)
    }
    lines = [[line] for line in edited]
    for kind, start, stop, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "insert" and start - 1 in places:
            lines[places[start - 1]] += new[first:last]
        elif kind != "equal":
            for number in set(range(start, stop)) & places.keys():
                # Line for line; the last takes what is left over.
                begin = min(first + number - start, last)
                end = last if number == stop - 1 else min(begin + 1, last)
                lines[places[number]] = new[begin:end]
    return [line for own in lines for line in own]
