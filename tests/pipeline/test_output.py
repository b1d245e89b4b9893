"""Interruptions, crashes, hangs, write errors, and the safety of the output folder."""

import asyncio
import io
import os
import random
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import contextmanager

import psutil
import pytest
import yaml
from conftest import contents, decoded_here, wait_for
from videos import busy, numbered, write_video

import kfds
from kfds.pipeline.engines import progress
from kfds.pipeline.output.folder import Output
from kfds.pipeline.worker import encoding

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


def command(root, *options):
    return [
        sys.executable,
        "-m",
        "kfds",
        "build",
        "folder",
        "--root",
        root,
        "--out",
        "o",
        *map(str, options),
    ]


def hanging_options(folder):
    (folder / "hanging_method.py").write_text(HANGING)
    (folder / "hang").touch()
    return "--method", "hanging_method:first", "--shard-size", 1, "--workers", 1


@contextmanager
def stuck_build(root, folder):
    """A real build, with some shards finished and its worker hung; gives both processes."""
    with subprocess.Popen(
        command(root, *hanging_options(folder)), cwd=folder, stderr=subprocess.PIPE, text=True
    ) as build:
        try:
            wait_for(
                lambda: (
                    (folder / "hanging").exists()
                    and len(list(folder.glob("o/.kfds-unfinished/*.done"))) >= 3
                )
            )
            yield build, psutil.Process(int((folder / "hanging").read_text()))
        finally:
            build.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def shard_times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("shards/*")}


@pytest.fixture
def copy(videos, tmp_path):
    return shutil.copytree(videos, tmp_path / "in")


def test_killed_at_random_moments_and_resumed_equals_a_clean_build(tmp_path):
    for number in range(30):
        write_video(tmp_path / "in" / f"{number}.avi", busy(80, 120, 160, number))
    build, out = command(tmp_path / "in", "--shard-size", 2), tmp_path / "o"

    def started():
        process = subprocess.Popen(
            build, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(out.exists)
        return process, time.monotonic()

    process, start = started()
    process.wait()
    seconds, clean = time.monotonic() - start, contents(out)
    moments = random.Random(0)
    for _ in range(KILLS):
        shutil.rmtree(out)
        process, _ = started()
        time.sleep(moments.uniform(0, seconds))
        process.kill()
        process.wait()
        if not (out / "manifest.arrow").exists():
            with pytest.raises(kfds.InputError, match="unfinished"):
                kfds.Dataset(out)
        kfds.build("folder", root=tmp_path / "in", out=out, shard_size=2)
        assert contents(out) == clean


def test_an_interrupted_build_is_locked_unreadable_and_resumable(copy, tmp_path, cli):
    import datasets

    again = command(copy, *hanging_options(tmp_path))[3:]
    with stuck_build(copy, tmp_path) as (build, worker):
        ran = cli(*again, "--overwrite")
        assert ran.status == 2 and "Another build is running" in ran.err
        build.kill()
        wait_for(lambda: has_ended(worker), 5)
    (tmp_path / "hang").unlink()
    assert "unfinished" in cli("info", "o").err
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset(str(tmp_path / "o"))
    ran = cli(*again, "--quality", 50)
    assert ran.status == 2 and "quality 85, not 50" in ran.err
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
        assert build.returncode == 130 and "Traceback" not in errors and has_ended(worker)


def test_a_killed_worker_costs_one_source(videos, tmp_path):
    with stuck_build(videos, tmp_path) as (build, worker):
        worker.kill()
        errors = build.communicate(timeout=60)[1]
    assert build.returncode == 3 and "clip4.mp4: its worker crashed (signal 9)" in errors
    assert len(kfds.Dataset(tmp_path / "o")) == 11


def test_a_hung_worker_costs_one_source_which_a_rerun_retries(
    videos, tmp_path, cli, worker_processes
):
    build = command(videos, *hanging_options(tmp_path), "--timeout", 2)[3:]
    assert cli(*build).status == 3 and len(kfds.Dataset("o")) == 11
    assert (
        "clip4.mp4" in (listed := (tmp_path / "o" / "failures.csv").read_text())
        and "timed out" in listed
    )
    (tmp_path / "hang").unlink()
    before = shard_times(tmp_path / "o")
    assert cli(*build).status == 0 and before.items() < shard_times(tmp_path / "o").items()
    assert cli(*build, "--out", "clean").status == 0
    assert contents(tmp_path / "o") == contents(tmp_path / "clean")


def test_bad_files_fail_with_reasons_and_a_mended_one_is_retried(copy, tmp_path):
    good = (copy / "train" / "a" / "clip0.mp4").read_bytes()
    bad = {"empty.mp4": b"", "text.avi": b"not a video\n" * 99, "cut.mp4": good[:-900]}
    for name, data in bad.items():
        (copy / "train" / "a" / name).write_bytes(data)
    os.symlink("nowhere", copy / "train" / "a" / "link.mp4")

    def build(out="o"):
        return kfds.build("folder", root=copy, out=tmp_path / out, shard_size=4)

    reasons = {failure.source.rpartition("/")[2]: failure.reason for failure in build().failures}
    assert reasons.keys() == {*bad, "link.mp4"} and "empty" in reasons["empty.mp4"]
    assert str(tmp_path) not in (tmp_path / "o" / "failures.csv").read_text()
    before = shard_times(tmp_path / "o")
    assert len(build().failures) == 4 and shard_times(tmp_path / "o") == before
    (copy / "train" / "a" / "cut.mp4").write_bytes(good)
    assert len(build().failures) == 3 and len(kfds.Dataset(tmp_path / "o")) == 13
    assert contents(tmp_path / "o") == contents(build("clean").path)


def test_a_build_without_one_good_clip_fails(tmp_path, cli):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "v.mp4").write_text("no")
    ran = cli("build", "folder", "--root", "in", "--out", "o")
    assert ran.status == 1 and "v.mp4: not a video" in ran.err and cli("info", "o").status == 2


