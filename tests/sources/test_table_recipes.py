"""The built-in recipes that read tables: Kinetics, EPIC, Something-Something and Jester."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers.files import touch
from helpers.sources import facts, flattened, listed
from helpers.videos import number_on, numbered, write_frames, write_video

import kfds
from kfds.options.building import Settings
from kfds.sources.catalog import list_clips
from kfds.sources.fetching.gather import Access
from kfds.sources.recipe import load_recipe
from kfds.store.manifest import Manifest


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
    assert ran.status == 3
    assert "untrimmedvi.mp4: it lasts over 30 s" in ran.err
    assert "1 clip absent" in ran.out
    assert "train.csv was not found" in ran.out
    samples = list(kfds.Dataset("o", "val"))
    assert [[*map(number_on, sample["frames"])] for sample in samples] == [[*range(9)]] * 3
    assert {row.group for row in Manifest("o")} == set(ids[:3])


def test_the_real_annotation_files_give_the_published_counts(real, tmp_path):
    folder = real / "annotations"

    def table(name):
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    def lines(name):
        return (folder / name).read_text().splitlines()

    def counted(recipe, present, count, **options):
        root = tmp_path / present.replace("/", "-")
        touch(root, present)
        given = load_recipe(recipe, **options), Access(str(root), partial=True)
        listing, origin = list_clips(*given, Settings(method="all", budget={}))
        assert (len(listing.clips), origin.absent_clips) == (1, count - 1)
        return flattened(listing)

    kinetics = [folder / f"kinetics-400_{split}.csv" for split in ("val", "test")]
    listing = counted(kinetics, "0wR5jVB-WPk_000417_000427.mp4", 19_906 + 38_685)
    assert listing.class_names == lines("kinetics-400_classes.txt")
    names = folder / "ssv2_classes.txt"
    listing = counted(folder / "ssv2_excerpt.json", "129121.webm", 860, class_names=names)
    assert listing.class_names == lines(names)
    assert listing.clips[0].label == 0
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
    assert len(epic) == 9668
    assert facts(listing)[1] == (
        "P/videos/P01_11.MP4",
        "put",
        1.56,
        2.45,
        "val",
    )
    course = sorted((folder / "course").iterdir())
    touch(tmp_path / "ucf", *(row["video_path"] for path in course for row in table(path)))
    listing = listed(course, tmp_path / "ucf", False)
    assert Counter(c.splits[0] for c in listing.clips) == {"train": 500, "val": 120, "test": 120}
    assert listing.class_names[3:5] == ["JumpingJack", "JumpRope"]
    lists = sorted((real / "hd").glob("*_video.txt"))
    listing = listed(lists, None, class_names=real / "hd" / "label_map_k2.txt")
    assert len(listing.clips) == 11
    for clip in listing.clips:
        assert clip.class_name.replace(" ", "_") in clip.source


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
