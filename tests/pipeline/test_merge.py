"""kfds merge, --metadata and --anonymize."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import pytest
from conftest import contents
from test_frame_folders import write_frames
from test_recipes import listed, touch
from test_update import add, samples, seen_by_stock_readers
from videos import ffmpeg, needs_ffmpeg

import kfds
from kfds.pipeline.output.folder import Output
from kfds.store.manifest import Manifest


def built(folder, rows, **options):
    """Each row is path, seed of its pictures, label, split and group."""
    lines = ["path,label,split,group"]
    for path, seed, *rest in (row.split(",") for row in rows):
        add(folder / "in", path, int(seed))
        lines.append(",".join([path, *rest]))
    (folder / "in" / "t.csv").write_text("\n".join(lines))
    return kfds.build(folder / "in" / "t.csv", out=folder / "data", **options).path


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    rows = "1.avi,1,run,train,ann", "2.avi,2,sit,test,bo", "3.avi,3,sit,train,"
    return built(tmp_path_factory.mktemp("first"), rows)


def test_a_merge_matches_classes_and_copies_every_sample(first, tmp_path, cli):
    second = built(tmp_path, ["3.avi,4,Sit,test,", "5.avi,5,jump,train,Ann"])
    shutil.copytree(first.parent / "in", tmp_path / "in" / "theirs")
    merge = "merge", first, second, "--out", "both"
    assert cli(*merge).status == 0 and "up to date" in cli(*merge).out
    parts, merged = samples(first) | samples(second), samples("both")
    names = Manifest("both").header.class_names
    assert names == ["run", "sit", "jump"] and merged.keys() == parts.keys()
    for own, (row, member) in merged.items():
        was = parts[own][0]
        assert (member, row.splits, names[row.label]) == (
            parts[own][1],
            was.splits,
            was.class_name.lower(),
        )
    rows = sorted((row.key, row.label, row.splits[0]) for row, _ in merged.values())
    assert seen_by_stock_readers(tmp_path / "both", "mp4") == ([own[:2] for own in rows], rows)
    assert kfds.verify("both").intact
    kfds.build(from_manifest="both", root=tmp_path / "in", out="replayed")
    assert contents("replayed") == contents("both")
    assert "merged dataset" in cli("build", "in/t.csv", "--out", "both", "--update").err


@pytest.mark.parametrize(
    ("row", "options", "reason"),
    [
        ("x.avi,9,run,train,", {"format": "jpeg"}, r"format \(mp4 and jpeg\)"),
        ("x.avi,9,run,train,", {"frames": 2}, "budget"),
        ("x.avi,9,run,test,ann", {"anonymize": True}, "anonymize"),
        ("x.avi,1,run,train,", {}, "1 clip twice: x.avi"),
        ("x.avi,9,run,test,ANN", {}, "both sides of a split: ANN"),
        ("2.mkv,9,sit,train,", {}, "both sides of a split: 2.mkv"),
        ("x.avi,9,,train,", {}, "without labels"),
    ],
)
def test_what_cannot_be_one_is_refused(first, tmp_path, row, options, reason):
    with pytest.raises(kfds.InputError, match=reason):
        kfds.merge([first, built(tmp_path, [row], **options)], out=tmp_path / "both")
    assert not (tmp_path / "both").exists()


@needs_ffmpeg
def test_a_remux_under_any_name_stays_on_its_side(first, tmp_path):
    ffmpeg("-i", first.parent / "in/2.avi", "-c", "copy", tmp_path / "other.mkv")
    remuxed = kfds.build("folder", root=tmp_path, out=tmp_path / "o").path
    with pytest.raises(kfds.InputError, match=r"both sides of a split: other\.mkv"):
        kfds.merge([first, remuxed], out=tmp_path / "both")


def test_a_merge_keeps_the_rate_of_a_part_with_images(first, tmp_path):
    write_frames(tmp_path / "in/run/stills", 4)
    stills = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", source_fps=12).path
    assert (
        kfds.info(kfds.merge([first, stills], out=tmp_path / "both").path).settings.source_fps == 12
    )


def test_other_folds_damage_and_a_parts_own_folder_are_refused(first, tmp_path):
    folded = built(tmp_path, ["x.avi,8,run,,", "y.avi,9,run,,"], kfold=2, ignore_looks=True)
    with pytest.raises(kfds.InputError, match=r"number of folds \(1 and 2\)"):
        kfds.merge([first, folded], out=tmp_path / "both")
    with pytest.raises(kfds.InputError, match="another folder"):
        kfds.merge([folded], out=folded, overwrite=True)
    shard = next(folded.glob("shards/*"))
    shard.write_bytes(shard.read_bytes().replace(b"mdat", b"MDAT"))
    with pytest.raises(kfds.InputError, match="is damaged"):
        kfds.merge([folded], out=tmp_path / "both")


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_a_version_1_dataset_merges_to_the_same_frames(tmp_path, format):
    old = Path(__file__).parent / "version1" / format
    new = kfds.merge([old], out=tmp_path / "o").path
    frames = [{s["key"]: s["frames"].tobytes() for s in kfds.Dataset(own)} for own in (old, new)]
    assert frames[0] == frames[1] and kfds.verify(new).intact


@pytest.fixture
def private(tmp_path):
    """A table in which every name holds the word zq_z."""
    root, lines = tmp_path / "zq_z-root", ["file,label,person,age,doctor"]
    for number in range(6):
        add(root, f"zq_z-ward/zq_z-{number}.avi", number)
        lines.append(f"zq_z-{number},{'ab'[number % 2]},zq_z-p{number // 2},{number},Dr zq_z")
    write_frames(root / "zq_z-frames", 4, "zq_z{}.jpg")
    touch(root, "zq_z-broken.mp4", "zq_z-two/zq_z-left1.jpg", "zq_z-two/zq_z-right1.jpg")
    lines += [f"zq_z-{name},a,zq_z-{name},9," for name in ("frames", "broken", "two")]
    (root / "zq_z.csv").write_text("\n".join(lines))
    return root / "zq_z.csv"


def names_in(folder):
    return [
        path
        for path, data in contents(folder).items()
        if b"zq_z" in (data or b"").lower() + path.encode()
    ]


def test_the_fields_are_listed_and_can_be_narrowed(private, tmp_path):
    options = {"out": tmp_path / "o", "update": True}
    summary = kfds.build(private, **options).summary
    assert "age, doctor, file, person" in summary
    assert "**metadata**: age, doctor, file, person" in (tmp_path / "o" / "README.md").read_text()
    kfds.build(private, metadata=["AGE"], **options)
    assert {tuple(sample["metadata"]) for sample in kfds.Dataset(tmp_path / "o")} == {("age",)}
    with pytest.raises(kfds.InputError, match="not 'agee'"):
        kfds.build(private, metadata="agee", **options)
    with pytest.raises(kfds.InputError, match="cannot keep the field file"):
        kfds.build(private, metadata="file", anonymize=True, **options)
    with (tmp_path / "o" / "README.md").open("a") as card:
        card.write("\nSee zq_z-ward/zq_z-1.avi.")
    for way in ("update", "overwrite"):
        with pytest.raises(kfds.InputError, match="edited, and names zq_z-1"):
            kfds.build(private, anonymize=True, out=tmp_path / "o", **{way: True})


@pytest.mark.parametrize(
    ("value", "is_refused"),
    [
        ("https://host/get/ann%20smith.mp4?dl=1", True),
        ("the same as Ann_Smith, but darker", True),
        ({"neighbours": ["7.mp4"]}, True),
        ("filmed by Dora", True),
        ("7 smiths run", False),
    ],
)
def test_one_name_anywhere_in_a_field_is_too_many(tmp_path, value, is_refused):
    touch(tmp_path, "ann smith.mp4", "7.mp4", "run.mp4")
    records = [
        {"path": "ann smith.mp4", "label": "run", "group": "dora", "note": "fine"},
        {"path": "7.mp4", "label": "run", "note": "fine"},
        {"path": "run.mp4", "label": "run", "note": [value]},
    ]
    (tmp_path / "t.json").write_text(json.dumps(records))
    with pytest.raises(kfds.InputError, match="field note") if is_refused else nullcontext():
        assert len(listed(tmp_path / "t.json", None, metadata=["note"], anonymize=True).clips) == 3


def test_a_dataset_is_not_called_anonymized_while_old_files_remain(private, tmp_path):
    out = kfds.build(private, out=tmp_path / "o").path
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Output, "remove_shards_except", Mock(side_effect=KeyboardInterrupt))
        kfds.build(private, out=out, update=True, anonymize=True)
    assert names_in(out)
    assert "anonymized" not in kfds.info(out).summary
    assert "may hold names" in kfds.verify(out).summary
    kfds.build(private, out=out, update=True)
    assert not names_in(out)
    assert "anonymized" in kfds.info(out).summary
    assert kfds.verify(out).intact


def test_an_anonymized_dataset_asks_again_for_a_template(private, tmp_path):
    private.write_text("n,kind,who\n0,a,x\n1,b,y")
    columns = {"path": "zq_z-ward/zq_z-{n}", "label": "kind"}
    out = kfds.build(private, out=tmp_path / "o", columns=columns, anonymize=True).path
    assert not names_in(out)
    with pytest.raises(kfds.InputError, match=r"give --columns path=\.\.\. again"):
        kfds.build(private, out=out, update=True)
    assert (
        kfds.build(private, out=out, update=True, columns={"path": columns["path"]}).changes == {}
    )


@pytest.mark.parametrize("later", [False, True])
def test_no_name_is_in_any_byte_and_the_owner_can_still_work(private, tmp_path, monkeypatch, later):
    out, root = tmp_path / "o", private.parent
    options = {"out": out, "holdout": 0.3, "metadata": ["age"], "update": True}
    if later:
        kfds.report(kfds.build(private, **options).path)
        before = {own: (row.splits, member) for own, (row, member) in samples(out).items()}
    result = kfds.build(private, anonymize=True, **options)
    assert {failure.source for failure in result.failures} == {"zq_z-broken.mp4", "zq_z-two"}
    rows = samples(out)
    assert not names_in(out) and len({row.group for row, _ in rows.values()}) == 4
    assert not later or before == {own: (row.splits, member) for own, (row, member) in rows.items()}
    kfds.report(out, root=root)
    assert not names_in(out) and not names_in(kfds.export(out, tmp_path / "plain").path)
    assert samples(kfds.build(from_manifest=out, root=root, out=tmp_path / "r").path) == rows
    assert "moved" not in result.changes and "other group" not in result.changes
    with pytest.raises(kfds.InputError, match="anonymize True, not False"):
        kfds.build(private, anonymize=False, **options)
    add(root, "zq_z-new.avi", 40)
    private.write_text(private.read_text() + "\nzq_z-new,b,ZQ_Z-p0,1,")
    assert kfds.build(private, **options).changes == {"added": ["zq_z-new.avi"]}
    grown = samples(out)
    assert len({(row.group, row.splits) for row, _ in grown.values()}) == 4 and not names_in(out)
    # With another secret no name comes out the same, and the hashes still keep each clip's split.
    monkeypatch.setenv("KFDS_SECRET", str(tmp_path / "other-secret"))
    kfds.build(private, anonymize=True, **options)
    for own, (row, _) in samples(out).items():
        was = grown[own][0]
        assert row.splits == was.splits and not {row.key, row.source, row.group} & {
            was.key,
            was.source,
            was.group,
        }


def test_anonymizing_keeps_only_the_fields_that_are_named_with_it(private, tmp_path):
    out = kfds.build(private, out=tmp_path / "o", metadata="age").path
    kfds.build(private, out=out, anonymize=True, update=True)
    assert set(Manifest(out).column("metadata")) == {"{}"}


def test_a_field_may_not_hold_numbers_that_are_the_clips_names(tmp_path):
    touch(tmp_path, "4471.mp4", "4472.mp4")
    (tmp_path / "t.csv").write_text("path,thumb\n4471.mp4,t/4471.jpg\n4472.mp4,t/4472.jpg")
    with pytest.raises(kfds.InputError, match="field thumb"):
        listed(tmp_path / "t.csv", None, metadata=["thumb"], anonymize=True)


def test_an_update_asks_for_what_an_older_anonymized_dataset_did_not_record(private, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kfds.pipeline.planning.request.__version__", "0.2.0")
        out = kfds.build(private, out=tmp_path / "o", anonymize=True).path
    with pytest.raises(kfds.InputError, match="repeat any that it was built with"):
        kfds.build(private, out=out, update=True)
    assert kfds.build(private, out=out, update=True, anonymize=True).changes == {}
