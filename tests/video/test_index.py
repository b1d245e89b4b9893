"""Decoding by the index gives what decoding in order gives, and decodes less."""

import random
import re
from functools import partial

import av
import numpy as np
import pytest
from helpers.internals import Wanted, decoded_here, frames_at, scan
from helpers.videos import busy, ffmpeg, needs_ffmpeg, spoil, write_video

import kfds
from kfds.disk import mp4
from kfds.video.container_index import ContainerIndex
from kfds.video.indexed import IndexedVideo
from kfds.video.opening import VideoFile
from kfds.video.runs import RunDecoder

X265 = "log-level=none:keyint=20:min-keyint=20:scenecut=0:pools=none:frame-threads=1"
KINDS = {
    "h264.mp4": ("libx264", {"g": "20", "bf": "3"}),
    "h264-plain.mkv": ("libx264", {"g": "20", "bf": "0"}),
    "h264-open.mkv": ("libx264", {"g": "20", "x264-params": "open-gop=1:bframes=3:b-adapt=0"}),
    "h264-plain.mov": ("libx264", {"g": "20", "bf": "0"}),
    "hevc.mkv": ("libx265", {"x265-params": f"{X265}:open-gop=0"}),
    "hevc-open.mp4": ("libx265", {"x265-params": f"{X265}:b-adapt=0"}),
    "hevc-layers.mp4": ("libx265", {"x265-params": f"{X265}:temporal-layers=3"}),
    "vp9.webm": ("libvpx-vp9", {"g": "20", "qmax": "63", "cpu-used": "8", "auto-alt-ref": "1"}),
    "av1.mp4": ("libsvtav1", {"g": "20", "qmax": "63", "preset": "12"}),
}


@pytest.fixture(params=["read", "the container's"])
def either_index(request, monkeypatch):
    """The container's index is for large files, so every file is made to count as large."""
    if request.param != "read":
        monkeypatch.setattr(mp4, "LARGE_BYTES", 0)
    return request.param


def generated(folder, name, variable_rate=False):
    codec, options = KINDS[name]
    steps = np.random.default_rng(0).choice([33, 34, 67, 900], 90, p=[0.45, 0.4, 0.12, 0.03])
    times = np.cumsum(steps).tolist() if variable_rate else None
    return write_video(folder / name, busy(90, 64, 96), codec, times_ms=times, options=options)


def random_job(rng, seconds):
    """Ranges, a method and settings."""
    starts = [rng.uniform(0, seconds) for _ in range(rng.randrange(4))]
    spans = [(start, start + rng.uniform(0.1, 1.5)) for start in starts]
    method = rng.choice(["uniform", "random", "norm_rows", "motion"])
    settings = rng.choice([{}, {}, {"clip_seconds": 0.7}, {"scan_fps": 4}, {"format": "none"}])
    return spans, {"method": method, "budget": {"frames": rng.choice([1, 3, 16])}, **settings}


def both_ways(video, spans, options, monkeypatch, cores=1):
    by_index = decoded_here(video, *spans, cores=cores, **options)
    with monkeypatch.context() as patch:
        patch.setattr(VideoFile, "open", VideoFile.open_in_order)
        return by_index, decoded_here(video, *spans, **options)


def refusing_to_fall_back(monkeypatch):
    def read(self, work):
        with self.open() as video:
            return work(video)

    monkeypatch.setattr(VideoFile, "read", read)


@needs_ffmpeg
@pytest.mark.parametrize("trait", ["plain", "variable rate", "edit list"])
@pytest.mark.parametrize("name", KINDS)
def test_both_paths_give_the_same_rows_and_bytes(tmp_path, monkeypatch, name, trait):
    video, rng = generated(tmp_path, name, trait == "variable rate"), random.Random(name + trait)
    if trait == "edit list":
        ffmpeg("-ss", 0.3, "-i", video, "-c", "copy", video := tmp_path / "edited.mp4")
    with VideoFile(str(video)).open() as opened:
        assert isinstance(opened, IndexedVideo)
    refusing_to_fall_back(monkeypatch)
    for _ in range(8):
        cores = rng.choice([1, 3])
        by_index, in_order = both_ways(video, *random_job(rng, 3.5), monkeypatch, cores)
        assert by_index == in_order


