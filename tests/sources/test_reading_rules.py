"""The rules by which tables are read, each with the advice that its refusal gives."""

import datetime
import json
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from helpers.files import touch
from helpers.sources import facts, listed, workbook
from helpers.videos import numbered, write_frames, write_video

import kfds
from kfds.sources.finding import finder
from kfds.store.manifest import Manifest


@pytest.fixture
def read(tmp_path):
    touch(tmp_path, "a.mp4", "b.mp4", "c.mp4")

    def read(text, name="t.csv", **options):
        (tmp_path / name).write_text(text)
        return listed(tmp_path / name, None, False, **options)

    return read


def choices(read, text, name="t.csv"):
    """What each --columns that the refusal shows asks for."""
    with pytest.raises(kfds.InputError) as refusal:
        read(text, name)
    options = re.findall(r"--columns (.*)", str(refusal.value))
    return [dict(word.split("=", 1) for word in shlex.split(option)) for option in options]


def labels(listing):
    return [(clip.source, clip.class_name, *clip.splits) for clip in listing.clips]


def test_what_is_not_read_is_named(read, tmp_path):
    assert read("My clips\n\npath,label\na.mp4,x").columns[0].endswith("ignored: line 1")
    assert read("# mine\na.mp4 x").columns[0].endswith("ignored: line 1")
    text = json.dumps({"version": 2, "clips": [{"path": "a.mp4"}]})
    assert read(text, "t.json").columns[0].endswith("ignored: member version")
    book = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], one=[["path"], ["a.mp4"]])
    assert listed(book, None).columns[0].endswith("ignored: sheet notes")


def test_no_row_or_sheet_of_clips_is_taken_for_a_title(read, tmp_path):
    expected = [("a.mp4", "x", "train"), ("b.mp4", "y", "train")]
    assert labels(read("a.mp4,x\npath,label\nb.mp4,y")) == expected
    assert labels(read("a,x\npath,label\nb,y")) == expected
    sheets = {"one": [["path", "label"], ["a.mp4", "x"]], "two": [["b.mp4", "y"]]}
    assert labels(listed(workbook(tmp_path / "t.xlsx", **sheets), None)) == expected


def test_a_json_member_that_is_a_split_is_read_or_refused(read):
    clips = [{"path": "a.mp4"}, {"path": "b.mp4"}]
    with pytest.raises(kfds.InputError, match="rows from Python"):
        read(json.dumps({"videos": clips, "test": ["a.mp4"]}), "t.json")
    listing = read(json.dumps({"train": clips[:1], "test": clips[1:]}), "t.json")
    assert labels(listing) == [("a.mp4", "", "train"), ("b.mp4", "", "test")]


@pytest.mark.parametrize("other", ["target", "action_id"])
def test_two_candidates_for_the_label(read, other):
    table = f"video,action,{other}\na.mp4,pour,1\nb.mp4,stir,2\nc.mp4,pour,3"
    assert choices(read, table) == [{"label": "action"}, {"label": other}]
    assert read(table, columns={"label": "action"}).class_names == ["pour", "stir"]


def test_the_summary_names_a_column_that_could_be_the_label(read):
    table = "path,weight,Behaviour\na.mp4,3.5,rear\nb.mp4,2.1,groom\nc.mp4,4,rear"
    assert read(table).owners_notes[0].endswith("--columns label=Behaviour")
    assert read(table, columns={"label": ""}).owners_notes == []


def test_a_number_is_a_count_only_where_the_frames_bear_it_out(read, tmp_path):
    write_frames(tmp_path / "k3", 3)
    write_video(tmp_path / "k5.mp4", numbered(5))
    assert choices(read, "k3 3\nk5 5")[-1] == {"label": ""}
    assert read("k3 3\nk5 5", columns={"label": ""}).class_names == []
    assert read("k3 3 0\nk5 5 1").class_names == ["0", "1"]
    assert choices(read, "k3 0 3\nk5 1 5")[0] == {"label": "2"}


def test_ranges_that_fit_only_as_frames(read, tmp_path):
    write_video(tmp_path / "v.mp4", numbered(100))
    table = "video,t_start,t_end\nv,1,2\nv,3,100"
    from_0, from_1, seconds = (read(table, columns=choice) for choice in choices(read, table))
    assert [(clip.span.start, clip.span.end) for clip in from_0.clips] == [(1, 2), (3, 100)]
    assert [(clip.span.start, clip.span.end) for clip in from_1.clips] == [(0, 2), (2, 100)]
    assert [listing.clips[0].span.in_frames for listing in (from_1, seconds)] == [True, False]
    assert not read("video,t_start,t_end\nv,1,2\nv,3,5").clips[0].span.in_frames


