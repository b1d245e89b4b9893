"""Frames numbered as decord numbers them."""

from collections import deque
from collections.abc import Iterator

import decord

from kfds.errors import VideoError
from kfds.video.reader import Frame, Video


class DecordVideo(Video):
    """PyAV still checks the file and reads its pixel aspect; decord gives pixels and times."""

    def _stamped(self) -> Iterator[tuple[Frame, float | None]]:
        # decord hides damage by repeating frames, so PyAV decodes alongside to find it.
        witness = self._decoded()
        try:
            reader = decord.VideoReader(self.path, num_threads=1)
            for index in range(len(reader)):
                frame = Frame.from_ndarray(reader.next().asnumpy(), format="rgb24")
                unturned = next(witness, None)
                if index == 0 and unturned and frame.width != unturned.width:
                    self.pixel_aspect = 1 / self.pixel_aspect  # decord has turned the picture
                yield frame, float(reader.get_frame_timestamp(index)[0])
        except (decord.DECORDError, RuntimeError, StopIteration) as error:
            raise VideoError("decord cannot read it; try --decoder pyav") from error
        deque(witness, maxlen=0)
