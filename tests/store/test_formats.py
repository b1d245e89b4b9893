"""Stored frames: skipping, checksums, what a URL costs, and other readers."""

import hashlib
import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import msgspec
import numpy as np
import pytest
from conftest import contents
from hypothesis import given, settings
from hypothesis import strategies as st
from test_sharing import REPOSITORY, browser
from videos import busy, decode_with_ffmpeg, needs_ffmpeg, number_on, numbered, psnr, write_video

import kfds
from kfds.loading.ranges import ONE_REQUEST_BYTES, merged
from kfds.loading.stored import fetch
from kfds.pipeline.output import resume
from kfds.pipeline.output.folder import Output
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
    assert np.array_equal(fetch(manifest, manifest[0], positions).decode(), frames[positions])
    # Each frame needs at most a key frame, eight P-frames and itself.
    assert len(manifest.header.format.extents(manifest[0], positions)) <= 10 * len(positions)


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
    assert len(reader) == 3000 and list(map(number_on, reader.get_batch(picks).asnumpy())) == picks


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
    assert psnr(stored, expected) > 34 and psnr(stored, np.rot90(image)) > 32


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
            assert np.array_equal([sample["frames"] for sample in data], clean)
        except kfds.InputError as error:
            refused += "checksum" in str(error) and row["key"] in str(error)
    assert refused > 10


@pytest.mark.parametrize(
    ("format", "digest"), [("jpeg", "8bae86416403537d"), ("mp4", "04bbb9a4c6dab197")]
)
def test_the_version_1_datasets_give_the_pixels_that_they_gave(format, digest):
    data = kfds.Dataset(REPOSITORY / "tests" / "version1" / format)
    found = hashlib.sha256(b"".join(sample["frames"].tobytes() for sample in data))
    assert found.hexdigest()[:16] == digest


def test_a_rerun_keeps_the_folders_format(jpeg_dataset, videos, tmp_path):
    out = shutil.copytree(jpeg_dataset, tmp_path / "o")
    assert "nothing was rebuilt" in kfds.build("folder", root=videos, out=out, shard_size=4).summary
    kfds.build("folder", root=videos, out=out, limit=1, overwrite=True, workers=1)
    assert kfds.info(out).settings.format == "jpeg"


def test_an_option_that_a_version_1_dataset_did_not_know_counts_as_a_change(tmp_path):
    header = Manifest(REPOSITORY / "tests" / "version1" / "jpeg").header
    wanted = msgspec.structs.replace(header, settings=replace(header.settings, scan_fps=2))
    with pytest.raises(kfds.InputError, match=r"scan_fps None, not 2"):
        resume._check_same(Output(str(tmp_path)), header, wanted, "a dataset")


def test_overwriting_a_version_1_dataset_leaves_none_of_its_card_but_the_edits(
    dataset, videos, tmp_path
):
    out = shutil.copytree(REPOSITORY / "tests" / "version1" / "jpeg", tmp_path / "o")
    with (out / "README.md").open("a") as card:
        card.write("\nFilmed by us.\n")
    kfds.build("folder", root=videos, out=out, shard_size=4, format="mp4", overwrite=True)
    assert contents(out)["README.md"] == contents(dataset)["README.md"] + b"\nFilmed by us.\n"


@given(
    st.lists(st.tuples(st.integers(0, 400_000), st.integers(1, 100_000)), min_size=1, max_size=30)
)
def test_requests_cover_what_is_needed_and_at_most_as_much_again(steps):
    edges = np.cumsum(steps).reshape(-1, 2).tolist()
    found = merged(list(map(tuple, edges)), remote=True)
    assert all(any(a <= start and stop <= b for a, b in found) for start, stop in edges)
    fetched, needed = (sum(stop - start for start, stop in own) for own in (found, edges))
    assert fetched <= max(2 * needed, ONE_REQUEST_BYTES)
    assert len(found) == 1 or edges[-1][1] - edges[0][0] > max(2 * needed, ONE_REQUEST_BYTES)


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub as its file system asks for."""

    def reply(self, body, status=200):
        self.server.log.append((self.path, len(body)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def entries(self, folder):
        paths = [path for path in (self.server.folder / folder).iterdir() if path.is_file()]
        return [
            {
                "type": "file",
                "oid": "0",
                "size": path.stat().st_size,
                "path": f"{folder}/{path.name}".lstrip("/"),
            }
            for path in paths
        ]

    def do_GET(self):
        path = self.path.partition("?")[0]
        if busy := re.search(r"/us/(\d+)-(\w+)/.*\2", path):
            return self.reply(b"busy", int(busy[1]))
        if "/resolve/main/" in path:
            data = (self.server.folder / path.partition("/resolve/main/")[2]).read_bytes()
            start, last = re.findall(r"\d+", self.headers.get("Range", f"0-{len(data)}"))
            return self.reply(data[int(start) : int(last) + 1], 206)
        if "/tree/main" in path:
            return self.reply(
                json.dumps(self.entries(path.partition("/tree/main")[2].strip("/"))).encode()
            )
        self.reply(b'{"id": "us/clips", "sha": "0"}')

    def log_message(self, *arguments):
        pass


def run_against_a_hub(dataset, script):
    """What the script prints, and the Hub's log."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.log = Path(dataset), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        loopback = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        loopback["HF_HUB_DISABLE_TELEMETRY"] = "1"
        found = subprocess.check_output([sys.executable, "-c", script], env=os.environ | loopback)
        server.shutdown()
    return found.decode(), server.log


BUSY_HUB = """
import logging, time, kfds
time.sleep = lambda seconds: None  # the Hub's client waits between its tries
logging.disable()
calls = {
    "manifest": kfds.Dataset,
    "shards": lambda url: kfds.Dataset(url)[0],
    "tar": lambda url: list(kfds.stream(url)),
    "train": kfds.verify,
    "tree": lambda url: kfds.build("folder", root=url + "/shards", dry_run=True),
}
for status in (503, 429):
    for part, call in calls.items():
        try:
            call(f"hf://datasets/us/{status}-{part}")
        except kfds.KfdsError as error:
            print(str(error).partition(":")[0])
"""


def test_a_busy_hub_is_an_outage_and_no_damage(dataset):
    printed, _ = run_against_a_hub(dataset, BUSY_HUB)
    assert printed.splitlines() == ["The storage cannot be reached"] * 10


def test_a_sample_from_the_hub_is_one_small_request(dataset):
    script = (
        "import kfds, hashlib\ndata = kfds.Dataset('hf://datasets/us/clips', frames=4)\n"
        "for sample in data: print(hashlib.sha256(sample['frames']).hexdigest())"
    )
    found, log = run_against_a_hub(dataset, script)
    local = kfds.Dataset(dataset, frames=4)
    assert found.split() == [hashlib.sha256(sample["frames"]).hexdigest() for sample in local]
    first = next(number for number, (path, _) in enumerate(log) if "/shards/" in path)
    sizes = [size for _, size in log[first:]]
    assert len(sizes) == 12 and (np.array(sizes) <= local.manifest.column("size")).all()