def test_times_that_run_on_through_several_files(read, tmp_path):
    write_video(tmp_path / "v.mp4", numbered(100))
    table = "Media file,Total length,Start (s),Stop (s)\nv.mp4,{},2.5,3.5"
    offered = [{"total": "Total length"}, {"start": "Start (s)", "end": "Stop (s)"}]
    assert choices(read, table.format(9.0)) == offered
    assert len(read(table.format(4.0)).clips) == 1


def test_any_rectangular_list_can_be_described(read):
    text = "a.mp4  Arson  270  600  -1  -1\nb.mp4  Fall  5  30  60  80"
    assert {"label": "2"} in choices(read, text)
    listing = read(text, columns={"label": 2, "start_frame": 3, "end_frame": 4})
    assert facts(listing) == [
        ("a.mp4", "Arson", 270, 600, "train"),
        ("b.mp4", "Fall", 5, 30, "train"),
    ]
    text = "a.mp4 high jump\nb.mp4 long jump"
    assert read(text, columns=choices(read, text)[2]).class_names == ["high jump", "long jump"]
    text = "a.mp4,train\nb.mp4,test"
    assert labels(read(text, columns=choices(read, text)[0]))[1] == ("b.mp4", "", "test")


def test_placeholders_are_no_values_and_numbers_are_numbers(read):
    table = "path,label\na.mp4,{}\nb.mp4,{}\nc.mp4,{}"
    assert read(table.format("1.0", "10.0", 2)).class_names == ["1", "2", "10"]
    with pytest.raises(kfds.InputError, match="2 bad rows"):
        read(table.format("cat", "NA", "#N/A"))
    with pytest.raises(kfds.InputError, match="--classes 0 1 -1"):
        read(table.format(0, 1, -1))
    for classes, expected in ((["0", "1", "-1"], [0, 1, 2]), (["0", "1"], [0, 1])):
        assert [
            clip.label for clip in read(table.format(0, 1, -1), classes=classes).clips
        ] == expected


def test_a_workbooks_errors_merged_cells_and_clocks(tmp_path):
    touch(tmp_path, "a.mp4", "b.mp4")
    path, header = tmp_path / "t.xlsx", ["path", "start", "end", "group"]
    with pytest.raises(kfds.InputError, match="row 2: the time '#VALUE!'"):
        listed(workbook(path, one=[header, ["a.mp4", "#VALUE!", "#N/A"]]), None)
    times = [datetime.time(0, 1), datetime.time(0, 3), datetime.time(14, 3, 27)]
    with pytest.raises(kfds.InputError, match="whole minutes"):
        listed(workbook(path, one=[[*header[:3], "recorded at"], ["a.mp4", *times]]), None)
    rows = [["Rats"], header, ["a.mp4", 1, 2, "rat"], ["b.mp4", 1, 2]]
    book = openpyxl.load_workbook(workbook(path, one=rows))
    book.active.merge_cells("A1:D1")
    book.active.merge_cells("D3:D4")
    book.save(path)
    assert [clip.group for clip in listed(path, None).clips] == ["rat", "rat"]


@pytest.mark.parametrize("path", ["dog/recording_1.mp4", "test/recording_1.mp4"])
def test_a_name_is_not_found_in_the_folder_of_another_class_or_split(read, tmp_path, path):
    touch(tmp_path, path)
    table = "path,label,split\nrecording_1.mp4,cat,train\na.mp4,dog,test"
    (anywhere,) = choices(read, table)
    assert read(table, columns=anywhere).clips[0].source == path
    assert read(table.replace("recording_1.mp4", path)).clips[0].source == path


@pytest.mark.parametrize("row", ["s{0}/rgb.mp4,x", "rgb.mp4,s{0}"])
def test_finding_namesakes_takes_linear_work(read, tmp_path, monkeypatch, row):
    touch(tmp_path, *(f"videos/s{number}/rgb.mp4" for number in range(200)))
    calls, shorten = [], finder.without_suffixes
    monkeypatch.setattr(finder, "without_suffixes", lambda name: calls.append(1) or shorten(name))
    listing = read("\n".join(["path,label", *map(row.format, range(200))]))
    assert [clip.source for clip in listing.clips] == [f"videos/s{n}/rgb.mp4" for n in range(200)]
    assert len(calls) < 10 * 200


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("test", "test"),
        ("testlist01", "test"),
        ("ucf101_val_videos", "val"),
        ("strength_training", "train"),
        ("contest", "train"),
    ],
)
def test_a_name_that_is_plainly_a_splits(read, name, split):
    assert labels(read("a.mp4 x", f"{name}.txt")) == [("a.mp4", "x", split)]


@pytest.mark.parametrize("name", ["driving_test_2024.csv", "cross_validation.csv"])
def test_a_name_that_may_be_a_splits(read, name):
    it_is, it_is_not = (read("a.mp4 x", name, columns=c) for c in choices(read, "a.mp4 x", name))
    assert it_is.clips[0].splits != ("train",)
    assert it_is_not.clips[0].splits == ("train",)


