"""Stored frames: skipping, checksums, and other readers."""

import hashlib
import io
import random
import shutil
from dataclasses import replace
from types import SimpleNamespace

import av
import msgpack
import msgspec
import numpy as np
import pytest
from helpers.files import VERSION1, contents
from helpers.internals import check_same_settings
from helpers.pages import browser
from helpers.videos import (
    busy,
    decode_with_ffmpeg,
    needs_ffmpeg,
    number_on,
    numbered,
    psnr,
    write_video,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import kfds
from kfds.loading.stored import fetch
from kfds.store.formats import format_named
from kfds.store.manifest import Manifest


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """One sample of 3,000 numbered frames, and its MP4 as a file."""
    folder = tmp_path_factory.mktemp("long")
    write_video(folder / "in" / "v.avi", numbered(3000))
    out = kfds.build("folder", root=folder / "in", out=folder / "o", method="all", workers=1).path
    (row,) = manifest = Manifest(out)
    (folder / "v.mp4").write_bytes((out / row.shard).read_bytes()[row.offset :][: row.size])
    with av.open(folder / "v.mp4") as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()])
    return manifest, folder / "v.mp4", frames


@settings(max_examples=40)
@given(st.lists(st.integers(0, 2999), min_size=1, max_size=20).map(sorted))
def test_skipping_gives_the_pixels_of_a_full_decode(long, positions):
    manifest, _, frames = long
    np.testing.assert_array_equal(
        fetch(manifest, manifest[0], positions).decode(), frames[positions]
    )
    # Each frame needs at most a key frame, eight P-frames and itself.
    assert len(manifest.header.format.extents(manifest[0], positions)) <= 23 * len(positions)


@needs_ffmpeg
def test_other_readers_get_every_frame(long):
    from torchcodec.decoders import VideoDecoder

    _, path, frames = long
    others = [
        frames,
        decode_with_ffmpeg(path, 32, 32),
        VideoDecoder(path, dimension_order="NHWC")[:].numpy(),
    ]
    for found in others:
        assert list(map(number_on, found)) == list(range(3000))
    reader = pytest.importorskip("decord").VideoReader(io.BytesIO(path.read_bytes()))
    picks = [2999, 0, 1, 127, 128, 1500]
    assert len(reader) == 3000
    assert list(map(number_on, reader.get_batch(picks).asnumpy())) == picks


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_plays_it(long, tmp_path):
    shutil.copy(long[1], tmp_path)
    # The page's load event waits for the video's first frame.
    (tmp_path / "page.html").write_text(
        '<video src="v.mp4" preload="auto" '
        "onloadeddata=\"document.title = this.videoWidth + 'px ' + this.duration\"></video>"
    )
    assert "32px 120" in browser(tmp_path / "page.html").texts


def test_rotation_and_bt709_survive_without_rgb(tmp_path):
    image = busy(1, 48, 64)[0] // 2 + 60
    (tmp_path / "in").mkdir()
    with av.open(tmp_path / "in" / "v.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48, options={"crf": "5"})
        stream.set_display_rotation(90)
        stream.codec_context.colorspace = 1
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        container.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        container.mux(stream.encode())
    out = kfds.build(
        "folder", root=tmp_path / "in", out=tmp_path / "o", quality=100, workers=1
    ).path
    expected = kfds.select(tmp_path / "in" / "v.mp4").frames[0]
    stored = kfds.Dataset(out)[0]["frames"][0]
    assert psnr(stored, expected) > 34
    assert psnr(stored, np.rot90(image)) > 32


@pytest.mark.parametrize("built", ["dataset", "jpeg_dataset"])
@pytest.mark.parametrize("loader", [kfds.Dataset, kfds.stream])
def test_a_flipped_bit_is_never_served(request, tmp_path, built, loader):
    out = shutil.copytree(request.getfixturevalue(built), tmp_path / "o")
    data, flips, refused = loader(out, "test", frames=4), random.Random(0), 0
    clean, rows = (
        [sample["frames"] for sample in data],
        kfds.Dataset(out, "test").to_arrow().to_pylist(),
    )
    whole = (out / rows[0]["shard"]).read_bytes()
    for _ in range(100):
        row, damaged = flips.choice(rows), bytearray(whole)
        damaged[row["offset"] + flips.randrange(row["size"])] ^= 1 << flips.randrange(8)
        (out / row["shard"]).write_bytes(damaged)
        try:
            np.testing.assert_array_equal([sample["frames"] for sample in data], clean)
        except kfds.InputError as error:
            if "checksum" in str(error) and row["key"] in str(error):
                refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("format", "digest"), [("jpeg", "8bae86416403537d"), ("mp4", "04bbb9a4c6dab197")]
)
def test_the_version_1_datasets_give_the_pixels_that_they_gave(format, digest):
    data = kfds.Dataset(VERSION1 / format)
    found = hashlib.sha256(b"".join(sample["frames"].tobytes() for sample in data))
    assert found.hexdigest()[:16] == digest


def test_a_rerun_keeps_the_folders_format(jpeg_dataset, videos, tmp_path):
    out = shutil.copytree(jpeg_dataset, tmp_path / "o")
    assert "nothing was rebuilt" in kfds.build("folder", root=videos, out=out, shard_size=4).summary
    kfds.build("folder", root=videos, out=out, limit=1, overwrite=True, workers=1)
    assert kfds.info(out).settings.format == "jpeg"


def test_an_option_that_a_version_1_dataset_did_not_know_counts_as_a_change(tmp_path):
    header = Manifest(VERSION1 / "jpeg").header
    wanted = msgspec.structs.replace(header, settings=replace(header.settings, scan_fps=2))
    with pytest.raises(kfds.InputError, match=r"scan_fps None, not 2"):
        check_same_settings(tmp_path, header, wanted)


def test_overwriting_a_version_1_dataset_leaves_none_of_its_card_but_the_edits(
    dataset, videos, tmp_path
):
    out = shutil.copytree(VERSION1 / "jpeg", tmp_path / "o")
    with (out / "README.md").open("a") as card:
        card.write("\nFilmed by us.\n")
    kfds.build("folder", root=videos, out=out, shard_size=4, format="mp4", overwrite=True)
    assert contents(out)["README.md"] == contents(dataset)["README.md"] + b"\nFilmed by us.\n"


@given(st.lists(st.sampled_from([1, 255, 256, 65535, 65536]), min_size=1, max_size=20))
def test_byte_ranges_follow_msgpack(sizes):
    blobs = [bytes([number]) * size for number, size in enumerate(sizes)]
    member = msgpack.packb(blobs)
    row = SimpleNamespace(frame_sizes=sizes, checksums=None, size=len(member))
    extents = format_named("jpeg").extents(row, range(len(sizes)))
    assert [member[start:stop] for start, stop, _ in extents] == blobs
