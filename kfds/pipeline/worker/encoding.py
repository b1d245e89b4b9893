"""A sample's keyframes to the bytes of its frames member, within the limit of its size."""

from kfds.common.text import size_text
from kfds.options.building import Settings
from kfds.pipeline.worker.keyframes import Sizing
from kfds.store.formats import format_named
from kfds.store.formats.base import Encoder, Write
from kfds.store.row import Row
from kfds.video.converter import FrameConverter
from kfds.video.moments import Frame

MAX_SAMPLE_BYTES = 2_000_000_000  # stock readers hold a sample whole, and Arrow's offsets are int32
FRAMES_BEFORE_PROJECTING = 50


def sizing_of(settings: Settings) -> Sizing:
    return Sizing(settings.max_side, format_named(settings.format).even_sides)


class SampleEncoder:
    """Takes the keyframes of one row in order, and fills in the row's sizes."""

    def __init__(self, row: Row, settings: Settings, write: Write, scratch: str | None) -> None:
        self.row, self.quality, self.write, self.scratch = row, settings.quality, write, scratch
        self.follows_source = settings.quality_follows_source
        self.format = format_named(settings.format)
        # Even a manifest alone names no frame that has not been seen to decode.
        self.left = len(row.frame_indices) if self.format.holds_frames or not row.width else 0
        self.problem: str | None = None
        self.encoder: Encoder | None = None  # only while it works: it may hold megabytes
        row.forget_storage()

    def add(self, converter: FrameConverter, frame: Frame) -> None:
        if not self.left:
            return
        row, count = self.row, len(self.row.frame_indices)
        row.width, row.height = converter.width, converter.height
        self.left -= 1
        if not self.format.holds_frames:
            return
        if self.encoder is None:
            quality, bits = self.quality, converter.source_bits_per_pixel
            if self.follows_source and bits:
                quality -= self.format.quality_to_spare(bits)
            self.encoder = self.format.encoder(row, quality, self.write, self.scratch)
        self.encoder.add(converter, frame)
        # Refuse early when far over; the first frames say too little for a close call.
        projected = self.encoder.size * count / max(count - self.left, FRAMES_BEFORE_PROJECTING)
        if self.encoder.size > MAX_SAMPLE_BYTES or projected > 1.5 * MAX_SAMPLE_BYTES:
            self.left, self.encoder = 0, None
            self.problem = (
                f"its {count:,} keyframes are over the limit of {size_text(MAX_SAMPLE_BYTES)} for "
                "a sample; use --clip-seconds, --max-frames or a smaller --size"
            )
        elif not self.left:
            self.encoder.close()
            self.encoder = None
