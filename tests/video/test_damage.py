"""Damage is noticed, and costs the clips that it touches and no others."""

import random
from unittest.mock import Mock

import av
import pytest
from helpers.internals import decoded_here
from helpers.videos import (
    busy,
    everything,
    ffmpeg,
    needs_ffmpeg,
    spoil,
    write_video,
)

import kfds
from kfds.errors import VideoError

HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none"
KINDS = {
    "hevc.ts": HEVC,
    "h264.mts": "-c:v libx264 -f mpegts -mpegts_m2ts_mode 1",
    "v.mxf": "",
    "v.mpg": "",
    "v.vob": "",
    "v.wmv": "",
    "v.nut": "",
    "v.flv": "",
    "v.ogv": "",
    "v.dv": "-t 0.2 -s 720x576 -pix_fmt yuv420p -an",
    "fragments.mp4": "-movflags frag_keyframe+empty_moov",
}


def with_sound(path):
    inputs = "-f lavfi -i testsrc2=160x120:d=2 -f lavfi -i sine=d=2:r=48000 -g 25"
    ffmpeg(*inputs.split(), *KINDS[path.name].split(), path)
    assert kfds.select(path, method="all").num_frames == (5 if path.suffix == ".dv" else 50)
    return path.read_bytes()


@needs_ffmpeg
@pytest.mark.parametrize("name", KINDS)
def test_a_cut_at_any_byte_is_noticed(tmp_path, name):
    data, cuts = with_sound(tmp_path / name), random.Random(0)
    for _ in range(20):
        (tmp_path / name).write_bytes(data[: cuts.randrange(len(data) // 4, len(data) * 19 // 20)])
        with pytest.raises(VideoError, match=r"truncated|damaged"):
            kfds.select(tmp_path / name, method="all")


@needs_ffmpeg
def test_an_hevc_frame_cut_at_a_packets_edge_is_noticed(tmp_path):
    data = with_sound(path := tmp_path / "hevc.ts")
    with av.open(path) as container:
        key = [packet for packet in container.demux(video=0) if packet.is_keyframe][-1]
    path.write_bytes(data[: key.pos + key.size // 188 * 188 - 3 * 188])
    with pytest.raises(VideoError, match="truncated"):
        kfds.select(path, method="all")


def recording(path, codec="libx264", b_frames=0):
    """Ten seconds at ten frames a second, with a key frame each second."""
    never = "0" if codec.startswith("libx") else "1000000000"
    options = {"g": "10", "bf": str(b_frames), "sc_threshold": never, "flags": "+cgop"}
    options |= {"x265-params": "log-level=none:open-gop=0"} if codec == "libx265" else {}
    return write_video(path, busy(100, 96, 128), codec, fps=10, options=options)


@pytest.mark.parametrize("start", [0.5, 0])  # at 0.5 it still decodes, with errors
@pytest.mark.parametrize("number", [0, 20, 21, 25, 29, 99])
@pytest.mark.parametrize(("name", "b_frames"), [("v.mp4", 0), ("v.mkv", 3)])
def test_one_bad_frame_costs_only_its_own_second(tmp_path, name, b_frames, number, start):
    path, seconds = recording(tmp_path / name, b_frames=b_frames), [(n, n + 1) for n in range(10)]
    clean = [(row.timestamps, data) for row, data in decoded_here(path, *seconds)[0]]
    spoil(path, number, start)
    for samples, failures in (decoded_here(path, *seconds), decoded_here(path, clip_seconds=1)):
        built = [(row.timestamps, data) for row, data in samples]
        # Without a key frame, the decoder mixes up the frames that it still holds for reordering.
        second, lost = number // 10, 2 if (b_frames, number, start) == (3, 20, 0) else 1
        assert built == [kept for n, kept in enumerate(clean) if not second - lost < n <= second]
        assert len(failures) == lost
        assert "damaged" in failures[0].reason


@pytest.mark.parametrize(
    ("name", "codec", "b_frames"),
    [
        ("v.avi", "mpeg4", 2),
        ("v.avi", "libx264", 0),
        ("v.m2v", "mpeg2video", 0),
        ("v.mp4", "libx265", 2),
    ],
)
def test_whatever_builds_after_a_hole_is_exact(tmp_path, name, codec, b_frames):
    path, holes = recording(tmp_path / name, codec, b_frames), random.Random(0)
    ranges, whole, built = [(n / 5, n / 5 + 0.2) for n in range(50)], path.read_bytes(), 0
    clean = {row.key: data for row, data in decoded_here(path, *ranges)[0]}
    for _ in range(6):
        start, length = holes.randrange(len(whole) // 4, len(whole) // 2), len(whole) // 12
        path.write_bytes(whole[:start] + bytes(length) + whole[start + length :])
        samples, failures = decoded_here(path, *ranges)
        assert failures
        assert [row.start_seconds for row, data in samples if data != clean[row.key]] == []
        built += len(samples)
    # A raw stream has no timestamps, so nothing after its hole can be built.
    assert built > 6 * (8 if name == "v.m2v" else 30)


def test_a_transport_stream_may_end_in_reserved_space(tmp_path):
    path = write_video(tmp_path / "v.ts", busy(9))
    path.write_bytes(path.read_bytes() + bytes(5001))
    assert kfds.select(path).num_frames == 9


def test_after_lost_frames_no_range_is_counted_in_frames(tmp_path):
    spoil(path := recording(tmp_path / "v.mp4"), 25, start=0)
    samples, failures = decoded_here(path, (0, 20, True), (50, 60, True))
    assert [row.start_frame for row, _ in samples] == [0]
    assert "damaged" in failures[0].reason


def test_a_hole_in_a_small_matroska_file_spares_the_start(tmp_path):
    data = bytearray((path := recording(tmp_path / "v.mkv")).read_bytes())
    data[len(data) // 4 : len(data) // 4 + 3000] = bytes(3000)
    clean = decoded_here(path, (0, 1), (9, 10))[0]
    path.write_bytes(data)
    samples, failures = decoded_here(path, (0, 1), (9, 10), (1, 9))
    assert [data for _, data in samples] == [data for _, data in clean]
    assert len(failures) == 1


def test_every_lost_piece_is_listed_and_a_rerun_keeps_the_list(tmp_path):
    path = recording(tmp_path / "in" / "v.avi", "mpeg4")
    whole = {row.key for row, _ in decoded_here(path, clip_seconds=1)[0]}
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 55 // 100])
    samples, failures = decoded_here(path, clip_seconds=1)
    keys = [row.key for row, _ in samples] + [failure.clip for failure in failures]
    assert sorted(keys) == sorted(whole)
    assert failures[-1].reason.startswith("from 9 to 10 s: trunc")
    for summary in ("written to", "nothing was rebuilt"):
        result = kfds.build(
            "folder", root=path.parent, out=tmp_path / "o", clip_seconds=1, workers=1
        )
        assert summary in result.summary
        assert len(result.failures) == len(failures) > 3


@needs_ffmpeg
def test_a_nut_file_may_have_been_written_without_an_index(tmp_path):
    video = tmp_path / "v.nut"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=64x48:d=2", "-c:v", "ffv1", "-write_index", 0, video)
    assert kfds.select(video, method="all").num_frames == 50
    video.write_bytes(video.read_bytes()[:-9])
    with pytest.raises(VideoError, match="truncated"):
        kfds.select(video, method="all")


@pytest.mark.parametrize("name", ["videos.txt", "notes.nfo", "art.asc"])
def test_text_is_no_video(tmp_path, name):
    (tmp_path / name).write_text("a line about some/clip.mp4\n" * 200)
    with pytest.raises(VideoError, match="not a video"):
        kfds.select(tmp_path / name)


@pytest.mark.parametrize("fault", [ZeroDivisionError, MemoryError])
def test_a_fault_of_kfds_or_of_the_machine_fails_no_clip(tmp_path, monkeypatch, fault):
    monkeypatch.setattr("kfds.video.converter.FrameConverter.jpeg", Mock(side_effect=fault))
    with pytest.raises(kfds.BuildError, match=rf"{fault.__name__}.*v\.mp4"):
        decoded_here(write_video(tmp_path / "v.mp4", busy(4)))


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize("name", ["v.avi", "v.mkv", "v.mp4", "v.flv", "front.mp4"])
def test_a_truncated_file_never_passes(tmp_path, name, share):
    path = write_video(tmp_path / name, busy(100, 96, 128))
    if name == "front.mp4":  # with its index first, the cut file still opens
        path = tmp_path / "moved.mp4"
        with (
            av.open(tmp_path / name) as old,
            av.open(path, "w", options={"movflags": "faststart"}) as new,
        ):
            stream = new.add_stream_from_template(old.streams.video[0])
            for packet in (packet for packet in old.demux() if packet.size):
                packet.stream = stream
                new.mux(packet)
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(VideoError, match=r"truncated|damaged"):
        everything(path)


@needs_ffmpeg
@pytest.mark.parametrize("name", ["v.gif", "v.ogv", "v.y4m", "v.webm", "v.ts", "mjpeg.avi"])
def test_damage_that_decoders_pass_over_is_noticed(tmp_path, name):
    codec = ["-c:v", "mjpeg"] if name == "mjpeg.avi" else ["-g", 10]
    ffmpeg("-f", "lavfi", "-i", "testsrc2=duration=4:size=160x120", *codec, tmp_path / name)
    assert everything(tmp_path / name).num_frames == 100
    data = (tmp_path / name).read_bytes()
    middle, hole = len(data) // 2, 2000 if name == "mjpeg.avi" else len(data) // 8
    cut = name.endswith(("gif", "ogv", "y4m"))
    (tmp_path / name).write_bytes(
        data[:middle] + (b"" if cut else bytes(hole) + data[middle + hole :])
    )
    for _ in range(2):
        with pytest.raises(VideoError, match=r"truncated|damaged"):
            everything(tmp_path / name)


def test_an_avi_cut_between_packets_is_noticed(tmp_path):
    path = write_video(tmp_path / "v.avi", busy(50))
    data = path.read_bytes()
    path.write_bytes(data[: data.index(b"00dc", len(data) // 2)])
    with pytest.raises(VideoError, match="promises 50 frames"):
        everything(path)


def test_damage_costs_only_the_clips_that_reach_it(tmp_path):
    path = write_video(tmp_path / "v.avi", busy(100, 96, 128))
    data = bytearray(path.read_bytes())
    start = data.index(b"00dc", len(data) * 6 // 10) + 40
    data[start : start + 60] = bytes(60)
    path.write_bytes(data)
    (tmp_path / "t.csv").write_text("path,start,end\nv.avi,0,1\nv.avi,1,4\n")
    result = kfds.build(tmp_path / "t.csv", out=tmp_path / "a")
    assert len(kfds.Dataset(result.path)) == 1
    assert "damaged" in result.failures[0].reason
    kept = kfds.build(tmp_path / "t.csv", out=tmp_path / "b", keep_damaged=True)
    assert kept.failures == []
    assert "clips that come from damaged sources: 1" in kept.summary
