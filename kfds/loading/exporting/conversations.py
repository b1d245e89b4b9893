"""A clip's conversation, from the fields that the user names."""

import json
import re
from contextlib import suppress
from typing import Any

from kfds.common.text import some
from kfds.errors import InputError
from kfds.store.row import Row

FIELD = re.compile(r"\{([^{}]+)\}")
ROLES = {"human": "user", "gpt": "assistant"}  # ShareGPT's names
FRAMES = "<video>"
MARKS = re.compile(r"(<(video|image)>\s*)+")  # of where the pictures go
ANY_MARK = re.compile(r"<(video|image|audio)>")

Turn = dict[str, str]  # its role and its content


def conversation(row: Row, prompt: str, answer: str | None) -> list[Turn]:
    """Its first question has FRAMES, once, where the keyframes belong."""
    fields = {"label": row.class_name} | row.parsed_metadata()
    asked = _filled("--prompt", prompt, fields, row)
    turns = _as_turns(asked) or [{"role": "user", "content": _as_text(asked)}]
    if answer is not None:
        answered = _as_text(_filled("--answer", answer, fields, row))
        if turns[-1]["role"] == "assistant":
            raise InputError(f"The conversation of {row.source} has its answer: omit --answer.")
        turns.append({"role": "assistant", "content": answered})
    question = next((turn for turn in turns if turn["role"] == "user"), None)
    if question is None:
        raise InputError(f"The conversation of {row.source} has no turn of the user's.")
    marked, found = MARKS.subn(FRAMES, question["content"], count=1)
    question["content"] = marked if found else FRAMES + marked
    if sum(len(ANY_MARK.findall(turn["content"])) for turn in turns) > 1:
        raise InputError(
            f"The text of {row.source} has a stray <image>, <video> or <audio>, which a trainer "
            "would take for one more input: keep one, in the first question."
        )
    return turns


def _filled(option: str, template: str, fields: dict[str, Any], row: Row) -> Any:
    """A field's value; or a text of several words, in which {name} stands for one."""

    def value(name: str) -> Any:
        if fields.get(name) in (None, "", []):
            have = [name for name in fields if fields[name] not in (None, "", [])]
            raise InputError(
                f"{option} names the field {name!r}, which {row.source} lacks; it has "
                f"{some(have, 20) or 'none'}."
            )
        return fields[name]

    if alone := FIELD.fullmatch(template):
        return value(alone[1])
    if template in fields or not re.search(r"\s|\{", template):
        return value(template)
    return FIELD.sub(lambda found: _as_text(value(found[1])), template)


def _as_text(value: Any) -> str:
    """A list, as of a question's options, gets a line for each item."""
    return "\n".join(map(_as_text, value)) if isinstance(value, list) else str(value).strip()


def _as_turns(value: Any) -> list[Turn] | None:
    """None unless it is a conversation. In a CSV file, that is JSON within a cell."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not (isinstance(value, list) and all(isinstance(turn, dict) for turn in value)):
        return None
    turns = []
    for turn in value:
        role, content = turn.get("role", turn.get("from")), turn.get("content", turn.get("value"))
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            content = "".join(part.get("text") or f"<{part.get('type')}>" for part in content)
        if not (isinstance(role, str) and isinstance(content, str)):
            raise InputError("A turn must have a role and a content, or a from and a value.")
        turns.append({"role": ROLES.get(role, role), "content": content})
    return turns
