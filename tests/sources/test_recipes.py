"""The five datasets and folders, as people have them."""

import json
import shutil
from collections import Counter

import pytest
from helpers.files import touch
from helpers.sources import from_annotations, listed
from helpers.videos import busy, number_on, numbered, write_video

import kfds
from kfds.sources.recipe import load_recipe


def counts(listing):
    return [Counter(clip.splits[fold] for clip in listing.clips) for fold in range(listing.folds)]


def test_ucf101_has_the_published_counts_without_its_lists(tmp_path):
    folds = counts(from_annotations("ucf101", tmp_path))
    assert [(f["train"], f["test"]) for f in folds] == [(9537, 3783), (9586, 3734), (9624, 3696)]


def test_ucf101_equals_the_official_lists(real, tmp_path):
    lists = real / "ucf101" / "ucfTrainTestlist"
    labels = {
        name: int(n) - 1
        for n, name in map(str.split, (lists / "classInd.txt").read_text().splitlines())
    }
    clips = from_annotations("ucf101", tmp_path).clips
    for fold in range(3):
        for split in ("train", "test"):
            lines = (lists / f"{split}list0{fold + 1}.txt").read_text().splitlines()
            official = {(line.split()[0], labels[line.split("/")[0]]) for line in lines}
            ours = {
                (f"{c.class_name}/{c.name}.avi", c.label) for c in clips if c.splits[fold] == split
            }
            assert ours == official


def test_published_counts_from_the_real_annotations(real):
    hmdb = from_annotations("hmdb51", real / "hmdb51")
    assert counts(hmdb) == [{"train": 3570, "test": 1530, "unused": 1666}] * 3
    sizes = Counter(clip.group for clip in hmdb.clips)
    assert sum(size for size in sizes.values() if size > 1) / 6766 == pytest.approx(0.86, abs=0.01)
    assert counts(from_annotations("kth", real / "kth")) == [
        {"train": 760, "val": 768, "test": 863}
    ]
    mmac = from_annotations("mmac", real / "mmac")
    verbs = {json.loads(clip.metadata)["verb"] for clip in mmac.clips}
    assert (len(mmac.clips), len({c.label for c in mmac.clips}), len(verbs), mmac.folds) == (
        516,
        42,
        13,
        13,
    )


@pytest.mark.parametrize(
    ("recipe", "folder", "clips"),
    [
        ("ucf11", "ucf11", 90),
        ("ucf11", "ucf11-mpg", 1),
        ("hmdb51", "hmdb51", 7),
        ("kth", "kth", 20),
    ],
)
def test_real_samples_build(real, tmp_path, recipe, folder, clips):
    result = kfds.build(recipe, root=real / folder, out=tmp_path / "o", partial=True, frames=2)
    assert result.failures == []
    assert len(kfds.Dataset(result.path)) == clips


def test_mmac_clips_begin_and_end_on_the_right_frames(real, tmp_path):
    shutil.copytree(
        real / "mmac" / "S09_Brownie",
        tmp_path / "in" / "S09_Brownie",
        copy_function=shutil.copyfile,
    )
    lines = [
        line.split() for line in (real / "mmac/S09_Brownie/labels.dat").read_text().splitlines()
    ]
    expected = [(int(a) + 225, int(b) + 225, name) for a, b, name in lines if name != "none---"]
    write_video(
        tmp_path / "in" / "S09_Brownie_7150991-1134.avi", numbered(expected[-1][1] + 20), fps=30
    )
    write_video(tmp_path / "in" / "S09_Brownie_6510211-1134.avi", busy(3))  # another camera
    data = kfds.Dataset(
        kfds.build(
            "mmac", root=tmp_path / "in", out=tmp_path / "o", partial=True, method="all"
        ).path
    )
    found = [
        (number_on(s["frames"][0]), number_on(s["frames"][-1]), data.class_names[s["label"]])
        for s in data
    ]
    assert found == expected


