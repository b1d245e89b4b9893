"""Messy video: times, geometry and colour."""

import struct

import av
import cv2
import msgpack
import numpy as np
import pytest
import simplejpeg
from helpers.internals import decoded_here
from helpers.videos import (
    busy,
    decode_with_ffmpeg,
    everything,
    ffmpeg,
    needs_ffmpeg,
    number_on,
    numbered,
    psnr,
    texture,
    write_video,
)

import kfds
from kfds.errors import VideoError


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("b-frames.avi", "mpeg4", {"bf": "2"}),
        ("h264.avi", "libx264", {"bf": "3"}),
        ("raw.h264", "libx264", {}),
        ("no-count.mpg", "mpeg2video", {"bf": "2"}),
        ("late-start.ts", "libx264", {}),
        ("v.mkv", "libx264", {}),
        ("v.flv", "flv", {}),
    ],
)
def test_frames_come_in_order_with_even_times(tmp_path, name, codec, options):
    found = everything(write_video(tmp_path / name, numbered(40), codec, options=options))
    assert [number_on(frame) for frame in found.frames] == list(range(40))
    assert found.timestamps == pytest.approx(np.arange(40) / 25, abs=1e-6)


def test_a_variable_rate_keeps_its_times(tmp_path):
    times = [500, 540, 545, 900, 2000, 2040]
    found = everything(write_video(tmp_path / "v.mkv", numbered(6), times_ms=times))
    assert found.timestamps == pytest.approx((np.array(times) - 500) / 1000)


