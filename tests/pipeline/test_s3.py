"""Ray, and S3 as root and output."""

import math
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import contents, free_port, wait_for
from videos import busy, write_video

import kfds


@pytest.fixture(autouse=True)
def ray_on_loopback_only(monkeypatch, tmp_path_factory):
    """Without this file in the home folder, Ray's head asks cloud metadata hosts where it runs."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # 127.0.0.1 as the node's address
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


def downloaded(s3, folder):
    return {path.removeprefix(f"{folder}/"): s3.cat_file(path) for path in s3.find(folder)}


def files(folder):
    return {name: data for name, data in contents(folder).items() if data}


def test_s3_as_root_and_output_builds_and_updates_to_the_local_bytes_with_either_engine(
    s3, videos, dataset, cli
):
    s3.put(f"{videos}/", "bucket/videos", recursive=True)
    build = "build", "folder", "--root", "s3://bucket/videos", "--shard-size", "4", "--out"
    for _ in range(2):
        assert cli(*build, "s3://bucket/local").status == 0
        assert downloaded(s3, "bucket/local") == files(dataset)
    assert cli("verify", "s3://bucket/local").status == 0
    s3.copy("bucket/local/", "bucket/ray/", recursive=True)
    shutil.copytree(dataset, "o")
    root = shutil.copytree(videos, Path("in"))
    write_video(root / "train/new/x.mp4", busy(5, seed=99))
    (root / "train/a/clip0.mp4").rename(root / "train/b/clip0.mp4")
    s3.rm("bucket/videos/train/a/clip0.mp4")
    s3.put(f"{root}/", "bucket/videos", recursive=True)
    cli("build", "folder", "--root", root, "--shard-size", 4, "--out", "o", "--update")
    assert cli(*build, "s3://bucket/local", "--update").status == 0
    on_ray = [
        sys.executable,
        "-m",
        "kfds",
        *build,
        "s3://bucket/ray",
        "--engine",
        "ray",
        "--update",
    ]
    subprocess.run(on_ray, check=True, timeout=200)
    assert downloaded(s3, "bucket/ray") == downloaded(s3, "bucket/local") == files("o")
    assert len(kfds.Dataset("o")) == 13


def test_a_foreign_or_leased_prefix_is_refused(s3, videos):
    s3.pipe_file("bucket/theirs/data.bin", b"x")
    with pytest.raises(kfds.InputError, match="holds other files"):
        kfds.build("folder", root=videos, out="s3://bucket/theirs", overwrite=True)
    s3.pipe_file("bucket/leased/.kfds-unfinished/lock", f"{time.time()} another-machine".encode())
    with pytest.raises(kfds.InputError, match="Another build"):
        kfds.build("folder", root=videos, out="s3://bucket/leased")
    s3.pipe_file(
        "bucket/leased/.kfds-unfinished/lock", f"{time.time() - 100} another-machine".encode()
    )
    assert len(kfds.Dataset(kfds.build("folder", root=videos, out="s3://bucket/leased").path)) == 12


class Outage:
    """This process's requests to S3 fail, once `left` more have been made."""

    def __init__(self, monkeypatch, status=None):
        from aiobotocore.client import AioBaseClient
        from botocore.exceptions import ClientError, EndpointConnectionError

        async def call(*arguments, real=AioBaseClient._make_api_call):
            self.left -= 1
            if self.left < 0 and status:
                reply = {"Error": {"Code": str(status)}}
                raise ClientError(reply | {"ResponseMetadata": {"HTTPStatusCode": status}}, "Get")
            if self.left < 0:
                raise EndpointConnectionError(endpoint_url="http://127.0.0.1/bucket")
            return await real(*arguments)

        self.left = math.inf
        monkeypatch.setattr(AioBaseClient, "_make_api_call", call)


