"""What a dataset keeps of its owner's words: --metadata and --anonymize."""

import hmac
import os
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

import msgspec
from filelock import FileLock

from kfds.clips.clip import Clip
from kfds.clips.keys import key_under
from kfds.clips.listing import Listing
from kfds.clips.names import folded, group_identity, normal, stem
from kfds.common.text import some
from kfds.disk import locations
from kfds.disk.folders import drafted
from kfds.errors import InputError
from kfds.sources.recipe import Recipe, reading_arguments

SECRET_BYTES = 32
ALIAS_DIGITS = 20
HIDDEN_TEMPLATE = "{...}"
WORD = re.compile(r"[^\W_]+")


class Names:
    """Finds the names of sources and groups in text, as whole words however they are joined.

    A number, a name of one or two letters and a class's name reveal nothing, and do not count.
    """

    def __init__(
        self, sources: Iterable[str], groups: Iterable[str], classes: Iterable[str]
    ) -> None:
        spellings = {s for source in sources for s in (stem(source), source.rpartition("/")[2])}
        public = set(map(_words, classes))
        self.names: dict[tuple[str, ...], str] = {}  # by their words
        self.lengths: dict[str, set[int]] = defaultdict(set)  # of those that begin with a word
        for name in sorted(spellings.union(groups)):
            words = _words(name)
            if len("".join(words)) > 2 and not "".join(words).isdecimal() and words not in public:
                self.names[words] = name
                self.lengths[words[0]].add(len(words))

    def first_in(self, text: str) -> str | None:
        words = _words(text)
        for start, word in enumerate(words):
            for length in self.lengths.get(word, ()):
                if name := self.names.get(words[start : start + length]):
                    return name
        return None


def _words(text: str) -> tuple[str, ...]:
    return tuple(WORD.findall(folded(unquote(text))))


def with_metadata(clips: list[Clip], wanted: Sequence[str]) -> list[Clip]:
    """With only these fields, named in any case."""
    names, found = {folded(name): name for name in wanted}, dict[str, None]()

    def narrowed(clip: Clip) -> Clip:
        fields = msgspec.json.decode(clip.annotation.metadata)
        found.update(dict.fromkeys(fields))
        kept = {name: value for name, value in fields.items() if folded(name) in names}
        return clip.annotated(metadata=msgspec.json.encode(kept).decode())

    clips = [clip if clip.annotation.metadata == "{}" else narrowed(clip) for clip in clips]
    for name in sorted(names.keys() - set(map(folded, found))):
        raise InputError(
            f"--metadata must name some of the fields {some([*found], 20) or '(there are none)'}, "
            f"not {names[name]!r}."
        )
    return clips


def anonymize(listing: Listing, secret: bytes) -> None:
    """Only each clip's `name` and `location` stay, which no dataset holds."""

    def alias(kind: str, name: str) -> str:
        digest = hmac.digest(secret, f"{kind} {name}".encode(), "sha256")
        return f"{kind}-{digest.hex()[:ALIAS_DIGITS]}"

    _refuse_names_in_metadata(listing)
    # By name, since a source's path may be relative to a folder that depends on the other clips.
    listing.alias = lambda name: alias("source", normal(name))
    footages = (clip.footage for clip in reversed(listing.clips))
    sources = {normal(footage.source): listing.alias(footage.name) for footage in footages}

    def anonymous(clip: Clip) -> Clip:
        source = sources[normal(clip.footage.source)]
        group, joined_with = clip.annotation.group, clip.annotation.joined_with
        annotation = msgspec.structs.replace(
            clip.annotation,
            group=group and alias("group", group_identity(group)),
            joined_with=joined_with and sources[joined_with],
        )
        footage = msgspec.structs.replace(clip.footage, source=source)
        hidden = Clip(key_under(source, footage), footage, annotation, clip.handling)
        listing.real_names |= {hidden.group_name: clip.group_name, source: clip.footage.source}
        return hidden

    listing.clips = list(map(anonymous, listing.clips))


def nameless_arguments(recipe: Recipe) -> list[str]:
    """What an update must know of how the tables were read. A template may name a folder."""
    columns = {
        role: HIDDEN_TEMPLATE if "{" in column else column
        for role, column in recipe.users_columns.items()
    }
    return reading_arguments(columns, recipe.encoding, "FILE" if recipe.class_list else None)


def _refuse_names_in_metadata(listing: Listing) -> None:
    clips = [clip for clip in listing.clips if clip.annotation.metadata != "{}"]
    if not clips:
        return
    sources = (clip.footage.source for clip in listing.clips)
    names = Names(sources, (clip.group_name for clip in listing.clips), listing.class_names)
    telling, filled = Counter[str](), Counter[str]()
    for clip in clips:
        identities = {stem(clip.footage.source), folded(clip.group_name)}
        for field, value in msgspec.json.decode(clip.annotation.metadata).items():
            text = " ".join(_texts_in(value)).strip()
            if name := names.first_in(text):
                raise InputError(f"--anonymize cannot keep the field {field}: it names {name}.")
            # A number may be a clip's name by chance, but not in every other row.
            telling[field] += bool(identities.intersection(re.split(r"\W", folded(text))))
            filled[field] += bool(text)
    for field, count in telling.items():
        if count and 2 * count >= filled[field]:
            raise InputError(
                f"--anonymize cannot keep the field {field}: it holds the clips' names."
            )


def _texts_in(value: object) -> list[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in _texts_in(item)]
    return [] if value is None else [str(value)]


def secret_file() -> Path:
    from platformdirs import user_config_path

    given = os.environ.get("KFDS_SECRET")
    return Path(locations.resolve(given or user_config_path("kfds") / "secret"))


def owners_secret(create: bool) -> bytes:
    """It is no cache: the same names need the same secret. So it is not in the data folder."""
    path = secret_file()
    if not path.exists() and not create:
        return secrets.token_bytes(SECRET_BYTES)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"), drafted(path) as draft:
            if not path.exists():
                draft.touch(0o600)
                draft.write_text(secrets.token_hex(SECRET_BYTES))
    secret = path.read_bytes().strip()
    if len(secret) < SECRET_BYTES:
        raise InputError(f"{path} is too short for a secret: it needs {SECRET_BYTES} characters.")
    return secret
