"""The progress bar, and an early look at whether the disk will hold the rest."""

import shutil
from collections import Counter, defaultdict
from statistics import median

from kfds.common.progress_bar import progress_bar
from kfds.common.text import size_text
from kfds.errors import BuildError
from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.output.folder import Output

# A split's sources are shuffled, so a few dozen of them predict the rest to within the margin.
STEPS_PER_SPACE_CHECK = 32
SPACE_MARGIN = 1.25


class Progress:
    def __init__(self, output: Output, total: int, shards: list[ShardPlan], show: bool) -> None:
        self.output = output
        self.left: Counter[tuple[str, ...]] = Counter()
        for shard in shards:
            self.left[shard.splits] += len(shard.tasks)
        self.clip_bytes: dict[tuple[str, ...], list[float]] = defaultdict(list)
        self.bar = progress_bar(total, "building", "clip", show, initial=total - self.left.total())

    def __call__(self, splits: tuple[str, ...], clips: int, stored_bytes: int) -> None:
        self.bar.update(clips)
        self.left[splits] -= clips
        sizes = self.clip_bytes[splits]
        sizes.append(stored_bytes / clips)
        if not len(sizes) % STEPS_PER_SPACE_CHECK and not self.output.remote:
            del sizes[: -32 * STEPS_PER_SPACE_CHECK]
            # By the median, and for this split alone: a few long videos must not stop a build.
            self._check_space(median(sizes) * self.left[splits])

    def _check_space(self, needed: float) -> None:
        free = shutil.disk_usage(self.output.location).free
        if needed > SPACE_MARGIN * free:
            raise BuildError(
                f"The rest of the build needs about {size_text(needed)} or more, and "
                f"{self.output.location} has {size_text(free)} free: make room and run the "
                "same command again, or use a smaller budget, --size or --quality."
            )
