"""Builds and updates that are killed, stopped or hung."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
import yaml
from helpers.datasets import shard_times
from helpers.files import contents
from helpers.internals import Output
from helpers.processes import build_arguments, build_command, wait_for
from helpers.videos import add_videos, busy, write_video

import kfds
from kfds.store.header import WORK_FOLDER
from kfds.store.manifest import Manifest

KILLS = int(os.environ.get("KFDS_TEST_KILLS", 3))
# The clip of 22 frames holds the GIL in native code for as long as the file `hang` exists.
HANGING = """
import ctypes, os, pathlib

def first(frames, k):
    if len(frames) == 22 and os.path.exists("hang"):
        pathlib.Path("pid").write_text(str(os.getpid()))
        os.rename("pid", "hanging")
        ctypes.PyDLL(None).sleep(100)
    return range(k)
"""


def hanging_options(folder):
    (folder / "hanging_method.py").write_text(HANGING)
    (folder / "hang").touch()
    return "--method", "hanging_method:first", "--shard-size", 1, "--workers", 1


@contextmanager
def stuck_build(root, folder):
    """A real build, with some shards finished and its worker hung; gives both processes."""
    with subprocess.Popen(
        build_command(root, *hanging_options(folder)), cwd=folder, stderr=subprocess.PIPE, text=True
    ) as build:
        try:
            wait_for(
                lambda: (
                    (folder / "hanging").exists()
                    and len(list(folder.glob("o/.kfds-unfinished/*.done"))) >= 3
                )
            )
            worker = psutil.Process(int((folder / "hanging").read_text()))
            assert build.poll() is None
            assert not has_ended(worker)
            assert not (folder / "o/manifest.arrow").exists()
            yield build, worker
        finally:
            build.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def killed_at_random(command, out, reset):
    """Yields a clean run's contents after each kill of `command`, which writes to `out`.

    `reset` prepares `out` for a run. It goes on until KILLS kills have met a running process that
    had not yet written its manifest. A kill that comes later is yielded too, but does not count.
    """

    manifest = out / "manifest.arrow"

    def started():
        reset()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, cwd=out.parent, **quiet)
        wait_for((out / WORK_FOLDER).exists)
        return process

    process, start = started(), time.monotonic()
    assert process.wait() == 0
    seconds, clean = time.monotonic() - start, contents(out)
    moments, in_time, too_late = random.Random(0), 0, 0
    while in_time < KILLS:
        process, delay = started(), moments.uniform(0, seconds)
        time.sleep(delay)
        process.kill()
        was_running = process.wait() == -signal.SIGKILL
        if not manifest.exists() or manifest.read_bytes() != clean[manifest.name]:
            assert was_running, f"it ended by itself, with status {process.returncode}"
            assert (out / WORK_FOLDER).is_dir()
            in_time += 1
        else:
            too_late, seconds = too_late + 1, delay
            assert too_late < KILLS + 10, "the kills keep coming after the end"
        yield clean


def test_killed_at_random_moments_and_resumed_equals_a_clean_build(tmp_path):
    root, out = tmp_path / "in", tmp_path / "o"
    for number in range(30):
        write_video(root / f"{number}.avi", busy(80, 120, 160, number))

    def reset():
        shutil.rmtree(out, ignore_errors=True)

    for clean in killed_at_random(build_command(root, "--shard-size", 2), out, reset):
        if not (out / "manifest.arrow").exists():
            with pytest.raises(kfds.InputError, match="unfinished"):
                kfds.Dataset(out)
        kfds.build("folder", root=root, out=out, shard_size=2)
        assert contents(out) == clean


def test_an_interrupted_build_is_locked_unreadable_and_resumable(copy, tmp_path, cli):
    import datasets

    again = build_arguments(copy, *hanging_options(tmp_path))
    with stuck_build(copy, tmp_path) as (build, worker):
        ran = cli(*again, "--overwrite")
        assert ran.status == 2
        assert "Another build is running" in ran.err
        build.kill()
        assert build.wait() == -signal.SIGKILL
        wait_for(lambda: has_ended(worker), 5)
    (tmp_path / "hang").unlink()
    assert "unfinished" in cli("info", "o").err
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset(str(tmp_path / "o"))
    ran = cli(*again, "--quality", 50)
    assert ran.status == 2
    assert "quality 85, not 50" in ran.err
    before = shard_times(tmp_path / "o")
    write_video(copy / "test" / "a" / "clip9.mp4", busy(7))  # its shard is finished
    assert cli(*again, "--overwrite").status == 0  # which continues, as the settings are the same
    after = shard_times(tmp_path / "o")
    assert sum(after[name] != before[name] for name in before if name.startswith("test")) == 1
    assert cli(*again, "--out", "clean").status == 0
    assert contents(tmp_path / "o") == contents(tmp_path / "clean")


def test_ctrl_c_stops_promptly_and_takes_the_workers_along(videos, tmp_path):
    with stuck_build(videos, tmp_path) as (build, worker):
        build.send_signal(signal.SIGINT)
        errors = build.communicate(timeout=10)[1]
        assert build.returncode == 130
        assert "Traceback" not in errors
        assert has_ended(worker)
    assert not (tmp_path / "o/manifest.arrow").exists()


def test_a_killed_worker_costs_one_source(videos, tmp_path):
    with stuck_build(videos, tmp_path) as (build, worker):
        worker.kill()
        errors = build.communicate(timeout=60)[1]
    assert build.returncode == 3
    assert "clip4.mp4: its worker crashed (signal 9)" in errors
    assert len(kfds.Dataset(tmp_path / "o")) == 11


def test_a_hung_worker_costs_one_source_which_a_rerun_retries(
    videos, tmp_path, cli, worker_processes
):
    build = build_arguments(videos, *hanging_options(tmp_path), "--timeout", 1)
    assert cli(*build).status == 3
    assert len(kfds.Dataset("o")) == 11
    assert "clip4.mp4" in (listed := (tmp_path / "o" / "failures.csv").read_text())
    assert "timed out" in listed
    (tmp_path / "hang").unlink()
    before = shard_times(tmp_path / "o")
    assert cli(*build).status == 0
    assert before.items() < shard_times(tmp_path / "o").items()
    assert cli(*build, "--out", "clean", "--engine", "inline").status == 0
    assert contents(tmp_path / "o") == contents(tmp_path / "clean")


def test_an_update_stopped_at_any_write_leaves_one_whole_dataset(tmp_path, monkeypatch):
    """The update only copies samples, which is quick enough to stop it at every write in turn."""
    root, out = add_videos(tmp_path / "in", 4), tmp_path / "o"
    options = {"root": root, "out": out, "shard_size": 2, "update": True, "progress": False}
    kfds.build("folder", **options)
    old = shutil.copytree(out, tmp_path / "old")
    (root / "b/0.avi").rename(root / "d/0.avi")
    kfds.build("folder", **options)
    new, versions = contents(out), [list(Manifest(folder)) for folder in (old, out)]
    left = [0]

    def stopping(step):
        def stopped(*given):
            left[0] -= 1
            if left[0] == 0:
                raise KeyboardInterrupt
            return step(*given)

        return stopped

    for name in ("create", "move", "remove"):
        monkeypatch.setattr(Output, name, stopping(getattr(Output, name)))
    for steps in range(1, 100):
        shutil.rmtree(out)
        shutil.copytree(old, out)
        left[0] = steps
        try:
            kfds.build("folder", **options)
            break
        except KeyboardInterrupt:
            assert list(Manifest(out)) in versions
            assert kfds.verify(out).problems == []
            card = next(yaml.safe_load_all((out / "README.md").read_text()))
            for path in card["configs"][0]["data_files"][0]["path"]:
                assert (out / path).exists()
        kfds.build("folder", **options)
        assert contents(out) == new, steps
    assert 10 < steps < 99


def test_killed_at_random_moments_of_an_update(tmp_path):
    root, out, old = add_videos(tmp_path / "in"), tmp_path / "o", tmp_path / "old"
    kfds.build("folder", root=root, out=old, shard_size=2)
    for number in range(20, 32):
        write_video(root / "a" / f"{number}.avi", busy(80, 120, 160, number))
    (root / "b/0.avi").rename(root / "d/0.avi")
    (root / "b/2.avi").unlink()

    def reset():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(old, out)

    update = build_command(root, "--shard-size", 2, "--update", "--workers", 1)
    for new in killed_at_random(update, out, reset):
        versions = (old / "manifest.arrow").read_bytes(), new["manifest.arrow"]
        assert (out / "manifest.arrow").read_bytes() in versions
        assert kfds.verify(out).problems == []
        kfds.build("folder", root=root, out=out, shard_size=2, update=True)
        assert contents(out) == new
