"""Fixtures for every folder."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import chdir, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers.files import REPOSITORY
from helpers.internals import InlinePool, ProcessPool, build_with, open_pool
from helpers.language import train_colour_model
from helpers.pages import HOSTILE
from helpers.processes import free_port, wait_for
from helpers.training import random_weights, train
from helpers.videos import busy, numbered, write_video
from hypothesis import settings

import kfds
from kfds.cli import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")

pytest_plugins = ["helpers.speed"]

SHARED = REPOSITORY.parent / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    home = tmp_path_factory.mktemp("caches")
    os.environ.update(
        KFDS_DATA=str(home / "kfds"),
        KFDS_SECRET=str(home / "secret"),
        HF_HOME=str(home / "hf"),
        HF_HUB_OFFLINE="1",
        RAY_USAGE_STATS_ENABLED="0",
    )


@pytest.fixture(scope="session")
def tiny_network():
    """A timm name whose random weights lie in the tests' own Hugging Face cache."""
    from huggingface_hub import constants

    name, hub = "test_resnet.r160_in1k", Path(os.environ["HF_HOME"], "hub")
    constants.HF_HUB_CACHE, constants.HF_HUB_OFFLINE = str(hub), True  # were read on import
    (snapshot := hub / f"models--timm--{name}" / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (references := snapshot.parents[1] / "refs").mkdir()
    (references / "main").write_text(snapshot.name)
    random_weights(name, snapshot).rename(snapshot / "model.safetensors")
    return name


@pytest.fixture(scope="session")
def colour_model(tmp_path_factory):
    """The folder of a tiny open_clip model that knows red, green and blue."""
    return str(train_colour_model(tmp_path_factory.mktemp("colours")))


@pytest.fixture(scope="session", autouse=True)
def inline_engine():
    """A worker takes a third of a second to start, so builds run here unless a test needs one."""
    with pytest.MonkeyPatch.context() as patch:
        build_with(patch, lambda options: InlinePool())
        yield


@pytest.fixture
def worker_processes(monkeypatch):
    """Builds get the engine that they ask for, and one new worker unless they ask for more."""
    build_with(
        monkeypatch, lambda options: open_pool(replace(options, workers=options.workers or 1))
    )


@pytest.fixture(scope="session")
def lasting_pool():
    with ProcessPool(1, timeout_seconds=120) as pool:
        with chdir(REPOSITORY):  # the worker outlasts the folder of the test that asks first
            pool.warm_up(1)
        yield pool


@pytest.fixture
def lasting_worker(lasting_pool, monkeypatch):
    """Builds share one real worker: for a test that needs another process, but not a new one."""
    build_with(monkeypatch, lambda options: nullcontext(lasting_pool))


@pytest.fixture
def real():
    """The folder of real clips and annotations."""
    if not SHARED.is_dir():
        pytest.skip("the real clips are not here")
    return SHARED


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in a temporary folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        capsys.readouterr()
        return Ran(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Twelve short videos: train (9) and test (3) folders of three classes."""
    root = tmp_path_factory.mktemp("videos")
    for number in range(12):
        split = "test" if number >= 9 else "train"
        path = root / split / "abc"[number % 3] / f"clip{number}.mp4"
        write_video(path, busy(10 + 3 * number, seed=number))
    return root


@pytest.fixture(scope="session")
def dataset(videos, tmp_path_factory):
    out = tmp_path_factory.mktemp("built") / "dataset"
    return kfds.build("folder", root=videos, out=out, shard_size=4, progress=False).path


@pytest.fixture(scope="session")
def jpeg_dataset(videos, tmp_path_factory):
    out = tmp_path_factory.mktemp("built") / "jpeg"
    return kfds.build("folder", root=videos, out=out, shard_size=4, format="jpeg").path


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return kfds.build("demo", out=tmp_path_factory.mktemp("built") / "demo", progress=False).path


@pytest.fixture(scope="session")
def s3():
    """An S3 server on loopback with a bucket named `bucket`; gives its file system."""
    import fsspec

    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    os.environ.pop("AWS_PROFILE", None)
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(listening)
            fs = fsspec.filesystem("s3", use_listings_cache=False)
            fs.call_s3("create_bucket", Bucket="bucket")
            yield fs
        finally:
            server.kill()


@pytest.fixture
def ray_on_loopback_only(monkeypatch, tmp_path_factory):
    """Without this file in the home folder, Ray's head asks cloud metadata hosts where it runs."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # 127.0.0.1 as the node's address
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def copy(videos, tmp_path):
    """The twelve videos, for a test that changes them."""
    return shutil.copytree(videos, tmp_path / "in")


@pytest.fixture(scope="module", params=["jpeg", "mp4"])
def counting(request, tmp_path_factory):
    """One clip that keeps frames 1, 3, ... 39."""
    folder = tmp_path_factory.mktemp("counting")
    write_video(folder / "in" / "v.mp4", numbered(40))
    return kfds.build(
        "folder", root=folder / "in", out=folder / "o", method="uniform", format=request.param
    ).path


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """The root and the dataset of classes whose names look like HTML and like formulas."""
    root = tmp_path_factory.mktemp("hostile")
    write_video(root / HOSTILE / "good.mp4", busy(20))
    (root / "=cmd()").mkdir()
    (root / "=cmd()" / "<i>bad.mp4").touch()
    return root, kfds.build(
        "folder", root=root, out=tmp_path_factory.mktemp("o"), classes=[HOSTILE, "=cmd()"]
    ).path


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The options that train on a tiny backbone, whose random weights are in a local file."""
    weights = random_weights("test_resnet", tmp_path_factory.mktemp("weights"))
    return {"backbone": "test_resnet", "weights": weights, "image_size": 64}


@pytest.fixture(scope="session")
def run(demo, tiny, tmp_path_factory):
    """A finished training run on the demo."""
    return train(demo, tmp_path_factory.mktemp("run"), **tiny)


@pytest.fixture(scope="session")
def reversed_pair(tmp_path_factory):
    """Two classes that differ only in the order of their frames."""
    return kfds.build(
        "demo",
        out=tmp_path_factory.mktemp("pair"),
        classes=["grow", "shrink"],
        method="all",
        format="jpeg",
    ).path


@pytest.fixture(scope="session")
def grouped(videos, tmp_path_factory):
    """Two datasets without a validation split, which differ only in their test labels."""

    def build(test_labels):
        folder = tmp_path_factory.mktemp("grouped")
        rows = ["path,label,split,group,start,side"]
        for number, video in enumerate(sorted(videos.rglob("*.mp4"))):
            split = video.parts[-3]
            label = test_labels if split == "test" else "xy"[number % 2]
            rows += [
                f"{video},{label},{split},g{number},{start},{'lr'[number % 2]}"
                for start in (0, 0.1)
            ]
        (folder / "t.csv").write_text("\n".join(rows))
        return kfds.build(folder / "t.csv", root=videos, out=folder / "o", frames=3).path

    return build("x"), build("y")
