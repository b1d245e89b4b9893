"""--skip, and what kfds measures of the frames that a method looks at."""

import cv2
import numpy as np
import pyarrow.compute as pc
import pytest
from helpers.datasets import manifest_rows
from helpers.edits import scene, title
from helpers.files import contents
from helpers.videos import busy, write_video

import kfds

TIMES = np.arange(1000) / 25


def kept(frames, skip, /, **options):
    options = {"method": "all", "timestamps": TIMES[: len(frames)]} | options
    return kfds.select_frames(frames, skip=skip, **options).frame_indices.tolist()


@pytest.fixture(scope="module")
def junky():
    """A title, a scene that fades out over frames 40 to 49, black, and another scene."""
    fading = scene(40, 1) * np.r_[[1] * 30, np.linspace(0.9, 0, 10)][:, None, None, None]
    black = np.zeros((10, 48, 64, 3), np.uint8)
    return np.concatenate([title(10), fading.astype(np.uint8), black, scene(20, 2)])


@pytest.mark.parametrize("method", ["uniform", "random", "norm_rows", "motion", "optical_flow"])
@pytest.mark.parametrize("budget", [3, 20, 80])
def test_no_method_keeps_a_blank_frame_and_the_budget_is_at_most(junky, method, budget):
    usable = kept(junky, "blank")
    assert {*range(10, 45), *range(60, 80)} <= set(usable)
    assert not {*range(10), *range(48, 60)} & set(usable)
    picks = kept(junky, "blank", method=method, frames=budget)
    assert set(picks) <= set(usable)
    assert len(picks) == min(budget, len(usable))


def test_a_users_function_sees_only_usable_frames_with_their_times(junky):
    def first(frames, k, timestamps):
        assert len(frames) == len(timestamps) < 60
        assert timestamps[0] == TIMES[10]
        return range(k)

    assert kept(junky, "blank", method=first, frames=2) == [10, 11]


def test_frames_that_were_not_looked_at_fill_no_budget(junky, tmp_path):
    path = write_video(tmp_path / "v.mp4", junky)
    found = kfds.select(path, method="uniform", frames=50, scan_fps=2.5, skip="blank")
    assert found.frame_indices.tolist() == [10, 20, 30, 40, 60, 70]


def test_medoids_avoids_blank_frames_unasked_but_keeps_its_count(junky):
    assert set(kept(junky, None, method="medoids", frames=6)) <= set(kept(junky, "blank"))
    assert len(kept(junky, None, method="medoids", frames=70)) == 70
    assert len(kept(title(9), None, method="medoids", frames=4)) == 4


