"""Export to plain files."""

import csv
import json
import os
import tracemalloc
from pathlib import Path

import cv2
import pytest
from helpers.files import contents
from helpers.videos import busy, number_on, numbered, write_video

import kfds
from kfds.store.manifest import Manifest


@pytest.mark.parametrize("how", ["clips.jsonl", "lists"])
def test_an_export_builds_again(tmp_path, videos, how):
    rows = [
        f"{path.name},{path.parent.name},{n % 6},n{n}"
        for n, path in enumerate(videos.rglob("*.mp4"))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["file,label,group,note", *rows]))
    options = {"format": "jpeg", "workers": 1}
    (names := tmp_path / "names.txt").write_text("unused\nc\nb\na")
    first = kfds.build(
        tmp_path / "t.csv",
        root=videos,
        out=tmp_path / "a",
        frames=3,
        kfold=2,
        class_names=names,
        **options,
    )
    out = kfds.export(first.path, tmp_path / "plain").path
    if how == "lists":
        options |= {"recipe": sorted(out.glob("fold1_*")), "class_names": out / "classes.txt"}
    second = kfds.build(**{"recipe": out / how} | options, out=tmp_path / "b", method="all")
    again = {row.source: row for row in Manifest(second.path)}
    for row in Manifest(first.path):
        rebuilt = again.pop(f"frames/{row.key}")
        assert (rebuilt.label, rebuilt.class_name, rebuilt.num_frames) == (
            row.label,
            row.class_name,
            3,
        )
        if how == "lists":
            assert rebuilt.splits == row.splits[:1]
        else:
            assert (rebuilt.splits, rebuilt.group, rebuilt.metadata) == (
                row.splits,
                row.group,
                row.metadata,
            )
    assert again == {}


def test_an_interrupted_export_continues(dataset, cli, tmp_path, monkeypatch):
    assert cli("export", dataset, "clean").status == 0
    written, write = [], Path.write_bytes

    def interrupted(path, data):
        written.append(path)
        if len(written) == 30:
            raise KeyboardInterrupt
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    assert "continues" in cli("export", dataset, "o").err
    assert cli("export", dataset, "o").status == 0
    assert written.count(written[0]) == 1
    assert contents(tmp_path / "o") == contents(tmp_path / "clean")


def test_export_holds_one_frame_of_an_mp4_at_a_time(tmp_path, cli, monkeypatch):
    write_video(tmp_path / "in" / "v.mp4", busy(200, 96, 128))
    kfds.build("folder", root="in", out="o", method="all", format="mp4", workers=1)
    peaks = []
    for out in ("imports", "files"):
        tracemalloc.start()
        assert cli("export", "o", out).status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 200 * 96 * 128 * 3 / 4


def test_export(counting, dataset, cli, tmp_path):
    assert cli("export", counting, "one").status == 0
    (entry,) = map(json.loads, (tmp_path / "one" / "clips.jsonl").read_text().splitlines())
    assert [number_on(cv2.imread(f"one/{path}")) for path in entry["frames"]] == entry[
        "frame_indices"
    ]
    assert cli("export", dataset, "one").status == 2
    assert cli("export", dataset, "all").status == 0
    lines = (tmp_path / "all" / "fold1_test.txt").read_text().splitlines()
    for line, sample in zip(lines, kfds.Dataset(dataset, "test"), strict=True):
        folder, count, label = line.split()
        assert (int(count), int(label)) == (len(sample["frames"]), sample["label"])
        assert sorted(os.listdir(f"all/{folder}")) == [
            f"img_{n + 1:05}.jpg" for n in range(int(count))
        ]


def test_images_lie_in_one_folder_under_their_videos_and_times(cli, tmp_path):
    for name in "a/1.mp4", "a-1.mp4", "猫.mp4":
        write_video(tmp_path / "in" / name, numbered(10))
    rows = [{"path": name, "label": "=x"} for name in ("a/1.mp4", "a-1.mp4", "猫.mp4")]
    rows += [{"path": "猫.mp4", "label": "y", "start": 0, "end": 0.2}]
    kfds.build(rows, root=tmp_path / "in", out="o", method="fps", fps=5)
    assert cli("export", "o", "flat", "--as", "images").status == 0
    with open("flat/images.csv", encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    assert sorted(path.name for path in tmp_path.glob("flat/*.jpg")) == [x["image"] for x in lines]
    assert len(lines) == 6
    for line in lines:
        assert line["image"].endswith(f"_{float(line['seconds']):010.3f}s.jpg")
        assert number_on(cv2.imread(f"flat/{line['image']}")) == int(line["frame"])
    assert [line["label"] for line in lines if line["source"] == "猫.mp4"] == ["'=x; y", "'=x"]
