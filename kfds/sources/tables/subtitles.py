"""SRT and WebVTT files as tables: a cue is a clip of the video that the file is named for."""

import html
import io
import posixpath
import re
from itertools import pairwise

from kfds.common.queries import QUERY
from kfds.common.text import plural
from kfds.errors import InputError
from kfds.sources.finding.finder import Finder
from kfds.sources.tables.sheet import Sheet

SUBTITLES = (".srt", ".vtt")
TIME = r"(\d+:)?[0-5]\d:[0-5]\d[.,]\d{3}"
TIMING = re.compile(rf"\s*{TIME}\s*-->\s*{TIME}(\s.*)?")
MEANT_AS_TIMING = re.compile(rf"^[\d\s:.,]*-->|^\s*{TIME}.*{TIME}\s*$")
STYLING = re.compile(r"\{\\[^{}]*\}")  # as in {\an8}


def subtitle_sheet(text: str, location: str, finder: Finder) -> Sheet:
    import webvtt

    lines = [line.rstrip() or line for line in text.strip().splitlines()]
    if location.lower().endswith(".srt"):  # in WebVTT, a line of spaces is part of a cue
        lines = list(map(str.strip, lines))
    timings = [number for number, line in enumerate(lines) if MEANT_AS_TIMING.search(line)]
    for before, number in pairwise([0, *timings]):  # the library would pass over such cues
        if not TIMING.fullmatch(lines[number]):
            raise InputError(f"{location}: a cue's times cannot be read: {lines[number][:60]!r}.")
        if (
            before
            and all(map(str.strip, lines[before:number]))
            and location.lower().endswith(".srt")
        ):
            raise InputError(f"{location} needs an empty line before the cue at {lines[number]}.")
    name, suffix = posixpath.splitext(posixpath.basename(location))
    try:
        cues = webvtt.from_buffer(io.StringIO("\n".join(lines)), suffix[1:].lower()).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise InputError(f"{location} is not a {suffix} file of subtitles: {error}.") from error
    # A language may follow the video's name, as in film.en.srt.
    video = finder.locate(name) or finder.locate(posixpath.splitext(name)[0])
    path = posixpath.basename(video) or name
    captions = [" ".join(html.unescape(STYLING.sub("", cue.text)).split()) for cue in cues]
    rows = [
        (number, [path, cue.start, cue.end, caption])
        for number, (cue, caption) in enumerate(zip(cues, captions, strict=True), 1)
        if caption and cue.start != cue.end
    ]
    roles = {"path": "path", "start": "start", "end": "end", QUERY: "caption"}
    sheet = Sheet(location, list(roles.values()), lambda: iter(rows), "cue", roles=roles)
    if silent := len(timings) - len(rows):
        sheet.ignored.append(f"{plural(silent, 'cue')} without text or length")
    return sheet
