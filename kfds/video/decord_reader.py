"""Frames numbered as decord numbers them."""

from collections import deque
from collections.abc import Iterator

import decord

from kfds.errors import VideoError
from kfds.video.decoding import Decoded
from kfds.video.moments import Frame
from kfds.video.reader import Video


class DecordVideo(Video):
    """PyAV still checks the file and reads its pixel aspect; decord gives pixels and times."""

    def _pictures(self) -> Iterator[Decoded]:
        # decord hides damage by repeating frames, so PyAV decodes alongside to find it. Past
        # damage, the two may count differently.
        witness = self.decoder.frames()
        damage = None
        try:
            reader = decord.VideoReader(self.path, num_threads=1)
            for index in range(len(reader)):
                frame = Frame.from_ndarray(reader.next().asnumpy(), format="rgb24")
                seen = next(witness, None)
                if index == 0 and seen and seen.frame and frame.width != seen.frame.width:
                    self.pixel_aspect = 1 / self.pixel_aspect  # decord has turned the picture
                damage = damage or (seen.damage or seen.trouble if seen else self.decoder.lost_end)
                yield Decoded(frame, float(reader.get_frame_timestamp(index)[0]), 0, damage)
        except (decord.DECORDError, RuntimeError, StopIteration) as error:
            raise VideoError("decord cannot read it; try --decoder pyav") from error
        deque(witness, maxlen=0)
