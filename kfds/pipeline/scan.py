"""One pass over a source: cut out its clips, and choose the keyframes of each."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from kfds.arrays import Array, release_pages
from kfds.errors import VideoError
from kfds.pipeline.rows import RowBuffer
from kfds.selection.method import Footage, Selection, View
from kfds.selection.registry import Selector
from kfds.sources.clip import Clip, part_key
from kfds.store.row import Row
from kfds.video.pictures import Painter, size_in_memory
from kfds.video.reader import Frame, Video

# Frames are held until their clip's keyframes are known. Past this, the source is decoded twice.
HOLD_BYTES = 256 << 20
SLACK_SECONDS = 1e-6


@dataclass
class Cut:
    """A clip, or one --clip-seconds piece of it, with its keyframes chosen."""

    clip: Clip
    key: str
    start_frame: int
    footage: Footage
    selection: Selection
    fps: float
    size: tuple[int, int]  # width and height, as stored
    notes: list[str]
    keyframes: list[Frame] | None  # None if the clip was too large to hold

    @property
    def frame_indices(self) -> list[int]:
        return [self.start_frame + index for index in self.selection.indices]

    def row(self, source_sha256: str = "") -> Row:
        clip, times = self.clip, self.footage.timestamps
        return Row(
            key=self.key,
            label=clip.label,
            class_name=clip.class_name,
            group=clip.group,
            source=clip.source,
            source_sha256=source_sha256,
            splits=clip.splits,
            start_frame=self.start_frame,
            num_frames=len(times),
            start_seconds=float(times[0]),
            duration_seconds=round(float(times[-1] - times[0]) + 1 / self.fps, 9),
            fps=self.fps,
            frame_indices=self.frame_indices,
            timestamps=times[self.selection.indices].tolist(),
            threshold=self.selection.threshold,
            note="; ".join(self.notes),
            width=self.size[0],
            height=self.size[1],
            metadata=clip.metadata,
        )


@dataclass
class Lost:
    clip: Clip
    reason: str


class Take:
    """The frames of one clip or piece, as they go by."""

    def __init__(
        self, scan: "Scan", clip: Clip, start_frame: int, origin: float, part: int
    ) -> None:
        self.clip, self.start_frame, self.origin, self.part = clip, start_frame, origin, part
        self.describe = scan.selector.method.describer()
        self.rows = RowBuffer(scan.scratch)
        self.times: list[float] = []
        self.held: list[Frame] | None = [] if scan.hold else None
        self.held_bytes = 0


@dataclass
class Scan:
    """How to scan; `painter` is set by the first frame."""

    selector: Selector
    size: int | None = None
    even: bool = False
    hold: bool = True
    clip_seconds: float | None = None
    keep_damaged: bool = False
    scratch: str | None = None
    tick: Callable[[], None] = lambda: None

    def run(self, video: Video, clips: Sequence[Clip]) -> Iterator[Cut | Lost]:
        """Yield an outcome for every clip. A source's clips all count in frames, or in seconds."""
        waiting = deque(sorted(clips, key=lambda clip: clip.span.start))
        in_frames = clips[0].span.in_frames
        salvage = self.keep_damaged or clips[0].known_damaged
        view = self.selector.method.view()
        takes: list[Take] = []
        index, seconds = -1, 0.0
        for index, (frame, seconds) in enumerate(video.frames()):
            self.tick()
            if index == 0:
                self.painter = Painter(frame, video, self.size, self.even)
            position = index if in_frames else seconds + SLACK_SECONDS
            for take in takes.copy():
                part = self._part(take.origin, seconds)
                over = position >= (take.clip.span.end or math.inf)
                if over or part != take.part:
                    takes.remove(take)
                    yield self._close(take, video, index)
                    if not over:
                        takes.append(Take(self, take.clip, index, take.origin, part))
            if video.is_damaged_before(index + 1) and not salvage:
                break
            while waiting and waiting[0].span.start <= position:
                clip = waiting.popleft()
                if position >= (clip.span.end or math.inf):
                    yield Lost(clip, "no frame lies in its range")
                else:
                    takes.append(Take(self, clip, index, seconds, 0))
            if takes:
                self._add(frame, seconds, view, takes)
            elif not waiting:
                return
        next_position = index + 1 if in_frames else seconds + 1.5 / video.nominal_fps
        for take in takes:
            end = take.clip.span.end
            whole = (
                end is not None and end <= next_position and not video.is_damaged_before(index + 1)
            )
            if video.damage and not salvage and not whole:
                yield Lost(take.clip, f"{video.damage}; --keep-damaged builds what decodes")
                continue
            cut = self._close(take, video, index + 1 if whole else math.inf)
            if end is not None and end > next_position:
                cut.notes.append(f"cut short: the source ends after {index + 1} frames")
            yield cut
        ended = f"it starts after the source's end ({index + 1} frames, {seconds:.2f} s)"
        for clip in waiting:
            yield Lost(clip, video.damage or (ended if index >= 0 else "no frame decodes"))

    def _part(self, origin: float, seconds: float) -> int:
        if self.clip_seconds is None:
            return 0
        return int((seconds - origin + SLACK_SECONDS) / self.clip_seconds)

    def _add(self, frame: Frame, seconds: float, view: View | None, takes: list[Take]) -> None:
        if view:
            thumbnail = self.painter.thumbnail(frame, view.size, view.color, view.square)
        for take in takes:
            take.times.append(seconds)
            if view:
                take.rows.append(take.describe(thumbnail))
            if take.held is not None:
                take.held.append(compact := self.painter.compact(frame))
                # Overlapping takes share their frames, so the oldest one bounds the total.
                take.held_bytes += size_in_memory(compact)
                if take.held_bytes > HOLD_BYTES:
                    take.held = None

    def _close(self, take: Take, video: Video, end_frame: float) -> Cut:
        def tick() -> None:
            self.tick()
            release_pages(take.rows.mapping)

        key = take.clip.key
        if self.clip_seconds is not None:
            key = part_key(key, self.clip_seconds, take.part)
        times = np.array(take.times)
        footage = Footage(take.rows.finish(), times, self.selector.seed_for(key), tick)
        selection = self.selector(footage)
        held, take.held = take.held, None
        notes = [selection.note] if selection.note else []
        if video.is_damaged_before(end_frame):
            notes.append(f"kept although {video.damage}")
        keyframes = None if held is None else [held[index] for index in selection.indices]
        fps = _frame_rate(times, video.nominal_fps)
        size = self.painter.width, self.painter.height
        return Cut(
            take.clip, key, take.start_frame, footage, selection, fps, size, notes, keyframes
        )


def _frame_rate(times: Array, nominal: float) -> float:
    """The header's rate if the frames bear it out, else their mean rate."""
    if len(times) < 2:
        return nominal
    intervals = np.sort(np.diff(times))
    if abs(intervals[len(intervals) // 2] * nominal - 1) < 0.05:
        return nominal
    return float(1 / intervals.mean())


def decode_again(
    open_video: Callable[[], AbstractContextManager[Video]],
    wanted: Sequence[Sequence[int]],
    size: int | None,
    even: bool = False,
    tick: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, Painter, Frame]]:
    """Yield (number of a list, painter, frame) for the frames in each list, never seeking."""
    owners = defaultdict(list)
    for number, indices in enumerate(wanted):
        for index in indices:
            owners[index].append(number)
    if not owners:
        return
    with open_video() as video:
        for index, (frame, _) in enumerate(video.frames()):
            tick()
            if index == 0:
                painter = Painter(frame, video, size, even)
            for number in owners.pop(index, ()):
                yield number, painter, painter.compact(frame)
            if not owners:
                return
    raise VideoError(f"frame {min(owners)} does not decode")
