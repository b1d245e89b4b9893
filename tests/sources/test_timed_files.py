"""The forms in which timed labels come, made up and real."""

import csv
import json
from collections import Counter

import pytest
from helpers.datasets import manifest_rows
from helpers.files import touch
from helpers.videos import numbered, write_video

import kfds
from kfds.options.building import Settings
from kfds.sources.catalog import list_clips
from kfds.sources.fetching.gather import Access
from kfds.sources.recipe import load_recipe


def timed(tables, root, columns=None, class_names=None, **settings):
    """By source: its labels, each with its start and end."""
    recipe = load_recipe(tables, columns, class_names, None)
    settings = Settings(method="all", budget={}, per_video=True, **settings)
    listing = list_clips(recipe, Access(str(root), False), settings)[0]
    return {
        clip.footage.source: sorted(
            (segment.class_name, segment.span.start, segment.span.end)
            for segment in clip.annotation.segments
        )
        for clip in listing.clips
    }


@pytest.fixture
def read(tmp_path):
    write_video(tmp_path / "a.mp4", numbered(50), fps=10)

    def read(text, name="t.csv", **options):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return timed(tmp_path / name, tmp_path, **options)["a.mp4"]

    return read


MARKED = [{"segment": ["1", "2.5"], "label": "x"}, {"segment": [2, 3], "label": "y"}]


@pytest.mark.parametrize(
    "document",
    [
        {"version": "1", "database": {"a": {"subset": "training", "annotations": MARKED}}},
        {"a": {"duration": 5, "annotations": MARKED}},
        {"a": {"timestamps": [[1, 2.5], [2, 3]], "labels": ["x", "y"]}},
        [{"video": "a.mp4", "events": MARKED}],
    ],
)
def test_nested_json(read, document):
    assert read(document, "t.json") == [("x", 1, 2.5), ("y", 2, 3)]


def test_a_row_for_each_frame(read):
    table = "video,frame,label\na,0,x\na,1,x\na,2,y\na,4,y"
    assert read(table) == [("x", 0, 2), ("y", 2, 3), ("y", 4, 5)]
    from_one = table.replace("a,0,x\n", "")
    with pytest.raises(kfds.InputError, match=r"start_frame=\{frame\}-1"):
        read(from_one)
    assert read(from_one, columns={"start_frame": "{frame}-1"})[0] == ("x", 0, 1)


def test_a_line_for_each_frame(read):
    assert read("x\n" * 20 + "y\n" * 30, "a.txt") == [("x", 0, 20), ("y", 20, 50)]
    slower = "x\n" * 10 + "y\n" * 15
    with pytest.raises(kfds.InputError, match="--label-fps 5"):
        read(slower, "a.txt")
    assert read(slower, "a.txt", label_fps=5) == [("x", 0, 2), ("y", 2, 5)]


def test_an_empty_label(read):
    with pytest.raises(kfds.InputError, match="line 3: the label is empty"):
        read("video,start,end,label\na,1,2,x\na,3,4,")
    assert read("video,frame,label\na,0,x\na,1,\na,2,x") == [("x", 0, 1), ("x", 2, 3)]


def test_instants(read):
    assert read("video,time,label\na,1.5,x\na,2,x") == [("x", 1.5, 1.5), ("x", 2, 2)]


@pytest.mark.parametrize("bound", [None, "n/a", float("nan")])
def test_a_spoilt_bound_does_not_label_the_whole_video(read, bound):
    with pytest.raises(kfds.InputError, match="record 1: the time"):
        read({"a": {"annotations": [{"segment": [bound, 2], "label": "x"}]}}, "t.json")


@pytest.mark.parametrize("column", ["time", "frame"])
def test_an_instant_needs_its_time(read, column):
    with pytest.raises(kfds.InputError, match="line 3: its time is empty"):
        read(f"video,{column},label\na,0,x\na,,y")


def test_timecodes(read):
    table = "video,start,end,label\na,00:00:01:05,{},x"
    assert read(table.format("00:00:02:09")) == [("x", 1.5, 2.9)]
    with pytest.raises(kfds.InputError, match="more frames than 10 a second"):
        read(table.format("00:00:02:10"))
    # Drop-frame timecode skips two numbers a minute, so this is frame 1,800.
    [(_, _, end)] = read(table.format("00:01:00;02"), label_fps=30000 / 1001)
    assert end == pytest.approx(1800 * 1001 / 30000)


