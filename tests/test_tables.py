"""Tables as spreadsheets save them, and mangled text in every reader."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_recipes import from_annotations, listed, touch
from videos import number_on, numbered, write_video

import kfds
from kfds.sources.recipe import RECIPES, load_recipe
from kfds.store.manifest import Manifest
from kfds.store.verify import verify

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


def read(folder, data, **options):
    (folder / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return [
        (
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
        PLAIN.encode("cp1252"),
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
    assert read(folder, f"path,note\nin/a.mp4,{caption}")[0][-1] == {"note": caption}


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
        assert line.startswith(f"  line {number}: ") and cause in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label\nin/a.mp4,x", "column named path"),
        ("path,label,Label\nin/a.mp4,x,y", "two columns"),
        ('path,label\nin/a.mp4,"x\nin/b.mp4,y', "line 2: check the quotes"),
        ("path,label\nin/a.mp4,Run\nin/b.mp4,run", "differ only in case"),
        (
            "path,split,group\nin/a.mp4,train,ann\nin/b.mp4,test,ann",
            r"'ann' is in train \(line 2\) and in test \(line 3\)",
        ),
        ("path,split,start,end\nin/a.mp4,train,0,5\nin/a.mp4,test,4,9", "same frames"),
        ("path\n", "no videos"),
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
    assert ran.status == 3 and "after the source's end" in ran.err and "no frame lies" in ran.err
    assert "1 group on both sides" in ran.out and "end early" in ran.out
    for split, expected in (("train", range(5, 15)), ("test", range(75, 100))):
        (sample,) = kfds.Dataset("o", split)
        assert [number_on(frame) for frame in sample["frames"]] == list(expected)


@st.composite
def mangled(draw, original):
    data = bytearray(original)
    junk = st.binary(max_size=4) | st.sampled_from(
        [b'"', b"\n", b",", b"\0", b"-", b"9" * 30, b"/..", b"{"]
    )
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 6))] = draw(junk)
    return bytes(data)


@given(mangled(PLAIN.encode()))
def test_a_mangled_table_gives_clips_or_a_clear_error(folder, data):
    with suppress(kfds.InputError):
        assert all(end is None or 0 <= start < end for _, _, start, end, *_ in read(folder, data))


LISTS = {
    "kth": (
        "00sequences.txt",
        b"Prose\nperson01_boxing_d1\tframes\t1-95, 96-185\nperson11_running_d2 frames 3-9\n",
    ),
    "mmac": (
        "S07_Brownie/labels.dat",
        b"1 197 take-big_bowl--\n198 271 none---\n272 374 take-fork--\n",
    ),
    "hmdb51": (
        "brush_hair_test_split1.txt",
        b"a_brush_hair_u_0.avi 1 \n#b_brush_hair_u_0.avi 2 \n",
    ),
}


@pytest.mark.parametrize("recipe", LISTS)
@given(data=st.data())
def test_a_mangled_list_gives_clips_or_a_clear_error(tmp_path_factory, recipe, data):
    name, original = LISTS[recipe]
    path = tmp_path_factory.getbasetemp() / f"mangled-{recipe}" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.draw(mangled(original)))
    with suppress(kfds.InputError):
        clips = from_annotations(recipe, tmp_path_factory.getbasetemp() / f"mangled-{recipe}").clips
        assert all(clip.span.end is None or 0 <= clip.span.start < clip.span.end for clip in clips)


@given(mangled((RECIPES / "ucf11.toml").read_bytes()))
def test_a_mangled_recipe_gives_clips_or_a_clear_error(folder, data):
    (folder / "r.toml").write_bytes(data)
    with suppress(kfds.InputError):
        assert load_recipe(folder / "r.toml").classes
        assert from_annotations(folder / "r.toml", folder).clips


@given(data=st.data())
def test_a_mangled_manifest_is_refused_or_found_damaged_or_unchanged(dataset, folder, data):
    original = bytearray((dataset / "manifest.arrow").read_bytes())
    original[data.draw(st.integers(0, len(original) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    (folder / "m.arrow").unlink(missing_ok=True)
    (folder / "m.arrow").write_bytes(
        original[: data.draw(st.sampled_from([None, None, None, 900]))]
    )
    with suppress(kfds.InputError):
        manifest = Manifest(folder / "m.arrow")
        assert next(verify(manifest)).startswith("manifest.arrow") or list(manifest) == list(
            Manifest(dataset)
        )
