"""Annotations as they are distributed: formats, lists and several tables."""

import datetime
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers.files import touch
from helpers.sources import facts, harmless, listed, mangled, refusal_allowed, workbook
from hypothesis import given, settings
from hypothesis import strategies as st

import kfds
from kfds.sources.tables.class_names import read_class_names

RECORDS = [
    {"video": "a", "action": "run", "start_time": 1.5, "end_time": 62, "subset": "train"},
    {"video": "b", "action": "sit", "start_time": None, "end_time": None, "subset": "test"},
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("annotated")
    touch(root, "v/a.mp4", "v/b.webm", "v/my, clip;1.avi")
    touch(root, *(f"f/7/{n}.jpg" for n in range(30)), *(f"f/take 2/{n}.jpg" for n in range(12)))
    return root


WRITERS = {
    "t.json": lambda path: path.write_text(json.dumps(RECORDS, indent=1)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"version": [1], "clips": RECORDS})),
    "t.jsonl": lambda path: path.write_text("\r\n\r\n".join(map(json.dumps, RECORDS)), "utf-8-sig"),
    "lines.json": lambda path: path.write_text("\n".join(map(json.dumps, RECORDS))),
    "t.parquet": lambda path: pq.write_table(pa.Table.from_pylist(RECORDS), path),
    "t.xlsx": lambda path: workbook(
        path,
        notes=[["Read me first"]],
        clips=[
            ["My clips"],
            [],
            [None, *RECORDS[0]],
            [None, "a", "run", 1.5, datetime.time(0, 1, 2), "train"],
            [None, *RECORDS[1].values()],
        ],
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_clips(root, name):
    WRITERS[name](root / name)
    assert facts(listed(root / name, root, False)) == [
        ("v/a.mp4", "run", 1.5, 62, "train"),
        ("v/b.webm", "sit", 0, None, "test"),
    ]


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=20)
@given(data=st.data())
def test_a_mangled_file_gives_clips_or_a_clear_error(root, name, data):
    if not (root / f"whole-{name}").exists():
        WRITERS[name](root / f"whole-{name}")
    (root / name).write_bytes(data.draw(mangled((root / f"whole-{name}").read_bytes())))
    with refusal_allowed(True):
        assert listed(root / name, root).clips


def test_a_workbook_may_have_a_sheet_per_split_but_no_doubtful_times(root):
    book = workbook(root / "w.xlsx", Train=[["file"], ["a"]], Test=[["file"], [7.0]])
    assert [(fact.source, fact.split) for fact in facts(listed(book, root))] == [
        ("v/a.mp4", "train"),
        ("f/7", "test"),
    ]
    book = workbook(root / "w.xlsx", one=[["file", "start"], ["a", datetime.time(1, 30)]])
    with pytest.raises(kfds.InputError, match="takes 1:30 for an hour and a half"):
        listed(book, root)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.mp4 3\nmy, clip;1.avi 10", {"v/a.mp4": "3", "v/my, clip;1.avi": "10"}),
        ("v/a.mp4 high jump\nb.webm sit", {"v/a.mp4": "high jump", "v/b.webm": "sit"}),
        ("v/a.mp4\nv/b.webm", {"v/a.mp4": "", "v/b.webm": ""}),
        ("a.mp4 -1\nb.webm -1", {"v/a.mp4": "", "v/b.webm": ""}),
        ("f/7 30 0\nf/take 2 12 1", {"f/7": "0", "f/take 2": "1"}),
        ("take 2 1", {"f/take 2": "1"}),
        ("7;Thumb Up, slowly\nb;video", {"f/7": "Thumb Up, slowly", "v/b.webm": "video"}),
        ("a.mp4,run\nb.webm,sit", {"v/a.mp4": "run", "v/b.webm": "sit"}),
        ("# mine\nMy list\npath label\na.mp4\t0\nb.webm\t1", {"v/a.mp4": "0", "v/b.webm": "1"}),
    ],
)
@settings(max_examples=20)
@given(data=st.data())
def test_lists_without_a_header(root, text, expected, data):
    saved = data.draw(harmless(text.encode()))
    (root / "list.csv").write_bytes(saved)
    clips = listed(root / "list.csv", root, False).clips
    assert {c.source: c.class_name.lower() for c in clips} == {
        source: name.lower() for source, name in expected.items()
    }


