import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from videos import busy, write_video

import kfds
from kfds.cli import main
from kfds.clips.clip import Clip, Span
from kfds.clips.keys import make_key
from kfds.pipeline.build import open_pool
from kfds.pipeline.engines.pool import InlinePool
from kfds.pipeline.messages import SourceJob, WorkerSetup
from kfds.pipeline.worker.process_source import process_source
from kfds.selection.selector import make_selector

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")

os.environ["OMP_NUM_THREADS"] = "1"  # before torch is imported: the tests run side by side

SHARED = Path(__file__).parents[2] / "shared" / "data"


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
    import timm
    import torch
    from huggingface_hub import constants
    from safetensors.torch import save_file

    name, hub = "test_resnet.r160_in1k", Path(os.environ["HF_HOME"], "hub")
    constants.HF_HUB_CACHE, constants.HF_HUB_OFFLINE = str(hub), True  # were read on import
    (snapshot := hub / f"models--timm--{name}" / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (references := snapshot.parents[1] / "refs").mkdir()
    (references / "main").write_text(snapshot.name)
    torch.manual_seed(0)
    weights = timm.create_model(name, zero_init_last=False).state_dict()
    save_file(weights, snapshot / "model.safetensors")
    return name


def pytest_collection_modifyitems(items):
    """The slowest files first, so that the test processes finish together."""
    slow = (
        "test_training",
        "test_video",
        "test_loading",
        "test_build",
        "test_faults",
        "test_cluster",
        "test_docs",
        "test_confident",
        "test_methods",
        "test_systems",
    )
    items.sort(key=lambda item: slow.index(name) if (name := item.path.stem) in slow else len(slow))


@pytest.fixture(scope="session", autouse=True)
def inline_engine():
    """A worker takes a third of a second to start, so builds run here unless a test needs one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kfds.pipeline.build.open_pool", lambda options: InlinePool())
        yield


@pytest.fixture
def worker_processes(monkeypatch):
    monkeypatch.setattr("kfds.pipeline.build.open_pool", open_pool)


@pytest.fixture
def real():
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


def decoded_here(video, *spans, method="all", budget=None, cores=1, **settings):
    """What a worker makes of these ranges of a video, in this process.

    Gives the rows, each with its stored bytes, and the failures.
    """
    selector = make_selector(method, **(budget or {}))
    settings = selector.settings(**{"format": "jpeg", **settings})
    clips = [
        Clip(name="v", key=make_key("v", span), group="", location=str(video), span=span)
        for span in [Span(*span) for span in spans] or [Span()]
    ]
    spool = Path(f"{video}.spool")
    outcome = process_source(
        WorkerSetup(settings, selector, 10**7),
        SourceJob(clips, str(spool), cores=cores),
        lambda: None,
    )
    data = spool.read_bytes()
    samples = [(row, b"".join(data[a:b] for a, b in extents)) for row, extents in outcome.samples]
    return samples, outcome.failures


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


def contents(folder):
    """Every file's bytes, and every empty folder, by relative path."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in Path(folder).rglob("*")
    }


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
