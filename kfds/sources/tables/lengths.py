"""Whether the sources' own lengths bear out that a table's times are seconds within each."""

import re
from collections.abc import Sequence

from kfds.clips.clip import Clip, Footage
from kfds.clips.segments import segments_of
from kfds.sources.finding.finder import length_of
from kfds.sources.tables.rows import RowReader
from kfds.sources.tables.sheet import text_of

SAMPLED_SOURCES = 8
TOTAL = re.compile(r"total[ _]?(length|duration)", re.IGNORECASE)


def check_seconds(reader: RowReader, clips: Sequence[Clip]) -> None:
    """Unless the user or a recipe has named the columns of the range."""
    roles, sheet = reader.columns.roles, reader.sheet
    bounds = [role for role in ("start", "end") if roles.get(role)]
    if not bounds or roles.get("total") or reader.recipe.all_columns.keys() & bounds:
        return
    as_seconds = "If they are seconds in each video", [f"{role}={roles[role]}" for role in bounds]
    footages = [clip.footage for clip in clips]
    if reader.recipe.per_video:
        footages = [c.with_footage(span=s.span).footage for c in clips for s in segments_of(c)]
    times = (time for footage in footages for time in (footage.span.start, footage.span.end or 0))
    are_whole = all(time == int(time) for time in times)
    totals = [place for place, name in enumerate(sheet.columns) if TOTAL.match(name)]
    if not (are_whole or totals):
        return
    latest = {f.location: f.span for f in sorted(footages, key=_reach) if f.location}
    sample = sorted(latest, key=lambda location: latest[location].start)[-SAMPLED_SOURCES:]
    measured = [(latest[at], length) for at in sample if (length := length_of(at))]
    timed = [(span, length.seconds) for span, length in measured if length.seconds]
    fit_frames = all((span.end or span.start) <= length.frames + 1 for span, length in measured)
    overrun = any(max(span.start, (span.end or 0) / 2) >= seconds for span, seconds in timed)
    if are_whole and fit_frames and overrun:
        frames = [f"{role}_frame={roles[role]}" for role in bounds]
        from_one = (
            [f"start_frame={{{roles['start']}}}-1", *frames[1:]] if "start" in bounds else frames
        )
        raise sheet.refusal(
            "its ranges fit the videos as frames, but not as seconds",
            ("If they are frames from 0, without the end", frames),
            ("If they are frames from 1, with the end", from_one),
            as_seconds,
        )
    if not totals:
        return
    stated = {
        text_of(cells[place]) for _, cells in sheet.rows() for place in totals if cells[place:]
    }
    shortest = min((float(text) for text in stated if re.fullmatch(r"\d+\.?\d*", text)), default=0)
    if any(seconds + 1 < shortest for _, seconds in timed):
        raise sheet.refusal(
            f"{sheet.columns[totals[0]]} is more than a video's, so its times may run on from one "
            "file to the next",
            (
                "If they do so within each group, add --per-video",
                [f"total={sheet.columns[totals[0]]}"],
            ),
            as_seconds,
        )


def _reach(footage: Footage) -> float:
    return footage.span.end or footage.span.start
