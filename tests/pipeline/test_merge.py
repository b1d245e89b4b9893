"""kfds merge."""

import shutil

import pytest
from helpers.datasets import samples, seen_by_stock_readers
from helpers.files import VERSION1, contents
from helpers.videos import add_video, ffmpeg, needs_ffmpeg, write_frames

import kfds
from kfds.store.manifest import Manifest


def built(folder, rows, **options):
    """Each row is path, seed of its pictures, label, split and group."""
    lines = ["path,label,split,group"]
    for path, seed, *rest in (row.split(",") for row in rows):
        add_video(folder / "in", path, int(seed))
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
    assert cli(*merge).status == 0
    assert "up to date" in cli(*merge).out
    parts, merged = samples(first) | samples(second), samples("both")
    names = Manifest("both").header.class_names
    assert names == ["run", "sit", "jump"]
    assert merged.keys() == parts.keys()
    for place, (row, member) in merged.items():
        was = parts[place][0]
        assert (member, row.splits, names[row.label]) == (
            parts[place][1],
            was.splits,
            was.class_name.lower(),
        )
    rows = sorted((row.key, row.label, row.splits[0]) for row, _ in merged.values())
    assert seen_by_stock_readers(tmp_path / "both", "mp4") == (
        [(key, label) for key, label, _ in rows],
        rows,
    )
    assert kfds.verify("both").problems == []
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
    old = VERSION1 / format
    new = kfds.merge([old], out=tmp_path / "o").path
    frames = [
        {s["key"]: s["frames"].tobytes() for s in kfds.Dataset(folder)} for folder in (old, new)
    ]
    assert frames[0] == frames[1]
    assert kfds.verify(new).problems == []
