"""The build and its format, checked with stock readers."""

import hashlib
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import simplejpeg
from conftest import contents, decoded_here
from videos import busy, decode_with_opencv, number_on, numbered, psnr, write_video

import kfds
from kfds.pipeline.worker import descriptor_buffer, scan
from kfds.selection.registry import METHODS


def manifest_rows(folder):
    return pa.ipc.open_file(Path(folder) / "manifest.arrow").read_all().to_pylist()


def test_stored_frames_are_the_named_frames_in_the_right_colours(dataset, videos):
    rows = {row["key"]: row for row in manifest_rows(dataset)}
    for sample in kfds.Dataset(dataset):
        row = rows[sample["key"]]
        source = decode_with_opencv(videos / row["source"])
        assert (row["num_frames"], len(sample["frames"])) == (len(source), (len(source) + 1) // 2)
        assert psnr(sample["frames"], source[row["frame_indices"]]) > 28
        assert row["timestamps"] == [index / 25 for index in row["frame_indices"]]
        assert (
            row["source_sha256"]
            == hashlib.sha256((videos / row["source"]).read_bytes()).hexdigest()
        )


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_black_white_and_primaries_keep_their_levels(tmp_path, format):
    colours = np.uint8(
        [[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0], [0, 0, 255], [40, 90, 200]]
    )
    write_video(tmp_path / "in" / "v.avi", [np.full((32, 32, 3), colour) for colour in colours])
    built = kfds.build(
        "folder", root=tmp_path / "in", out=tmp_path / "o", method="all", format=format
    )
    assert np.abs(kfds.Dataset(built.path)[0]["frames"][:, 16, 16].astype(int) - colours).max() <= 5


def test_shards_are_plain_tars_that_the_manifest_points_into(dataset, videos):
    schema = pa.ipc.open_file(dataset / "manifest.arrow").schema
    header, rows = json.loads(schema.metadata[b"kfds"]), manifest_rows(dataset)
    assert header["format_version"] == 1 and header["class_names"] == ["a", "b", "c"]
    for shard in header["shards"]:
        data = (dataset / shard["path"]).read_bytes()
        assert (len(data), hashlib.sha256(data).hexdigest()) == (shard["size"], shard["sha256"])
        own = [row for row in rows if row["shard"] == shard["path"]]
        assert len({tuple(row["splits"]) for row in own}) == 1 and len(own) <= 4
        with tarfile.open(dataset / shard["path"]) as tar:
            members = tar.getmembers()
        names = [f"{row['key']}.{end}" for row in own for end in ("cls", "json", "mp4")]
        assert [member.name for member in members] == names
        assert {(m.mtime, m.uid, m.uname) for m in members} == {(0, 0, "")}
        assert [(m.offset_data, m.size) for m in members[2::3]] == [
            (r["offset"], r["size"]) for r in own
        ]
    assert not any(str(videos).encode() in data for data in contents(dataset).values() if data)


@pytest.mark.parametrize("format", ["mp4", "jpeg"])
def test_stock_readers_return_every_frame_also_after_a_rebuild(tmp_path, format):
    import datasets
    import webdataset

    def from_webdataset(sample):
        if format == "jpeg":
            return [simplejpeg.decode_jpeg(jpeg) for jpeg in sample["frames.mp"]]
        return pytest.importorskip("decord").VideoReader(io.BytesIO(sample["mp4"]))[:].asnumpy()

    def from_datasets(sample):
        return sample["frames.mp"] if format == "jpeg" else sample["mp4"][:].permute(0, 2, 3, 1)

    out = tmp_path / "out"
    for counts in ([3, 3, 3, 3, 3, 40], [5, 2, 2, 2, 2, 70]):
        lines = ["path,label,caption"]
        for number, count in enumerate(counts):
            write_video(tmp_path / f"{number}.mp4", numbered(count))
            lines.append(f"{number}.mp4,{['007', 'no'][number % 2]},00{number}")
        (tmp_path / "t.csv").write_text("\n".join(lines))
        kfds.build(tmp_path / "t.csv", out=out, method="all", format=format, overwrite=True)
        shards = sorted(map(str, out.glob("shards/*.tar")))
        stock = webdataset.WebDataset(shards, shardshuffle=False).decode()
        assert sorted(list(map(number_on, from_webdataset(s))) for s in stock) == sorted(
            list(range(count)) for count in counts
        )
        for streaming in (False, True):
            loaded = datasets.load_dataset(str(out), streaming=streaming)["train"]
            assert loaded.features["cls"].names == ["007", "no"]
            samples = sorted(loaded, key=lambda sample: sample["json"]["source"])
            for number, (sample, count) in enumerate(zip(samples, counts, strict=True)):
                assert [number_on(np.asarray(image)) for image in from_datasets(sample)] == list(
                    range(count)
                )
                assert sample["json"]["metadata"] == {"caption": f"00{number}"}


@pytest.mark.parametrize("format", ["jpeg", "mp4", "none"])
def test_one_worker_and_two_give_the_same_bytes(videos, tmp_path, format):
    for workers in (1, 2):
        kfds.build(
            "folder", root=videos, out=tmp_path / str(workers), workers=workers, format=format
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert (tmp_path / "1" / "shards").exists() == (format != "none")


@pytest.mark.parametrize("method", ["norm_rows", "action_template", "medoids", "optical_flow"])
def test_a_clip_too_large_to_hold_gives_the_same_samples(tmp_path, monkeypatch, method):
    video = str(write_video(tmp_path / "v.mp4", busy(60)))
    spans = (0, 40, True), (30, 60, True), (35, 37, True)

    def samples():
        return decoded_here(video, *spans, method=method, budget={"frames": 9})[0]

    held = samples()
    monkeypatch.setattr(scan, "HOLD_BYTES", 50_000)
    monkeypatch.setattr(descriptor_buffer, "MEMORY_BYTES", 100)
    assert samples() == held and len(held) == 3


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
    assert allowed in ran.err and not list(tmp_path.iterdir())


def test_the_default_folder_summary_and_recorded_command(cli, videos, tmp_path):
    ran = cli(
        "build", "folder", "--root", videos, "--size", "native", "--classes", "c,a", "--limit", 5
    )
    assert ran.status == 0 and "100%" in ran.err
    assert re.search(
        r"clips +5 in 2 classes.*frames kept.*times the source's.*failures +0", ran.out, re.S
    )
    assert kfds.Dataset("folder-norm_rows-0.5").class_names == ["c", "a"]
    command = re.search("command +kfds (.*)", cli("info", "folder-norm_rows-0.5").out)[1]
    assert cli(*shlex.split(command), "--root", videos, "--out", "again").status == 0
    assert contents(tmp_path / "again") == contents(tmp_path / "folder-norm_rows-0.5")


def test_list_shows_every_method_and_recipe(cli):
    out = cli("list").out
    assert all(f"\n{name}: " in out for name in METHODS) and "alternative_high=0.95" in out
    assert all(name in out for name in ("ucf101", "ucf11", "hmdb51", "kth", "mmac", "demo"))


def test_help_and_build_import_nothing_heavy(videos, tmp_path):
    script = (
        "import sys, kfds.cli\nkfds.cli.make_parser().format_help()\n"
        "assert 'numpy' not in sys.modules\n"
        f"kfds.build('folder', root={str(videos)!r}, out={str(tmp_path / 'o')!r})\n"
        "assert not {'torch', 'webdataset', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_dry_run_estimates_and_writes_nothing(cli, videos, dataset, tmp_path):
    ran = cli("build", "folder", "--root", videos, "--dry-run")
    assert "9 train, 3 test" in ran.out and not list(tmp_path.iterdir())
    size = 1000 * float(re.search(r"estimated size +([\d.]+) kB", ran.out)[1])
    assert size == pytest.approx(
        sum(len(data or b"") for data in contents(dataset).values()), rel=0.2
    )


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
    assert len(keys) == len(names) and all(re.fullmatch(r"[\w-]{17,80}", key, re.A) for key in keys)


def test_real_ucf101(real, cli):
    build = "build", "ucf101", "--root", real / "ucf101", "--out", "o"
    ran = cli(*build)
    assert (
        ran.status == 2
        and "13,049 of the 13,320" in ran.err
        and "v_ApplyEyeMakeup_g01_c01" in ran.err
    )
    assert (
        cli(*build, "--partial", "--method", "norm_rows", "--ratio", 0.5, "--limit", 30).status == 0
    )
    rows = manifest_rows("o")
    assert len(rows) == 30
    assert all(len(row["frame_indices"]) == (row["num_frames"] + 1) // 2 for row in rows)
    for number in range(0, 30, 6):
        source = decode_with_opencv(real / "ucf101" / rows[number]["source"])
        assert len(source) == rows[number]["num_frames"]
        assert psnr(kfds.Dataset("o")[number]["frames"], source[rows[number]["frame_indices"]]) > 33
    shutil.rmtree("o")