def test_a_finished_build_is_left_alone_and_changes_are_noticed(copy, tmp_path):
    def build(**options):
        return kfds.build("folder", root=copy, out=tmp_path / "o", **options)

    clean, written = contents(build().path), (tmp_path / "o" / "manifest.arrow").stat().st_mtime_ns
    video = copy / "train" / "a" / "clip0.mp4"
    video.touch()
    assert (build().path / "manifest.arrow").stat().st_mtime_ns == written
    (tmp_path / "o" / "shards" / "test-00000.tar").unlink()
    assert contents(build().path) == clean
    with pytest.raises(kfds.InputError, match="other settings"):
        build(ratio=0.25)
    status = video.stat()
    video.write_bytes(video.read_bytes()[:-1] + b"!")
    os.utime(video, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(kfds.InputError, match=r"--update(.|\n)*changed +1: train/a/clip0.mp4"):
        build()
    video.unlink()
    with pytest.raises(kfds.InputError, match=r"removed +1"):
        build()
    assert contents(tmp_path / "o") == clean


@pytest.mark.parametrize(
    "names",
    [["thesis.tex"], ["README.md", "shards/train-00000.tar"], ["manifest.arrow"], [".kfds/x"]],
)
def test_a_foreign_folder_is_refused_even_with_overwrite(videos, tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(kfds.InputError, match="holds other files"):
        kfds.build("folder", root=videos, out=tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_readme_that_only_mentions_kfds_is_not_its_card(dataset, videos, tmp_path):
    shutil.copy(dataset / "manifest.arrow", tmp_path)
    (tmp_path / "README.md").write_text("To do:\n- kfds build --from-manifest\n")
    with pytest.raises(kfds.InputError, match="holds other files"):
        kfds.build("folder", root=videos, out=tmp_path, overwrite=True)


def test_overwrite_removes_only_its_own_files(dataset, videos, tmp_path):
    out = shutil.copytree(dataset, tmp_path / "o")
    for name in ("notes.txt", "shards/mine.tar", "report.html"):
        (out / name).write_text("mine")
    with pytest.raises(kfds.InputError):
        kfds.build("folder", root=tmp_path / "nowhere", out=out, overwrite=True)
    assert len(kfds.Dataset(out)) == 12
    kfds.build("folder", root=videos, out=out, overwrite=True, format="none")
    assert set(contents(out)) == {
        "README.md",
        "manifest.arrow",
        "notes.txt",
        "shards",
        "shards/mine.tar",
    }


@pytest.mark.parametrize("limit", [4_000, 20_000])  # a worker's write fails; a shard's write fails
def test_a_failed_write_is_no_bad_clip_and_is_resumable(dataset, videos, tmp_path, limit):
    def cap_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    build = command(videos, "--shard-size", 4)
    ran = subprocess.run(
        build, cwd=tmp_path, preexec_fn=cap_file_size, capture_output=True, text=True
    )
    assert ran.returncode == 1 and "File too large" in ran.stderr and "Traceback" not in ran.stderr
    assert not (tmp_path / "o" / "failures.csv").exists()
    assert contents(
        kfds.build("folder", root=videos, out=tmp_path / "o", shard_size=4).path
    ) == contents(dataset)


def test_too_little_space_is_noticed_early(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "STEPS_PER_SPACE_CHECK", 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(5_000))
    with pytest.raises(kfds.BuildError, match=r"needs about .* has 5 kB free"):
        kfds.build("folder", root=videos, out=tmp_path / "o")


def test_a_sample_over_the_limit_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_SAMPLE_BYTES", 100_000)
    samples, failures = decoded_here(write_video(tmp_path / "v.avi", numbered(2000)))
    assert not samples and "--clip-seconds" in failures[0].reason
    assert (tmp_path / "v.avi.spool").stat().st_size < 20_000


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
    videos, dataset, tmp_path, monkeypatch
):
    async def cell():
        return kfds.build("folder", root=videos, out=tmp_path / "o", shard_size=4)

    monkeypatch.setattr(sys, "stderr", io.StringIO())
    assert contents(asyncio.run(cell()).path) == contents(dataset)


def test_a_failed_overwrite_leaves_the_old_dataset_and_can_be_continued(
    dataset, videos, tmp_path, monkeypatch
):
    out = shutil.copytree(dataset, tmp_path / "o")
    monkeypatch.chdir(tmp_path)

    def fails_late(frames, k):
        assert len(frames) != 22 or os.path.exists("mended")
        return range(k)

    def build(out):
        options = {"method": fails_late, "shard_size": 1, "overwrite": True, "workers": 1}
        return kfds.build("folder", root=videos, out=out, **options).path

    with pytest.raises(kfds.MethodError):
        build(out)
    assert contents(dataset).items() <= contents(out).items()
    staged = (out / ".kfds-unfinished" / "test-00000.tar").stat().st_ino
    (tmp_path / "mended").touch()
    assert contents(build(out)) == contents(build("clean"))
    assert (out / "shards" / "test-00000.tar").stat().st_ino == staged


def test_an_overwrite_without_one_good_clip_or_stopped_as_it_swaps_loses_nothing(
    dataset, videos, tmp_path, monkeypatch
):
    out = shutil.copytree(dataset, tmp_path / "o")
    with pytest.raises(kfds.BuildError, match="No clip"):
        kfds.build("folder", root=videos, out=out, overwrite=True, max_pixels=1, workers=1)
    assert contents(out) == contents(dataset)
    with (out / "README.md").open("a") as card:
        card.write("Filmed by us.\n")
    moves, move = [], Output.move

    def stopped(*arguments):
        moves.append(arguments)
        if len(moves) == 2:
            raise KeyboardInterrupt
        move(*arguments)

    monkeypatch.setattr(Output, "move", stopped)
    again = {"root": videos, "out": out, "overwrite": True, "shard_size": 4, "frames": 2}
    with pytest.raises(KeyboardInterrupt):
        kfds.build("folder", **again)
    kfds.build("folder", **again)
    assert kfds.verify(out).intact and len(moves) == 5
    assert (out / "README.md").read_text().endswith("Filmed by us.\n")


def test_mending_a_clip_keeps_the_edits_of_the_card(copy, tmp_path):
    def edited(card):
        card = card.replace("tags:", "license: mit\ntags:").replace("# Folder of videos", "# Our")
        return card.replace("## Loading", "## About\n\nFilmed by us.\n\n## Loading")

    def build(out):
        return kfds.build("folder", root=copy, out=tmp_path / out, workers=1).path / "README.md"

    (copy / "train" / "a" / "late.mp4").touch()
    card = build("o")
    card.write_text(edited(card.read_text()))
    write_video(copy / "train" / "a" / "late.mp4", busy(5))
    found, expected = (
        text.split("---\n") for text in (build("o").read_text(), edited(build("clean").read_text()))
    )
    assert yaml.safe_load(found[1]) == yaml.safe_load(expected[1]) and found[2] == expected[2]


def test_closed_streams_and_a_folder_named_like_a_manifest(videos, tmp_path):
    build = shlex.join([*map(str, command(videos, "--limit", 1)), "--out", "o.arrow"])
    script = f"{build} >&- 2>&- <&- && {shlex.quote(sys.executable)} -m kfds info o.arrow >&-"
    ran = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
