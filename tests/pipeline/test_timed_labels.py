"""Several labels on a clip, timed labels, and the windows of recordings."""

import csv
import json
import random
import shutil
from fractions import Fraction

import numpy as np
import pytest
import webdataset
from helpers.datasets import manifest_rows, samples
from helpers.files import contents
from helpers.internals import watch_decoding
from helpers.pages import Page
from helpers.videos import number_on, numbered, write_video

import kfds

FPS = 10
WINDOWS = {"per_video": True, "clip_seconds": 1, "method": "uniform", "frames": 5}
ROWS = [
    ("a.mp4", "groom", 0.5, 2.2),
    ("a.mp4", "rear", 1.0, 1.4),
    ("a.mp4", "peck", 3.1, ""),
    ("b.mp4", "rear", 0, 3),
]


def build(folder, rows, out="o", header=("video", "label", "start", "end"), **options):
    with open(folder / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return kfds.build(folder / "t.csv", root=folder / "in", out=folder / out, **options)


@pytest.fixture
def lab(tmp_path):
    for name, frames in {"a": 53, "b": 30, "c": 20}.items():
        write_video(tmp_path / "in" / f"{name}.mp4", numbered(frames), fps=FPS)
    return tmp_path


def first_frame(sample):
    return int(sample["frame_indices"][0])


def named_labels(path):
    dataset = kfds.Dataset(path)
    return {s["key"]: sorted(dataset.class_names[n] for n in s["labels"]) for s in dataset}


def test_a_recording_is_cut_into_labelled_windows(lab):
    result = build(lab, ROWS, **WINDOWS)
    dataset = kfds.Dataset(result.path)
    names = dataset.class_names
    assert names == ["groom", "peck", "rear", "background"]
    windows = sorted((s for s in dataset if s["source"] == "a.mp4"), key=first_frame)
    assert [[names[label] for label in window["labels"]] for window in windows] == [
        ["groom"],
        ["groom", "rear"],
        ["background"],
        ["peck"],
        ["background"],
    ]
    assert windows[1]["class_name"] == "groom"
    assert windows[1]["segments"] == [
        {"start": 1.0, "end": 1.4, "label": 2},
        {"start": 1.0, "end": 2.0, "label": 0},
    ]
    assert list(map(number_on, windows[1]["frames"])) == [11, 13, 15, 17, 19]
    assert windows[1]["frame_labels"][:, 2].tolist() == [True, True, False, False, False]
    assert "short tails" in result.summary
    assert "1 video not listed" in result.summary


@pytest.mark.parametrize("seed", range(12))
def test_labels_of_windows_and_frames_are_those_of_a_plain_loop(tmp_path, seed):
    rng = random.Random(seed)
    fps, count, in_frames = rng.choice([5, 10, 25]), rng.randint(30, 70), rng.random() < 0.3
    length, stride = rng.randint(2, 12), rng.randint(1, 15)  # in frames
    write_video(tmp_path / "in" / "v.mp4", numbered(count), fps=fps)
    rows = set()
    for _ in range(rng.randint(1, 12)):  # in frames, or in quarters of them
        grain = 1 if in_frames else 4
        start = Fraction(rng.randrange(count * grain), grain)
        lasts = Fraction(rng.choice([in_frames, rng.randint(1, 20 * grain)]), grain)
        rows.add((rng.choice("abc"), start, start + lasts))
    cell = int if in_frames else lambda frames: float(frames / fps)
    bounds = {"start_frame": "from", "end_frame": "to"}
    path = build(
        tmp_path,
        [("v.mp4", label, cell(start), cell(end)) for label, start, end in sorted(rows)],
        header=("video", "label", "from", "to"),
        columns=bounds if in_frames else {"start": "from", "end": "to"},
        per_video=True,
        clip_seconds=length / fps,
        clip_stride=stride / fps,
        method="all",
        format="jpeg",
    ).path
    dataset = kfds.Dataset(path)
    names = np.array(dataset.class_names)
    windows = sorted(dataset, key=first_frame)
    assert list(map(first_frame, windows)) == list(range(0, count - length + 1, stride))
    for window in windows:
        first = first_frame(window)
        expected = set()
        for label, start, end in rows:
            shared = min(end, first + length) - max(start, first)
            if start == end and first <= start < first + length:
                expected.add(label)
            if start < end and 2 * shared >= min(length, end - start):
                expected.add(label)
        assert set(names[window["labels"]]) == (expected or {"background"})
        assert window["class_name"] in (expected or {"background"})
        for image, flags in zip(window["frames"], window["frame_labels"], strict=True):
            frame = number_on(image)
            spans = {label for label, start, end in rows if start <= frame < end}
            instants = {label for label, start, end in rows if frame <= start == end < frame + 1}
            assert set(names[flags]) == spans | instants


def test_two_rows_of_one_range_are_one_clip_like_a_list_in_json(lab):
    rows = [("a.mp4", "x", 1, 2), ("a.mp4", "y", 1, 2), ("b.mp4", "y", 1, 2)]
    from_rows = build(lab, rows).path
    clips = [
        {"video": "a.mp4", "labels": ["x", "y"], "start": 1, "end": 2},
        {"video": "b.mp4", "labels": ["y"], "start": 1, "end": 2},
    ]
    (lab / "t.json").write_text(json.dumps(clips))
    from_json = kfds.build(lab / "t.json", root=lab / "in", out=lab / "j").path
    assert sorted(named_labels(from_rows).values()) == [["x", "y"], ["y"]]
    assert named_labels(from_json) == named_labels(from_rows)


def test_overlapping_rows_are_counted_without_per_video(lab):
    assert "2 clips overlap one with another label" in build(lab, ROWS[:2] + ROWS[3:]).summary


def test_a_label_that_goes_with_the_tail_is_counted(lab):
    rows = [*ROWS, ("a.mp4", "peck", 5.1, 5.2), ("b.mp4", "peck", 70, 80)]
    summary = build(lab, rows, **WINDOWS).summary
    assert "labels in a short tail, left out: 1 (a.mp4)" in summary
    assert "labels after their video's end, left out: 1 (b.mp4)" in summary


def test_background_videos_need_their_groups(lab):
    rows, header = [(*row, row[0][0]) for row in ROWS], ("video", "label", "start", "end", "group")
    with pytest.raises(kfds.InputError, match=r"groups of c\.mp4"):
        build(lab, rows, header=header, background_videos=True, **WINDOWS)
    path = build(lab, [*rows, ("c.mp4", "", "", "", "a")], header=header, **WINDOWS).path
    found = {(s["group"], s["class_name"]) for s in kfds.Dataset(path) if s["source"] == "c.mp4"}
    assert found == {("a", "background")}


def test_videos_without_a_row_can_be_background(lab):
    result = build(lab, ROWS, background_videos=True, **WINDOWS)
    added = [s["class_name"] for s in kfds.Dataset(result.path) if s["source"] == "c.mp4"]
    assert added == ["background"] * 2
    assert "not listed" not in result.summary


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"clip_stride": 1, "clip_seconds": 2}, "--per-video"),
        ({"clip_stride": 1, "per_video": True}, "--clip-seconds"),
        ({"background_videos": True}, "--per-video"),
    ],
)
def test_options_that_need_others(lab, options, advice):
    with pytest.raises(kfds.InputError, match=advice):
        build(lab, ROWS, **options)


