"""A user's method is known by what it will do, in every process."""

import os
import subprocess
import sys

import pytest
from videos import busy, write_video

import kfds
from kfds.selection.registry import make_selector

MODULE = """
import functools, logging, threading
from dataclasses import dataclass
import numpy as np
import helpers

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
            LOG.debug(NAMES)
        return [SKIP + WEIGHTS[0] + helpers.offset() * helper() * self.start * self.step]

pick = Picker(5)
"""
FILES = {"mine": MODULE, "helpers": "def offset():\n    return 0", "late": "LATE = 6"}


def digest_after(folder, monkeypatch, old="", new=""):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(folder)
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text.replace(old, new))
        monkeypatch.delitem(sys.modules, name, raising=False)
    return make_selector("mine:pick").method.digest()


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
        ("UNUSED = 1", "UNUSED = 7", False),
        ("# a comment", "# another\n", False),
    ],
)
def test_whatever_a_method_uses_counts(tmp_path, monkeypatch, old, new, changes):
    before = digest_after(tmp_path, monkeypatch)
    assert (digest_after(tmp_path, monkeypatch, old, new) != before) == changes


def test_another_process_agrees(tmp_path, monkeypatch):
    digest = digest_after(tmp_path, monkeypatch)
    script = (
        "from kfds.selection.registry import *; print(make_selector('mine:pick').method.digest())"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", script]
        found = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        assert found.strip() == digest


def test_a_changed_method_is_noticed_and_is_what_the_workers_run(tmp_path, monkeypatch):
    (tmp_path / "constant.py").write_text("AT = 1\ndef pick(frames, k):\n    return [AT]")
    monkeypatch.syspath_prepend(tmp_path)
    import constant

    write_video(tmp_path / "in" / "v.mp4", busy(5))

    def build(**options):
        where = {"root": tmp_path / "in", "out": tmp_path / "o", "workers": 1}
        return kfds.build("folder", method=constant.pick, frames=1, **where, **options)

    assert "written to" in build().summary and "nothing was rebuilt" in build().summary
    constant.AT = 3
    with pytest.raises(kfds.InputError, match="constant:pick, or what it uses, changed"):
        build()
    assert kfds.Dataset(build(overwrite=True).path)[0]["frame_indices"] == [3]
