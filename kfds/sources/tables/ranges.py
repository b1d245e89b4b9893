"""The range that a row's cells give."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from kfds.clips.clip import WHOLE, Span
from kfds.sources.finding.finder import length_of
from kfds.sources.recipe import Recipe
from kfds.sources.tables.sheet import Sheet
from kfds.sources.tables.templates import fields, getter, place_of
from kfds.sources.tables.times import TIMECODE, TimeCell, parse_frame, parse_seconds, parse_timecode

TIMES = ("start", "end", "duration")
FRAMES = ("start_frame", "end_frame", "duration")
ANY_RATE = 100  # for the timecodes of a video that is absent, whose clips are left out


class BadRange(ValueError):
    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind


class RangeReader:
    def __init__(self, sheet: Sheet, roles: dict[str, str], recipe: Recipe) -> None:
        self.per_video, self.label_fps = recipe.per_video, recipe.label_fps
        self.in_frames = bool(roles.get("start_frame") or roles.get("end_frame"))
        bounds = FRAMES if self.in_frames else TIMES
        self.getters = [getter(roles.get(role, ""), sheet.columns) for role in bounds]
        has_start, has_end, has_duration = (bool(roles.get(role)) for role in bounds)
        self.are_instants = self.per_video and has_start and not (has_end or has_duration)
        self.are_single_frames = self.are_instants and self.in_frames
        self.rate_of = cache(self._rate_of)
        places = {place_of(f, sheet.columns) for role in TIMES for f in fields(roles.get(role, ""))}
        times = list(_cells_at(sheet, [place for place in places if place is not None]))
        commas = {time for time in times if isinstance(time, str) and "," in time}
        # Where every comma has three digits after it, only the delimiter says what it means.
        self.decimal_comma = bool(commas) and (
            sheet.delimiter == ";"
            or not all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", text.strip()) for text in commas)
        )
        clocks = {time for time in times if isinstance(time, TimeCell)} - {"0:00:00"}
        if clocks and all(clock.endswith(":00") for clock in clocks):
            raise sheet.refusal(
                "its times are all whole minutes, and a spreadsheet takes 1:30 for an hour and a "
                "half. Give them as seconds, or in cells that are formatted as text"
            )

    def of_row(self, cells: list[Any], location: str) -> Span:
        start, end, duration = (get(cells) for get in self.getters)
        if start or end or duration or (self.in_frames and not self.per_video):
            return self.between(start, end, duration, location)
        return WHOLE

    def between(self, start: str, end: str, duration: str, location: str) -> Span:
        """Among timed labels, a start without an end is an instant, or one frame."""
        try:
            first, last = self._moment(start, location) if start else 0, None
            if end:
                last = self._moment(end, location)
            elif duration:
                last = first + self._moment(duration, location)
        except ValueError as error:
            raise BadRange("a bad time", str(error)) from error
        if self.per_video and start and last in (None, first):
            last = first + 1 if self.in_frames else first
        elif last is not None and last <= first:
            advice = "; for an instant, pass --per-video" if last == first else ""
            text = f"end {end or last} is not after start {start or 0}{advice}"
            raise BadRange("an empty range", text)
        is_sum = bool(duration and not end)
        if self.in_frames and self.label_fps:
            return Span(first / self.label_fps, last and last / self.label_fps)
        return Span(first, last, self.in_frames, end_is_sum=is_sum)

    def _moment(self, text: str, location: str) -> float:
        if self.in_frames:
            return parse_frame(text)
        if TIMECODE.fullmatch(text):
            return parse_timecode(text, self.label_fps or self.rate_of(location))
        return parse_seconds(text, self.decimal_comma)

    def _rate_of(self, location: str) -> float:
        if not location:
            return ANY_RATE
        if (length := length_of(location)) and length.fps:
            return length.fps
        raise ValueError("its video states no frame rate for the timecodes: pass --label-fps")


def _cells_at(sheet: Sheet, places: list[int]) -> Iterator[Any]:
    if places:
        for _, cells in sheet.rows():
            yield from (cells[place] for place in places if place < len(cells))