def test_a_list_of_unknown_shape_is_read_by_column_numbers(root):
    (root / "l.txt").write_text("a.mp4 30 2\nb.webm 40 5")
    with pytest.raises(kfds.InputError, match=r"(?s)a\.mp4 +30 +2\n.*--columns label=3"):
        listed(root / "l.txt", root)
    assert listed(root / "l.txt", root, columns={"label": 3}).class_names == ["2", "5"]


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("c.txt", "sit down\r\n\r\nrun, fast\r\n", 0),
        ("c.csv", 'label\nsit down\n"run, fast"', 0),
        ("c.txt", "2 run, fast\n1 sit down", 1),
        ("c.csv", 'id,key,instances\n0,sit down,"[1, 2]"\n1,"run, fast",[]', 0),
        ("c.csv", "Classes\nname;id\nsit down;1\nrun, fast;2", 1),
        ("c.csv", "id;name\n0.0;sit down\n1.0;run, fast", 0),
        ("c.json", '["sit down", "run, fast"]', 0),
        ("c.json", '{"run, fast": "1", "sit down": "0"}', 0),
        ("c.json", '{"1": "sit down", "2": "run, fast"}', 1),
    ],
)
def test_class_names(root, name, text, first):
    (root / name).write_text(text)
    assert read_class_names(str(root / name)).names == {first: "sit down", first + 1: "run, fast"}
    for labels in ((first + 1, first), ("Run,_Fast", "sit [down]")):
        (root / "l.txt").write_text("a.mp4 {}\nb.webm {}".format(*labels))
        listing = listed(root / "l.txt", root, class_names=root / name)
        assert [(c.label, c.class_name) for c in listing.clips] == [
            (1, "run, fast"),
            (0, "sit down"),
        ]
    (root / "l.txt").write_text(f"a.mp4 {first + 2}")
    with pytest.raises(kfds.InputError, match=f"numbered {first} to {first + 1}"):
        listed(root / "l.txt", root, class_names=root / name)


def test_several_tables_take_their_splits_from_their_names(tmp_path):
    touch(tmp_path, "train/v/1.mp4", "val/v/1.mp4", "2.mp4")
    tables = [tmp_path / name for name in ("train/l.csv", "val/l.csv", "testlist01.txt", "x.csv")]
    for table, text in zip(tables, ("file,label\n1,a", "1.mp4,a", "2.mp4", "2.mp4"), strict=True):
        table.write_text(text)
    assert facts(listed(tables[:3], None)) == [
        ("train/v/1.mp4", "a", 0, None, "train"),
        ("val/v/1.mp4", "a", 0, None, "val"),
        ("2.mp4", "", 0, None, "test"),
    ]
    with pytest.raises(kfds.InputError, match=r"x\.csv does not"):
        listed([tables[0], tables[3]], None)
    shutil.copy(tables[2], tables[3].with_name("train.txt"))
    with pytest.raises(kfds.InputError, match=r"train\.txt, line 1: the same clip as testlist01"):
        listed([tables[2], tmp_path / "train.txt"], None)


