"""Whatever the dialect, a table, a list of classes or a tree gives the truth or a refusal."""

import csv
import io
import json
import re
import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pytest
from helpers.files import touch
from helpers.sources import listed
from hypothesis import given, settings
from hypothesis import strategies as st

import kfds

HEADERS = {  # its own name, others that kfds knows, and one that it does not
    "path": ["path", "Video", "file_name", "Recording"],
    "label": ["label", "Class", "action", "Behaviour"],
    "split": ["split", "Subset"],
    "group": ["group", "subject"],
    "start": ["start", "start_time"],
    "end": ["end", "stop"],
    "note": ["note", "camera"],
}
STEMS = ["a1", "clip_b", "my clip", "7", "zebra", "-x9"]
CLASSES = ["cat", "dog", "high jump", "stop", "Action", "fox", "route 66"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("properties")
    touch(root, *(f"{stem}.mp4" for stem in STEMS))
    return root


class Table(NamedTuple):
    roles: list[str]  # by column
    header: list[str] | None
    rows: list[list[str]]
    titles: list[list[str]]
    separator: str  # or "xlsx"
    truth: list[tuple]


@st.composite
def tables(draw):
    optional = [["label"], ["split"], ["group"], ["start", "end"], ["note"]]
    roles = ["path", *(role for some in optional if draw(st.booleans()) for role in some)]
    roles = draw(st.permutations(roles)) if draw(st.booleans()) else roles
    extension, are_numbers = draw(st.sampled_from([".mp4", ""])), draw(st.booleans())
    missing = draw(st.sampled_from(["", "NA", "#N/A"]))
    rows, truth = [], []
    for number, stem in enumerate(draw(st.lists(st.sampled_from(STEMS), min_size=2, unique=True))):
        label = draw(st.sampled_from(["0", "1", "10"] if are_numbers else CLASSES))
        cells = {
            "path": stem + extension,
            "label": label + draw(st.sampled_from(["", ".0"] if are_numbers else [""])),
            "split": ["train", "test"][number % 2],
            "group": draw(st.sampled_from([f"p{number % 2}", missing])) if number else "p0",
            "start": str(number + 0.5),
            "end": str(number + 2),
            "note": draw(st.sampled_from(["left", "a, b; c", missing])) if number else "left",
        }
        rows.append([cells[role] for role in roles])
        has_group = "group" in roles and cells["group"] != missing
        truth.append(
            (
                f"{stem}.mp4",
                label if "label" in roles else "",
                cells["split"] if "split" in roles else "train",
                cells["group"] if has_group else f"{stem}.mp4",
                (number + 0.5, number + 2) if "start" in roles else (0, None),
            )
        )
    header = [draw(st.sampled_from(HEADERS[role])) for role in roles]
    return Table(
        roles,
        header if draw(st.booleans()) else None,
        rows,
        draw(st.sampled_from([[], [], [["Clips of March"]], [["Version 2"], []]])),
        draw(st.sampled_from([",", ";", "\t", "|", " ", "xlsx"])),
        truth,
    )


def written(table, folder):
    rows = [*table.titles, *([table.header] if table.header else []), *table.rows]
    if table.separator == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([float(c) if re.fullmatch(r"[\d.]+", c) else c or None for c in row])
        book.save(folder / "t.xlsx")
        return folder / "t.xlsx"
    text = io.StringIO()
    if table.separator == " ":  # where a cell cannot be empty, and a title has no quotes
        lines = [[cell or "NA" for cell in row] for row in rows[len(table.titles) :]]
        rows = [*("".join(title).split() for title in table.titles), *lines]
    csv.writer(text, delimiter=table.separator).writerows(rows)
    (folder / "t.txt").write_text(text.getvalue(), newline="")
    return folder / "t.txt"


def true_choice(message, table):
    """Of the options that a message shows, the first that is true of the table."""
    names = table.header or []
    true = {role: {str(n + 1), *names[n : n + 1]} for n, role in enumerate(table.roles)}
    for option in re.findall(r"--columns ([^)\n]*)", message):
        pairs = dict(word.split("=", 1) for word in shlex.split(option))
        if all(column in true.get(role, {""}) for role, column in pairs.items()):
            return pairs
    raise AssertionError(f"no way forward in: {message}")


def without_label_or_group(clip):
    source, _, split, _, span = clip
    return source, split, span


@settings(max_examples=400)
@given(tables())
def test_a_table_gives_the_truth_or_advice_that_does(root, table):
    path, columns, advice = written(table, root), {}, []
    while True:
        try:
            listing = listed(path, root, False, columns)
            advice += [note for note in listing.owners_notes if "label=" in note]
            if not ("label" in table.roles and not listing.class_names):
                break
            named = table.header[table.roles.index("label")]
            assert named in advice[-1]
            columns["label"] = named
        except kfds.InputError as refusal:
            advice.append(str(refusal))
            lone_header = table.roles == ["path"] and table.header
            titles = [*filter(None, table.titles), *([lone_header] if lone_header else [])]
            if titles and (lone_header or not table.header) and "before it" in str(refusal):
                marked = [[f"# {title[0]}"] for title in titles]
                path = written(table._replace(titles=marked, header=None), root)
            else:
                columns |= true_choice(str(refusal), table)
            if "The roles are" in str(refusal):
                columns |= {role: n for n, role in enumerate(table.roles, 1) if role != "note"}
        assert len(advice) < 4, advice
    found = [
        (clip.source, clip.class_name, *clip.splits, clip.group, (clip.span.start, clip.span.end))
        for clip in listing.clips
    ]
    if table.header or table.roles == ["path"] or len(table.roles) > 2:
        assert found == table.truth
    else:  # nothing can tell a list's second column from a label
        assert [*map(without_label_or_group, found)] == [*map(without_label_or_group, table.truth)]
        if "label" in table.roles:
            assert found == table.truth
    has_known_header = table.header and not {"Recording", "Behaviour"} & set(table.header)
    if table.separator == " " and table.roles in (["path", "note"], ["note", "path"]):
        has_known_header = False  # "Video note" may be a title
    is_usual_list = table.roles == ["path", "label"] and table.rows[0][0].endswith(".mp4")
    if has_known_header or (is_usual_list and not table.header):
        assert not any("--columns" in text for text in advice if not text.startswith("no column"))


FORMS = {
    "plain": lambda number, name: name,
    "number first": lambda number, name: f"{number} {name}",
    "number last": lambda number, name: f"{name} {number}",
    "colon": lambda number, name: f"{name}: {number}",
    "comma": lambda number, name: f"{number},{name}",
    "tab": lambda number, name: f"{name}\t{number}",
    "indexed": lambda number, name: f"{number + 3},{number},{name}",
}
HEADINGS = {"comma": "id,name", "tab": "label\tindex", "indexed": ",id,name", "plain": "label"}


@settings(max_examples=300)
@given(st.data(), st.sampled_from([*FORMS, "json", "yaml"]), st.integers(0, 1))
def test_a_list_of_classes_gives_the_truth_or_advice_that_does(root, data, form, first):
    names = data.draw(st.lists(st.sampled_from(CLASSES), min_size=2, unique=True))
    numbered = dict(enumerate(names, 0 if form == "plain" else first))
    used = data.draw(st.lists(st.sampled_from([*numbered]), min_size=1, max_size=6))
    title = data.draw(st.sampled_from(["", "", "My classes", "# exported", HEADINGS.get(form, "")]))
    title = HEADINGS[form] if form == "indexed" else title
    file = root / f"classes.{form if form in ('json', 'yaml') else 'txt'}"
    if form in FORMS:
        lines = [FORMS[form](*pair) for pair in numbered.items()]
        lines = lines if form == "plain" else data.draw(st.permutations(lines))
        file.write_text("\n".join([title, *lines]))
    else:
        file.write_text(json.dumps({"names": numbered}, indent=1))
    (root / "l.csv").write_text("path,label\n" + "\n".join(map("{}.mp4,{}".format, STEMS, used)))
    try:
        listing = listed(root / "l.csv", root, class_names=file)
    except kfds.InputError as refusal:
        assert form == "plain" or "route 66" in names, refusal
        is_one_short = set(used) == set(range(len(names) - 1))
        assert (
            title == "My classes"
            or is_one_short
            or {"Action", "route 66", "high jump"} & set(names)
        ), refusal
        if title == "My classes" and 'put "# " before it' in str(refusal):
            title = f"# {title}"
        assert '"0 ' in str(refusal)
        file.write_text("\n".join([title, *(f"{n} {name}" for n, name in numbered.items())]))
        listing = listed(root / "l.csv", root, class_names=file)
    assert listing.class_names == names
    assert [clip.class_name for clip in listing.clips] == [numbered[number] for number in used]


SPLIT_FOLDERS = [("train", "test"), ("Training", "val"), ("ucf_train", "ucf_test"), None, None]
FOLDER_CLASSES = ["cat", "dog", "264", "265", "ts", "train", "raw", "test_tube", "driving_test"]


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(FOLDER_CLASSES), min_size=2, max_size=4, unique=True),
    st.sampled_from(SPLIT_FOLDERS),
    st.sampled_from(
        [
            "{split}/{label}/{group}",
            "{label}/{split}/{group}",
            "UCF-101/{split}/{label}/{group}",
            "{split}/videos/{label}/{group}",
            "{split}/{split}/{label}/{group}",
        ]
    ),
    st.booleans(),
)
def test_a_tree_gives_the_truth_or_advice_that_does(classes, split_folders, layout, has_groups):
    truth = {}
    for label in classes:
        for side, person in enumerate(["ann", "bo"]):
            folder = split_folders[side] if split_folders else ""
            path = layout.format(split=folder, label=label, group=person if has_groups else "")
            split = ("val" if folder == "val" else "test") if folder and side else "train"
            for name in (f"{side}.mp4", f"{side + 2}.mp4"):
                source = "/".join(filter(None, [*path.split("/"), name]))
                truth[source] = label, split, person if has_groups else source
    with tempfile.TemporaryDirectory() as folder:
        touch(root := Path(folder), *truth)
        try:
            listing = listed("folder", root)
        except kfds.InputError as refusal:
            assert "--class-names" in str(refusal)
            assert {"train", "test_tube", "driving_test"} & set(classes), refusal
            (root / "classes.json").write_text(json.dumps(classes))
            listing = listed("folder", root, class_names=root / "classes.json")
    assert {c.source: (c.class_name, *c.splits, c.group) for c in listing.clips} == truth
