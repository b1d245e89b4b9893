"""Whether the work in a folder was made by the call at hand, and what to say if not."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import msgspec

from kfds.errors import Occupied
from kfds.pipeline.output.folder import Output
from kfds.selection.fingerprint import comparable
from kfds.store.header import Header

OTHER_CREDITS = "other terms, or another citation"


def refusal(output: Output, holds: str) -> Occupied:
    return Occupied(f"{output.location} holds {holds}: pass --overwrite, or another --out.")


def changed_settings(found: Header, wanted: Header) -> list[str]:
    was, now = _settings(found), _settings(wanted)
    changes = [f"{name} ({was[name]} to {now[name]})" for name in was if was[name] != now[name]]
    return changes if _credits(found) == _credits(wanted) else [*changes, OTHER_CREDITS]


def check_settings(
    output: Output, found: Header, wanted: Header, what: str, free: Collection[str] = ()
) -> None:
    """Refuse other settings, apart from the `free` ones."""
    was, now = _settings(found), _settings(wanted)
    changed = [name for name in was if was[name] != now[name] and name not in free]
    if changed == ["method_digest"]:
        when = f"from before {now['method']}, or what it uses, changed"
        if not comparable(was["method_digest"]):
            when = f"by another kfds or Python, so that a change of {now['method']} would not show"
        raise refusal(output, f"{what} {when}")
    if changed:
        changes = "; ".join(f"{name} {was[name]}, not {now[name]}" for name in changed)
        raise Occupied(
            f"{output.location} holds {what} with other settings ({changes}). Apart "
            f"from its paths, it was built by\n  {found.command()}\nTo continue it, repeat those "
            "options, or leave them out and pass --update. For a new dataset, give another --out, "
            "or pass --overwrite."
        )


def check_same(output: Output, found: Header, wanted: Header, what: str) -> None:
    check_settings(output, found, wanted, what)
    if _credits(found) != _credits(wanted):
        raise refusal(output, f"{what} with {OTHER_CREDITS}")
    if found.plan != wanted.plan:
        raise refusal(output, f"{what} of other clips, labels or splits")


def _settings(header: Header) -> dict[str, Any]:
    """As a manifest would give them back."""
    return dict(msgspec.json.decode(msgspec.json.encode(asdict(header.settings))))


def _credits(header: Header) -> tuple[str, str]:
    return header.origin.terms, header.origin.citation
