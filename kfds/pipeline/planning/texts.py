"""That every clip has a text for the method `query`, and that none gives its label away."""

import json
from collections.abc import Iterable

from kfds.clips.segments import BACKGROUND
from kfds.common.queries import ALL_CLASSES, FROM_LABEL, MAX_QUERY_CHARACTERS, QUERY
from kfds.common.text import plural, some
from kfds.errors import InputError
from kfds.pipeline.core.clip_inputs import are_labels
from kfds.pipeline.core.tasks import Task
from kfds.selection.selector import NEEDS_TEXT, Selector, make_selector
from kfds.sources.labels import words


def with_class_names(selector: Selector, class_names: list[str]) -> Selector:
    """They are recorded as texts, so that `predict` and updates choose by the same."""
    if selector.name != QUERY or selector.params["text"] != ALL_CLASSES:
        return selector
    texts = sorted({" ".join(words(name)) for name in class_names if name != BACKGROUND})
    if not any(map(str.isalpha, "".join(texts))):
        raise InputError(f"text={ALL_CLASSES} needs classes with names: see --class-names.")
    params = selector.params | {"text": texts}
    return make_selector(QUERY, params, selector.seed, **selector.budget.options())


def check_queries(tasks: Iterable[Task]) -> None:
    texts = [(task.entry, str(json.loads(task.entry.metadata).get(QUERY) or "")) for task in tasks]
    if not any(text for _, text in texts):
        raise InputError(f"{NEEDS_TEXT} Or name a table's column, with --columns {QUERY}=COLUMN.")
    if odd := [e.source for e, text in texts if not 0 < len(text.strip()) <= MAX_QUERY_CHARACTERS]:
        raise InputError(
            f"The query must have 1 to {MAX_QUERY_CHARACTERS:,} characters, and has not in "
            f"{plural(len(odd), 'clip')} ({some(odd, 3)})."
        )
    labelled = [(entry, text) for entry, text in texts if entry.class_name]
    if labelled and are_labels(labelled):
        raise InputError(FROM_LABEL)