def test_joined_streams_restart_the_clock_and_change_size(tmp_path):
    parts = [
        write_video(tmp_path / f"{n}.ts", busy(30, 48 * n, 64 * n)).read_bytes() for n in (1, 2)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    found = everything(tmp_path / "joined.ts")
    assert found.frames.shape == (60, 48, 64, 3)
    assert found.timestamps == pytest.approx(np.arange(60) / 25, abs=1e-6)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_display_matrix_is_applied(tmp_path, degrees, mirrored):
    image = texture(48, 64)
    with av.open(tmp_path / "v.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48, options={"crf": "5"})
        stream.set_display_rotation(degrees, hflip=mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    expected = np.rot90(image, degrees // 90)[:, :: -1 if mirrored else 1]
    assert psnr(everything(tmp_path / "v.mp4").frames[0], expected) > 25
    seen = []
    kfds.select(
        tmp_path / "v.mp4",
        method=kfds.needs(color=True, square=False)(lambda f, k: seen.append(f[0]) or [0]),
    )
    assert psnr(seen[0], expected) > 25


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("bt709.mp4", "-vf scale=out_color_matrix=bt709 -colorspace bt709", (96, 64)),
        ("full.mp4", "-pix_fmt yuvj420p", (96, 64)),
        ("full.webm", "-vf scale=out_range=pc -color_range pc", (96, 64)),
        ("ten.mp4", "-pix_fmt yuv420p10le", (96, 64)),
        ("twelve.mkv", "-c:v ffv1 -pix_fmt yuv444p12le", (96, 64)),
        ("odd.mkv", "-c:v ffv1 -vf scale=95:63", (95, 63)),
        ("grey.mkv", "-c:v ffv1 -pix_fmt gray", (96, 64)),
        ("rgb.avi", "-c:v rawvideo -pix_fmt bgr24", (96, 64)),
        ("wide.mp4", "-vf setsar=2", (192, 64)),
        ("palette.gif", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none", (96, 64)),
    ],
)
def test_pictures_agree_with_the_ffmpeg_command(tmp_path, name, options, size):
    (tmp_path / "in").mkdir()
    video = tmp_path / "in" / name
    ffmpeg("-i", write_video(tmp_path / "v.mp4", busy(4, 64, 96)), *options.split(), video)
    (((row, mp4),), _) = decoded_here(video, format="mp4", quality=98)
    (tmp_path / "stored.mp4").write_bytes(mp4)
    even = row.width, row.height
    stored = decode_with_ffmpeg(tmp_path / "stored.mp4", *even)
    assert even == (size[0] // 2 * 2, size[1] // 2 * 2)
    expected = decode_with_ffmpeg(video, *even)
    assert psnr(stored, expected) > (28 if name.endswith("gif") else 31)
    (((_, jpegs),), _) = decoded_here(video, quality=98)
    frames = np.stack([simplejpeg.decode_jpeg(jpeg) for jpeg in msgpack.unpackb(jpegs)])
    if size != even:
        expected = decode_with_ffmpeg(video, *size)
    assert frames.shape == expected.shape
    assert psnr(frames, expected) > (28 if name.endswith("gif") else 33)  # its bands are sharp


@needs_ffmpeg
def test_cover_art_sound_odd_tags_and_edit_lists(tmp_path):
    video = write_video(tmp_path / "v.mp4", numbered(50))
    ffmpeg("-f", "lavfi", "-i", "color=red:size=640x480", "-frames:v", 1, tmp_path / "cover.jpg")
    inputs = "-i", tmp_path / "cover.jpg", "-i", video
    as_cover = "-map 0 -map 1 -c copy -disposition:v:0 attached_pic -metadata title=caf\udce9"
    ffmpeg(*inputs, *as_cover.split(), tmp_path / "art.mp4")
    assert len(everything(tmp_path / "art.mp4").frame_indices) == 50
    ffmpeg("-ss", 0.4, "-i", video, "-c", "copy", tmp_path / "edited.mp4")
    edited = everything(tmp_path / "edited.mp4")
    assert (number_on(edited.frames[0]), edited.timestamps[0], edited.num_frames) == (10, 0, 40)
    sound = "-f", "lavfi", "-i", "sine=duration=5"
    ffmpeg("-i", video, *sound, "-c:v", "copy", tmp_path / "long-sound.mkv")
    assert everything(tmp_path / "long-sound.mkv").num_frames == 50
    ffmpeg("-f", "lavfi", "-i", "sine=duration=1", tmp_path / "sound.mp4")
    with pytest.raises(VideoError, match="sound only"):
        everything(tmp_path / "sound.mp4")


@needs_ffmpeg
def test_hdr_is_tone_mapped(tmp_path):
    # Tone mapping takes seconds to set up for each size. This is that of test_real_odd_files.
    width, height = 228, 128
    sdr = write_video(tmp_path / "v.mp4", busy(2, height, width) // 2 + 40)
    to_pq = "zscale=tin=bt709:pin=bt709:min=470bg"
    to_pq += ":t=smpte2084:p=bt2020:m=2020_ncl:npl=203,format=yuv420p10le"
    tags = "-color_trc", "smpte2084", "-color_primaries", "bt2020", "-colorspace", "bt2020nc"
    ffmpeg("-i", sdr, "-vf", to_pq, *tags, "-crf", 5, tmp_path / "hdr.mp4")

    def saturation(frames):
        return np.mean(np.ptp(frames, axis=-1) / frames.max(axis=-1))

    original, mapped = everything(sdr).frames, everything(tmp_path / "hdr.mp4").frames
    washed_out = decode_with_ffmpeg(tmp_path / "hdr.mp4", width, height)
    assert saturation(washed_out) < 0.6 * saturation(original)
    assert saturation(mapped) == pytest.approx(saturation(original), rel=0.25)


@needs_ffmpeg
@pytest.mark.parametrize("offsets", [(70, 0), (0, 1000), (5, 0)])
def test_a_joined_streams_clock_may_jump_either_way(tmp_path, offsets):
    video = write_video(tmp_path / "v.mp4", busy(30))
    parts = [
        ffmpeg("-i", video, "-c", "copy", "-output_ts_offset", n, "-f", "mpegts", "-")
        for n in offsets
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert everything(tmp_path / "joined.ts").timestamps == pytest.approx(
        np.arange(60) / 25, abs=1e-6
    )


def test_decord_numbers_the_frames_and_is_recorded(videos, tmp_path, lasting_worker):
    decord = pytest.importorskip("decord")
    data = kfds.Dataset(
        kfds.build("folder", root=videos, out=tmp_path / "o", decoder="decord", limit=2).path
    )
    assert "decord" in data.manifest.header.versions
    for row, sample in zip(data.manifest, data, strict=True):
        reader = decord.VideoReader(str(videos / row.source))
        assert row.num_frames == len(reader)
        assert psnr(sample["frames"], reader.get_batch(row.frame_indices).asnumpy()) > 27


@needs_ffmpeg
def test_real_odd_files(real, tmp_path):
    result = kfds.build(
        "folder",
        root=real / "odd",
        out=tmp_path / "o",
        frames=3,
        size=128,
        quality=95,
        format="jpeg",
    )
    assert [failure.source for failure in result.failures] == ["long_edit_list_audioonly.mp4"]
    data = kfds.Dataset(result.path)
    for row, sample in zip(data.manifest, data, strict=True):
        source, shown = real / "odd" / row.source, tmp_path / f"{row.key}.ppm"
        as_shown = "-frames:v", 1, "-vf", "scale=iw*sar:ih", "-c:v", "ppm", "-f", "rawvideo", shown
        expected = decode_with_ffmpeg(source, row.width, row.height, *as_shown)
        assert row.num_frames == len(expected), row.source
        if "hdr" not in row.source:  # this ffmpeg command does not tone-map
            assert psnr(sample["frames"], expected[row.frame_indices]) > 24, row.source
        height, width, _ = cv2.imread(str(shown)).shape
        assert row.width / row.height == pytest.approx(width / height, rel=0.01), row.source


@needs_ffmpeg
def test_interlaced_fields_are_scaled_as_one_picture(tmp_path):
    combed = np.zeros((2, 576, 720, 3), np.uint8)
    combed[:, ::2] = 255
    video = write_video(tmp_path / "v.mp4", combed)
    interlaced = "-vf setfield=tff -flags +ildct+ilme -c:v mpeg2video -q:v 2"
    ffmpeg("-i", video, *interlaced.split(), tmp_path / "v.mpg")
    assert everything(tmp_path / "v.mpg", size=144).frames.std() < 10


def test_the_containers_crop_is_applied(tmp_path):
    image = np.full((120, 160, 3), (255, 0, 0), np.uint8)
    image[20:100] = 0, 255, 0
    data = bytearray(write_video(tmp_path / "v.mov", [image] * 2).read_bytes())
    at = data.rindex(b"avcC") - 4
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        start = data.rindex(box, 0, at) - 4
        data[start : start + 4] = (int.from_bytes(data[start : start + 4]) + 40).to_bytes(4)
    data[at:at] = struct.pack(">I4s8I", 40, b"clap", 160, 1, 80, 1, 0, 1, 0, 1)
    (tmp_path / "v.mov").write_bytes(data)
    frames = everything(tmp_path / "v.mov").frames
    assert frames.shape == (2, 80, 160, 3)
    assert frames[..., 0].max() < 60


@pytest.mark.parametrize("matrix", [3, 8, 10, 11, 12, 13, 14])
def test_any_colour_matrix_builds(tmp_path, matrix):
    frames = busy(3)
    video = write_video(tmp_path / "v.mkv", frames, options={"colorspace": str(matrix)})
    assert psnr(everything(video).frames, frames) > 20
    assert len(decoded_here(video)[0]) == 1


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("v.mov", "-c:v prores_ks -profile:v 4 -pix_fmt yuva444p10le"),
        ("png.mov", "-c:v png"),
        ("v.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p"),
    ],
)
def test_transparent_pictures_lie_over_black(tmp_path, name, options):
    ramp = "color=white:64x48:d=0.08,format=rgba,geq=r=255:g=255:b=255:a=4*X"
    ffmpeg("-f", "lavfi", "-i", ramp, *options.split(), tmp_path / name)
    assert everything(tmp_path / name).frames[0, 24, :, 1] == pytest.approx(
        4 * np.arange(64), abs=6
    )


@needs_ffmpeg
def test_an_avis_empty_fourth_byte_is_no_transparency(tmp_path):
    white = "color=white:64x48:d=0.08,format=rgba,geq=r=255:g=255:b=255:a=0"
    ffmpeg("-f", "lavfi", "-i", white, "-c:v", "rawvideo", "-pix_fmt", "bgra", tmp_path / "v.avi")
    assert everything(tmp_path / "v.avi").frames.min() == 255


@needs_ffmpeg
def test_deep_values_too_close_to_see_are_refused(tmp_path):
    for name, values in (("depth", "900,1000"), ("picture", "900,60000")):
        source = f"nullsrc=64x48:d=0.2,format=gray16le,geq=lum='if(lt(X,20),{values})'"
        ffmpeg("-f", "lavfi", "-i", source, "-c:v", "ffv1", tmp_path / f"{name}.mkv")
    assert np.ptp(everything(tmp_path / "picture.mkv").frames) > 200
    with pytest.raises(VideoError, match="from 900 to 1000 of 65535, would be blank"):
        everything(tmp_path / "depth.mkv")
