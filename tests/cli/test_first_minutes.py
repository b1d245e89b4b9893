"""What a new user types first, and what is said back."""

import re
import shlex
import shutil
import sys

import pytest
from helpers.files import contents
from helpers.pages import browser
from helpers.videos import busy, write_video

import kfds
from kfds.store.manifest import Manifest


@pytest.fixture
def terminal(monkeypatch, cli):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)


def test_a_folder_builds_as_the_recipe_folder_does(cli, videos, tmp_path):
    assert cli("build", "folder", "--root", videos, "--out", "long").status == 0
    assert cli("build", f"{videos}/", "--out", "short").status == 0
    assert contents(tmp_path / "short") == contents(tmp_path / "long")
    assert "once" in cli("build", videos, "--root", videos).err


def test_building_the_current_folder_leaves_it_as_it_is(cli, videos, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(videos, tmp_path / "mine"))
    before = contents(tmp_path / "mine")
    assert cli("build", ".", "--limit", 2).status == 0
    assert len(kfds.Dataset(tmp_path / "mine-norm_rows-0.5")) == 2
    assert contents(tmp_path / "mine") == before


def test_the_summary_fits_the_terminal_and_its_last_command_runs(cli, videos, terminal):
    ran = cli("build", videos, "--limit", 2, "--out", "my data")
    *lines, last = ran.out.splitlines()
    assert all(len(line) <= 50 for line in lines if "/" not in line and "written" not in line)
    height, width = kfds.Dataset("my data")[0]["frames"].shape[1:3]
    assert re.search(f"frame size +{width}×{height}", ran.out)
    assert shlex.split(last) == ["next", "kfds", "report", "my data"]
    assert cli(*shlex.split(last)[2:]).status == 0


def test_a_terminal_shows_the_progress_of_a_dry_run(cli, videos, terminal):
    assert "%|" in cli("build", videos, "--dry-run").err


def test_hundreds_of_frames_a_clip_get_advice_unless_they_were_asked_for(tmp_path):
    write_video(tmp_path / "videos/a/1.mp4", busy(420, 16, 16))
    given = {"format": "none", "method": "uniform"}
    assert "--frames" in kfds.build(tmp_path / "videos", out=tmp_path / "a", **given).summary
    asked = kfds.build(tmp_path / "videos", out=tmp_path / "b", ratio=0.5, **given)
    assert "--frames" not in asked.summary


@pytest.mark.parametrize(
    ("typed", "said"), [("--hold-out", "the nearest is --holdout"), ("--foo", "build --help")]
)
def test_an_unknown_option_gets_the_nearest_one(cli, typed, said):
    error = cli("build", "demo", typed).err
    assert said in error
    assert error.count("--") == 2


def test_the_report_leads_with_keyframes_by_their_times(dataset, tmp_path):
    texts = browser(kfds.report(dataset, clips=100, out=tmp_path / "page.html")).texts
    assert f"Keyframes of {dataset.name}" in texts
    assert texts.index(f"{Manifest(dataset)[0].timestamps[0]:.2f} s") < texts.index("Splits")


def test_training_says_what_the_crop_hides_and_whole_frame_shows_it(tiny, tmp_path):
    for number in range(16):
        frames = busy(2, 36, 128, seed=number)
        for frame in frames:
            frame[:, :24] = frame[:, -24:] = 255 * (number % 2)  # the class is only at the sides
        write_video(tmp_path / f"videos/{number % 2}/{number}.mp4", frames)
    data = kfds.build(tmp_path / "videos", out=tmp_path / "d", holdout=0.4, ignore_looks=True).path
    cropped = kfds.train(data, out=tmp_path / "cropped", epochs=1, **tiny)
    assert re.search("not the 72% of the picture.*--whole-frame", cropped.summary)
    assert "kfds compare" in cropped.summary
    whole = kfds.train(data, out=tmp_path / "whole", whole_frame=True, epochs=30, **tiny)
    assert "--whole-frame" not in whole.summary
    assert whole.metrics.test.accuracy == 1


def test_differences_are_recorded_or_refused(demo, tiny, tmp_path):
    run = kfds.train(demo, out=tmp_path / "run", differences=True, epochs=1, **tiny)
    assert re.search('"differences": ?true', (run.path / "settings.json").read_text())
    with pytest.raises(kfds.InputError, match="resnet-lstm"):
        kfds.train(demo, out=tmp_path / "linear", model="linear", differences=True, **tiny)


def test_a_dataset_inside_the_folder_of_videos_is_no_source(cli, videos, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(videos, tmp_path / "mine"))
    assert cli("build", ".", "--out", "data").status == 0
    assert "up to date" in cli("build", ".", "--out", "data").out
    assert cli("build", ".", "--out", "../other").status == 0
    assert contents(tmp_path / "other") == contents(tmp_path / "mine/data")


def test_a_mistyped_folder_is_named(cli):
    assert "no folder vidoes/" in cli("build", "vidoes/").err


def test_an_answer_is_not_offered_as_the_label(videos, colour_model, tmp_path):
    path = str(min(videos.rglob("*.mp4")).relative_to(videos))
    rows = [{"path": path, "query": "red", "answer": "yes"}]
    assert "as the label" in kfds.build(rows, root=videos, out=tmp_path / "plain").summary
    given = {"method": "query", "params": {"model": colour_model}}
    assert "label=" not in kfds.build(rows, root=videos, out=tmp_path / "asked", **given).summary
    with pytest.raises(kfds.InputError, match="add query to --metadata"):
        kfds.build(rows, root=videos, out=tmp_path / "private", anonymize=True, **given)
