"""Python as a way in: signatures, results, notebooks, and what an import leaves alone."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers.files import REPOSITORY, contents
from helpers.pages import Page

import kfds
from kfds.cli import COMMANDS, make_parser

CALLABLES = [
    *("build", "select", "select_frames", "info", "verify", "report", "export", "train"),
    *("evaluate", "predict", "compare", "Dataset", "stream", "collate", "needs", "View"),
]


@pytest.mark.parametrize("name", CALLABLES)
def test_every_argument_is_a_real_keyword_with_its_own_description(name):
    function = getattr(kfds, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert re.search(rf"^ +{parameter.name}: \S", function.__doc__, re.M), parameter.name


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"list"}))
def test_a_command_takes_what_its_function_takes(name, capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args([name, "--help"])
    flags = set(re.findall(r"^  --([\w-]+)", capsys.readouterr().out, re.M)) - {"json", "out"}
    parameters = inspect.signature(getattr(kfds, name)).parameters.values()
    keywords = {p.name.rstrip("_") for p in parameters if p.kind == p.KEYWORD_ONLY} - {
        "progress",
        "out",
    }
    assert {flag.replace("-", "_").replace("param", "params") for flag in flags} == keywords


def test_the_api_page_lists_every_public_name():
    page = (REPOSITORY / "docs" / "python.md").read_text()
    assert [name for name in kfds.__all__ if f"`{name}" not in page] == ["__version__"]


def test_none_is_the_default_and_a_wrong_keyword_is_named(videos, dataset, tmp_path):
    options = {"size": None, "format": None, "method": None, "shard_size": np.int64(4)}
    assert contents(kfds.build("folder", root=videos, out=tmp_path, **options).path) == contents(
        dataset
    )
    with pytest.raises(kfds.InputError, match=r"'ration'.*ratio"):
        kfds.build("demo", ration=0.5)


def test_results_are_typed_and_nothing_is_printed(dataset, tmp_path, capsys):
    info = kfds.info(dataset)
    assert (info.clips, info.splits, info.settings.shard_size) == (12, [{"train": 9, "test": 3}], 4)
    assert kfds.verify(dataset).intact is True
    assert kfds.export(dataset, tmp_path / "files").clips == 12
    assert kfds.report(dataset, out=tmp_path / "page.html").read_text().startswith("<!doctype")
    assert capsys.readouterr() == ("", "")


def test_a_dataset_in_a_notebook(dataset):
    data = kfds.Dataset(dataset, "test", frames=4)
    assert "3 clips (test, fold 1) in 3 classes, by norm_rows; 4 frames" in repr(data)
    rows = data.to_arrow().to_pylist()
    for row, sample in zip(rows, data, strict=True):
        for name in ("key", "source", "group", "class_name"):
            assert sample[name] == row[name]
        np.testing.assert_array_equal(data[row["key"]]["frames"], sample["frames"])
    with pytest.raises(KeyError):
        data[kfds.Dataset(dataset, "train")[0]["key"]]
    sample["class_name"] = "<script>"
    page = Page(sample._repr_html_())
    assert [tag for tag, _ in page.tags].count("img") == 4
    assert "<script>" in page.texts
    assert kfds.Dataset(dataset, transform=lambda frames: frames / 255)[0]._repr_html_() is None


def test_importing_and_building_change_nothing_in_the_process(videos, tmp_path):
    (tmp_path / "t.csv").write_text(f"path\n{next(videos.rglob('*.mp4'))}")
    script = (
        "import csv, logging, os\n"
        "state = lambda: (csv.field_size_limit(), logging.root.handlers[:], dict(os.environ))\n"
        "before = state()\nimport kfds\nkfds.build('t.csv', out='o', workers=1)\n"
        "assert state() == before"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
