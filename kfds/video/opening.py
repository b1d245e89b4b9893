"""A video, read by the decoder that the user chose."""

from kfds.options.building import MAX_PIXELS
from kfds.video.reader import Video


def open_video(path: str, decoder: str, max_pixels: int = MAX_PIXELS) -> Video:
    if decoder == "decord":
        from kfds.video.decord_reader import DecordVideo

        return DecordVideo(path, max_pixels)
    return Video(path, max_pixels)
