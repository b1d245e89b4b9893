"""Worker processes, and the engine that needs none."""

import asyncio
import io
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from helpers.files import contents
from helpers.internals import ProcessPool, cores_given

import kfds


@pytest.mark.parametrize("format", ["jpeg", "mp4", "none"])
def test_one_worker_and_two_give_the_same_bytes(videos, tmp_path, format, worker_processes):
    for workers in (1, 2):
        kfds.build(
            "folder", root=videos, out=tmp_path / str(workers), workers=workers, format=format
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert (tmp_path / "1" / "shards").exists() == (format != "none")


def test_an_unguarded_script_under_spawn_and_a_function_of_its_own(videos, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, kfds\nmultiprocessing.set_start_method('spawn')\nskip = 4\n"
        f"root = {str(videos)!r}\n"
        f"kfds.build('folder', root=root, out='o', frames=1, method=lambda f, k: [skip])\n"
        "print(kfds.Dataset('o')[0]['frame_indices'])"
    )
    ran = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout == "[4]\n"


def test_a_build_inside_an_event_loop_with_replaced_streams_as_in_a_notebook(
    videos, dataset, tmp_path, monkeypatch, worker_processes
):
    async def cell():
        return kfds.build("folder", root=videos, out=tmp_path / "o", shard_size=4)

    monkeypatch.setattr(sys, "stderr", io.StringIO())
    assert contents(asyncio.run(cell()).path) == contents(dataset)


def test_the_others_go_on_behind_a_slow_job(monkeypatch):
    last_done, outcome = threading.Event(), SimpleNamespace(spooled_bytes=1)

    def run(self, setup, job):
        if job == 0:
            assert last_done.wait(20)
        if job == 199:
            last_done.set()
        return job, outcome

    monkeypatch.setattr(ProcessPool, "_run", run)
    with ProcessPool(2, 1) as pool:
        pool.set_up(None)
        assert [job for job, _ in pool.map(range(200))] == list(range(200))


def test_a_source_gets_every_core_where_the_others_would_wait(tmp_path):
    for number, size in enumerate([10, 10, 900, 10, 10, 10]):
        (tmp_path / str(number)).write_bytes(bytes(size))
    sources = [tmp_path / str(number) for number in range(6)]
    assert cores_given(sources, workers=2) == [1, 1, 2, 1, 1, 2]
    assert cores_given(sources, workers=1) == [1] * 6


def test_the_inline_engine_gives_the_local_bytes_in_the_calling_process(
    videos, tmp_path, worker_processes
):
    log = tmp_path / "processes"

    def first_frames(frames, k):
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return range(k)

    def processes_used(engine):
        log.write_text("")
        options = {"method": first_frames, "shard_size": 4, "workers": 1, "engine": engine}
        kfds.build("folder", root=videos, out=tmp_path / engine, **options)
        return set(map(int, log.read_text().split()))

    assert processes_used("inline") == {os.getpid()}
    (worker,) = processes_used("local")
    assert worker != os.getpid()
    assert contents(tmp_path / "inline") == contents(tmp_path / "local")
