"""The scripts in examples/ run."""

import runpy
import sys

import pytest
from helpers.files import REPOSITORY
from helpers.language import tiny_processor

EXAMPLES = {
    "finetune": ("--backbone test_resnet --from-scratch --epochs 1 --workers 0", "test accuracy"),
    "video_model": ("--epochs 1", "test accuracy"),
    "video_language": ("--model {processor}", "Frame from 00:00"),
}


@pytest.mark.parametrize("script", sorted(REPOSITORY.glob("examples/*.py")), ids=lambda p: p.stem)
def test_the_examples_run(demo, script, monkeypatch, capsys, tmp_path):
    options, expected = EXAMPLES[script.stem]
    if "{processor}" in options:
        options = options.format(processor=tiny_processor(tmp_path))
    monkeypatch.setattr(sys, "argv", [str(script), str(demo), *options.split()])
    runpy.run_path(str(script), run_name="__main__")
    assert expected in capsys.readouterr().out
