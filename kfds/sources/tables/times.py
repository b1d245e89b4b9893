"""Times as tables give them."""

import re

TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,9}(?:\.\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.ASCII | re.I
)
TIMECODE = re.compile(r"(\d{1,2}):([0-5]\d):([0-5]\d)([:;])(\d{2,3})", re.ASCII)


class TimeCell(str):
    """A workbook's cell of the type time, as h:mm:ss."""

    @classmethod
    def of(cls, seconds: float) -> "TimeCell":
        minutes, rest = divmod(round(seconds, 3), 60)
        return cls(f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:06.3f}".removesuffix(".000"))


def parse_frame(text: str) -> int:
    """A template may add or take one, as in {first}-1."""
    match = re.fullmatch(r"([0-9]{1,12})(?:\.0*)?([+-]1)?", text)
    if not match or (frame := int(match[1]) + int(match[2] or 0)) < 0:
        raise ValueError(f"the frame {text!r} is not a whole number from 0")
    return frame


def parse_timecode(text: str, fps: float) -> float:
    """HH:MM:SS:FF, in seconds. With a semicolon before its frames, it is drop-frame timecode."""
    hours, minutes, seconds, frames = map(int, re.split("[:;]", text))
    counted = round(fps)  # at 29.97 a second, a timecode still counts to 30
    if frames >= counted:
        raise ValueError(f"the timecode {text!r} has more frames than {fps:g} a second allow")
    minutes += 60 * hours
    skipped = counted // 15 * (minutes - minutes // 10) if ";" in text else 0
    return ((60 * minutes + seconds) * counted + frames - skipped) / fps


def parse_seconds(text: str, decimal_comma: bool) -> float:
    """Seconds, m:ss or h:mm:ss. `decimal_comma` says which mark this table is known to use."""
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}" if decimal_comma else r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the time {text!r} may have a decimal mark or a thousands mark")
    match = TIME.fullmatch(text.replace(",", "."))
    if not match:
        raise ValueError(f"the time {text!r} is not seconds or h:mm:ss")
    hours, minutes, seconds = match[1], match[2], float(match[3] + (match[4] or ""))
    if (minutes and seconds >= 60) or (hours and int(minutes) >= 60):
        raise ValueError(f"the time {text!r} has 60 or more minutes or seconds")
    return int(hours or 0) * 3600 + int(minutes or 0) * 60 + seconds
