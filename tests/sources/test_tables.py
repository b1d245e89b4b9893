"""Tables as spreadsheets save them."""

import csv
import io
import json
import re
from typing import NamedTuple

import pytest
from helpers.files import touch
from helpers.sources import listed, mangled, refusal_allowed
from helpers.videos import number_on, numbered, write_video
from hypothesis import example, given
from hypothesis import strategies as st

import kfds
from kfds.sources.tables.grid import TITLE_ROWS
from kfds.sources.tables.separators import MAX_CELL_CHARACTERS

PLAIN = (
    "path,label,start,end,split,group,Caption\n"
    "in/a.mp4,café,1.5,61.25,train,g1,007\n"
    'in/b.mp4,run,,,test,g2,"one, two"\n'
)
EXPECTED = [
    ("in/a.mp4", "café", 1.5, 61.25, "train", "g1", {"Caption": "007"}),
    ("in/b.mp4", "run", 0, None, "test", "g2", {"Caption": "one, two"}),
]
SEMICOLONS = PLAIN.replace(",", ";").replace("one;", "one,")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("table")
    touch(root, "in/a.mp4", "in/b.mp4")
    return root


class Read(NamedTuple):
    source: str
    class_name: str
    start: float
    end: float | None
    split: str
    group: str
    metadata: dict


def read(folder, data, **options):
    (folder / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return [
        Read(
            c.source,
            c.class_name,
            c.span.start,
            c.span.end,
            *c.splits,
            c.group,
            json.loads(c.metadata),
        )
        for c in listed(folder / "t.csv", folder, **{"partial": False, **options}).clips
    ]


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("é", "e\u0301"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",,\n,,,,\n\n"),
        PLAIN.replace(",", "\t").replace("one\t", "one,"),
        PLAIN.replace(",", ", ").replace("one,  ", "one, "),
        SEMICOLONS.replace("1.5", "1,5").replace("61.25", "61,250"),
        "sep=;\n" + SEMICOLONS,
        "My clips, March\n\n" + PLAIN,
        PLAIN.replace("path,label", "Path, LABEL ").replace("train", "Training"),
        PLAIN.replace("in/", ".\\in\\").replace("a.mp4", "A.MP4"),
        PLAIN.replace("1.5", "0:00:01.5").replace("61.25", "1:01.25"),
    ],
)
def test_variants_give_the_same_clips(folder, data):
    assert read(folder, data) == EXPECTED


@given(st.text("aé½€ßÅ—走🙂", min_size=1, max_size=8))
def test_short_utf_8_is_never_taken_for_another_encoding(folder, caption):
    assert read(folder, f"path,note\nin/a.mp4,{caption}")[0].metadata == {"note": caption}


def test_every_bad_row_is_reported_by_line(folder):
    rows = [
        "path,start,end,split,note",
        'in/a.mp4,0,1,train,"two\nlines"',
        "in/gone.mp4,0,1,train",
        "in/a.mp4,soon,1,train",
        "in/a.mp4,5,2,train",
        "in/a.mp4,7,8,tset",
        "in/a.mp4,0,1,train",
        ",0,1,train",
        'in/a.mp4,"1,234",2000,train',
        "in/a.mp4,9,10,train,one,two",
        "in/a.mp4,0:75,,train",
    ]
    with pytest.raises(kfds.InputError) as caught:
        read(folder, "\n".join(rows))
    causes = (
        "gone.mp4",
        "'soon'",
        "not after",
        "'tset'",
        "line 2",
        "empty",
        "thousands",
        "more cells",
        "60 or more",
    )
    for number, (line, cause) in enumerate(
        zip(str(caught.value).splitlines()[1:], causes, strict=True), 4
    ):
        assert line.startswith(f"  line {number}: ")
        assert cause in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("who,what\nann,1\nbo,2", "(?s)which column holds the paths.*--columns path=who"),
        ("path,class,action\nin/a.mp4,x,y", "(?s)class or action may be.*--columns label=class"),
        ("path,label,Label\nin/a.mp4,x,y", r"label or Label \(2\) may be the label"),
        ('path,label\nin/a.mp4,"x\nin/b.mp4,y', "line 2: check the quotes"),
        ("path,label\nin/a.mp4,Run\nin/b.mp4,run", "differ only in case"),
        (
            "path,split,group\nin/a.mp4,train,ann\nin/b.mp4,test,ann",
            r"'ann' is in train \(line 2\) and in test \(line 3\)",
        ),
        ("path,split,start,end\nin/a.mp4,train,0,5\nin/a.mp4,test,4,9", "same frames"),
        ("path,label\nin/a.mp4,sit up\nin/b.mp4,sit\xa0up.", "differ only in"),
        ("path\n", "no videos"),
        ("path,label\nin/a.mp4,x\nin/b.mp4,", "line 3: the label is empty"),
        ('path,note\nin/a.mp4,"5 tall\nin/b.mp4,6 tall"', "line 2: check the quotes"),
        ('note,path\n"5,in/a.mp4\n6",in/b.mp4', "line 2: check the quotes"),
        ("path,split,group\nin/a.mp4,train,Ann\nin/b.mp4,test,ann", "'Ann' is in train"),
        ("path,split,group\nin/a.mp4,train,07\nin/b.mp4,test,7.0", "'07' is in train"),
    ],
)
def test_ambiguous_or_leaking_tables_are_refused(folder, text, cause):
    with pytest.raises(kfds.InputError, match=cause):
        read(folder, text)


