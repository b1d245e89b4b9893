"""Opening a video file, and what its header says."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from typing import IO, Any

import av
import av.logging
from av.format import Flags
from av.stream import Disposition

from kfds.disk.remote_file import Readable, open_readable, size_of_readable
from kfds.errors import VideoError
from kfds.options.building import ASSUMED_FPS

Container = av.container.InputContainer

# Only local files: a playlist named .mp4 must not reach the network.
LOCAL_ONLY = {"protocol_whitelist": "file"}
# HMDB51's tags are not UTF-8. PyAV 19 accepts such tags unasked, and has dropped the argument.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
# FFmpeg would draw a text file as on a terminal, and play the files that a list names.
TEXT_FORMATS = ("tty", "bin", "xbin", "idf", "adf", "hls", "concat")
IMAGE_FORMATS = re.compile(r"image2|.*_pipe|ico")
CROPPING = re.compile(r"^ {6}Frame cropping: (\d+)/(\d+)/(\d+)/(\d+)$", re.IGNORECASE | re.M)


def open_container(path: Readable, fps: float | None = None) -> Container:
    """`fps` times a raw stream that states no rate."""
    if isinstance(path, str) and not os.path.isfile(path):
        raise VideoError("not a file" if os.path.exists(path) else "the file is missing")
    if not size_of_readable(path):
        raise VideoError("the file is empty")
    try:
        return _open(f"file:{path}" if isinstance(path, str) else open_readable(path), fps)
    except av.FFmpegError as error:
        raise VideoError(f"not a video, or truncated ({error.strerror})") from error


def _open(file: str | IO[bytes], fps: float | None = None) -> Container:
    options = LOCAL_ONLY | {"framerate": str(fps or ASSUMED_FPS)}
    container: Container = av.open(file, "r", container_options=options, **ANY_TAGS)
    if format_of(container) in TEXT_FORMATS:
        container.close()
        raise VideoError("not a video, but text")
    return container


def main_stream(container: Container) -> av.VideoStream:
    """The default video stream, else the largest, as the ffmpeg command chooses."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise VideoError("no video stream" + (" (sound only)" if container.streams.audio else ""))
    streams = [stream for stream in streams if stream.codec_context]
    if not streams:
        raise VideoError("FFmpeg has no decoder for its video codec")
    return max(streams, key=lambda s: (bool(s.disposition & Disposition.default), prod(size_of(s))))


def new_decoder(name: str) -> av.VideoCodecContext:
    """With one thread, since processes use the cores better."""
    codec = av.CodecContext.create(name, "r")
    assert isinstance(codec, av.VideoCodecContext)
    codec.thread_count = 1
    return codec


def size_of(stream: av.VideoStream) -> tuple[int, int]:
    return stream.codec_context.width, stream.codec_context.height


def holds_video(file: IO[bytes]) -> bool:
    """For a file whose name does not say."""
    try:
        with _open(file) as found:
            main_stream(found)
            return not IMAGE_FORMATS.fullmatch(found.format.name)
    except (av.FFmpegError, VideoError, OSError):
        return False


def shows_a_frame(file: IO[bytes]) -> bool:
    with suppress(av.FFmpegError, VideoError, OSError, IndexError), _open(file) as found:
        for packet in found.demux(main_stream(found)):
            with suppress(av.FFmpegError):  # a later frame may still decode
                if packet.decode():
                    return True
    return False


def stated_length(file: IO[bytes]) -> tuple[int, float, float]:
    """Its frames, seconds and frames a second."""
    try:
        with _open(file) as found:
            stream = main_stream(found)
            seconds = (found.duration or 0) / av.time_base
            fps = float(stream.guessed_rate or 0)
            return stream.frames or round(seconds * fps), seconds, fps
    except av.FFmpegError as error:
        raise VideoError("not a video") from error


def states_times(container: Container, stream: av.VideoStream) -> bool:
    """A raw stream has no clock, and its codec's header may give no rate either."""
    is_raw = Flags.no_timestamps in Flags(container.format.flags)
    is_raw = is_raw or bool(IMAGE_FORMATS.fullmatch(container.format.name))
    return not is_raw or bool(stream.codec_context.framerate)


def format_of(container: Container) -> str:
    return container.format.name.partition(",")[0]


def cropping(container: Container, stream: av.VideoStream) -> tuple[int, ...]:
    """The (left, right, top, bottom) that the container cuts off; () for nothing."""
    if format_of(container) not in ("mov", "matroska"):
        return ()
    # PyAV shows a stream's side data nowhere but in this text.
    with log_level(av.logging.INFO):
        description: str = container.dumps_format()  # type: ignore[attr-defined]
    streams = description.split("\n  Stream #0:")[1:]
    about_stream = next((text for text in streams if re.match(rf"{stream.index}\D", text)), "")
    found = CROPPING.search(about_stream)
    left, right, top, bottom = map(int, found.groups()) if found else (0, 0, 0, 0)
    width, height = size_of(stream)
    fits = left + right < width and top + bottom < height
    return (left, right, top, bottom) if fits and left + right + top + bottom else ()


@contextmanager
def log_level(level: int) -> Iterator[None]:
    before = av.logging.get_level()
    skipping = av.logging.get_skip_repeated()
    av.logging.set_level(level)
    av.logging.set_skip_repeated(False)
    try:
        yield
    finally:
        av.logging.set_level(before)
        av.logging.set_skip_repeated(skipping)
