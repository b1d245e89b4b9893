"""What a scan keeps of one piece's frames, as they go by."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.pipeline.worker.cutting import Piece
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.pipeline.worker.measuring import Measured, Meter
from kfds.selection.method import Describer, View
from kfds.video.converter import FrameConverter
from kfds.video.moments import Frame
from kfds.video.planes import size_in_memory


class Looking(NamedTuple):
    """Which frames a scan looks at, and what it makes of them."""

    view: View | None  # None if the method needs only their times
    describer: Callable[[], Describer]  # is called for each piece
    batch_size: int
    fps: float | None = None  # None for every frame
    needs_times: bool = False
    snap: bool = False
    crop: str | None = None  # of the clips that have none of their own
    skip: Collection[str] = ()

    @property
    def is_blind(self) -> bool:
        return self.view is None and not self.skip


class OpenPiece:
    def __init__(
        self,
        piece: Piece,
        converter: FrameConverter,
        looking: Looking,
        room: int,
        scratch: str | None,
    ) -> None:
        """Frames are held until they take more than `room` bytes."""
        self.piece, self.converter, self.view, self.room = piece, converter, looking.view, room
        self.held: dict[int, Frame] = {}
        self.meter = meter = None if looking.is_blind else Meter(converter, looking.skip, scratch)
        describe = looking.describer()

        def measure_and_describe(thumbnails: Pixels) -> Array:
            assert meter
            meter.add_thumbnails(thumbnails)
            return describe(thumbnails)

        self.descriptors = DescriptorBuffer(measure_and_describe, looking.batch_size, scratch)

    def add(self, frame: Frame, place: int, is_looked_at: bool) -> None:
        if self.meter and is_looked_at:
            if view := self.view:
                thumbnail = self.converter.thumbnail(frame, view.size, view.color, view.square)
                self.descriptors.add(thumbnail)
            self.meter.add(frame, self.piece.times[place])
        if self.room > 0:
            self.held[place] = frame = self.converter.compact(frame)
            # Overlapping pieces share their frames, so the oldest one bounds the total.
            self.room -= size_in_memory(frame)
            if self.room <= 0:
                self.held.clear()

    def finish(self) -> tuple[Array, Measured | None]:
        descriptors, piece = self.descriptors.finish(), self.piece
        times = np.array(piece.times)[piece.looked_at]
        return descriptors, self.meter.finish(times) if self.meter else None