def test_ranges_exclude_their_end_and_paths_start_at_the_table(tmp_path, cli):
    write_video(tmp_path / "videos" / "v.mp4", numbered(100))
    (tmp_path / "lists").mkdir()
    rows = [
        "path,start,end,split",
        "0.2,0.6,train",
        "0:00:03,9,test",
        "50,60,test",
        "1.001,1.002,train",
    ]
    (tmp_path / "lists" / "t.csv").write_text("\n../videos/v.mp4,".join(rows))
    ran = cli("build", "lists/t.csv", "--method", "all", "--out", "o")
    assert ran.status == 3
    assert "after the source's end" in ran.err
    assert "no frame lies" in ran.err
    assert "1 group on both sides" in ran.out
    assert "end early" in ran.out
    for split, expected in (("train", range(5, 15)), ("test", range(75, 100))):
        (sample,) = kfds.Dataset("o", split)
        assert [number_on(frame) for frame in sample["frames"]] == list(expected)


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("start_ms,end_ms", "1000,2000"),
        ("start_timestamp,stop_timestamp", "1000,2000"),
        ("start_frame,end_frame", "10,20"),
        ("from,to", "1,2"),
        ("clip_in,clip_out", "00:00:00;03,00:00:02;00"),
        ("inpoint,outpoint", "0m1s,0m2s"),
        ("tmin,tmax", "1,2"),
        ("grasp_start,grasp_end", "1,2"),
        ("timestamp,clip_duration", "1,2"),
        ("timestamp", "0:01 - 0:03"),
        ("set", "train_set\nin/b.mp4,eval"),
        ("usage", "Training\nin/b.mp4,PublicTest"),
        ("is_valid", "1.0"),
        ("start,duration", "1,2"),
        ("segment", "1.5-2"),
        ("is_test", "1"),
    ],
)
def test_unread_times_and_splits_are_refused_by_name(folder, headers, cells):
    with pytest.raises(kfds.InputError, match="does not read unasked") as caught:
        read(folder, f"path,{headers}\nin/a.mp4,{cells}")
    assert f"{headers.split(',')[-1]} may be meant as" in str(caught.value)


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("duration,fold,start_x,end_year", "10,3,14,1999"),
        ("stop_sign,f_stop,finish_position,subset", "1,2.8,3,indoor"),
        ("caption", '"Source:\nhttps://example.org/v.mp4"'),
        ("from,to,vehicle,valid", "Oslo,Bergen,train,yes"),
        ("start,end,start_frame,stop_frame", "1,2,25,50"),
        ("time_start,time_end,subset,start,end,split", "1,2,test,,,"),
    ],
)
def test_other_columns_stay_metadata(folder, headers, cells):
    (clip,) = read(folder, f"path,{headers}\nin/a.mp4,{cells}")
    assert clip.metadata.keys() == set(headers.split(",")) - {"start", "end", "split"}


@pytest.mark.parametrize(
    "headers",
    [
        "video_path,action,time_start,time_end,subset",
        "File Name,Class,Start (s),End (s),Set",
        "videoId,className,startTime,stopTime,partition",
        "clip,category,starttime,endtime,usage",
        "id,gesture,onset,stop,phase",
    ],
)
def test_common_spellings_are_read_unasked(folder, headers):
    path = "a" if headers.split(",")[0].lower().endswith("id") else "in/a.mp4"
    (clip,) = read(folder, f"{headers}\n{path},run,1.5,2,test")
    assert (clip.source, clip.class_name, clip.split) == ("in/a.mp4", "run", "test")
    assert (clip.start, clip.end) == (1.5, 2)


