"""Bad files, write errors, and the safety of the output folder."""

import os
import resource
import shutil
import subprocess

import pytest
import yaml
from helpers.datasets import shard_times
from helpers.files import contents
from helpers.internals import Output, pretend_free_space
from helpers.processes import build_command
from helpers.videos import busy, write_video

import kfds


def test_bad_files_fail_with_reasons_and_a_mended_one_is_retried(copy, tmp_path, lasting_worker):
    good = (copy / "train" / "a" / "clip0.mp4").read_bytes()
    bad = {"empty.mp4": b"", "text.avi": b"not a video\n" * 99, "cut.mp4": good[:-900]}
    for name, data in bad.items():
        (copy / "train" / "a" / name).write_bytes(data)
    os.symlink("nowhere", copy / "train" / "a" / "link.mp4")

    def build(out="o"):
        return kfds.build("folder", root=copy, out=tmp_path / out, shard_size=4)

    reasons = {failure.source.rpartition("/")[2]: failure.reason for failure in build().failures}
    assert reasons.keys() == {*bad, "link.mp4"}
    assert "empty" in reasons["empty.mp4"]
    assert str(tmp_path) not in (tmp_path / "o" / "failures.csv").read_text()
    before = shard_times(tmp_path / "o")
    assert len(build().failures) == 4
    assert shard_times(tmp_path / "o") == before
    (copy / "train" / "a" / "cut.mp4").write_bytes(good)
    assert len(build().failures) == 3
    assert len(kfds.Dataset(tmp_path / "o")) == 13
    assert contents(tmp_path / "o") == contents(build("clean").path)


def test_a_build_without_one_good_clip_fails(tmp_path, cli):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "v.mp4").write_text("no")
    ran = cli("build", "folder", "--root", "in", "--out", "o")
    assert ran.status == 1
    assert "v.mp4: not a video" in ran.err
    assert cli("info", "o").status == 2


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

    build = build_command(videos, "--shard-size", 4, "--workers", 1)
    ran = subprocess.run(
        build, cwd=tmp_path, preexec_fn=cap_file_size, capture_output=True, text=True
    )
    assert ran.returncode == 1
    assert "File too large" in ran.stderr
    assert "Traceback" not in ran.stderr
    assert not (tmp_path / "o" / "failures.csv").exists()
    assert contents(
        kfds.build("folder", root=videos, out=tmp_path / "o", shard_size=4).path
    ) == contents(dataset)


def test_too_little_space_is_noticed_early(videos, tmp_path, monkeypatch):
    pretend_free_space(monkeypatch, 5_000, checked_every=2)
    with pytest.raises(kfds.BuildError, match=r"needs about .* has 5 kB free"):
        kfds.build("folder", root=videos, out=tmp_path / "o")


def test_a_failed_overwrite_leaves_the_old_dataset_and_can_be_continued(
    dataset, videos, tmp_path, monkeypatch, worker_processes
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
    assert kfds.verify(out).problems == []
    assert len(moves) == 5
    assert (out / "README.md").read_text().endswith("Filmed by us.\n")


def test_mending_a_clip_keeps_the_edits_of_the_card(copy, tmp_path):
    def edited(card):
        card = card.replace("tags:", "license: mit\ntags:").replace(
            "<!-- kfds", "# Ours\n\n<!-- kfds"
        )
        return card + "\n## About\n\nFilmed by us.\n"

    def build(out):
        return kfds.build("folder", root=copy, out=tmp_path / out, workers=1).path / "README.md"

    (copy / "train" / "a" / "late.mp4").touch()
    card = build("o")
    card.write_text(edited(card.read_text()))
    write_video(copy / "train" / "a" / "late.mp4", busy(5))
    found, expected = (
        text.split("---\n") for text in (build("o").read_text(), edited(build("clean").read_text()))
    )
    assert yaml.safe_load(found[1]) == yaml.safe_load(expected[1])
    assert found[2] == expected[2]


def interrupt_at(monkeypatch, step, is_due):
    original = getattr(Output, step)

    def stopped(self, name, *more):
        if is_due(name):
            raise KeyboardInterrupt
        return original(self, name, *more)

    monkeypatch.setattr(Output, step, stopped)
    return pytest.raises(KeyboardInterrupt)


def test_what_an_abandoned_overwrite_staged_does_not_reach_a_repair(copy, tmp_path, monkeypatch):
    options = {"root": copy, "out": tmp_path / "o", "shard_size": 4}
    clean = contents(kfds.build("folder", **options).path)
    video = copy / "test/a/clip9.mp4"
    sound = video.read_bytes()
    write_video(video, busy(7))
    with monkeypatch.context() as patch, interrupt_at(patch, "create", lambda n: "train-" in n):
        kfds.build("folder", overwrite=True, **options)
    video.write_bytes(sound)
    (tmp_path / "o/shards/train-00001.tar").unlink()
    assert contents(kfds.build("folder", **options).path) == clean


def test_a_resumed_update_forgets_the_failure_of_a_video_that_is_sound_again(
    copy, tmp_path, monkeypatch
):
    options = {"root": copy, "out": tmp_path / "o", "update": True}
    kfds.build("folder", **options)
    video = copy / "train/a/clip0.mp4"
    sound = video.read_bytes()
    video.write_text("broken")
    (copy / "train/a/clip3.mp4").rename(copy / "train/a/moved.mp4")
    with monkeypatch.context() as patch, interrupt_at(patch, "move", lambda name: True):
        kfds.build("folder", **options)
    video.write_bytes(sound)
    assert kfds.build("folder", **options).failures == []
