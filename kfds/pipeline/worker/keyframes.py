"""Decoding frames by their numbers, once those are known."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kfds.common.region import Region
from kfds.errors import VideoError
from kfds.pipeline.worker.cutting import SLACK_SECONDS
from kfds.video.converter import FrameConverter
from kfds.video.index import Inexact
from kfds.video.moments import Frame
from kfds.video.planes import is_small
from kfds.video.reader import Video

Converters = dict[Region | None, FrameConverter]


class Sizing(NamedTuple):
    """Of keyframes."""

    max_side: int | None = None  # a cap on the shorter side
    even: bool = False

    def converters(
        self, video: Video, earliest: Frame, regions: Iterable[Region | None]
    ) -> Converters:
        first = video.first_frame(earliest)
        return {r: FrameConverter(first, video, self.max_side, self.even, r) for r in set(regions)}


class Wanted(NamedTuple):
    indices: Sequence[int]
    region: Region | None = None


def frames_at(
    video: Video,
    wanted: Sequence[Wanted],
    sizing: Sizing,
    heartbeat: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, FrameConverter, Frame]]:
    """Yield (its place in `wanted`, converter, frame) for the frames of each."""
    owners, converters = defaultdict(list), Converters()
    for number, (indices, _) in enumerate(wanted):
        for index in indices:
            owners[index].append(number)
    regions = [region for _, region in wanted]
    for moment in video.moments(set(owners), is_small(sizing.max_side) and not any(regions)):
        if (frame := moment.frame) is not None:
            heartbeat()
            converters = converters or sizing.converters(video, frame, regions)
            for number in owners.pop(moment.index, ()):
                converter = converters[regions[number]]
                yield number, converter, converter.compact(frame)
            if not owners:
                return
    raise VideoError(f"frame {min(owners)} does not decode")


def check_numbering(video: Video, indices: Sequence[int], times: Sequence[float]) -> None:
    """Frames numbered in order, past damage that an index cannot see, have other times."""
    if (timeline := video.timeline) is not None:
        for index, time in zip(indices, times, strict=True):
            moment = timeline.moment(min(index, len(timeline) - 1))
            if not moment.start - SLACK_SECONDS <= time <= moment.reach + SLACK_SECONDS:
                raise Inexact