REMUXES = {  # ffmpeg's options before and after the input, and whether the container's index holds
    "plain": ([], [], True),
    "index first": ([], ["-movflags", "+faststart"], True),
    "hidden start": (["-ss", 0.3], [], True),
    "late start": (["-itsoffset", 0.5], [], True),
    "negative delays": ([], ["-movflags", "+negative_cts_offsets"], True),
    "odd clock": ([], ["-video_track_timescale", 16384], True),
    "sound": (["-f", "lavfi", "-t", 4, "-i", "sine"], ["-map", 0, "-map", 1, "-c:a", "aac"], True),
    "fragments": ([], ["-movflags", "+frag_keyframe"], False),
}


@needs_ffmpeg
@pytest.mark.parametrize("remux", REMUXES)
@pytest.mark.parametrize("name", ["h264.mp4", "h264-plain.mov", "hevc-layers.mp4", "av1.mp4"])
def test_the_containers_index_gives_the_same_rows_and_bytes(tmp_path, monkeypatch, name, remux):
    monkeypatch.setattr(mp4, "LARGE_BYTES", 0)
    rng, (before, after, holds) = random.Random(name + remux), REMUXES[remux]
    source, video = generated(tmp_path, name, rng.random() < 0.5), tmp_path / "remuxed.mp4"
    ffmpeg(*before, "-i", source, "-c:v", "copy", *after, video)
    with VideoFile(str(video)).open() as opened:
        assert isinstance(opened.index, ContainerIndex) == holds
    refusing_to_fall_back(monkeypatch)
    for _ in range(3):
        by_index, in_order = both_ways(
            video, *random_job(rng, 3.5), monkeypatch, rng.choice([1, 3])
        )
        assert by_index == in_order


