"""A sample's keyframes to the bytes of its frames member."""

import os
import tempfile
from typing import IO

from kfds.pipeline import spool
from kfds.store import shard
from kfds.store.header import Settings
from kfds.store.row import Row
from kfds.text import size_text
from kfds.video.h264 import Mp4Writer
from kfds.video.pictures import Painter
from kfds.video.reader import Frame

MAX_SAMPLE_BYTES = 2_000_000_000  # stock readers hold a sample whole, and Arrow's offsets are int32
FRAMES_BEFORE_PROJECTING = 50


def crf_for(quality: int) -> int:
    """One scale for both formats: quality 85 is x264's default of 23, and higher is better."""
    return min(51, round(23 + (85 - quality) * 0.6))


class Encoder:
    """Takes the keyframes of one row in order, and fills in the row's sizes."""

    def __init__(self, row: Row, settings: Settings, file: IO[bytes], scratch: str | None) -> None:
        self.row, self.settings, self.file, self.scratch = row, settings, file, scratch
        self.extents: list[spool.Extent] = []
        self.added = self.bytes = 0
        self.problem: str | None = None
        self.mp4: Mp4Writer | None = None
        row.frame_sizes = [] if settings.format == "jpeg" else None

    @property
    def done(self) -> bool:
        complete = self.added == len(self.row.frame_indices)
        return complete or self.problem is not None or self.settings.format == "none"

    def add(self, painter: Painter, frame: Frame) -> None:
        if self.done:
            return
        count = len(self.row.frame_indices)
        self.row.width, self.row.height = painter.width, painter.height
        if self.row.frame_sizes is not None:
            if not self.added:
                spool.append(self.file, self.extents, shard.list_prefix(count))
            jpeg = painter.jpeg(frame, self.settings.quality)
            self.row.frame_sizes.append(len(jpeg))
            spool.append(self.file, self.extents, shard.list_item(jpeg))
            self.bytes += len(jpeg)
        else:
            self._add_to_mp4(painter, frame, last=self.added + 1 == count)
        self.added += 1
        # Refuse early when far over; the first frames say too little for a close call.
        projected = self.bytes * count / max(self.added, FRAMES_BEFORE_PROJECTING)
        if self.bytes > MAX_SAMPLE_BYTES or projected > 1.5 * MAX_SAMPLE_BYTES:
            self.problem = (
                f"its {count:,} keyframes are over the limit of {size_text(MAX_SAMPLE_BYTES)} for "
                "a sample; use --clip-seconds, --max-frames or a smaller --size"
            )
        if self.done:
            self.mp4 = None  # x264 holds megabytes, and a source may have thousands of clips

    def _add_to_mp4(self, painter: Painter, frame: Frame, last: bool) -> None:
        if self.mp4 is None:
            # Closed with the last frame, or with the encoder.
            self.mp4_file = tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
            self.mp4 = Mp4Writer(
                self.mp4_file, painter.width, painter.height, crf_for(self.settings.quality)
            )
        self.mp4.add(painter.rgb(frame))
        self.bytes = self.mp4_file.tell()
        if last:
            self.mp4.close()
            with self.mp4_file as file:
                for block in spool.read(file, [(0, file.seek(0, os.SEEK_END))]):
                    spool.append(self.file, self.extents, block)