def test_a_name_that_several_files_have_is_settled_by_its_class_or_refused(tmp_path):
    touch(tmp_path, "cat/1.mp4", "dog/1.mp4", "dog/1.avi", "dog/1/0.jpg")
    (tmp_path / "t.csv").write_text("path,label\n1.mp4,dog\n1,Cat")
    assert [c.source for c in listed(tmp_path / "t.csv", None).clips] == ["dog/1.mp4", "cat/1.mp4"]
    (tmp_path / "t.csv").write_text("path,label\n1,bird")
    with pytest.raises(kfds.InputError, match=r"1 may be cat/1\.mp4, dog/1"):
        listed(tmp_path / "t.csv", None)


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({"t.csv": "video_id,start_timestamp,stop_timestamp,label\na,0:01,0:02,x"}, ["a.mp4 0 x"]),
        ({"t.csv": "id,video,template,label\nb,a.mp4,t,x"}, ["a.mp4 0 x"]),
        (
            {"train.csv": "path,label\na.mp4,0", "test.csv": "path,label\nb.mp4,-1"},
            ["a.mp4 0 0", "b.mp4 -1 "],
        ),
        ({"t.csv": "path,label\na.mp4,1\nb.mp4,-1"}, "--classes 1 -1"),
        (
            {
                "train.csv": "path,label,action\na.mp4,0,z\nb.mp4,1,y",
                "test.csv": "path,label\n3.mp4,1",
            },
            ["a.mp4 0 z", "b.mp4 1 y", "test/dog/3.mp4 1 y"],
        ),
        ({"t.csv": "a,0,train\nb,1,test"}, "--columns label=2 split=3"),
        ({"t.csv": "path,label\n3.mp4,cat\na,dog"}, "only found as test/dog/3.mp4"),
        ({"train.txt": "3.mp4 0", "test.txt": "a.mp4 0"}, "only found as test/dog/3.mp4"),
        ({"t.json": '[{"video": "a", "labels": ["x", "y"]}]'}, ["a.mp4 0 x"]),
        (
            {"t.json": '[{"video": "a", "cut": {"start": 1, "end": 2}}]'},
            "start=cut.start end=cut.end",
        ),
    ],
)
def test_tables_that_could_be_taken_for_others(tmp_path, tables, expected):
    touch(tmp_path, "a.mp4", "b.mp4", "test/dog/3.mp4")
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    paths = [tmp_path / name for name in tables]
    if isinstance(expected, str):
        with pytest.raises(kfds.InputError, match=expected):
            listed(paths, None)
    else:
        assert [
            f"{c.source} {c.label} {c.class_name}" for c in listed(paths, None).clips
        ] == expected


def test_sheets_take_their_files_split_and_need_no_header(root):
    train = workbook(root / "train.xlsx", day1=[["a.mp4", "x"]], day2=[["b.webm", "y"]])
    test = workbook(root / "test.xlsx", one=[["file", "label"], [7, "x"]])
    assert [fact.split for fact in facts(listed([train, test], root))] == ["train", "train", "test"]


def test_frames_and_seconds_do_not_mix(root):
    (root / "t.csv").write_text("path,start,end,last\na,1,2,50")
    with pytest.raises(kfds.InputError, match="end_frame in frames and start in seconds"):
        listed(root / "t.csv", root, columns={"end_frame": "last"})


def test_templates_and_a_misspelt_column(root):
    touch(root, "x/ab_0007.mp4")
    (root / "t.csv").write_text("Who,n,verb,noun,t,len\nab,7,cut,onion,2,1.5")
    columns = {
        "path": "x/{who}_{n:04}.mp4",
        "label": "{verb} {noun}",
        "start": "t",
        "duration": "len",
    }
    assert facts(listed(root / "t.csv", root, columns=columns)) == [
        ("x/ab_0007.mp4", "cut onion", 2, 3.5, "train")
    ]
    with pytest.raises(kfds.InputError, match=r"(?s)no column verbs.*Who +n +verb"):
        listed(root / "t.csv", root, columns=columns | {"label": "verbs"})


def test_a_subject_on_both_sides_of_a_given_split_is_refused_unless_it_is_meant(tmp_path):
    touch(tmp_path, "a.mp4", "b.mp4", "c.mp4")
    tables = [tmp_path / "train.csv", tmp_path / "test.csv"]
    tables[0].write_text("path,subject\na.mp4,ann\nb.mp4,bo")
    tables[1].write_text("path,subject\nc.mp4,Ann")
    with pytest.raises(kfds.InputError, match=r"'Ann' is in train.*pass --columns group="):
        listed(tables, None)
    assert len(listed(tables, None, columns={"group": ""}).clips) == 3
    tables[1].write_text("path,subject\nc.mp4,cy")
    assert [clip.group for clip in listed(tables, None).clips] == ["ann", "bo", "cy"]


def test_videos_that_nothing_lists_are_counted(tmp_path):
    touch(tmp_path, "a/v_Archery_g01_c01.avi", "a/v_Archery_g01_c01.mp4", "a/2.mp4", "b/3.mp4")
    (tmp_path / "t.csv").write_text("path,label\na/v_Archery_g01_c01.avi,x")
    note = "2 videos not listed, and so left out: a/2.mp4, b/3.mp4"
    assert listed(tmp_path / "t.csv", tmp_path).owners_notes == [note]
    assert listed("ucf101", tmp_path).owners_notes == [note]
    assert listed(tmp_path / "t.csv", None).unlisted == ["a/2.mp4"]