def test_times_that_run_on_are_given_to_their_files(tmp_path):
    write_video(tmp_path / "a.mp4", numbered(50), fps=10)
    write_video(tmp_path / "b.mp4", numbered(30), fps=10)
    lines = [
        "Observation id,Media file,Total length,Behavior,Start (s),Stop (s)",
        "o,b.mp4,8,peck,7,7",
        "o,a.mp4,8,groom,4,6",
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert timed(tmp_path / "t.csv", tmp_path) == {
        "a.mp4": [("groom", 4, 5)],
        "b.mp4": [("groom", 0, 1), ("peck", 2, 2)],
    }
    (tmp_path / "t.csv").write_text("\n".join(lines[:2]))
    with pytest.raises(kfds.InputError, match="Each of its videos must be here"):
        timed(tmp_path / "t.csv", tmp_path)


def test_a_video_cannot_be_in_two_splits(read):
    with pytest.raises(kfds.InputError, match="another split"):
        read("video,start,end,label,split\na,0,1,x,train\na,2,3,x,test")


def records(path, **dialect):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, **dialect))


def test_real_thumos14(real, tmp_path):
    table = real / "timed/thumos14/gt.json"
    videos = json.loads(table.read_text())["database"]
    touch(tmp_path, *(f"{name}.mp4" for name in videos))
    (tmp_path / "gt.json").symlink_to(table)
    found = timed("thumos14", tmp_path)
    assert found == {
        f"{name}.mp4": sorted({(a["label"], *map(float, a["segment"])) for a in v["annotations"]})
        for name, v in videos.items()
    }
    assert len(found) == 410
    assert sum(map(len, found.values())) == 6318


def test_real_activitynet(real, tmp_path):
    write_video(tmp_path / "v_test1.mp4", numbered(30), fps=30)
    write_video(tmp_path / "v_test2.mp4", numbered(60), fps=30)
    (tmp_path / "action_test_anno.json").symlink_to(
        real / "timed/activitynet/action_test_anno.json"
    )
    rows = manifest_rows(kfds.build("activitynet", root=tmp_path, out=tmp_path / "o").path)
    assert sorted(row["class_name"] for row in rows) == ["Drinking beer", "Rock climbing"]


def test_real_charades(real, tmp_path):
    table = real / "timed/charades/Charades_v1_test_200.csv"
    touch(tmp_path, *(f"{row['id']}.mp4" for row in records(table)))
    (tmp_path / table.name).symlink_to(table)
    counts = list(map(len, timed("charades", tmp_path).values()))
    assert len(counts) == 199
    assert counts.count(0) == 8
    assert sum(counts) == 1834


def test_real_breakfast(real, tmp_path):
    tables = sorted(real.glob("timed/breakfast/groundTruth/*.txt"))
    touch(tmp_path, *(f"{table.stem}.avi" for table in tables))
    found = timed(tables, tmp_path, class_names=real / "timed/breakfast/mapping_bf.txt")
    for table in tables:
        runs = sorted(found[f"{table.stem}.avi"], key=lambda run: run[1])
        by_frame = [label for label, start, end in runs for _ in range(start, end)]
        assert by_frame == table.read_text().split()
    assert len(found) == 3


def test_real_falls(real, tmp_path):
    tables = sorted(real.glob("timed/urfd/*.csv"))
    rows = [row for table in tables for row in records(table)]
    touch(tmp_path, *{f"{row['name']}-cam0.mp4" for row in rows})
    columns = {"path": "{name}-cam0", "start_frame": "{frame}-1"}
    found = timed(tables, tmp_path, columns, classes=["-1", "0", "1"])
    frames = Counter()
    for label, start, end in (run for runs in found.values() for run in runs):
        frames[label] += end - start
    assert frames == Counter(row["label"] for row in rows)
    assert len(found) == 70


def test_real_swings(real, tmp_path):
    table = real / "timed/golfdb/events.csv"
    touch(tmp_path, *{row["video"] for row in records(table)})
    found = timed(table, tmp_path, {"label": "event", "group": "player", "start_frame": "frame"})
    assert list(map(len, found.values())) == [8] * 72


def test_real_boris(real, tmp_path):
    for seconds in (180, 360):
        write_video(tmp_path / f"video_test_25fps_{seconds}s.mp4", numbered(seconds), fps=1)
    found = timed(real / "timed/boris/aggregated_1.tsv", tmp_path)
    assert sum(map(len, found.values())) == 18
    assert ("s", 86.165, 96.69) in found["video_test_25fps_360s.mp4"]
    columns = {"path": 3, "label": 10, "start": 14, "end": 15, "group": 1, "total": 4}
    without_header = timed(real / "timed/boris/aggregated_3.tsv", tmp_path, columns)
    assert sum(map(len, without_header.values())) == 10