@needs_ffmpeg
@pytest.mark.parametrize("seed", range(10))
def test_an_edit_of_any_range_gives_the_same_rows_and_bytes(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(mp4, "LARGE_BYTES", 0)
    rng = random.Random(seed)
    video = generated(tmp_path, rng.choice(["h264.mp4", "h264-plain.mov"]))
    data = bytearray(video.read_bytes())
    edit = data.index(b"elst") + 12
    milliseconds, start_ticks = rng.randrange(2000, 3600), rng.randrange(8000)
    data[edit : edit + 8] = milliseconds.to_bytes(4) + start_ticks.to_bytes(4)
    video.write_bytes(data)
    job = {"method": "uniform", "budget": {"frames": 5}}
    by_index, in_order = both_ways(video, [], job, monkeypatch)
    assert by_index == in_order


@needs_ffmpeg
@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_the_containers_index_hides_no_cut(tmp_path, monkeypatch, padding):
    monkeypatch.setattr(mp4, "LARGE_BYTES", 0)
    video = tmp_path / "cut.mp4"
    ffmpeg("-i", generated(tmp_path, "h264.mp4"), "-c", "copy", "-movflags", "+faststart", video)
    video.write_bytes(video.read_bytes()[:-900] + padding * 900)
    samples, [failure] = decoded_here(video, method="uniform", budget={"frames": 1})
    assert samples == []
    assert re.search("truncated|damaged", failure.reason)


def test_a_mangled_index_is_never_misread(tmp_path, monkeypatch):
    video, rng = generated(tmp_path, "h264.mp4"), random.Random(0)
    whole, job = video.read_bytes(), {"method": "all", "format": "none"}
    for _ in range(60):
        data = bytearray(whole)
        data[rng.randrange(whole.index(b"stts"), whole.index(b"udta"))] = rng.randrange(256)
        video.write_bytes(data)
        by_packets = decoded_here(video, **job)
        with monkeypatch.context() as patch:
            patch.setattr(mp4, "LARGE_BYTES", 0)
            assert decoded_here(video, **job) == by_packets


def test_open_groups_fall_back_on_reading_the_packets(tmp_path, monkeypatch):
    monkeypatch.setattr(mp4, "LARGE_BYTES", 0)
    codec, options = KINDS["h264-open.mkv"]
    video = write_video(tmp_path / "v.mp4", busy(90, 64, 96), codec, options=options)
    job = {"method": "uniform", "budget": {"frames": 2}}
    by_index, in_order = both_ways(video, [], job, monkeypatch)
    assert by_index == in_order


def turned_by_the_stream(folder, video):
    turn = "h264_metadata=display_orientation=insert:rotate=90"
    ffmpeg("-i", video, "-c", "copy", "-bsf:v", turn, folder / "odd.mp4")


def joined_cuts(folder, video):
    ffmpeg("-ss", 0.9, "-i", video, "-c", "copy", "-t", 1, folder / "cut.mp4")
    (folder / "list.txt").write_text("file cut.mp4\nfile cut.mp4\n")
    ffmpeg("-f", "concat", "-i", folder / "list.txt", "-c", "copy", folder / "odd.mp4")


def new_parameters_once(folder, video):
    options = {"g": "20", "x264-params": "chroma-qp-offset=6:repeat-headers=1:annexb=0"}
    other = write_video(folder / "other.mp4", busy(60, 64, 96), options=options)
    with av.open(folder / "odd.mp4", "w") as out, av.open(video) as first, av.open(other) as second:
        stream = out.add_stream_from_template(first.streams.video[0])
        for part, offset in ((first, 0), (second, first.streams.video[0].duration)):
            for number, packet in enumerate(packet for packet in part.demux() if packet.size):
                data = bytes(packet)
                while number and data[4] & 31 in (7, 8):
                    data = data[4 + int.from_bytes(data[:4]) :]
                copy = av.Packet(data)
                copy.pts, copy.dts = packet.pts + offset, packet.dts + offset
                copy.time_base, copy.is_keyframe = packet.time_base, packet.is_keyframe
                copy.stream = stream
                out.mux(copy)


@needs_ffmpeg
@pytest.mark.parametrize("make", [turned_by_the_stream, joined_cuts, new_parameters_once])
def test_any_single_frame_is_the_same_by_either_path(tmp_path, make):
    make(tmp_path, generated(tmp_path, "h264.mp4"))
    file = VideoFile(str(tmp_path / "odd.mp4"))

    def pictures(video, indices):
        return [
            converter.rgb(frame)
            for _, converter, frame in frames_at(video, [Wanted(indices)], scan.Sizing())
        ]

    with file.open_in_order() as video:
        count = sum(1 for _ in video.moments())
    with file.open_in_order() as video:
        in_order = pictures(video, range(count))
    for index in range(0, count, 2):
        (found,) = file.read(partial(pictures, indices=[index]))
        np.testing.assert_array_equal(found, in_order[index], str(index))


def test_both_paths_agree_on_the_real_odd_files(real, tmp_path, monkeypatch, either_index):
    rng = random.Random(0)
    for path in sorted((real / "odd").iterdir()):
        extra = {"format": "none"} if "hdr" in path.name else {}  # tone mapping is slow to set up
        (video := tmp_path / path.name).symlink_to(path)
        spans, options = random_job(rng, 1)
        for job in (([], {"method": "uniform", "budget": {"frames": 3}}), (spans, options)):
            by_index, in_order = both_ways(
                video, job[0], job[1] | extra | {"size": 64}, monkeypatch
            )
            assert by_index == in_order, path.name


@pytest.mark.parametrize("name", ["h264.mp4", "h264-open.mkv", "hevc-open.mp4", "av1.mp4"])
def test_with_damage_the_index_stores_no_frame_that_order_refuses_unless_it_is_sound(
    tmp_path, monkeypatch, name, either_index
):
    video, rng = generated(tmp_path, name), random.Random(name)
    whole = video.read_bytes()
    for _ in range(12):
        spans, options = random_job(rng, 3.5)
        video.write_bytes(whole)
        clean = {sample[0].key: sample for sample in decoded_here(video, *spans, **options)[0]}
        spoil(video, rng.randrange(90), rng.choice([0, 0.5]))
        by_index, in_order = both_ways(video, spans, options, monkeypatch, rng.choice([1, 3]))
        # They differ only where the damage lies in frames that the index had no need to decode.
        for row, data in by_index[0] if by_index != in_order else ():
            clean_row, _ = clean[row.key]
            row.source_sha256, row.pixel_hash = clean_row.source_sha256, clean_row.pixel_hash
            assert (row, data) == clean[row.key] or data in [d for _, d in in_order[0]]


@pytest.mark.parametrize(
    ("name", "height", "size"),
    [("h264.mp4", 512, 128), ("h264.mp4", 512, None), ("hevc-open.mp4", 64, 64)],
)
def test_separate_decoders_give_the_same_rows_and_bytes(tmp_path, monkeypatch, name, height, size):
    codec, options = KINDS[name]
    options = options | {"preset": "superfast"}
    video = write_video(tmp_path / name, busy(130, height, height), codec, options=options)
    used, side_by_side = [], IndexedVideo._side_by_side
    monkeypatch.setattr("kfds.video.index.SEEK_PACKETS", 4)
    monkeypatch.setattr(
        IndexedVideo, "_side_by_side", lambda *given: used.append(1) or side_by_side(*given)
    )
    refusing_to_fall_back(monkeypatch)
    for method in ("uniform", "norm_rows"):
        job = {"method": method, "budget": {"frames": 16}, "size": size}
        by_index, in_order = both_ways(video, [], job, monkeypatch, cores=2)
        assert by_index == in_order
        assert used.pop() == 1


def test_only_what_is_needed_is_decoded(tmp_path, monkeypatch):
    video = write_video(
        tmp_path / "v.mp4", busy(1000), options={"g": "50", "bf": "3", "b_strategy": "0"}
    )
    sent, packets = [], RunDecoder._packets
    monkeypatch.setattr(RunDecoder, "_packets", lambda s, run: sent.extend(run) or packets(s, run))
    for options, most in (
        ({"method": "uniform", "budget": {"frames": 4}}, 4 * 27 + 1),
        ({"method": "motion", "budget": {"frames": 4}, "scan_fps": 2}, 580),
    ):
        sent.clear()
        assert len(decoded_here(video, **options)[0]) == 1
        assert 0 < len(sent) <= most
    sent.clear()
    assert len(decoded_here(video, (38, 39), method="motion")[0]) == 1
    assert 25 <= len(sent) < 50


def test_a_replay_of_frames_numbered_past_a_loss_gets_those_frames(tmp_path):
    (tmp_path / "in").mkdir()
    spoil(video := generated(tmp_path / "in", "hevc.mkv"), 5, start=0.2)
    options = {"root": video.parent, "workers": 1, "format": "jpeg"}
    first = kfds.build("folder", out=tmp_path / "a", frames=2, keep_damaged=True, **options).path
    again = kfds.build(from_manifest=first, out=tmp_path / "b", **options).path
    np.testing.assert_array_equal(
        kfds.Dataset(first)[0]["frames"], kfds.Dataset(again)[0]["frames"]
    )


@pytest.mark.parametrize("name", ["v.mp4", "v.avi"])
def test_scan_fps_shows_few_frames_and_counts_the_budget_from_all(tmp_path, name):
    video, seen = write_video(tmp_path / name, busy(100)), []

    def last(frames, k, timestamps):
        seen.append(timestamps.tolist())
        return range(len(frames) - k, len(frames))

    found = kfds.select(video, method=last, scan_fps=2, ratio=0.03)
    assert seen == [[0, 0.52, 1, 1.52, 2, 2.52, 3, 3.52]]
    assert found.num_frames == 100
    assert found.frame_indices.tolist() == [63, 75, 88]
    filled = kfds.select(video, scan_fps=2, ratio=0.2)
    assert len(filled.frames) == 20
    assert filled.note == "filled 12"
    assert np.flatnonzero(~np.isnan(filled.scores)).tolist() == [13, 25, 38, 50, 63, 75, 88]


@pytest.mark.parametrize(("height", "width"), [(1350, 1080), (720, 1282), (1023, 575)])
def test_large_frames_of_any_size_are_halved_faithfully(tmp_path, height, width):
    frames = busy(1, height, width)
    video = write_video(tmp_path / "v.mkv", frames, "ffv1", options={"qmax": "31"})
    found = kfds.select(video, size=256).frames[0]
    with av.open(video) as container:
        direct = next(container.decode()).reformat(
            *found.shape[1::-1], "rgb24", interpolation="AREA"
        )
    assert np.abs(found.astype(int) - direct.to_ndarray()).mean() < 2


@pytest.mark.parametrize("cores", [2, 3])
def test_every_decoder_knows_of_an_old_x264(tmp_path, monkeypatch, cores):
    options = {"qp": "0", "crf": "-1", "g": "10"}
    video = write_video(tmp_path / "v.mp4", busy(130, 96, 128), options=options)
    video.write_bytes(re.sub(rb"core 16\d", b"core 148", video.read_bytes()))
    monkeypatch.setattr("kfds.video.index.SEEK_PACKETS", 4)
    refusing_to_fall_back(monkeypatch)
    for frames in (3, 13):  # by one decoder's threads, and by several decoders
        job = {"method": "uniform", "budget": {"frames": frames}}
        by_index, in_order = both_ways(video, [], job, monkeypatch, cores=cores)
        assert by_index == in_order


@pytest.mark.parametrize(("b_frames", "is_threaded"), [("0", True), ("3", False)])
def test_no_threads_race_with_the_flag_of_a_damaged_frame(tmp_path, b_frames, is_threaded):
    video = write_video(tmp_path / "v.mp4", busy(20), options={"bf": b_frames})
    with VideoFile(str(video), cores=2).open() as opened:
        assert (opened.runs.codec.thread_count > 1) == is_threaded
