"""Times as tables give them."""

import re

TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,9}(?:\.\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.ASCII | re.I
)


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
