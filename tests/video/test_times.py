"""Ranges mean what a player shows."""

from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
from helpers.internals import decoded_here
from helpers.videos import ffmpeg, needs_ffmpeg, numbered, write_video
from hypothesis import given, settings
from hypothesis import strategies as st

import kfds
from kfds.store.manifest import Manifest


def restamped(path, count, ticks, last_duration=1, b_frames=0):
    """Frames at ten a second, whose packets then get the stamps `ticks(n)`, in tenths."""
    options = {"bf": str(b_frames)} if b_frames else {"tune": "zerolatency"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, options=options, width=32, height=32)
        frames = [av.VideoFrame.from_ndarray(image, "rgb24") for image in numbered(count)]
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = number, Fraction(1, 10)
        for packet in [packet for frame in (*frames, None) for packet in stream.encode(frame)]:
            number = packet.pts
            packet.pts, packet.duration = ticks(number), last_duration if number == count - 1 else 1
            packet.dts = packet.pts if path.suffix == ".mp4" else min(packet.dts, 0)
            container.mux(packet)
    return path


def frames_in(video, *spans, **settings):
    samples, failures = decoded_here(video, *spans, format="none", **settings)
    assert failures == []
    return [row.frame_indices for row, _ in samples]


@needs_ffmpeg
@pytest.mark.parametrize("name", ["late.mp4", "late.mkv", "late.ts"])
@pytest.mark.parametrize("lead", [2, 12])
def test_a_picture_that_starts_after_the_sound(tmp_path, name, lead):
    video = write_video(tmp_path / "v.mp4", numbered(60), fps=10)
    sound = "-f", "lavfi", "-i", "sine=d=18:r=32000"
    ffmpeg(*sound, "-itsoffset", lead, "-i", video, "-c:v", "copy", tmp_path / name)
    assert frames_in(tmp_path / name, (lead + 2, lead + 4), (1, lead + 0.5)) == [
        list(range(20, 40)),
        list(range(5)),
    ]
    assert kfds.select(tmp_path / name, ratio=1).timestamps[0] == pytest.approx(lead, abs=0.03)


@pytest.fixture
def screen(tmp_path):
    """Frames 0 to 9 in the first second, the last held; 10 to 19 from 20 s, the last until 30."""
    return restamped(tmp_path / "v.mp4", 20, lambda n: n if n < 10 else 190 + n, last_duration=91)


def test_a_held_frame_counts_in_the_ranges_that_it_spans(screen):
    samples, _ = decoded_here(screen, (5, 10), (15, 21), (24, 28), (19.99, 20.3), (0, None))
    rows = [row for row, _ in samples]
    assert [row.frame_indices for row in rows[:4]] == [[9], list(range(9, 20)), [19], [10, 11, 12]]
    assert [(row.start_seconds, row.duration_seconds) for row in rows] == [
        (5, 5),
        (15, 6),
        (24, 4),
        (20, 0.3),
        (0, 30),
    ]
    assert [row.note for row in rows] == [""] * 5
    pieces = frames_in(screen, clip_seconds=7)
    assert pieces == [list(range(10)), [9], list(range(9, 20)), [19], [19]]


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """As a phone records: some frames are late, and some are dropped."""
    steps = np.random.default_rng(0).choice([33, 34, 41, 67], 90)
    path = tmp_path_factory.mktemp("uneven") / "v.mkv"
    return write_video(path, numbered(90), fps=30, times_ms=np.cumsum(steps).tolist())


@settings(max_examples=25)
@given(st.lists(st.floats(0.1, 0.9), max_size=3))
def test_neighbouring_ranges_of_ordinary_video_share_no_frame(uneven, lengths):
    edges = [0, *np.cumsum(lengths).tolist(), None]
    ranges = frames_in(uneven, *pairwise(edges))
    pieces = frames_in(uneven, clip_seconds=sum(lengths) or 0.01)
    assert sum(ranges, []) == sum(pieces, []) == list(range(90))  # noqa: RUF017


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize(
    ("strays", "ahead"),
    [([20], 50_000), ([0], 50_000), (range(10, 50), 50_000), ([20], 300), ([50], -45)],
)
def test_stray_stamps_move_no_other_frame(tmp_path, strays, ahead, b_frames):
    video = restamped(
        tmp_path / "v.mkv", 100, lambda n: n + ahead if n in strays else n, b_frames=b_frames
    )
    assert frames_in(video, (6, 8)) == [list(range(60, 80))]
    assert kfds.select(video, method="all").timestamps == pytest.approx(np.arange(100) / 10)