def test_the_option_that_an_error_shows_mends_it(folder):
    table = "path,start_frame,end_frame\nin/a.mp4,10,20"
    with pytest.raises(kfds.InputError) as caught:
        read(folder, table)
    reading, keeping = (
        dict(pair.split("=") for pair in option.split())
        for option in re.findall(r"--columns((?: \w+=\w*)+)", str(caught.value))
    )
    for columns, span in ((reading, (10, 20)), (keeping, (0, None))):
        assert [(clip.start, clip.end) for clip in read(folder, table, columns=columns)] == [span]


def test_many_bad_rows_are_counted_by_kind(folder):
    rows = [f"gone{n}.mp4,0,1" for n in range(9000)] + [f"in/a.mp4,x{n},1" for n in range(12)]
    with pytest.raises(kfds.InputError, match="9,012 bad rows") as caught:
        read(folder, "\n".join(["path,start,end", *rows]))
    lines = str(caught.value).splitlines()
    assert len(lines) == 9
    assert "9,000 with no file" in lines[1]
    assert "12 with a bad time" in lines[5]


def test_a_whole_split_may_lack_labels(folder):
    clips = read(folder, "path,label,split\nin/a.mp4,x,train\nin/b.mp4,,test")
    assert [clip.class_name for clip in clips] == ["x", ""]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", "бег да Плавание"),
        ("gbk", "跑步 狗 打篮球 A类 1号"),
        ("shift_jis", "走る 犬"),
        ("euc_kr", "걷기"),
        ("cp1250", "łódź pływanie"),
        ("cp1254", "koşmak"),
        ("cp1250", "řeč"),
        ("cp1252", "größe ação ¿qué? “é” 10° m³ «à» ¼cup"),
        ("utf_16_le", "run"),
    ],
)
def test_another_encoding_is_never_guessed_and_can_be_named(folder, encoding, labels):
    for label in labels.split():
        data = f"path,label\nin/a.mp4,{label}".encode(encoding)
        with pytest.raises(kfds.InputError, match=r"(?s)not UTF-8.*--encoding \w+"):
            read(folder, data)
        assert read(folder, data, encoding=encoding)[0].class_name == label


def test_the_refusal_shows_a_cell_as_the_option_would_read_it(folder):
    with pytest.raises(kfds.InputError, match=r"has 'café', .*--encoding cp1252"):
        read(folder, PLAIN.encode("cp1252"))
    assert read(folder, PLAIN, encoding="cp1252") == EXPECTED
    with pytest.raises(kfds.InputError, match="such as cp1252"):
        kfds.build(folder / "t.csv", encoding="western")


def test_the_limits_of_a_table_at_their_edges(folder):
    assert read(folder, "title\n" * (TITLE_ROWS - 1) + PLAIN) == EXPECTED
    with pytest.raises(kfds.InputError, match="header row"):
        read(folder, "title\n" * TITLE_ROWS + PLAIN * 50)
    table = "path,note\nin/a.mp4," + "x" * MAX_CELL_CHARACTERS
    assert len(read(folder, table)[0].metadata["note"]) == MAX_CELL_CHARACTERS
    with pytest.raises(kfds.InputError, match=r"line 2: .* no cell is over 16,777,216"):
        read(folder, table + "x")


@given(mangled(PLAIN.encode()))
@example(PLAIN.encode())
def test_a_mangled_table_gives_clips_or_a_clear_error(folder, data):
    with refusal_allowed(data != PLAIN.encode()):
        clips = read(folder, data)
        assert clips
        for _, _, start, end, *_ in clips:
            assert end is None or 0 <= start < end


CELLS = st.text(st.sampled_from("ab é走,;\"'\n=|\t"), max_size=12)


@given(
    st.lists(st.tuples(st.sampled_from(["run", "a, b", "走"]), CELLS), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_the_csv_module_writes_is_read_back(folder, rows, delimiter, quoting, encoding):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerow(["note", "path", "label", "start", "end"])
    writer.writerows([note, "in/a.mp4", label, n, n + 0.5] for n, (label, note) in enumerate(rows))
    found = read(folder, text.getvalue().encode(encoding))
    assert [((clip.class_name, clip.start, clip.end), clip.metadata) for clip in found] == [
        ((label, n, n + 0.5), {"note": note}) for n, (label, note) in enumerate(rows)
    ]
