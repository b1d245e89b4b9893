"""Annotations as they are distributed: formats, lists, several tables, and the table recipes."""

import csv
import datetime
import json
import shutil
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_frame_folders import write_frames
from test_recipes import listed, touch
from test_tables import harmless, mangled, refusal_allowed
from videos import number_on, numbered, write_video

import kfds
from kfds.options.building import Settings
from kfds.sources.catalog import list_clips
from kfds.sources.fetching.gather import Access
from kfds.sources.recipe import load_recipe
from kfds.sources.tables.class_names import read_class_names
from kfds.store.manifest import Manifest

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


def facts(listing):
    return [(c.source, c.class_name, c.span.start, c.span.end, *c.splits) for c in listing.clips]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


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
    assert [own[::4] for own in facts(listed(book, root))] == [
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
        ({"t.json": '[{"video": "a", "labels": ["x", "y"]}]'}, "this is a list"),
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
    assert [own[-1] for own in facts(listed([train, test], root))] == ["train", "train", "test"]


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


def test_kinetics_files_are_whole_clips_and_absent_ones_are_counted(tmp_path, cli):
    ids = ["-a_bcdefghi", "replacedvid", "bareidvideo", "notinthecop", "untrimmedvi"]
    rows = [f'"riding a bike",{name},417,427,val,0' for name in ids]
    touch(tmp_path, "k/annotations/val.csv", "k/val/replacedvid_000417_000427.mp4")
    header = "label,youtube_id,time_start,time_end,split,is_cc"
    (tmp_path / "k/annotations/val.csv").write_text("\n".join([header, *rows]))
    for name in (
        "val/-a_bcdefghi_000417_000427",
        "replacement/replacedvid_000417_000427",
        "bareidvideo",
    ):
        write_video(tmp_path / f"k/{name}.mp4", numbered(9))
    write_video(tmp_path / "k/untrimmedvi.mp4", numbered(40), fps=1)
    ran = cli("build", "kinetics400", "--root", "k", "--method", "all", "--out", "o")
    assert ran.status == 3 and "untrimmedvi.mp4: it lasts over 30 s" in ran.err
    assert "1 clip absent" in ran.out and "train.csv was not found" in ran.out
    samples = list(kfds.Dataset("o", "val"))
    assert [[*map(number_on, sample["frames"])] for sample in samples] == [[*range(9)]] * 3
    assert {row.group for row in Manifest("o")} == set(ids[:3])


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
        own = again.pop(f"frames/{row.key}")
        assert (own.label, own.class_name, own.num_frames) == (row.label, row.class_name, 3)
        if how == "lists":
            assert own.splits == row.splits[:1]
        else:
            assert (own.splits, own.group, own.metadata) == (row.splits, row.group, row.metadata)
    assert not again


def test_the_real_annotation_files_give_the_published_counts(real, tmp_path):
    folder = real / "annotations"

    def table(name):
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    def lines(name):
        return (folder / name).read_text().splitlines()

    def counted(recipe, present, count, **options):
        own = tmp_path / present.replace("/", "-")
        touch(own, present)
        given = load_recipe(recipe, **options), Access(str(own), partial=True)
        listing, origin = list_clips(*given, Settings(method="all", budget={}))
        assert (len(listing.clips), origin.absent_clips) == (1, count - 1)
        return listing

    kinetics = [folder / f"kinetics-400_{split}.csv" for split in ("val", "test")]
    listing = counted(kinetics, "0wR5jVB-WPk_000417_000427.mp4", 19_906 + 38_685)
    assert listing.class_names == lines("kinetics-400_classes.txt")
    names = folder / "ssv2_classes.txt"
    listing = counted(folder / "ssv2_excerpt.json", "129121.webm", 860, class_names=names)
    assert listing.class_names == lines(names) and listing.clips[0].label == 0
    names = folder / "jester-v1-labels.csv"
    listing = counted(folder / "jester-v1-validation.csv", "9223/1.jpg", 14_787, class_names=names)
    assert facts(listing) == [("9223", "Thumb Up", 0, None, "val")]
    assert listing.class_names == lines(names)
    epic = table("EPIC_100_validation.csv")
    touch(tmp_path / "epic", *{f"P/videos/{row['video_id']}.MP4" for row in epic})
    shutil.copy(folder / "EPIC_100_validation.csv", tmp_path / "epic")
    listing = listed("epic100", tmp_path / "epic", False)
    assert [clip.label for clip in listing.clips] == [int(row["verb_class"]) for row in epic]
    assert listing.class_names == [row["key"] for row in table("EPIC_100_verb_classes.csv")]
    assert len(epic) == 9668 and facts(listing)[1][1:] == ("put", 1.56, 2.45, "val")
    course = sorted((folder / "course").iterdir())
    touch(tmp_path / "ucf", *(row["video_path"] for own in course for row in table(own)))
    listing = listed(course, tmp_path / "ucf", False)
    assert Counter(c.splits[0] for c in listing.clips) == {"train": 500, "val": 120, "test": 120}
    assert listing.class_names[3:5] == ["JumpingJack", "JumpRope"]
    lists = sorted((real / "hd").glob("*_video.txt"))
    listing = listed(lists, None, class_names=real / "hd" / "label_map_k2.txt")
    assert len(listing.clips) == 11
    assert all(clip.class_name.replace(" ", "_") in clip.source for clip in listing.clips)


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


EPIC = "narration_id,participant_id,video_id,start_timestamp,stop_timestamp,verb_class"


def test_epic_builds_a_repeated_action_once(tmp_path):
    touch(tmp_path, "P22/videos/P22_12.MP4")
    rows = [f"{number},P22,P22_12,00:01:07.09,00:01:13.09,19" for number in (24, 25)]
    (tmp_path / "EPIC_100_train.csv").write_text("\n".join([EPIC, *rows]))
    listing = listed("epic100", tmp_path)
    assert facts(listing) == [("P22/videos/P22_12.MP4", "peel", 67.09, 73.09, "train")]
    assert "1 row left out for repeating another" in listing.notes
    (tmp_path / "EPIC_100_validation.csv").write_text("\n".join([EPIC, rows[0]]))
    with pytest.raises(kfds.InputError, match="the same clip"):
        listed("epic100", tmp_path)


def test_epics_frames_are_cut_at_the_rate_of_their_download(tmp_path):
    for video in ("P01_11", "P01_101"):
        write_frames(tmp_path / "in/P01/rgb_frames" / video, 40, "frame_{:010}.jpg")
    rows = [f"0,P01,{video},00:00:00.50,00:00:00.60,0" for video in ("P01_11", "P01_101")]
    (tmp_path / "in/EPIC_100_train.csv").write_text("\n".join([EPIC, *rows]))

    def starts(**options):
        options |= {"root": tmp_path / "in", "out": tmp_path / "o", "overwrite": True}
        built = kfds.Dataset(kfds.build("epic100", method="all", **options).path)
        return {Path(s["source"]).name: number_on(s["frames"][0]) for s in built}

    assert starts() == {"P01_11": 30, "P01_101": 25}
    assert starts(source_fps=30) == {"P01_11": 15, "P01_101": 15}
    with pytest.raises(kfds.InputError, match="has 50 images a second, not 60"):
        starts(source_fps=60)


@pytest.mark.parametrize(
    ("recipe", "whole", "others"),
    [("kinetics600", "{}.txt", "{}.csv"), ("kinetics700", "{}.csv", "deepmind/k700_2020/{}.csv")],
)
def test_kinetics_builds_as_its_host_lays_it_out(tmp_path, recipe, whole, others):
    header = "label,youtube_id,time_start,time_end,split"
    for split in ("train", "val"):
        touch(tmp_path, f"{split}/abseiling/{split}id_000000_000010.mp4")
        for name, rows in ((whole, f"\nabseiling,{split}id,0,10,{split}"), (others, "")):
            touch(tmp_path / "annotations", name.format(split))
            (tmp_path / "annotations" / name.format(split)).write_text(header + rows)
    found = [(clip.class_name, *clip.splits) for clip in listed(recipe, tmp_path).clips]
    assert found == [("abseiling", "train"), ("abseiling", "val")]


def test_something_somethings_test_clips_get_their_answers(tmp_path):
    touch(tmp_path, "1.webm", "3.webm")
    record = {"id": "1", "label": "holding a cup", "template": "Holding [something], still"}
    (tmp_path / "train.json").write_text(json.dumps([record]))
    (tmp_path / "test.json").write_text('[{"id": "3"}]')
    (tmp_path / "test-answers.csv").write_text("3;Holding something, still\n")
    found = [(clip.label, *clip.splits) for clip in listed("ssv2", tmp_path).clips]
    assert found == [(0, "train"), (0, "test")]


def test_videos_that_nothing_lists_are_counted(tmp_path):
    touch(tmp_path, "a/v_Archery_g01_c01.avi", "a/v_Archery_g01_c01.mp4", "a/2.mp4", "b/3.mp4")
    (tmp_path / "t.csv").write_text("path,label\na/v_Archery_g01_c01.avi,x")
    note = "2 videos not listed, and so left out: a/2.mp4, b/3.mp4"
    assert listed(tmp_path / "t.csv", tmp_path).owners_notes == [note]
    assert listed("ucf101", tmp_path).owners_notes == [note]
    assert listed(tmp_path / "t.csv", None).unlisted == ["a/2.mp4"]
