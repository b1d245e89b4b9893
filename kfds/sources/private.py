"""What a dataset keeps of its owner's words: --metadata and --anonymize."""

import hmac
import os
import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
from filelock import FileLock

from kfds import locations
from kfds.errors import InputError
from kfds.folders import drafted
from kfds.sources.clip import Clip, Listing, folded, group_identity, make_key, normal
from kfds.sources.files import stem
from kfds.text import some

SECRET_BYTES = 32
ALIAS_DIGITS = 20


def keep_metadata(clips: list[Clip], wanted: Sequence[str]) -> None:
    """Only these fields, named in any case."""
    names, found = {folded(name): name for name in wanted}, dict[str, None]()
    for clip in (clip for clip in clips if clip.metadata != "{}"):
        own = msgspec.json.decode(clip.metadata)
        found |= dict.fromkeys(own)
        kept = {name: value for name, value in own.items() if folded(name) in names}
        clip.metadata = msgspec.json.encode(kept).decode()
    for name in sorted(names.keys() - set(map(folded, found))):
        raise InputError(
            f"--metadata must name some of the fields {some([*found], 20) or '(there are none)'}, "
            f"not {names[name]!r}."
        )


def anonymize(listing: Listing, secret: bytes) -> None:
    """Only each clip's `name` and `location` stay, which no dataset holds."""

    def alias(kind: str, name: str) -> str:
        digest = hmac.digest(secret, f"{kind} {name}".encode(), "sha256")
        return f"{kind}-{digest.hex()[:ALIAS_DIGITS]}"

    _refuse_names_in_metadata(listing.clips)
    # By name, since a source's path may be relative to a folder that depends on the other clips.
    sources = {normal(c.source): alias("source", normal(c.name)) for c in reversed(listing.clips)}
    for clip in listing.clips:
        source = sources[normal(clip.source)]
        listing.real_names[source] = clip.source
        clip.group = sources.get(clip.group) or alias("group", group_identity(clip.group))
        clip.source, clip.key = source, make_key(source, clip.span)


def _refuse_names_in_metadata(clips: list[Clip]) -> None:
    telling, filled = Counter[str](), Counter[str]()
    for clip in (clip for clip in clips if clip.metadata != "{}"):
        names = {stem(clip.source), folded(clip.group)}
        for field, value in msgspec.json.decode(clip.metadata).items():
            telling[field] += stem(str(value).strip().replace("\\", "/")) in names
            filled[field] += value not in ("", None)
    for field in (
        field for field, count in telling.items() if count and 2 * count >= filled[field]
    ):
        raise InputError(f"--anonymize cannot keep the field {field}: it holds the clips' names.")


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
