"""Reading from URLs: what it costs, and what an outage looks like."""

import hashlib
import json
import os
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from helpers.datasets import assert_same_sample, keys
from helpers.processes import free_port, serving
from hypothesis import given
from hypothesis import strategies as st

import kfds
from kfds.loading.ranges import ONE_REQUEST_BYTES, merged


def test_a_web_server_that_is_down_is_not_a_missing_dataset():
    with pytest.raises(kfds.KfdsError, match="cannot be reached"):
        kfds.Dataset(f"http://127.0.0.1:{free_port()}/data")


@given(
    st.lists(st.tuples(st.integers(0, 400_000), st.integers(1, 100_000)), min_size=1, max_size=30)
)
def test_requests_cover_what_is_needed_and_at_most_as_much_again(steps):
    edges = np.cumsum(steps).reshape(-1, 2).tolist()
    found = merged(list(map(tuple, edges)), remote=True)
    for start, stop in edges:
        assert any(a <= start and stop <= b for a, b in found)
    fetched, needed = (sum(stop - start for start, stop in ranges) for ranges in (found, edges))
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
    with serving(Hub) as server:
        server.folder, server.log = Path(dataset), []
        loopback = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        loopback["HF_HUB_DISABLE_TELEMETRY"] = "1"
        found = subprocess.check_output([sys.executable, "-c", script], env=os.environ | loopback)
    return found.decode(), server.log


BUSY_HUB = """
import logging, sys, time, kfds
sys.modules["torch"] = None  # or a stream would import it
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
    assert len(sizes) == 12
    assert (np.array(sizes) <= local.manifest.column("size")).all()


def test_both_loaders_read_from_s3_and_dataset_fetches_little(s3, dataset, monkeypatch):
    from torch.utils.data import DataLoader

    s3.put(f"{dataset}/", "bucket/loading", recursive=True)
    local = kfds.Dataset(dataset, frames=2)
    for found, expected in zip(kfds.stream("s3://bucket/loading", frames=2), local, strict=True):
        assert_same_sample(found, expected)
    remote, fetched, call = kfds.Dataset("s3://bucket/loading", frames=2), [], type(s3)._call_s3

    async def counted(self, method, *arguments, **options):
        reply = await call(self, method, *arguments, **options)
        fetched.append(reply["ContentLength"] if method == "get_object" else 0)
        return reply

    monkeypatch.setattr(type(s3), "_call_s3", counted)
    assert_same_sample(remote[0], local[0])
    assert len(fetched) == 1
    assert 0 < fetched[0] < remote.manifest[0].size
    forked = DataLoader(remote, None, num_workers=1, multiprocessing_context="fork", timeout=60)
    assert keys(forked) == keys(local)
