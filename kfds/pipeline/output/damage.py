"""Which of a finished dataset's shards are of no more use."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.core.tasks import Copy, Decode, Task
from kfds.store.header import Header, Shard
from kfds.store.verify import is_whole


def missing_or_cut(folder: str, header: Header) -> set[str]:
    return _not_whole(folder, header.shards, hashed=False)


def damaged_sources_of_copies(folder: str, header: Header, shards: list[ShardPlan]) -> set[str]:
    """These are hashed, since a copy gets a new hash, which would hide the damage."""
    tasks = (task for shard in shards if not shard.kept for task in shard.tasks)
    paths = {copy.sample.shard for task in tasks for copy in _copies_in(task)}
    return _not_whole(
        folder, [shard for shard in header.shards if shard.path in paths], hashed=True
    )


def _copies_in(task: Task) -> Iterable[Copy]:
    if isinstance(task, Decode):
        return task.fallback
    return [task] if isinstance(task, Copy) else []


def _not_whole(folder: str, shards: list[Shard], hashed: bool) -> set[str]:
    with ThreadPoolExecutor() as threads:
        verdicts = threads.map(partial(is_whole, folder, hashed=hashed), shards)
        return {shard.path for shard, whole in zip(shards, verdicts, strict=True) if not whole}