def test_a_night_scene_and_someone_before_a_backdrop_are_not_junk():
    frames = np.concatenate([scene(30, 1), scene(300, 2) // 10, scene(30, 3)])
    assert len(kept(frames, ["blank", "blurred"])) == 360
    studio = np.full((30, 48, 64, 3), 255, np.uint8)
    for step, frame in enumerate(studio):
        frame[10:40, 2 * step :][:, :6] = 0
    assert len(kept(studio, "blank")) == 30


@pytest.mark.parametrize("pixels_a_second", [15, 30, 60])
def test_a_slow_figure_is_not_blank_but_titles_that_follow_each_other_are(pixels_a_second):
    studio, cards = np.full((2, 150, 240, 320), 255, np.uint8)
    for step, (frame, card) in enumerate(zip(studio, cards, strict=True)):
        frame[70:170, 20 + int(pixels_a_second * TIMES[step]) % 260 :][:, :40] = 0
        card[40 + 60 * (step // 50) :][:30, 60:260] = 0
    assert len(kept(studio, "blank")) == 150
    with pytest.raises(kfds.KfdsError, match="blank throughout"):
        kept(cards, "blank")


@pytest.mark.parametrize("kernel", [(9, 9), (15, 1), (1, 15)])
def test_blur_is_judged_against_the_clips_own_frames(kernel):
    frames = scene(60, 1, 128, 128)
    soft = np.stack([cv2.blur(frame, kernel) for frame in frames])
    assert len(kept(soft, "blurred")) == 60
    frames[20:30] = soft[20:30]
    assert kept(frames, "blurred") == [*range(20), *range(30, 60)]


def test_repeats_are_skipped_through_a_codecs_noise(tmp_path):
    path = write_video(tmp_path / "v.mp4", busy(8).repeat(3, axis=0))
    found = kfds.select(path, method="all", skip="repeated")
    assert found.frame_indices.tolist() == list(range(0, 24, 3))
    assert found.note == "skipped 16"


@pytest.fixture(scope="module")
def root(junky, tmp_path_factory):
    root = tmp_path_factory.mktemp("junk")
    write_video(root / "a" / "junky.mp4", junky)
    write_video(root / "a" / "title.mp4", title(20))
    write_video(root / "a" / "dark.mp4", scene(20, 3) // 4)
    write_video(root / "a" / "quick.mp4", busy(20))
    return root


def test_the_summary_and_the_report_count_what_was_skipped_and_dropped(root, tmp_path):
    built = kfds.build("folder", root=root, out=tmp_path, frames=8, skip=["repeated", "blank"])
    assert "1 blank throughout" in built.summary
    assert "frames skipped" in built.summary
    assert "--skip blank repeated" in kfds.info(tmp_path).command
    (junky,) = (row for row in manifest_rows(tmp_path) if "junky" in row["source"])
    assert junky["skipped"][0] == {"start_frame": 0, "num_frames": 10, "reason": "blank"}
    assert junky["blank_keyframes"] == 0
    assert "skipped: blank" in kfds.report(tmp_path, root=root).read_text()


def test_a_replay_has_the_same_bytes_where_a_clip_was_dropped(root, tmp_path):
    built = kfds.build(root, out=tmp_path / "first", frames=8, skip="blank")
    again = kfds.build(from_manifest=built.path, root=root, out=tmp_path / "again")
    assert contents(again.path) == contents(built.path)


def test_the_papers_methods_keep_blank_frames_and_the_summary_says_so(root, tmp_path):
    built = kfds.build("folder", root=root, out=tmp_path, frames=8)
    assert "of the keyframes are blank: --skip blank" in built.summary


def test_figures_follow_their_definitions_and_narrow_a_dataset(root, tmp_path):
    data = kfds.Dataset(kfds.build("folder", root=root, out=tmp_path, frames=2).path)
    rows = {row["source"][2:-4]: row for row in data.to_arrow().to_pylist()}
    grey = busy(20) @ [0.299, 0.587, 0.114]
    assert rows["quick"]["brightness"] == pytest.approx(grey.mean(), abs=2)
    assert rows["quick"]["motion"] == pytest.approx(abs(np.diff(grey, axis=0)).mean(), rel=0.1)
    assert rows["dark"]["sharpness"] > rows["quick"]["sharpness"]
    moving = data.subset((pc.field("motion") > 6) & (pc.field("blank_keyframes") == 0))
    assert [sample["source"] for sample in moving] == ["a/quick.mp4"]
    key, place = rows["quick"]["key"], list(rows).index("quick")
    for same in [key], [place], np.arange(4) == place, moving.to_arrow():
        assert data.subset(same)[key]["key"] == data.subset(same)[0]["key"]
    assert (len(data), len(data.subset([]))) == (4, 0)
    for wrong in ["nobody"], [4], [True], pc.field("colour") > 1, "key":
        with pytest.raises(kfds.InputError):
            data.subset(wrong)


def test_a_blind_method_measures_nothing(root, tmp_path):
    kfds.build("folder", root=root, out=tmp_path, method="uniform", frames=2)
    assert {row["brightness"] for row in manifest_rows(tmp_path)} == {None}