def test_kth_ranges_overlap_and_its_damaged_source_builds_cleanly(tmp_path):
    (tmp_path / "00sequences.txt").write_text(
        "Some prose.\r\nTraining:   person11, 12\r\n\r\n"
        "person01_boxing_d4\t\tframes\t1-20, 41-90, 15-30\r\n"
        "person13_handclapping_d3\t*missing*\r\n"
    )
    video = write_video(tmp_path / "person01_boxing_d4_uncomp.avi", numbered(90))
    data = video.read_bytes()
    video.write_bytes(data[: [n for n in range(len(data)) if data[n : n + 4] == b"00dc"][62] + 12])
    result = kfds.build("kth", root=tmp_path, out=tmp_path / "o", partial=True, method="all")
    first, cut_short, overlapping = kfds.Dataset(result.path, "val").manifest
    assert result.failures == []
    assert (first.start_frame, first.num_frames) == (0, 20)
    assert (overlapping.start_frame, overlapping.num_frames) == (14, 16)
    assert 55 < cut_short.frame_indices[-1] < 65
    assert "cut short" in cut_short.note


def test_circulating_copies_get_the_same_keys_labels_and_folds(tmp_path):
    touch(
        tmp_path / "a",
        "UCF-101/HandstandPushups/v_HandStandPushups_g01_c01.avi",
        "UCF-101/YoYo/v_YoYo_g25_c02.avi",
    )
    touch(tmp_path / "b", "train/x/V_HANDSTANDPUSHUPS_G01_C01.MP4", "test/v_yoyo_g25_c02.avi.mp4")
    touch(tmp_path / "b", "__MACOSX/v_YoYo_g25_c03.avi", "test/._v_YoYo_g25_c02.avi")
    first, second = (listed("ucf101", tmp_path / name) for name in "ab")
    facts = [[(c.key, c.label, c.splits) for c in listing.clips] for listing in (first, second)]
    assert facts[0] == facts[1]
    assert [(label, splits) for _, label, splits in facts[0]] == [
        (36, ("test", "train", "train")),
        (100, ("train",) * 3),
    ]
    assert "official folds apply" in second.notes[0]


def test_classes_renumber_and_only_they_must_be_present(tmp_path):
    recipe = load_recipe("ucf101")
    touch(
        tmp_path,
        *(
            f"v_YoYo_g{g + 1:02}_c{c + 1:02}.avi"
            for g, n in enumerate(recipe.counts["YoYo"])
            for c in range(int(n))
        ),
    )
    assert {clip.label for clip in listed("ucf101", tmp_path, False, classes=["yoyo"]).clips} == {0}
    with pytest.raises(kfds.InputError, match="v_Archery_g01_c01"):
        listed("ucf101", tmp_path, False, classes=["YoYo", "Archery"])


def test_ucf11_leaves_one_group_out(tmp_path):
    touch(
        tmp_path,
        "walking/v_walk_dog_03/v_walk_dog_03_02.mpg",
        "walking/Annotation/v_walk_dog_03_02.xgtf",
    )
    (clip,) = listed("ucf11", tmp_path).clips
    assert (clip.label, clip.splits.index("test"), clip.splits.count("train")) == (10, 2, 24)
    with pytest.raises(kfds.InputError, match="1,599 of the 1,600"):
        listed("ucf11", tmp_path, partial=False)


def test_missing_lists_are_named(tmp_path):
    with pytest.raises(
        kfds.InputError, match=r"brush_hair_test_split1\.txt.*test_train_splits\.rar"
    ):
        listed("hmdb51", tmp_path)


def test_a_users_recipe_works_like_a_built_in_one(tmp_path):
    text = 'layout = "named"\nclasses = ["b", "a"]\n'
    text += 'template = "{stem}-{group}-{clip}"\ngroups = 2\nterms = "Ask us."\n'
    (tmp_path / "mine.toml").write_text(text)
    for name in ("a-1-1", "a-2-1", "b-1-1", "b-2-1"):
        write_video(tmp_path / "in" / f"{name}.mp4", busy(3))
    out = kfds.build(tmp_path / "mine.toml", root=tmp_path / "in", out=tmp_path / "o").path
    assert {(s["key"][:5], s["label"]) for s in kfds.Dataset(out, "test", fold=2)} == {
        ("a-2-1", 1),
        ("b-2-1", 0),
    }
    assert "Ask us." in (out / "README.md").read_text()
    (tmp_path / "mine.toml").write_text(text + "clases = []")
    with pytest.raises(kfds.InputError, match="clases"):
        load_recipe(tmp_path / "mine.toml")