def test_a_recording_stays_on_one_side_and_only_training_is_thinned(tmp_path):
    for number in range(6):
        write_video(tmp_path / "in" / f"{number}.mp4", numbered(60 + number), fps=FPS)
    rows = [(f"{number}.mp4", "x", 1, 2) for number in range(6)]
    path = build(tmp_path, rows, kfold=3, ignore_looks=True, clip_stride=0.5, **WINDOWS).path
    assert len({(row["source"], *row["splits"]) for row in manifest_rows(path)}) == 6
    whole = [s["class_name"] for s in kfds.Dataset(path, split="train")]
    thin = {s["key"]: s["class_name"] for s in kfds.Dataset(path, split="train", background=0.25)}
    assert list(thin.values()).count("x") == whole.count("x")
    assert 0 < list(thin.values()).count("background") < whole.count("background") / 2
    assert {s["key"] for s in kfds.stream(path, split="train", background=0.25)} == set(thin)
    with pytest.raises(kfds.InputError, match="only the split"):
        kfds.Dataset(path, split="test", background=0.25)


def test_a_new_label_decodes_nothing(lab, monkeypatch):
    path = build(lab, ROWS, **WINDOWS).path
    before = {place: member for place, (_, member) in samples(path).items()}
    rows = [*ROWS[1:], ("a.mp4", "eat", 4, 5)]
    fresh = build(lab, rows, out="fresh", **WINDOWS).path
    decoded = watch_decoding(monkeypatch)
    build(lab, rows, update=True)
    assert decoded == []
    assert named_labels(path) == named_labels(fresh)
    assert {place: member for place, (_, member) in samples(path).items()} == before
    assert kfds.verify(path).intact


