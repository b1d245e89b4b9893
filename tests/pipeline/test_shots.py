"""--shots."""

import json

import cv2
import numpy as np
import pytest
import scenedetect
from helpers.datasets import manifest_rows
from helpers.edits import edit, scene
from helpers.files import contents
from helpers.internals import decoded_here
from helpers.videos import everything, write_video

import kfds


def starts(path, **options):
    return [shot.start_frame for shot in kfds.select(path, shots=True, frames=1, **options).shots]


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Shots of 30, 20, 4 and 60 frames."""
    path = tmp_path_factory.mktemp("film") / "a" / "film.mp4"
    return write_video(path, edit(30, 20, 4, 60), options={"g": "12"})


@pytest.mark.parametrize("seed", range(4))
def test_hard_cuts_are_those_that_were_made_and_that_pyscenedetect_finds(tmp_path, seed):
    lengths = np.random.default_rng(seed).integers(16, 40, 5)
    path = write_video(tmp_path / ("v.avi" if seed % 2 else "v.mp4"), edit(*lengths))
    theirs = scenedetect.detect(str(path), scenedetect.AdaptiveDetector())
    assert starts(path) == [0, *np.cumsum(lengths)[:-1]]
    assert starts(path) == [start.frame_num for start, _ in theirs]


@pytest.mark.parametrize("colour", [0, 255, (0, 0, 160)])
def test_a_fade_through_any_colour_is_one_cut(tmp_path, colour):
    frames = edit(40, 40).astype(float)
    gains = np.minimum(abs(np.arange(80) - 39.5) // 2 / 8, 1)[:, None, None, None]
    faded = (gains * frames + (1 - gains) * np.array(colour)).astype(np.uint8)
    (first, second) = starts(write_video(tmp_path / "v.mp4", faded))
    assert (first, second) == (0, pytest.approx(42, abs=2))


@pytest.mark.parametrize("length", [1, 3, 6])
@pytest.mark.parametrize("light", [150, -255])
def test_a_flash_is_no_cut(tmp_path, length, light):
    frames = scene(60, 1).astype(int)
    frames[30 : 30 + length] += light
    assert starts(write_video(tmp_path / "v.mp4", frames.clip(0, 255).astype(np.uint8))) == [0]


def test_shots_are_pieces_of_one_group_and_a_very_short_one_is_dropped(film, tmp_path):
    built = kfds.build("folder", root=film.parents[1], out=tmp_path, shots=True, frames=2)
    rows = manifest_rows(built.path)
    assert [(r["shot"], r["start_frame"], r["num_frames"]) for r in rows] == [
        (0, 0, 30),
        (1, 30, 20),
        (3, 54, 60),
    ]
    assert len({(row["group"], row["parent"]) for row in rows}) == 1
    assert "3 shots in 1 class" in built.summary
    assert "1 very short shots" in built.summary
    assert "the 3 shots from 0.00 to 4.56 s" in kfds.report(built.path).read_text()


def test_long_shots_are_cut_further_from_their_own_starts(film):
    samples, _ = decoded_here(film, shots=True, clip_seconds=1, format="none")
    kept = [(row.shot, row.start_frame, row.num_frames) for row, _ in samples if row.frame_indices]
    assert kept == [(0, 0, 25), (0, 25, 5), (1, 30, 20), (3, 54, 25), (3, 79, 25), (3, 104, 10)]
    assert len({row.key for row, _ in samples}) == len(samples)


@pytest.mark.parametrize("cores", [1, 2])
def test_ranges_have_the_cuts_of_the_whole_video(film, cores):
    samples, _ = decoded_here(film, (29, 70, True), (49, 114, True), shots=True, cores=cores)
    found = sorted((row.start_frame, row.num_frames) for row, _ in samples)
    assert found == [(29, 1), (30, 20), (49, 1), (50, 4), (50, 4), (54, 16), (54, 60)]


def test_shots_are_found_in_the_crop(tmp_path):
    path = write_video(tmp_path / "v.mp4", np.concatenate([edit(20, 40), edit(40, 20)], axis=2))
    assert starts(path, crop="0,0,64,48") == [0, 20]
    assert starts(path, crop="64,0,64,48") == [0, 40]


def test_shots_get_the_timed_labels_that_cover_them(film, tmp_path):
    rows = [{"path": "film.mp4", "label": "chase", "start": 1.2, "end": 2}]
    built = kfds.build(rows, root=film.parent, out=tmp_path, shots=True, per_video=True)
    labels = [row["class_name"] for row in manifest_rows(built.path)]
    assert labels == ["background", "chase", "background"]


def test_a_rerun_an_update_and_a_replay_give_the_same_shots(film, tmp_path):
    options = {"root": film.parents[1], "out": tmp_path / "o"}
    before = contents(kfds.build("folder", shots=True, frames=2, **options).path)
    assert "up to date" in kfds.build("folder", update=True, **options).summary
    again = kfds.build(from_manifest=tmp_path / "o", root=film.parents[1], out=tmp_path / "r")
    assert contents(again.path) == before


def test_select_lists_shots_and_saves_their_frames(cli, film, tmp_path):
    options = film, "--shots", "--method", "uniform", "--frames", 1
    ran = cli("select", *options, "--out", "images")
    assert "2     1.200 to 2.000  30 to 49   40" in ran.out
    assert "dropped 1 very short shots" in ran.out
    saved = cv2.imread(str(tmp_path / "images" / "000040_1.600s.jpg"))[..., ::-1]
    assert abs(saved.astype(int) - everything(film).frames[40]).mean() < 6
    shots = json.loads(cli("select", *options, "--json").out)["shots"]
    assert [shot["frame_indices"] for shot in shots] == [[15], [40], [84]]
    assert "--snap would gain nothing" in cli("select", *options, "--snap").err


def test_frames_that_each_show_three_times_are_one_shot(tmp_path):
    frames = np.concatenate([scene(100, 1)[::8], scene(100, 2)[::8] // 3]).repeat(3, axis=0)
    assert starts(write_video(tmp_path / "v.mp4", frames)) == [0, 39]


def test_a_run_on_shots_answers_for_each_shot(film, tiny, tmp_path):
    for number in range(4):
        write_video(tmp_path / f"in/{'ab'[number % 2]}/{number}.mp4", edit(20 + number, 20))
    data = kfds.build(tmp_path / "in", out=tmp_path / "o", shots=True, frames=2).path
    run = kfds.train(data, out=tmp_path / "run", epochs=1, given_splits=True, **tiny).path
    (found,) = kfds.predict(run, film, windows=True)
    assert [round(25 * window.start) for window in found.windows] == [0, 30, 54]
    assert found.frame_indices == kfds.select(film, like=data).frame_indices.tolist()
