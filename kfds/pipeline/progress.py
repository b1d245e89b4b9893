"""The progress bar, and an early look at whether the disk will hold the rest."""

import shutil

from kfds.bars import bar
from kfds.errors import BuildError
from kfds.pipeline.output import Output
from kfds.text import size_text

# Sources are shuffled, so a few dozen clips predict the rest to within the margin.
CLIPS_PER_SPACE_CHECK = 32
SPACE_MARGIN = 1.25


class Progress:
    def __init__(self, output: Output, total: int, left: int, show: bool) -> None:
        self.output, self.left = output, left
        self.done = self.stored = self.checked = 0
        self.bar = bar(total, "building", "clip", show, initial=total - left)

    def __call__(self, clips: int, stored_bytes: int) -> None:
        self.bar.update(clips)
        self.done, self.left = self.done + clips, self.left - clips
        self.stored += stored_bytes
        if self.done - self.checked >= CLIPS_PER_SPACE_CHECK and not self.output.remote:
            self.checked = self.done
            needed = self.stored / self.done * self.left
            free = shutil.disk_usage(self.output.location).free
            if needed > SPACE_MARGIN * free:
                raise BuildError(
                    f"The rest of the build needs about {size_text(needed)}, and "
                    f"{self.output.location} has {size_text(free)} free: make room and run the "
                    "same command again, or use --format mp4 or a smaller budget."
                )
