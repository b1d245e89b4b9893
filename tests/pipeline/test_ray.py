"""Builds on Ray."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers.files import contents, files_in
from helpers.processes import KFDS, wait_for
from helpers.videos import busy, write_video

import kfds

pytestmark = pytest.mark.usefixtures("ray_on_loopback_only")


def downloaded(s3, folder):
    return {path.removeprefix(f"{folder}/"): s3.cat_file(path) for path in s3.find(folder)}


def test_s3_as_root_and_output_builds_and_updates_to_the_local_bytes_with_either_engine(
    s3, videos, dataset, cli, worker_processes
):
    s3.put(f"{videos}/", "bucket/videos", recursive=True)
    build = "build", "folder", "--root", "s3://bucket/videos", "--shard-size", "4", "--out"
    for _ in range(2):
        assert cli(*build, "s3://bucket/local").status == 0
        assert downloaded(s3, "bucket/local") == files_in(dataset)
    assert cli("verify", "s3://bucket/local").status == 0
    s3.copy("bucket/local/", "bucket/ray/", recursive=True)
    shutil.copytree(dataset, "o")
    root = shutil.copytree(videos, Path("in"))
    write_video(root / "train/new/x.mp4", busy(5, seed=99))
    (root / "train/a/clip0.mp4").rename(root / "train/b/clip0.mp4")
    s3.rm("bucket/videos/train/a/clip0.mp4")
    s3.put(f"{root}/", "bucket/videos", recursive=True)
    cli(
        "build",
        "folder",
        "--root",
        root,
        "--shard-size",
        4,
        "--out",
        "o",
        "--update",
        "--engine",
        "inline",
    )
    assert cli(*build, "s3://bucket/local", "--update").status == 0
    on_ray = [*KFDS, *build, "s3://bucket/ray", "--engine", "ray", "--update"]
    subprocess.run(on_ray, check=True, timeout=200)
    assert downloaded(s3, "bucket/ray") == downloaded(s3, "bucket/local") == files_in("o")
    assert len(kfds.Dataset("o")) == 13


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
        build = [*KFDS, "build", "folder", "--root", videos, "--shard-size", "5"]
        build += ["--method", "stalling:first", "--out"]
        environment = os.environ | {"RAY_ADDRESS": cluster.address}
        with subprocess.Popen(
            [*build, "ray", "--engine", "ray"], cwd=tmp_path, env=environment
        ) as process:
            try:
                wait_for((tmp_path / "busy").exists, 100)
                assert process.poll() is None
                assert not (tmp_path / "ray/manifest.arrow").exists()
                cluster.remove_node(doomed, allow_graceful=False)
                assert process.wait(150) == 0
            finally:
                process.kill()
    finally:
        cluster.shutdown()
    subprocess.run([*build, "local", "--workers", "1"], cwd=tmp_path, check=True)
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