def test_an_ods_workbook(tmp_path):
    def saved(span):
        cell = (
            '<table:table-cell {} office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        )
        rows = [cell.format("", "path") + cell.format("", "label")]
        rows.append(
            cell.format("", "a.mp4") + cell.format(f'table:number-rows-spanned="{span}"', "x")
        )
        table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            book.writestr("content.xml", f'<table:table table:name="one">{table}</table:table>')
        return tmp_path / "t.ods"

    touch(tmp_path, "a.mp4")
    assert labels(listed(saved(1), None)) == [("a.mp4", "x", "train")]
    with pytest.raises(kfds.InputError, match="merged rows"):
        listed(saved(2), None)


def test_remarks_and_counts_make_no_sheet_a_table(tmp_path):
    touch(tmp_path, "a.mp4", "2.mp4")
    others = {"notes": [["Camera failed in b.mp4"]], "counts": [["cat", 2]]}
    book = workbook(tmp_path / "t.xlsx", clips=[["path", "label"], ["a.mp4", "cat"]], **others)
    assert listed(book, None).columns[0].endswith("ignored: sheet notes, sheet counts")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,source,label\na,b.mp4,cat", ["cat"]),
        ("path,label,\na.mp4,cat,blurry", ["cat"]),
        ('"path" "label"\n"1" "a.mp4" "cat"\n"2" "b.mp4" "dog"', ["cat", "dog"]),
        ("a.mp4 weight training\nb.mp4 run", ["weight training", "run"]),
        ("path,label,action\na.mp4,-1,other\nb.mp4,0,cat", ["other", "cat"]),
    ],
)
def test_tables_as_tools_write_them(read, text, expected):
    listing = read(text)
    assert [clip.class_name for clip in listing.clips] == expected
    assert listing.clips[0].source == "a.mp4"
    assert listing.class_names[0] == ("run" if "run" in expected else "cat")


def test_a_column_of_flags_can_be_the_split(read):
    table = "path,is_test\na.mp4,False\nb.mp4,True"
    listing = read(table, columns=choices(read, table)[0])
    assert [clip.splits for clip in listing.clips] == [("train",), ("test",)]


@pytest.mark.parametrize("line", ["{}) {}", "{}.{}", "{}-{}", "{} = {}"])
def test_numbered_lines_of_classes(read, tmp_path, line):
    (tmp_path / "c.txt").write_text("\n".join(map(line.format, (1, 2, 3), ("cat", "dog", "fox"))))
    assert read("a.mp4 1", class_names=tmp_path / "c.txt").clips[0].class_name == "cat"


@pytest.mark.parametrize("heading", ["behaviour", "0", '"x"', "action_label", "Action"])
def test_a_line_more_than_the_labels_need_may_be_a_heading(read, tmp_path, heading):
    (tmp_path / "c.txt").write_text(f"{heading}\ncat\ndog")
    with pytest.raises(kfds.InputError, match="may be a heading or a class"):
        read("a.mp4 0\nb.mp4 1", class_names=tmp_path / "c.txt")
    assert len(read("a.mp4 0\nb.mp4 2", class_names=tmp_path / "c.txt").class_names) == 3


ROWS = [
    {"path": "a.mp4", "label": 2, "start": 0.2, "end": 0.4, "seen": 3},
    {"path": "a.mp4", "label": 10, "start": None, "end": None, "seen": 4},
]


@pytest.mark.parametrize(
    "form",
    [
        list,
        iter,
        pa.Table.from_pylist,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).assign(path=Path("a.mp4")).set_index("path"),
        lambda rows: [row | {"path": Path("a.mp4"), "seen": np.int64(row["seen"])} for row in rows],
    ],
)
def test_rows_from_python(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    write_video("a.mp4", numbered(20))
    built = Manifest(kfds.build(form(ROWS), method="all", format="none").path)
    found = [(row.label, row.start_frame, row.num_frames, row.parsed_metadata()) for row in built]
    assert found == [(0, 5, 5, {"seen": 3}), (1, 0, 20, {"seen": 4})]
    assert kfds.build(form(ROWS[:1]), out=built.folder, update=True).changes == {
        "removed": ["a.mp4"]
    }


def test_any_value_from_python_may_be_metadata(tmp_path):
    touch(tmp_path, "a.mp4")
    (clip,) = listed([{"path": "a.mp4", "group": pd.NA, "box": np.zeros(2)}], tmp_path).clips
    assert (clip.group, json.loads(clip.metadata)) == ("a.mp4", {"box": [0, 0]})


@pytest.mark.parametrize("rows", [{"path": ["a.mp4"]}, [{"path": "a.mp4"}, "b.mp4"], [3], []])
def test_what_is_no_list_of_rows_is_refused(rows):
    with pytest.raises(kfds.InputError):
        kfds.build(rows)