@pytest.mark.parametrize(
    "use",
    [
        lambda url: kfds.Dataset(url)[0],
        lambda url: next(iter(kfds.stream(url))),
        kfds.verify,
        lambda url: kfds.merge([url], out=f"{url}-merged", overwrite=True),
    ],
)
@pytest.mark.parametrize("status", [None, 503])
def test_an_outage_at_any_request_is_one_clear_error(use, status, s3, videos, monkeypatch):
    if not s3.exists("bucket/small"):
        kfds.build("folder", root=videos, out="s3://bucket/small", limit=1)
    outage = Outage(monkeypatch, status)
    for requests in (*range(10), 15, 25, 40):
        outage.left = requests
        try:
            use("s3://bucket/small")
        except kfds.KfdsError as error:
            assert "cannot be reached" in str(error) and not isinstance(error, kfds.InputError)
        else:
            assert outage.left >= 0 < requests
            break


@pytest.mark.parametrize("status", [403, 503])
def test_a_failed_listing_removes_no_clip(status, s3, videos, cli, monkeypatch):
    s3.put(f"{videos}/test/", "bucket/listed", recursive=True)
    Path("t.csv").write_text("path\na/clip9.mp4\nb/clip10.mp4\nc/clip11.mp4")
    build = "build", "t.csv", "--root", "s3://bucket/listed", "--partial", "--out", "o", "--update"
    assert cli(*build).status == 0
    outage, before = Outage(monkeypatch, status), contents("o")
    for requests in range(6):
        outage.left = requests
        assert cli(*build).status in (1, 2) and contents("o") == before


def test_a_stalled_store_stops_the_build_and_fails_no_clip(
    s3, videos, cli, monkeypatch, worker_processes
):
    s3.put(f"{videos}/test/", "bucket/stalled", recursive=True)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        ran = cli("build", "folder", "--root", "s3://bucket/stalled", "--out", "o", "--timeout", 1)
    assert ran.status == 1 and "sent nothing of s3://bucket/stalled/" in ran.err


def test_an_outage_is_no_unreadable_video(s3, monkeypatch):
    Outage(monkeypatch, 503).left = 0
    with pytest.raises(kfds.KfdsError, match="cannot be reached"):
        kfds.select("s3://bucket/one.mp4")


def test_a_web_server_that_is_down_is_not_a_missing_dataset():
    with pytest.raises(kfds.KfdsError, match="cannot be reached"):
        kfds.Dataset(f"http://127.0.0.1:{free_port()}/data")


def test_an_outage_in_a_worker_stops_the_build_and_fails_no_clip(
    s3, videos, cli, monkeypatch, worker_processes
):
    s3.put(f"{videos}/test/", "bucket/three", recursive=True)
    build = "build", "folder", "--root", "s3://bucket/three", "--out", "o"
    with monkeypatch.context() as patch:  # this process keeps the client that it has
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        ran = cli(*build)
    assert ran.status == 1 and "cannot be reached: Could not connect" in ran.err
    assert "same command" in ran.err and not Path("o/failures.csv").exists()
    assert cli(*build).status == 0


def test_ray_survives_the_loss_of_one_of_two_nodes(videos, tmp_path, monkeypatch):
    from ray.cluster_utils import Cluster

    (tmp_path / "stalling.py").write_text(
        "import os, time\n"
        "def first(frames, k):\n"
        "    if 'DOOMED' in os.environ:\n"
        "        open(os.environ['DOOMED'], 'w').close()\n"
        "        time.sleep(100)\n"
        "    return range(k)\n"
    )
    node = {"num_cpus": 1, "object_store_memory": 100_000_000, "node_ip_address": "127.0.0.1"}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = Cluster(
        True, head_node_args=node | {"include_dashboard": False, "_system_config": quick}
    )
    try:
        with monkeypatch.context() as patch:
            patch.setenv("DOOMED", str(tmp_path / "busy"))
            doomed = cluster.add_node(**node)
        build = [
            sys.executable,
            "-m",
            "kfds",
            "build",
            "folder",
            "--root",
            videos,
            "--shard-size",
            "5",
        ]
        build += ["--method", "stalling:first", "--out"]
        environment = os.environ | {"RAY_ADDRESS": cluster.address}
        with subprocess.Popen(
            [*build, "ray", "--engine", "ray"], cwd=tmp_path, env=environment
        ) as process:
            try:
                wait_for((tmp_path / "busy").exists, 100)
                cluster.remove_node(doomed, allow_graceful=False)
                assert process.wait(150) == 0
            finally:
                process.kill()
    finally:
        cluster.shutdown()
    subprocess.run([*build, "local"], cwd=tmp_path, check=True)
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
