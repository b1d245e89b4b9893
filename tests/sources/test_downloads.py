"""Downloads from a loopback server."""

import hashlib
import math
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest
import trustme
from helpers.files import rar_of, zip_of
from helpers.processes import KFDS, serving
from helpers.videos import busy, write_video

import kfds


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.starts.append(start)
        body = server.body[start:]
        status = server.status if server.waited < server.down_for else None
        if status == "silent":
            return
        self.send_response(status or (206 if start else 200))
        if status and server.retry_after:
            self.send_header("Retry-After", server.retry_after)
        if server.most and start:
            body = body[: server.most]
            last = start + len(body) - 1
            self.send_header("Content-Range", f"bytes {start}-{last}/{len(server.body)}")
        if not server.most or start:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: server.cuts.pop(0)] if server.cuts else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A server with a zip of videos, and recipe.toml, which downloads it."""
    monkeypatch.setenv("KFDS_DATA", str(tmp_path / "data"))
    video = write_video(tmp_path / "v.mp4", busy(4)).read_bytes()
    padding = np.random.default_rng(0).bytes(400_000)
    with serving(Handler) as server:
        server.body = zip_of({"a/1.mp4": video, "b/2.mp4": video, "padding": padding})
        server.status, server.cuts, server.starts, server.ranges = None, [], [], True
        server.waited, server.down_for, server.retry_after, server.most = 0, math.inf, None, None

        def sleep(seconds):
            server.waited += seconds

        monkeypatch.setattr("kfds.sources.fetching.download.time", SimpleNamespace(sleep=sleep))
        (tmp_path / "recipe.toml").write_text(
            f'layout = "folder"\nterms = "Research only."\n'
            f"[[downloads]]\nsize = {len(server.body)}\n"
            f'url = "http://127.0.0.1:{server.server_port}/videos.zip"\n'
            f'sha256 = "{hashlib.sha256(server.body).hexdigest()}"\n'
        )
        yield server


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_cut_off_midway_continues(host, cli, ranges):
    host.cuts, host.ranges = [200_000], ranges
    ran = cli("build", "recipe.toml", "--out", "o")
    assert ran.status == 0
    assert "Research only." in ran.err
    assert " kB into " in ran.err
    assert kfds.Dataset("o").class_names == ["a", "b"]
    assert (host.starts[1] > 100_000) == ranges
    assert cli("build", "recipe.toml", "--out", "again").status == 0
    assert len(host.starts) == 2


def test_a_later_command_continues_a_failed_download(host, cli):
    host.cuts = [200_000] + [0] * 7
    assert cli("build", "recipe.toml", "--out", "o").status == 1
    assert cli("build", "recipe.toml", "--out", "o").status == 0
    assert host.starts[-1] > 100_000


@pytest.mark.parametrize(
    ("status", "retry_after"), [("silent", None), (503, None), (429, "1"), (502, "soon")]
)
def test_a_download_outlasts_an_outage_of_a_minute(host, cli, status, retry_after):
    host.status, host.retry_after, host.down_for = status, retry_after, 60
    ran = cli("build", "recipe.toml", "--out", "o")
    assert ran.status == 0
    assert "trying again in 16 s" in ran.err
    assert len(host.starts) < 10


def test_a_download_waits_as_long_as_the_host_asks_within_reason(host, cli):
    host.status, host.retry_after, host.down_for = 429, "7200", 1
    ran = cli("build", "recipe.toml", "--out", "o")
    assert ran.status == 1
    assert "asks to wait 120 minutes" in ran.err
    assert host.waited == 0
    host.retry_after = "200"
    assert cli("build", "recipe.toml", "--out", "o").status == 0
    assert host.waited == 200


def test_replies_that_end_early_without_an_error_are_continued(host, cli):
    host.cuts, host.most = [100_000], 200_000  # first without a length, and then in parts
    assert cli("build", "recipe.toml", "--out", "o").status == 0
    assert host.starts == [0, 100_000, 300_000]


def test_every_new_byte_renews_the_retries(host, cli):
    host.cuts = ([70_000] + [0] * 5) * 3
    assert cli("build", "recipe.toml", "--out", "o").status == 0
    assert host.cuts == []


def test_a_missing_intermediate_certificate_is_named(host, cli, tmp_path, monkeypatch):
    root, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issued = root.create_child_ca().issue_cert("127.0.0.1")
    (tmp_path / "server.pem").write_bytes(
        issued.private_key_pem.bytes() + issued.cert_chain_pems[0].bytes()
    )
    context.load_cert_chain("server.pem")
    host.socket = context.wrap_socket(host.socket, server_side=True)
    root.cert_pem.write_to_path("root.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "root.pem")
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("http:", "https:"))
    ran = cli("build", recipe, "--out", "o")
    assert ran.status == 1
    assert host.waited == 0
    assert "again" not in ran.err
    assert "(unable to get local issuer certificate)" in ran.err
    assert "intermediate" in ran.err
    assert f"browser and put these files in {tmp_path}/data/recipe:\n  videos.zip" in ran.err


@pytest.mark.parametrize("cause", ["SHA-256", "404", "web page"])
def test_a_bad_download_says_which_files_to_put_where(host, cli, tmp_path, cause):
    good = host.body
    host.body = b"<!DOCTYPE html><p>Sign in" if cause == "web page" else good[:-1] + b"!"
    host.status = 404 if cause == "404" else None
    ran = cli("build", "recipe.toml", "--out", "o")
    home = tmp_path / "data" / "recipe"
    assert ran.status == 1
    assert cause in ran.err
    assert f"put these files in {home}:\n  videos.zip" in ran.err
    assert not (home / "videos.zip").exists()
    assert not (tmp_path / "o").exists()
    (home / "videos.zip").write_bytes(good)
    assert cli("build", "recipe.toml", "--out", "o").status == 0


def test_a_dry_run_downloads_nothing(host, cli):
    ran = cli("build", "recipe.toml", "--dry-run")
    assert "A build downloads" in ran.err
    assert host.starts == []


@pytest.mark.parametrize("recipe", ["demo", "folder --root in.zip"])
def test_a_dry_run_leaves_nothing_in_the_data_folder(host, cli, tmp_path, recipe):
    (tmp_path / "in.zip").write_bytes(host.body)
    ran = cli("build", *recipe.split(), "--dry-run", "--limit", 2, "--workers", 1)
    assert "nothing was written" in ran.out
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("source", ["folder --root a.rar", "recipe.toml"])
def test_a_missing_libarchive_is_named_before_any_download(host, tmp_path, monkeypatch, source):
    monkeypatch.setenv("LIBARCHIVE", str(tmp_path / "absent.so"))
    (tmp_path / "a.rar").write_bytes(rar_of({"v.mp4": b"x"}))
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(recipe.read_text().replace(".zip", ".rar"))
    command = [*KFDS, "build", *source.split(), "--out", "o", "--engine", "inline"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 2
    assert "system library libarchive" in ran.stderr
    assert host.starts == []
