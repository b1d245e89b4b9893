"""A large source at a URL is read by ranges."""

import re
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
from helpers.datasets import manifest_rows
from helpers.files import contents
from helpers.processes import serving
from helpers.videos import write_video

import kfds
from kfds.disk import identity, mp4, remote_file

BUILD = {"method": "uniform", "frames": 2}


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        data = server.video.read_bytes() if self.path == "/v.mp4" else b'<a href="/v.mp4">v</a>'
        asked = server.serves_ranges and re.findall(r"\d+", self.headers.get("Range", ""))
        if asked:
            data = data[int(asked[0]) : int(asked[1]) + 1]
        is_out = self.command == "GET" and server.sent > server.outage_after
        self.send_response(503 if is_out else 206 if asked else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command == "GET" and not is_out:
            server.sent += len(data)
            self.wfile.write(data)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(mp4, "LARGE_BYTES", 100_000)
    monkeypatch.setattr(identity, "SAMPLE_BYTES", 16)
    monkeypatch.setattr(remote_file, "BLOCK_BYTES", 4096)
    noise = np.random.default_rng(0).integers(0, 256, (600, 64, 64, 3), np.uint8)
    video = write_video(tmp_path / "in" / "v.mp4", noise, options={"g": "10", "bf": "0"})
    (tmp_path / "t.csv").write_text("path,label\nv.mp4,x")
    with serving(Host) as server:
        server.video, server.sent, server.serves_ranges, server.outage_after = video, 0, True, 1e9
        server.root = f"http://127.0.0.1:{server.server_port}"
        yield server


def build(folder, root, out):
    return kfds.build(folder / "t.csv", root=root, out=folder / out, **BUILD).path


@pytest.mark.parametrize("how", ["ranges", "a host without them", "too much to hold"])
def test_a_url_gives_what_the_file_does(host, tmp_path, monkeypatch, how):
    host.serves_ranges = how != "a host without them"
    if how == "too much to hold":
        monkeypatch.setattr(remote_file, "MAX_BYTES", 150_000)
    remote, local = build(tmp_path, host.root, "remote"), build(tmp_path, tmp_path / "in", "local")
    assert manifest_rows(remote) == manifest_rows(local)
    assert contents(remote / "shards") == contents(local / "shards")
    assert (host.sent < host.video.stat().st_size / 3) == (how == "ranges")
    assert identity.sha256(f"{host.root}/v.mp4", True) == manifest_rows(local)[0]["source_sha256"]


def test_select_reads_little_of_a_url(host):
    found = kfds.select(f"{host.root}/v.mp4", **BUILD)
    np.testing.assert_array_equal(found.frames, kfds.select(host.video, **BUILD).frames)
    assert host.sent < host.video.stat().st_size / 3


@pytest.mark.parametrize("sent", [10_000, 100_000, 180_000])
def test_an_outage_midway_fails_no_clip(host, tmp_path, sent):
    host.outage_after = sent
    with pytest.raises(kfds.KfdsError, match=r"reach|503"):
        build(tmp_path, host.root, "o")
    host.outage_after = 1e9
    assert len(manifest_rows(build(tmp_path, host.root, "o"))) == 1


def test_an_object_store_is_read_by_ranges(host, tmp_path, s3, monkeypatch):
    s3.put(str(host.video), "bucket/ranges/v.mp4")
    local = build(tmp_path, tmp_path / "in", "local")
    monkeypatch.setattr("kfds.disk.locations.blocks", None)  # which would download it
    remote = build(tmp_path, "s3://bucket/ranges", "remote")
    assert contents(remote / "shards") == contents(local / "shards")
