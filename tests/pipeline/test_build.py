"""Whole builds: pieces, odd names and real clips."""

import re
import shutil

import cv2
import numpy as np
from helpers.datasets import manifest_rows
from helpers.videos import busy, decode_with_opencv, number_on, numbered, psnr, write_video

import kfds


def test_clip_seconds_cuts_pieces_of_one_group(tmp_path):
    write_video(tmp_path / "in" / "v.mp4", numbered(60))
    out = kfds.build(
        "folder", root=tmp_path / "in", out=tmp_path / "o", method="all", clip_seconds=1
    ).path
    pieces = [[number_on(frame) for frame in sample["frames"]] for sample in kfds.Dataset(out)]
    assert pieces == [list(range(25)), list(range(25, 50)), list(range(50, 60))]
    assert {row["group"] for row in manifest_rows(out)} == {"v.mp4"}


def test_odd_file_names_give_safe_keys(tmp_path):
    names = [
        "a.b.c.mp4",
        "日本語.mp4",
        "-#[x]*?::y.mp4",
        "x" * 200 + ".mp4",
        "caf\udce9.mp4",
        "A.MP4",
        "a.mp4",
    ]
    video = write_video(tmp_path / "v.mp4", busy(3))
    (tmp_path / "in").mkdir()
    for name in names:
        shutil.copy(video, tmp_path / "in" / name)
    result = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o [1]")
    keys = {sample["key"] for sample in kfds.Dataset(result.path)}
    assert len(keys) == len(names)
    for key in keys:
        assert re.fullmatch(r"[\w-]{17,80}", key, re.A)


def test_real_ucf101(real, cli):
    build = "build", "ucf101", "--root", real / "ucf101", "--out", "o"
    ran = cli(*build)
    assert ran.status == 2
    assert "13,049 of the 13,320" in ran.err
    assert "v_ApplyEyeMakeup_g01_c01" in ran.err
    assert (
        cli(*build, "--partial", "--method", "norm_rows", "--ratio", 0.5, "--limit", 30).status == 0
    )
    rows = manifest_rows("o")
    assert len(rows) == 30
    for row in rows:
        assert len(row["frame_indices"]) == (row["num_frames"] + 1) // 2
    for number in range(0, 30, 6):
        source = decode_with_opencv(real / "ucf101" / rows[number]["source"])
        assert len(source) == rows[number]["num_frames"]
        assert psnr(kfds.Dataset("o")[number]["frames"], source[rows[number]["frame_indices"]]) > 33
    shutil.rmtree("o")


def test_select_agrees_with_build_whatever_the_stored_size(tmp_path):
    video = write_video(tmp_path / "in" / "v.mp4", busy(12, 720, 1280))
    found = kfds.select(video, frames=5)
    assert psnr(found.frames, decode_with_opencv(video)[found.frame_indices]) > 35
    sample = kfds.Dataset(
        kfds.build("folder", root=video.parent, out=tmp_path / "o", frames=5).path
    )[0]
    assert sample["frame_indices"].tolist() == found.frame_indices.tolist()
    small = np.stack(
        [cv2.resize(f, (454, 256), interpolation=cv2.INTER_AREA) for f in found.frames]
    )
    assert psnr(sample["frames"], small) > 35
