"""A user's method: what it is given, and how it is known in every process."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers.videos import busy, write_video

import kfds
from kfds.selection.motion import Motion
from kfds.selection.selector import make_selector
from kfds.store.manifest import Manifest

MODULE = """
import functools, logging, threading
from dataclasses import dataclass
import numpy as np
import offsets
from numpy.random import choice
from os import environ
from random import sample

SEEDED, UNSEEDED = np.random.default_rng(9), np.random.default_rng()
SKIP = 1
NAMES = {"a", "b", "c"}
WEIGHTS = np.arange(3)
UNUSED = 1
LOCK, LOG = threading.Lock(), logging.getLogger(__name__)

@functools.cache
def helper():
    return 2

@dataclass
class Picker:
    step: int

    @property
    def start(self):
        return 3

    def __call__(self, frames, k, default=4):
        import late
        with LOCK:  # a comment
            LOG.debug(NAMES, choice, environ, sample, SEEDED, UNSEEDED)
        return [SKIP + WEIGHTS[0] + offsets.offset() * helper() * self.start * self.step]

pick = Picker(5)
"""
FILES = {
    "mine": MODULE,
    "offsets": "def offset():\n    return 0",
    "late": "from later import LATER\nLATE = 6",
    "later": "LATER = 8",
}


def digest_after(folder, monkeypatch, old="", new=""):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(folder)
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text.replace(old, new))
        monkeypatch.delitem(sys.modules, name, raising=False)
    return make_selector("mine:pick").digest


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("SKIP = 1", "SKIP = 2", True),
        ('"c"', '"d"', True),
        ("arange(3)", "arange(4)", True),
        ("return 2", "return 7", True),
        ("return 3", "return 7", True),
        ("default=4", "default=7", True),
        ("Picker(5)", "Picker(7)", True),
        ("return 0", "return 7", True),
        ("LATE = 6", "LATE = 7", True),
        ("LATER = 8", "LATER = 7", True),
        ("default_rng(9)", "default_rng(7)", True),
        ("UNUSED = 1", "UNUSED = 7", False),
        ("# a comment", "# another\n", False),
    ],
)
def test_whatever_a_method_uses_counts(tmp_path, monkeypatch, old, new, changes):
    before = digest_after(tmp_path, monkeypatch)
    assert (digest_after(tmp_path, monkeypatch, old, new) != before) == changes


def test_another_process_agrees(tmp_path, monkeypatch):
    digest = digest_after(tmp_path, monkeypatch)
    script = "from kfds.selection.selector import *; print(make_selector('mine:pick').digest)"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", script]
        found = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        assert found.strip() == digest


def test_a_changed_method_is_noticed_and_is_what_the_workers_run(
    tmp_path, monkeypatch, worker_processes
):
    (tmp_path / "constant.py").write_text("AT = 1\ndef pick(frames, k):\n    return [AT]")
    monkeypatch.syspath_prepend(tmp_path)
    import constant

    write_video(tmp_path / "in" / "v.mp4", busy(5))

    def build(**options):
        where = {"root": tmp_path / "in", "out": tmp_path / "o", "workers": 1}
        return kfds.build("folder", method=constant.pick, frames=1, **where, **options)

    assert "written to" in build().summary
    assert "nothing was rebuilt" in build().summary
    constant.AT = 3
    with pytest.raises(kfds.InputError, match="constant:pick, or what it uses, changed"):
        build()
    assert kfds.Dataset(build(overwrite=True).path)[0]["frame_indices"] == [3]


class Nearest(kfds.Method):
    """Keeps the frames nearest in brightness to the training clips of class 0."""

    batch_size = 4

    def __init__(self, log):
        self.log = log

    def view(self):
        return kfds.View(8, color=True)

    def setup(self):
        with open(self.log, "a") as log:
            log.write("set up\n")
        self.unsendable = threading.Lock()

    def describe(self, frames):
        assert len(frames) <= 4
        assert frames.shape[1:] == (8, 8, 3)
        assert self.unsendable
        return frames.mean(axis=(1, 2, 3))

    def fit(self, excerpts, budget):
        of_class_0 = [excerpt.frames.descriptors for excerpt in excerpts if excerpt.label == 0]
        return {"level": np.concatenate(of_class_0).mean(keepdims=True), "seen": len(excerpts)}

    def choose(self, clip, count):
        return abs(clip.descriptors - clip.fitted["level"][0]).argsort()[:count]


def test_a_method_object_is_set_up_once_described_in_batches_and_fitted_on_training(
    tmp_path, worker_processes
):
    ramp = [np.full((16, 16, 3), 20 * step, np.uint8) for step in range(11)]
    for name, frames in {"train/a": [ramp[3]] * 5, "train/b": ramp, "test/a": ramp[::-1]}.items():
        write_video(tmp_path / "in" / name / "v.mp4", frames)
    method, where = Nearest(tmp_path / "log"), {"root": tmp_path / "in", "out": tmp_path / "o"}
    out = kfds.build("folder", method=method, frames=1, workers=1, **where).path
    picks = {sample["source"]: sample["frame_indices"][0] for sample in kfds.Dataset(out)}
    assert (picks["train/b/v.mp4"], picks["test/a/v.mp4"]) == (
        3,
        7,
    )
    assert method.log.read_text() == "set up\n"
    assert Manifest(out).header.fitted == {"level": [pytest.approx(60, abs=2)], "seen": 2}
    assert "nothing was rebuilt" in kfds.build("folder", method=method, frames=1, **where).summary
    with pytest.raises(kfds.InputError, match="must be fitted"):
        kfds.select_frames(busy(3), method=method)


@pytest.mark.parametrize("step", ["setup", "describe", "choose", "scores"])
def test_a_fault_in_any_step_is_the_methods(step):
    steps = {"choose": lambda self, clip, count: range(count), step: lambda *arguments: 1 / 0}
    with pytest.raises(kfds.MethodError, match=r"Mine raised ZeroDivisionError.*test_user_methods"):
        kfds.select_frames(busy(3), method=type("Mine", (kfds.Method,), steps)())


def test_a_class_takes_parameters_and_kfds_own_objects_go_by_their_names():
    class From(kfds.Method):
        def __init__(self, start):
            self.start = start

        def choose(self, clip, count):
            return range(self.start, self.start + count)

    found = kfds.select_frames(busy(9), method=From, params={"start": 4}, frames=2)
    assert found.frame_indices.tolist() == [4, 5]
    assert make_selector(Motion(size=32)) == make_selector("motion", {"size": 32})


def test_a_users_function_gets_what_it_declares():
    @kfds.needs(size=16, color=True)
    def last(frames, k, timestamps, rng, skip=0):
        assert frames.shape == (20, 16, 16, 3)
        assert len(timestamps) == 20
        assert rng.random() < 1
        return np.arange(len(frames))[::-1][skip : skip + k]

    found = kfds.select_frames(busy(20), method=last, frames=3, params={"skip": 2})
    assert found.frame_indices.tolist() == [15, 16, 17]


@pytest.mark.parametrize(
    "returned", [None, [0], [0, 0], [0, 99], [-1, 0], [0.0, 1.0], [[0], [1, 2]], "ab"]
)
def test_a_users_output_is_checked(returned):
    with pytest.raises(kfds.MethodError, match="must return 2 different whole numbers from 0 to 9"):
        kfds.select_frames(busy(10), method=lambda frames, k: returned, frames=2)


def test_a_users_method_from_the_command_line(cli, tmp_path, videos, worker_processes):
    (tmp_path / "my_methods.py").write_text(
        "def first(frames, k, skip):\n    print('chatter')\n    return range(skip, skip + k)\n"
        "def broken(frames, k):\n    return 1 / 0\n"
    )
    build = "build", "folder", "--root", videos, "--frames", 2, "--out"
    assert cli(*build, "a", "--method", "my_methods:first", "--param", "skip=3").status == 0
    assert {tuple(sample["frame_indices"]) for sample in kfds.Dataset("a")} == {(3, 4)}
    ran = cli(*build, "b", "--method", "my_methods:broken")
    assert ran.status == 1
    assert (
        "my_methods:broken raised ZeroDivisionError: division by zero (my_methods.py, line 5)"
        in ran.err
    )