def test_repeated_stamps_do_not_make_the_clock_drift(tmp_path):
    video = restamped(tmp_path / "v.mkv", 110, lambda n: n - n // 11)
    assert kfds.select(video, method="all").timestamps[-1] == pytest.approx(10)


@needs_ffmpeg
@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9", "libx264", "mpeg4"])
def test_a_recording_that_starts_before_a_key_frame(tmp_path, codec):
    options = {"g": "25", "keyint_min": "25", "bf": "0", "sc_threshold": "1000000000"}
    options |= {"sc_threshold": "0"} if codec == "libx264" else {"qmax": "63"}
    video = write_video(tmp_path / "v.mkv", numbered(100), codec, options=options)
    ffmpeg("-i", video, "-ss", 1.4, "-c", "copy", "-copyinkf", tmp_path / "cut.mkv")
    found = kfds.select(tmp_path / "cut.mkv", method="all")
    np.testing.assert_array_equal(found.frames, kfds.select(video, method="all").frames[50:])
    assert found.timestamps[0] == pytest.approx(0.6)


NTSC = Fraction(30000, 1001)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
@pytest.mark.parametrize("digits", [2, 3, 4, 6])
@pytest.mark.parametrize("bound", ["end", "duration"])
def test_a_frames_time_rounded_as_written_means_that_frame(tmp_path, name, digits, bound):
    write_video(tmp_path / name, numbered(371), fps=NTSC)
    cuts = [0, *sorted(np.random.default_rng(digits).choice(range(1, 370), 30, False)), 370]
    rows = [(a, b - a if bound == "duration" else b) for a, b in pairwise(cuts)]
    lines = [f"{name},{float(a / NTSC):.{digits}f},{float(b / NTSC):.{digits}f}" for a, b in rows]
    (tmp_path / "t.csv").write_text("\n".join([f"path,start,{bound}", *lines]))
    options = {"method": "all", "format": "none", "columns": {bound: bound}}
    built = Manifest(kfds.build(tmp_path / "t.csv", out=tmp_path / "o", **options).path)
    assert [row.frame_indices for row in built] == [[*range(*pair)] for pair in pairwise(cuts)]


def test_a_start_and_a_duration_keep_their_digits_where_their_sum_is_round(tmp_path):
    video = write_video(tmp_path / "v.mp4", numbered(190), fps=Fraction(24000, 1001))
    assert frames_in(video, (7.22, 7.22 + 0.38, False, True)) == [list(range(173, 182))]


def test_a_time_that_is_no_frames_means_the_next_frame(tmp_path):
    video = write_video(tmp_path / "v.mp4", numbered(20))
    assert frames_in(video, (0.041, 0.121), (0.21, 0.3)) == [[2, 3], [6, 7]]


def test_each_table_of_one_video_counts_in_its_own_unit(tmp_path):
    write_video(tmp_path / "v.mp4", numbered(100))
    spans = (1, 1.2), (2, 4, True), (3, 3.1)
    assert frames_in(tmp_path / "v.mp4", *spans) == [[*range(25, 30)], [2, 3], [75, 76, 77]]
    assert frames_in(tmp_path / "v.mp4", *spans[1:]) == [[2, 3], [75, 76, 77]]
    tables = [tmp_path / "train.csv", tmp_path / "test.csv"]
    tables[0].write_text("path,start,end,start_frame,end_frame\nv.mp4,1,2,,")
    tables[1].write_text("path,start,end,start_frame,end_frame\nv.mp4,,,30,40")
    with pytest.raises(kfds.InputError, match="once in frames and once in seconds"):
        columns = {role: role for role in ("start", "end", "start_frame", "end_frame")}
        kfds.build(tables, columns=columns, out=tmp_path / "o")


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "codec"),
    [("v.hevc", "libx265 -x265-params log-level=none:vui-timing-info=0"), ("v.mjpeg", "mjpeg")],
)
def test_a_raw_stream_without_a_rate_is_timed_as_images_are(tmp_path, name, codec):
    video = tmp_path / name
    ffmpeg("-f", "lavfi", "-i", "testsrc2=64x48:r=30:d=3", "-c:v", *codec.split(), video)
    assert frames_in(video, (1, 2), source_fps=30) == [list(range(30, 60))]
    (failure,) = decoded_here(video, (1, 2))[1]
    assert "--source-fps" in failure.reason
    summary = kfds.build("folder", root=tmp_path, out=tmp_path / "o").summary
    assert "timed at 25 frames a second for want of --source-fps: 1" in summary


@needs_ffmpeg
def test_a_raw_stream_keeps_the_rate_that_it_states(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=64x48:r=30:d=3", video := tmp_path / "v.h264")
    for options in ({}, {"source_fps": 12}):
        assert frames_in(video, (1, 2), **options) == [list(range(30, 60))]
