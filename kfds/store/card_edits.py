"""A card is a block that kfds writes, between two marks, and whatever its owner puts around it."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from kfds.store.card import TERMS, UNFINISHED, Card, heading

BEGIN = "<!-- kfds rewrites all from here to its end mark: write above or below. {checksum} -->"
END = "<!-- the end of what kfds writes -->"
BLOCK = re.compile(rf"^{BEGIN.format(checksum='(.{8})')}\n(.*)^{END}$", re.DOTALL | re.MULTILINE)
FRONT_MATTER = re.compile(r"\s*---\n(.*?\n)---\n", re.DOTALL)
LOADER_FIELDS = ("configs", "dataset_info")  # they must match the shards
# The summary, the command and the three examples, which versions of kfds have worded differently.
SUMMARY = re.compile(r"^- \*\*dataset\*\*: .*\n(- .*\n)*", re.MULTILINE)
FACT = re.compile(
    r"- \*\*(dataset|columns|method|clips|classes|not in \w+|metadata|names|frames kept|size"
    r"|frames skipped|frame size|duplicates|folds|fold \d+|failures|dropped|note)\*\*: .*\n"
)
CODE = re.compile(
    r"^Built with kfds .*\n\n`+sh\n.*\n`+\n"
    r"|^```python\n"
    r"(import kfds\n\nsample = kfds.Dataset\(PATH|.*(load_dataset|yaml)  # pip install)"
    r"(.*\n)+?```\n",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Edits:
    front: dict[str, Any] = field(default_factory=dict)
    comments: str = ""  # in the front matter
    above: str = ""
    below: str = ""

    @property
    def text(self) -> str:
        front = yaml.safe_dump(self.front, allow_unicode=True) if self.front else ""
        return self.comments + front + self.above + self.below


def page(card: Card, edits: Edits) -> bytes:
    matter = yaml.safe_dump(card.front | edits.front, sort_keys=False, allow_unicode=True)
    has_terms = TERMS in edits.text.splitlines()  # the owner's then stand alone
    block = "\n\n".join(s for s in card.sections if not (has_terms and s.startswith(TERMS)))
    marked = f"{BEGIN.format(checksum=_checksum(block))}\n\n{block}\n\n{END}"
    parts = f"---\n{edits.comments}{matter}---", edits.above, marked, edits.below
    return "\n\n".join(filter(None, parts)).encode(errors="surrogateescape") + b"\n"


def edits_in(data: bytes, written: Card | None) -> Edits:
    """`written` is what kfds would write for the dataset that this page describes, if known."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    if written is None and not BLOCK.search(text):  # nothing tells kfds's lines from others
        return Edits()
    written, front, comments = written or UNFINISHED, {}, ""
    if matter := FRONT_MATTER.match(text):
        with suppress(yaml.YAMLError):  # it then counts as text
            if isinstance(parsed := yaml.safe_load(matter[1]), dict):
                front, text = parsed, text[matter.end() :]
                comments = "".join(re.findall(r"^ *(#.*\n)", matter[1], re.MULTILINE))
    edited = {
        name: value
        for name, value in front.items()
        if name not in LOADER_FIELDS and value != written.front.get(name)
    }
    if block := BLOCK.search(text):
        above, below = text[: block.start()], text[block.end() :]
        if _checksum(block[2]) != block[1]:
            below = _not_by_kfds(block[2], written) + "\n\n" + below.lstrip("\n")
        elif heading(str(edited.get("pretty_name"))) in block[2].splitlines():
            del edited["pretty_name"]  # kfds wrote it, for a dataset that it did not finish
    else:  # the first cards had no marks
        above, summary, rest = text.partition("- **dataset**")
        above, below = _not_by_kfds(above, written), _not_by_kfds(summary + rest, written)
    return Edits(edited, comments, above.strip("\n"), below.strip("\n"))


def _not_by_kfds(text: str, written: Card) -> str:
    text = SUMMARY.sub(lambda summary: FACT.sub("", summary[0]), f"\n{text}\n", count=1)
    text = CODE.sub("", text, count=4)
    for section in written.sections:
        text = text.replace(f"\n{section}\n", "\n", 1)
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")


def _checksum(block: str) -> str:
    """It shows whether the block has been edited after all."""
    return hashlib.sha256(block.strip().encode(errors="surrogateescape")).hexdigest()[:8]