@pytest.mark.parametrize("options", [WINDOWS, {"per_video": True}, WINDOWS | {"clip_stride": 0.3}])
def test_replay_gives_the_same_shards(lab, options):
    path = build(lab, ROWS, **options).path
    again = kfds.build(from_manifest=path / "manifest.arrow", root=lab / "in", out=lab / "r").path
    assert contents(again / "shards") == contents(path / "shards")


def test_merged_labels_keep_their_names(lab):
    first = build(lab, ROWS[:3], out="first", **WINDOWS).path
    second = build(lab, [("b.mp4", "eat", 0, 1), *ROWS[3:]], out="second", **WINDOWS).path
    merged = kfds.merge([first, second], out=lab / "merged").path
    assert named_labels(merged) == named_labels(first) | named_labels(second)
    assert kfds.verify(merged).intact


def test_a_batch_pads_its_labels(lab):
    dataset = kfds.Dataset(build(lab, ROWS, per_video=True, method="uniform", ratio=0.1).path)
    a, b = sorted(dataset, key=lambda sample: sample["source"])
    batch = kfds.collate([a, b])
    assert batch["labels"].tolist() == [[0, 1, 2], [2, -1, -1]]
    assert batch["frame_labels"][1, :, 2].tolist() == [True] * 3 + [False] * 2
    assert batch["segments"] == [a["segments"], b["segments"]]


def test_stock_readers_see_the_labels(lab):
    import datasets

    path = build(lab, ROWS, format="jpeg", **WINDOWS).path
    names = "labels", "segments", "frame_labels"
    expected = {row["key"]: [row[name] for name in names] for row in manifest_rows(path)}
    shards = sorted(map(str, path.glob("shards/*.tar")))
    plain = webdataset.WebDataset(shards, shardshuffle=False)
    assert {s["__key__"]: [json.loads(s["json"])[n] for n in names] for s in plain} == expected
    loaded = datasets.load_dataset(str(path))["train"].select_columns(["__key__", "json"])
    assert {s["__key__"]: [s["json"][name] for name in names] for s in loaded} == expected


def test_an_export_has_every_label(lab):
    path = build(lab, ROWS, **WINDOWS).path
    out = kfds.export(path, out=lab / "export").path
    lines = [line.split() for line in (out / "fold1_train.txt").read_text().splitlines()]
    listed = {folder.removeprefix("frames/"): list(map(int, rest)) for folder, _, *rest in lines}
    assert listed == {row["key"]: row["labels"] for row in manifest_rows(path)}
    again = kfds.build(out / "clips.jsonl", method="all", out=lab / "again").path
    assert sorted(named_labels(again).values()) == sorted(named_labels(path).values())


def test_the_report_shows_each_label_as_text(lab):
    path = build(lab, [*ROWS, ("b.mp4", "<b>x", 1, 2)], per_video=True).path
    shutil.rmtree(lab / "in")
    page = Page(kfds.report(path).read_text())
    assert {"groom", "peck", "rear", "<b>x"} <= set(page.texts)
