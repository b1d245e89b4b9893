"""What the command line prints, refuses and imports."""

import json
import re
import shlex
import subprocess
import sys

import cv2
import pytest
from helpers.files import contents
from helpers.processes import build_command
from helpers.videos import number_on, numbered, write_video

import kfds
from kfds.selection.registry import METHODS


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ("--ratio 0", "(0, 1]"),
        ("--ratio 1.5", "(0, 1]"),
        ("--ratio nan", "(0, 1]"),
        ("--ratio half", "(0, 1]"),
        ("--frames 0", "at least 1"),
        ("--threshold -1", "at least 0"),
        ("--ratio 0.5 --frames 4", "one budget"),
        ("--method best", "norm_rows"),
        ("--method nowhere:f", "module:function"),
        ("--method uniform --threshold 3", "--ratio or --frames"),
        ("--method fps --ratio 0.5", "--fps"),
        ("--method all --frames 3", "no budget"),
        ("--param colour=1", "size"),
        ("--param size=big", "from 2 to 256"),
        ("--min-frames 9 --max-frames 3", "at least 9"),
        ("--ration 0.5", "--ratio"),
        ("--format png", "mp4, jpeg, none"),
        ("--quality 101", "1 to 100"),
        ("--size huge", "native"),
        ("--workers 0", "at least 1"),
        ("--seed -1", "from 0"),
        ("--engine spark", "local, ray"),
        ("--classes d", "a, b, c"),
        ("--holdout 0.2", "without splits"),
        ("--root nowhere", "existing folder"),
    ],
)
def test_a_wrong_call_gets_one_sentence_and_writes_nothing(cli, videos, tmp_path, options, allowed):
    ran = cli("build", "folder", "--root", videos, *options.split())
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert allowed in ran.err
    assert list(tmp_path.iterdir()) == []


def test_the_default_folder_summary_and_recorded_command(cli, videos, tmp_path):
    ran = cli(
        "build", "folder", "--root", videos, "--size", "native", "--classes", "c,a", "--limit", 5
    )
    assert ran.status == 0
    assert "%|" not in ran.err  # no bar in a log
    assert re.search(
        r"clips +5 in 2 classes.*frames kept.*times the source's.*failures +0", ran.out, re.S
    )
    assert kfds.Dataset("folder-norm_rows-0.5").class_names == ["c", "a"]
    command = re.search("command +kfds (.*)", cli("info", "folder-norm_rows-0.5").out)[1]
    assert cli(*shlex.split(command), "--root", videos, "--out", "again").status == 0
    assert contents(tmp_path / "again") == contents(tmp_path / "folder-norm_rows-0.5")


def test_list_shows_every_method_and_recipe(cli):
    out = cli("list").out
    for name in METHODS:
        assert f"\n{name}: " in out
    assert "alternative_high=0.95" in out
    for name in ("ucf101", "ucf11", "hmdb51", "kth", "mmac", "demo"):
        assert name in out


def test_help_and_build_import_nothing_heavy(videos, tmp_path):
    script = (
        "import sys, kfds.cli\nkfds.cli.make_parser().format_help()\n"
        "assert 'numpy' not in sys.modules\n"
        f"kfds.build('folder', root={str(videos)!r}, out={str(tmp_path / 'o')!r})\n"
        "assert not {'torch', 'webdataset', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_dry_run_estimates_and_writes_nothing(cli, videos, dataset, tmp_path, lasting_worker):
    ran = cli("build", "folder", "--root", videos, "--dry-run")
    assert "9 train, 3 test" in ran.out
    assert list(tmp_path.iterdir()) == []
    size = 1000 * float(re.search(r"estimated size +([\d.]+) kB", ran.out)[1])
    assert size == pytest.approx(
        sum(len(data or b"") for data in contents(dataset).values()), rel=0.2
    )


def test_closed_streams_and_a_folder_named_like_a_manifest(videos, tmp_path):
    build = shlex.join([*map(str, build_command(videos, "--limit", 1)), "--out", "o.arrow"])
    script = f"{build} >&- 2>&- <&- && {shlex.quote(sys.executable)} -m kfds info o.arrow >&-"
    ran = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_select_prints_and_saves(cli, tmp_path):
    video = write_video(tmp_path / "v.mp4", numbered(50))
    result = json.loads(
        cli("select", video, "--method", "motion", "--frames", 3, "--json", "--out", "k").out
    )
    assert result["timestamps"] == [index / 25 for index in result["frame_indices"]]
    assert len(result["scores"]) == 3
    assert len(result["all_scores"]) == 50
    for index, path in zip(
        result["frame_indices"], sorted((tmp_path / "k").iterdir()), strict=True
    ):
        assert path.name == f"{index:06}_{index / 25:.3f}s.jpg"
        assert number_on(cv2.imread(str(path))) == index
    assert cli("select", video, "--method", "fps").out.split()[3:9] == [
        "0",
        "0.000",
        "-",
        "25",
        "1.000",
        "-",
    ]
