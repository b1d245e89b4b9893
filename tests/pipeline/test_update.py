"""--update: a dataset follows its sources, and keeps what it can."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.datasets import files_holding, samples, seen_by_stock_readers
from helpers.files import VERSION1, contents
from helpers.internals import leave_receipt, watch_decoding
from helpers.videos import (
    add_video,
    add_videos,
    busy,
    number_on,
    numbered,
    scene_of,
    shot,
    spoil,
    write_video,
)

import kfds
from kfds.disk import locations
from kfds.store.header import WORK_FOLDER
from kfds.store.manifest import Manifest


@pytest.fixture
def decoded(monkeypatch):
    """The sources that workers are given to build."""
    return watch_decoding(monkeypatch)


KILLED_AT_A_WRITE = """
import json, os, sys, kfds
from kfds.pipeline.output.folder import Output

left, options = json.loads(sys.argv[1])

def deadly(write):
    def counted(*given):
        global left
        left -= 1
        return write(*given) if left else os._exit(9)
    return counted

for name in ("create", "move", "remove"):
    setattr(Output, name, deadly(getattr(Output, name)))
kfds.build("folder", update=True, progress=False, engine="inline", **options)
"""


class ChangingVideos:
    """A folder whose videos come, go, move, break, and come back as they were."""

    def __init__(self, root, rng):
        self.root, self.rng, self.seeds = add_videos(root, 24), rng, iter(range(100, 999))
        self.away = {}  # by path: the bytes of a file that is broken or absent

    def change(self):
        """Changes no file twice between updates: nothing can know a moved and broken one."""
        old = self.unchanged.pop(self.rng.randrange(len(self.unchanged)))
        new = self.root / self.rng.choice("abcd") / f"{next(self.seeds)}.avi"
        new.parent.mkdir(exist_ok=True)
        kind = self.rng.choice(["add", "delete", "move", "vanish", "pointer", "cut"])
        if kind in ("vanish", "pointer", "cut"):
            self.away[old] = old.read_bytes()
        if kind == "add":
            add_video(self.root, new, int(new.stem))
        elif kind == "move":
            old.rename(new)
        elif kind in ("delete", "vanish"):
            old.unlink()
        else:
            old.write_bytes(self.away[old][:-300] if kind == "cut" else b"version https://git-lfs")

    def bring_back(self, share):
        self.unchanged = sorted(set(self.root.rglob("*.avi")) - self.away.keys())
        for path in [path for path in self.away if self.rng.random() < share]:
            path.write_bytes(self.away.pop(path))

    def hashes(self):
        """Of the videos that are here, as they were when they were sound."""
        sound = (self.away.get(path) or path.read_bytes() for path in self.root.rglob("*.avi"))
        return {hashlib.sha256(data).hexdigest() for data in sound}


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": 0.3, "ignore_looks": True, "frames": 3, "size": 16},
        {"kfold": 3, "method": "random", "format": "jpeg", "seed": 5},
        {"holdout": 0.3, "clip_seconds": 0.2, "anonymize": True, "ignore_looks": True},
    ],
    ids=str,
)
def test_random_changes_give_a_fresh_builds_frames_and_move_nothing(tmp_path, options):
    rng, out = random.Random(f"{options} {os.environ.get('KFDS_TEST_SEED')}"), tmp_path / "o"
    videos = ChangingVideos(tmp_path / "in", rng)
    paths, options = {"root": str(videos.root), "out": str(out)}, {"shard_size": 3, **options}
    kfds.build("folder", **paths, **options)
    settings, sides = Manifest(out).header.settings, {}
    for step in range(5):
        before, names = samples(out), Manifest(out).header.class_names
        sides |= {place: row.splits for place, (row, _) in before.items()}
        videos.bring_back(1 if step == 4 else 0.4)
        for _ in range(0 if step == 4 else 5):
            videos.change()
        remembered = paths | {name: value for name, value in options.items() if rng.random() < 0.4}
        if step % 2:
            order = json.dumps([rng.randint(1, 9), remembered])
            assert subprocess.call([sys.executable, "-c", KILLED_AT_A_WRITE, order]) == 9
            assert (out / WORK_FOLDER).is_dir()  # so the update had not finished
            assert len(list(kfds.Dataset(out))) > 0
        kfds.build("folder", update=True, **remembered)
        after, header = samples(out), Manifest(out).header
        assert header.settings == settings
        assert header.class_names[: len(names)] == names
        assert kfds.verify(out).problems == []
        assert {place for place in before if place[0] in videos.hashes()} <= after.keys()
        assert {sha256 for sha256, _ in after} <= videos.hashes()
        for place in sides.keys() & after:
            assert after[place][0].splits == sides[place]

    assert header.failures == []
    options["root"] = videos.root
    unsplit = {name: value for name, value in options.items() if name not in ("holdout", "kfold")}
    fresh = samples(kfds.build("folder", out=tmp_path / "fresh", **unsplit).path)
    assert fresh.keys() == after.keys()
    for place, (row, member) in after.items():
        expected = fresh[place][0]
        assert (row.key, row.frame_indices, member) == (
            expected.key,
            expected.frame_indices,
            fresh[place][1],
        )
        assert header.class_names[row.label] == row.class_name == expected.class_name
    rows = sorted((row.key, row.label, row.splits[0]) for row, _ in after.values())
    assert seen_by_stock_readers(out, header.format.member) == (
        [(key, label) for key, label, _ in rows],
        rows,
    )
    assert "up to date" in kfds.build("folder", out=out, **options).summary


def test_only_new_and_changed_sources_are_decoded_and_other_shards_stay(tmp_path, cli, decoded):
    root, out = add_videos(tmp_path / "in", 20), tmp_path / "o"
    build = "build", "folder", "--root", root, "--out", out, "--shard-size", 2
    cli(*build)
    with (out / "README.md").open("a") as card:
        card.write("\nMy own words.\n")
    shards = {row.source: row.shard for row in Manifest(out)}
    add_video(root, "a/new.avi", 50)
    add_video(root, "b/0.avi", 51)
    (root / "d/1.avi").unlink()
    (root / "b/2.avi").rename(root / "d/two.avi")
    before = contents(out)
    decoded.clear()
    refused, planned = cli(*build), cli(*build, "--update", "--dry-run")
    assert (refused.status, planned.status) == (2, 0)
    assert "--update" in refused.err
    assert contents(out) == before
    assert decoded == []
    done = cli(*build, "--update")
    for text in (refused.err, planned.out, done.out):
        lines = {" ".join(line.split()) for line in text.splitlines()}
        assert lines >= {
            *("added 1: a/new.avi", "removed 1: d/1.avi", "changed 1: b/0.avi", "new classes 1: a"),
            *("moved 1: d/two.avi (was b/2.avi)", "relabelled 1: d/two.avi (b to d)"),
        }
    assert sorted(decoded) == ["a/new.avi", "b/0.avi"]
    after, touched = contents(out), {shards[source] for source in ("b/0.avi", "d/1.avi", "b/2.avi")}
    for path in shards.values():
        assert after.get(path) == (None if path in touched else before[path])
    assert kfds.Dataset(out).class_names == ["b", "d", "a"]
    assert b"My own" in after["README.md"]
    assert "nothing differs" in cli(*build, "--update").out
    assert contents(out) == after
    cli("build", "--from-manifest", out, "--root", root, "--out", "again")
    for path, data in contents("again").items():
        if path != "README.md":
            assert data == after[path], path


def test_a_table_brings_labels_metadata_groups_and_its_own_splits(tmp_path, decoded):
    write_video(tmp_path / "u.mp4", numbered(50))
    write_video(tmp_path / "v.mp4", numbered(51))

    def update(*rows):
        (tmp_path / "t.csv").write_text("\n".join(["path,start,end,label,split,note", *rows]))
        decoded.clear()
        return kfds.build(tmp_path / "t.csv", out=tmp_path / "o", method="all", update=True).changes

    assert update("u.mp4,0,1,x,train,a", "u.mp4,1,2,y,train,b", "v.mp4,0,1,x,test,c") == {}
    changes = update("u.mp4,0,1,y,train,a", "u.mp4,1,2,y,train,B", "v.mp4,0,1,x,val,c")
    assert list(changes) == ["relabelled", "other metadata", "other split"]
    assert decoded == []
    assert list(update("u.mp4,0,1,y,train,a", "u.mp4,1,1.2,w,train,B")) == [
        "added",
        "removed",
        "new classes",
    ]
    found = {
        s["metadata"]["note"]: (s["label"], [*map(number_on, s["frames"])])
        for s in kfds.Dataset(tmp_path / "o")
    }
    assert found == {"a": (1, [*range(25)]), "B": (2, [*range(25, 30)])}


def test_new_clips_join_their_group_and_the_others_keep_the_share(tmp_path):
    root = tmp_path / "in"
    options = {"root": root, "out": tmp_path / "o", "holdout": 0.25, "update": True}
    for numbers in (range(16), range(16, 24), range(100, 108)):
        for n in numbers:
            write_video(root / "ab"[n % 2] / f"{n}.avi", shot(n % 8 if n < 100 else n, n // 8))
        kfds.build("folder", **options)
        rows = list(Manifest(tmp_path / "o"))
        old = [row for row in rows if len(Path(row.source).stem) < 3]
        assert len({(scene_of(row.source), row.group, row.splits) for row in old}) == 8
        assert sum(row.splits == ("test",) for row in rows) == len(rows) / 4


def test_ranges_follow_their_own_group_in_a_file_of_several(tmp_path):
    write_video(tmp_path / "v.mp4", numbered(75))

    def sides(*rows):
        (tmp_path / "t.csv").write_text("\nv.mp4,".join(["path,start,end,group", *rows]))
        out = kfds.build(tmp_path / "t.csv", out=tmp_path / "o", holdout=0.5, update=True).path
        return {(row.group, row.splits) for row in Manifest(out)}

    first = sides("0,0.4,ann", "1,1.4,bo")
    assert sides("0,0.4,ann", "1,1.5,bo") == sides("0,0.5,ann", "1,1.5,bo") == first
    assert (
        sides("0,0.5,ann", "0.6,0.7,bo", "0.7,0.8,bo", "1,1.5,bo", "2,3,ann", "1.6,2,ann") == first
    )


def test_a_test_clip_stays_one_when_converted_or_damaged_and_draws_its_mended_sibling(tmp_path):
    root = tmp_path / "in"
    for scene in range(8):
        write_video(root / "a" / f"{scene}.avi", shot(scene, 0))
    (root / "a/late.avi").write_text("not yet")

    def tested():
        out = kfds.build("folder", root=root, out=tmp_path / "o", holdout=0.4, update=True).path
        return sorted(Path(row.source).stem for row in Manifest(out) if row.splits == ("test",))

    damaged, converted, *_ = first = tested()
    whole = (root / f"a/{damaged}.avi").read_bytes()
    (root / f"a/{damaged}.avi").write_text("x")
    write_video(root / f"a/{converted}.mp4", shot(int(converted), 0))
    (root / f"a/{converted}.avi").unlink()
    assert tested() == first
    (root / f"a/{damaged}.avi").write_bytes(whole)
    write_video(root / "a/late.avi", shot(int(converted), 1))
    assert tested() == [*first, "late"]


@pytest.mark.parametrize("options", [{}, {"keep_damaged": True}, {"clip_seconds": 0.2}], ids=str)
def test_a_sample_stays_until_a_sound_one_replaces_it(tmp_path, options, decoded):
    root, out = add_videos(tmp_path / "in", 4), tmp_path / "o"
    kfds.build("folder", root=root, out=out, **options)
    before, sound = samples(out), {path: path.read_bytes() for path in root.rglob("*.avi")}

    def update():
        return kfds.build("folder", root=root, out=out, update=True)

    def frames(found):
        return {place: member for place, (_, member) in found.items()}

    (root / "b/0.avi").write_text("version https://git-lfs.github.com/spec/v1")
    (root / "d/1.avi").write_bytes(b"")
    (root / "d/3.avi").write_bytes(sound[root / "d/3.avi"][:-300])
    failures = update().failures
    assert sorted(failure.source for failure in failures) == ["b/0.avi", "d/1.avi", "d/3.avi"]
    for failure in failures:
        assert failure.reason.endswith("its earlier sample stays")
    assert frames(samples(out)) == frames(before)
    kept = contents(out)
    assert "up to date" in update().summary
    assert contents(out) == kept

    add_video(root, "b/0.avi", 70)
    for name in ("d/1.avi", "d/3.avi"):
        (root / name).write_bytes(sound[root / name])
    mended = update()
    assert mended.changes == {"changed": ["b/0.avi"], "restored": ["d/1.avi", "d/3.avi"]}
    assert mended.failures == []
    fresh = kfds.build("folder", root=root, out=tmp_path / "fresh", **options).path
    assert frames(samples(out)) == frames(samples(fresh))


def test_an_update_takes_from_its_dataset_every_option_that_is_not_given(tmp_path):
    add_videos(tmp_path, 3)
    table, out, names = tmp_path / "t.csv", tmp_path / "o", tmp_path / "names.txt"
    table.write_text("film,kind,caption,diagnosis\nb/0.avi,1,hi,PRIVATE\nabsent.avi,0,,")
    names.write_text("cat\ndog")
    options = {"method": "motion", "params": {"size": 8}, "frames": 2, "size": "native"}
    options |= {"columns": {"path": "film", "label": "kind"}, "class_names": names}
    kfds.build(table, out=out, metadata="caption", partial=True, **options)
    first = kfds.info(out)
    names.unlink()
    table.write_text(table.read_text() + "\nd/1.avi,0,ho,PRIVATE")
    assert kfds.build(table, out=out, update=True).changes == {"added": ["d/1.avi"]}
    assert kfds.info(out).command == first.command
    assert sorted(kfds.Dataset(out).manifest.column("class_name")) == ["cat", "dog"]
    assert files_holding(out, "PRIVATE") == []


def test_an_update_never_imports_a_method_unasked(tmp_path):
    def first_frames(frames, k):
        return range(k)

    options = {"root": add_videos(tmp_path / "in", 2), "out": tmp_path / "o", "update": True}
    kfds.build("folder", method=first_frames, frames=2, **options)
    with pytest.raises(kfds.InputError, match="pass --method test_update:first_frames"):
        kfds.build("folder", **options)
    assert "up to date" in kfds.build("folder", method=first_frames, **options).summary


def test_classes_keep_their_numbers_when_they_get_names_or_other_names(tmp_path):
    add_videos(tmp_path, 2)
    (tmp_path / "t.csv").write_text("path,label\nb/0.avi,0\nd/1.avi,1")

    def labels(names=None):
        if names:
            (tmp_path / "names.txt").write_text(names)
        options = {"class_names": names and tmp_path / "names.txt", "update": True}
        data = kfds.Dataset(kfds.build(tmp_path / "t.csv", out=tmp_path / "o", **options).path)
        return data.class_names, {sample["source"]: sample["label"] for sample in data}

    numbers = {"b/0.avi": 0, "d/1.avi": 1}
    assert labels() == (["0", "1"], numbers)
    assert labels("dog\ncat") == (["dog", "cat"], numbers)
    assert labels("0 puppy\n1 cat\n2 fox") == (["puppy", "cat", "fox"], numbers)


@pytest.mark.parametrize("way", ["as they were", "renamed", "encoded again"])
def test_test_clips_that_were_away_return_to_the_test_split(tmp_path, way):
    root, out = add_videos(tmp_path / "in", 20), tmp_path / "o"

    def tested():
        kfds.build("folder", root=root, out=out, holdout=0.3, ignore_looks=True, update=True)
        return {row.source for row in Manifest(out) if row.splits == ("test",)}

    away = {name: (root / name).read_bytes() for name in sorted(tested())}
    for number, name in enumerate(away):
        (root / name).unlink()
        add_video(root, f"{name[0]}/new{number}.avi", 50 + number)
    tested()
    assert [name for name in away if name.encode() in contents(out)["manifest.arrow"]] == []
    if way == "renamed":
        away = {name.replace("/", "/old"): data for name, data in away.items()}
    for name, data in away.items():
        (root / name).write_bytes(data + b"\0\0" if way == "encoded again" else data)
    assert away.keys() <= tested()


def test_failed_clips_and_lost_shards_are_mended_and_a_wrong_root_is_refused(tmp_path):
    root, out = add_videos(tmp_path / "in", 4), tmp_path / "o"
    options = {"root": root, "out": out, "shard_size": 2, "update": True}
    kfds.build("folder", **options)
    (root / "b/bad.avi").write_text("not yet")
    assert len(kfds.build("folder", **options).failures) == 1
    before = contents(out)
    assert "up to date" in kfds.build("folder", **options).summary
    assert contents(out) == before
    add_video(root, "b/bad.avi", 9)
    assert "tries 1 source again" in kfds.build("folder", **options, dry_run=True).summary
    first, second = sorted(out.glob("shards/*"))
    damaged = next(row for row in Manifest(out) if row.shard.endswith(second.name))
    first.unlink()
    second.write_bytes(second.read_bytes().replace(b"mdat", b"MDAT"))
    (root / damaged.source).rename(root / "b/renamed.avi")
    assert kfds.build("folder", **options).failures == []
    assert len(kfds.Dataset(out)) == 5
    assert kfds.verify(out).problems == []
    with pytest.raises(kfds.InputError, match="other settings"):
        kfds.build("folder", **options, frames=2)
    add_video(tmp_path / "other", "x/y.avi", 77)
    with pytest.raises(kfds.InputError, match="None of these clips"):
        kfds.build("folder", **options | {"root": tmp_path / "other"})


def test_slips_with_update_lose_nothing_and_say_what_to_do(videos, cli):
    root = shutil.copytree(videos / "train", Path("in"))
    build = "build", "folder", "--out", "o", "--update", "--root"
    assert "no dataset to update" in cli(*build, root, "--frames", 2).out
    before = contents("o")
    assert (
        "  kfds build folder --method norm_rows --frames 2" in cli(*build, root, "--ratio", 1).err
    )
    ran = cli(*build, root / "a", "--frames", 2)
    assert ran.status == 2
    assert "remove 6 of the 9 clips" in ran.err
    assert contents("o") == before
    ran = cli(*build, root / "a", "--frames", 2, "--partial")
    assert ran.status == 0
    assert "no clip has a class" in ran.out
    assert len(kfds.Dataset("o")) == 3


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_a_version_1_dataset_is_updated(tmp_path, format):
    out = shutil.copytree(VERSION1 / format, tmp_path / "o")
    before = {s["key"]: s["frames"].tobytes() for s in kfds.Dataset(out)}
    # Its video is not kept, so a receipt vouches for a file of that name.
    (source,) = Manifest(out).source_hashes()
    add_video(tmp_path, source, 0)
    add_video(tmp_path, "new.avi", 1)
    leave_receipt(Manifest(out).header, {source: locations.stamp(str(tmp_path / source))})
    rows = [f"{source},0,0.32,x,train", f"{source},0.4,,x,test"]
    (tmp_path / "t.csv").write_text(
        "\n".join(["path,start,end,label,split", *rows, "new.avi,,,y,val"])
    )
    settings = Manifest(out).header.settings
    options = {"method": settings.method, "size": settings.size, **settings.budget}
    card = (out / "README.md").read_text()
    (out / "README.md").write_text(card.replace("videos apply.", "videos apply: CC BY 4.0."))
    changes = kfds.build(tmp_path / "t.csv", out=out, update=True, **options).changes
    after = {s["key"]: s["frames"].tobytes() for s in kfds.Dataset(out)}
    assert len(changes["relabelled"]) == 2
    assert changes["added"] == ["new.avi"]
    assert "CC BY 4.0" in (out / "README.md").read_text()
    assert len(after) == 3
    assert before.items() < after.items()
    assert kfds.verify(out).problems == []


def test_other_footage_that_is_damaged_in_the_same_piece_replaces_the_old(tmp_path):
    video, options = tmp_path / "in/v.mp4", {"root": tmp_path / "in", "out": tmp_path / "o"}
    for seed in (0, 1):
        write_video(video, busy(75, seed=seed), options={"g": "25", "bf": "0", "sc_threshold": "0"})
        spoil(video, 30)
        assert (
            len(
                kfds.build(
                    "folder", clip_seconds=1, method="motion", update=True, **options
                ).failures
            )
            == 1
        )
        hashes = Manifest(tmp_path / "o").column("source_sha256")
        assert hashes == [locations.sha256(str(video))] * 2


def test_a_dataset_that_was_partial_loses_no_more_clips_unasked(tmp_path):
    add_videos(tmp_path, 6)
    names = [f"{'bd'[number % 2]}/{number}.avi" for number in range(7)]
    (table := tmp_path / "t.csv").write_text("\n".join(["path", *names]))
    kfds.build(table, out=tmp_path / "o", partial=True)
    (tmp_path / names[0]).unlink()
    with pytest.raises(kfds.InputError, match="2 clips are absent, where the dataset lacked 1"):
        kfds.build(table, out=tmp_path / "o", update=True)
    assert "removed" in kfds.build(table, out=tmp_path / "o", update=True, partial=True).changes


@pytest.mark.parametrize("pieces", [{}, {"clip_seconds": 0.1}], ids=str)
def test_an_anonymized_clip_keeps_its_split_when_it_is_converted(tmp_path, pieces):
    root = add_videos(tmp_path / "in", 6)
    options = {"root": root, "out": tmp_path / "o", "anonymize": True, "update": True, **pieces}
    kfds.build("folder", holdout=0.3, ignore_looks=True, **options)
    add_video(root, "b/0.mp4", 0)
    (root / "b/0.avi").unlink()
    assert kfds.build("folder", **options).changes == {"changed": ["b/0.mp4"]}


def test_a_test_clip_returns_to_its_split_under_a_training_clips_name(tmp_path):
    root, out = add_videos(tmp_path / "in", 6), tmp_path / "o"

    def sides():
        kfds.build("folder", root=root, out=out, holdout=0.3, ignore_looks=True, update=True)
        return {row.source: row.splits[0] for row in Manifest(out)}

    first = {split: root / source for source, split in sides().items()}
    first["test"].rename(tmp_path / "away.avi")
    sides()
    (tmp_path / "away.avi").replace(first["train"])
    assert sides()[first["train"].relative_to(root).as_posix()] == "test"
