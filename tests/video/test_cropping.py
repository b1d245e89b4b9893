"""--crop."""

import numpy as np
import pytest
from helpers.datasets import manifest_rows
from helpers.edits import scene
from helpers.files import contents
from helpers.internals import watch_decoding
from helpers.training import train
from helpers.videos import busy, everything, ffmpeg, needs_ffmpeg, psnr, write_video

import kfds


@needs_ffmpeg
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_region_is_that_part_of_the_upright_picture(tmp_path, rotation):
    plain, path = (
        write_video(tmp_path / "v.mp4", scene(3, 1)[..., [0, 0, 0]]),
        tmp_path / "turned.mp4",
    )
    ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", f"rotate={rotation}", path)
    whole, rng = everything(path).frames, np.random.default_rng(rotation)
    assert whole.shape[1] == (64 if rotation % 180 else 48)
    for x, y, width, height in rng.integers([0, 0, 8, 8], 24, (5, 4)):
        part = everything(path, crop=(x, y, width, height)).frames
        assert psnr(part, whole[:, y : y + height, x : x + width]) > 40


def test_methods_see_only_the_region(tmp_path):
    frames = np.stack([busy(1)[0]] * 30).repeat(2, axis=2)
    frames[10:, :, :64], frames[20:, :, 64:] = busy(1, seed=1)[0], busy(1, seed=2)[0]
    path = write_video(tmp_path / "v.mp4", frames)
    for crop, changes in ("0,0,64,48", 10), ("64,0,64,48", 20):
        assert kfds.select(path, threshold=200, crop=crop).frame_indices.tolist() == [0, changes]


@pytest.mark.parametrize("suffix", ["mp4", "avi"])
@pytest.mark.parametrize("bars", [(16, 0), (0, 16), (16, 16), (0, 0)])
def test_auto_removes_bars_whatever_the_first_frames_show(tmp_path, suffix, bars):
    frames = busy(70) // 2 + 60
    frames[:20] = 0
    barred = np.pad(frames, [(0, 0), *((bar, bar) for bar in bars), (0, 0)])
    found = everything(write_video(tmp_path / f"v.{suffix}", barred), crop="auto").frames
    assert psnr(found[20:], frames[20:]) > 30


def test_auto_leaves_a_dark_sky_and_a_black_video(tmp_path):
    night = scene(9, 1)
    night[:, :20] = 0
    for name, frames in ("night", night), ("black", 0 * night):
        path = write_video(tmp_path / f"{name}.mp4", frames)
        assert everything(path, crop="auto").frames.shape == night.shape


@pytest.mark.parametrize("crop", ["1,2,3", "0,0,0,9", "-1,0,9,9", "64:48:0:0", "0.5,0,.5,1", 7])
def test_a_wrong_crop_is_refused(videos, crop):
    with pytest.raises(kfds.InputError, match="must be auto, or X,Y,W,H"):
        kfds.select(next(videos.rglob("*.mp4")), crop=crop)


def test_a_region_outside_the_picture_names_its_size(videos):
    with pytest.raises(kfds.InputError, match="outside its 64×48 pixels"):
        kfds.select(next(videos.rglob("*.mp4")), crop="40,0,30,9")


@pytest.fixture
def cages(tmp_path):
    """Two in one video, with a row each."""
    frames = np.concatenate([busy(12, seed=1), busy(12, seed=2)], axis=2)
    write_video(tmp_path / "in" / "v.mp4", frames)
    rows = [{"path": "v.mp4", "label": f"mouse{x}", "box": f"{x},0,64,48"} for x in (0, 64)]
    return rows, {"root": tmp_path / "in", "out": tmp_path / "o"}


@pytest.mark.parametrize("method", ["uniform", "motion"])
def test_rows_have_their_own_regions_in_a_build_and_its_replay(cages, tmp_path, method):
    rows, places = cages
    built = kfds.build(rows, columns={"crop": "box"}, method=method, frames=3, **places)
    for seed, sample in enumerate(kfds.Dataset(built.path), 1):
        assert psnr(sample["frames"], busy(12, seed=seed)[sample["frame_indices"]]) > 25
    again = kfds.build(from_manifest=built.path, root=places["root"], out=tmp_path / "r")
    assert contents(again.path) == contents(built.path)
    assert "crop 64,0,64,48" in kfds.report(built.path, root=places["root"]).read_text()
    with pytest.raises(kfds.InputError, match="pass --crop"):
        kfds.select(places["root"] / "v.mp4", like=built.path)


def test_an_edited_region_is_decoded_again(cages, monkeypatch):
    rows, places = cages
    kfds.build(rows, columns={"crop": "box"}, **places)
    decoded = watch_decoding(monkeypatch)
    assert "up to date" in kfds.build(rows, update=True, **places).summary
    edited = [row | {"box": row["box"].replace("48", "32")} for row in rows]
    assert kfds.build(edited, update=True, **places).changes.keys() == {"changed", "other metadata"}
    assert decoded == ["v.mp4"]
    found = {row["class_name"]: row["crop"] for row in manifest_rows(places["out"])}
    assert found == {"mouse0": [0, 0, 64, 32], "mouse64": [64, 0, 64, 32]}
    with pytest.raises(kfds.InputError, match="record 1: the crop must be"):
        kfds.build([rows[0] | {"box": "left"}], update=True, **places)


def test_predict_uses_the_runs_region(videos, tiny, tmp_path):
    built = kfds.build("folder", root=videos, out=tmp_path / "o", crop="32,0,32,48", frames=2)
    run, frames = train(built.path, tmp_path / "run", **tiny), busy(9)
    lossless = {"options": {"crf": "0"}}
    plain = write_video(tmp_path / "plain.mp4", frames, **lossless)
    frames[:, :, :24] = (255, 0, 0)
    painted = write_video(tmp_path / "painted.mp4", frames, **lossless)
    first, second = kfds.predict(run.path, [plain, painted])
    assert first.probabilities == second.probabilities
    assert kfds.predict(run.path, painted, crop="0,0,32,48")[0].probabilities != first.probabilities
