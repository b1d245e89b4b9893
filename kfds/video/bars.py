"""--crop auto: finding the black bars around a video's picture."""

from collections.abc import Callable

import numpy as np

from kfds.common.arrays import Array
from kfds.common.region import Region
from kfds.video.converter import FrameConverter
from kfds.video.reader import Video

MAX_FRAMES = 16
BLACK = 20  # the lightest grey of a bar, of 255
LIT_SHARE = 0.1  # of a line's pixels; a logo on a bar has fewer
EDGE_SHARE, EDGE_PIXELS = 0.4, 4  # a bar ends abruptly, and a dark scene does not


def inside_bars(video: Video, heartbeat: Callable[[], None]) -> Region | None:
    """By frames from all over the video, so that all of its clips get the same region."""
    times, converter = video.timeline, None
    lit_shares: dict[int, tuple[Array, Array]] = {}  # of a frame's columns, and of its rows
    last = len(times) - 1 if times else 0
    for moment in video.moments(range(0, last + 1, _stride(last)) if times else None):
        heartbeat()
        if moment.frame is None:
            continue
        last = max(last, moment.index)
        converter = converter or FrameConverter(video.first_frame(moment.frame), video)
        if not (moment.damage or moment.index % _stride(last)):
            grey = converter.thumbnail(moment.frame, max(converter.shown), False, False)
            lit_shares[moment.index] = (grey > BLACK).mean(axis=0), (grey > BLACK).mean(axis=1)
    # Read in order, a video's length was not known, so the stride began too short.
    sample = [shares for index, shares in lit_shares.items() if not index % _stride(last)]
    if not (converter and sample):
        return None
    columns, rows = (np.max(lines, axis=0) for lines in zip(*sample, strict=True))
    (x, width), (y, height) = _between_bars(columns), _between_bars(rows)
    return None if (width, height) == converter.shown else Region(x, y, width, height)


def _stride(last_frame: int) -> int:
    return 1 << (last_frame // MAX_FRAMES).bit_length()


def _between_bars(lit_shares: Array) -> tuple[int, int]:
    """The first line and their number. Bars come in pairs of about one width."""
    length, lit = len(lit_shares), np.flatnonzero(lit_shares > LIT_SHARE)
    if len(lit) < length / 5:
        return 0, length
    before, after = int(lit[0]), length - 1 - int(lit[-1])
    edges = lit_shares[lit[:EDGE_PIXELS]].max(), lit_shares[lit[-EDGE_PIXELS:]].max()
    if max(edges) < EDGE_SHARE * lit_shares.max():
        return 0, length
    if max(before, after) > 1.5 * min(before, after) + EDGE_PIXELS:
        before = after = min(before, after)
    before, after = before + before % 2, after + after % 2  # colour has half the resolution
    return before, length - before - after
