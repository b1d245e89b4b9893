"""Keeping clips that look alike on one side."""

import re
from collections import defaultdict

import numpy as np
import pytest
from helpers.training import configured
from helpers.videos import scene_of, shot, texture, write_video
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage, to_tree

import kfds
from kfds.disk.locations import sha256
from kfds.splits import looks
from kfds.splits.linkage import clusters
from kfds.store.manifest import Manifest


@given(st.integers(0, 10**6), st.integers(2, 60), st.floats(-0.5, 0.95))
def test_clusters_are_scipys_average_linkage(seed, count, least):
    points = np.random.default_rng(seed).normal(size=(count, 4))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    nodes = to_tree(linkage(points, "average", "cosine"), rd=True)[1][count:]
    found = clusters(points @ points.T, least)
    for cluster in found:
        found += cluster.parts
    assert sorted(sorted(cluster.members) for cluster in found) == sorted(
        sorted(node.pre_order()) for node in nodes if 1 - node.dist >= least
    )


def test_identical_looks_make_one_cluster():
    (found,) = clusters(np.ones((500, 500)), 0.9)
    assert sorted(found.members) == list(range(500))


def found_in(scenes, classes):
    appearances = np.array([looks.look_of(shot(scene, take)) for take, scene in enumerate(scenes)])
    return looks.find_alike(appearances, classes)


@pytest.mark.parametrize("block", [4000, 30])
def test_takes_of_one_scene_are_joined(monkeypatch, block):
    monkeypatch.setattr(looks, "BLOCK", block)
    scenes = [number // 3 for number in range(60)]
    found = found_in(scenes, ["ab"[scene % 2] for scene in scenes])
    assert sorted(map(sorted, found.sets)) == [[n, n + 1, n + 2] for n in range(0, 60, 3)]


def test_lack_of_colour_is_no_likeness():
    scenes = [number // 3 for number in range(60)]
    grey = [
        np.roll(texture(48, 48, scene)[..., [0, 0, 0]], n % 3, 1) for n, scene in enumerate(scenes)
    ]
    found = looks.find_alike(np.array([looks.look_of(frame[None]) for frame in grey]), ["a"] * 60)
    assert sorted(map(sorted, found.sets)) == [[n, n + 1, n + 2] for n in range(0, 60, 3)]


@pytest.mark.parametrize("cameras", [1, 2])
def test_a_fixed_camera_for_all_or_for_each_class_joins_nothing(cameras):
    appearances = np.array([looks.look_of(shot(n % cameras, n % 3)) for n in range(40)])
    found = looks.find_alike(appearances, ["ab"[n % 2] for n in range(40)])
    assert found.sets == []
    assert sorted(found.indistinct) == list(range(40))


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """Eight scenes of two classes, each in three files whose names tell nothing."""
    root = tmp_path_factory.mktemp("takes")
    for number in range(24):
        write_video(root / "ab"[number % 2] / f"{number}.avi", shot(number % 8, number // 8))
    return root


def test_a_split_by_kfds_keeps_a_recording_on_one_side_and_shows_it(
    takes, tmp_path, lasting_worker
):
    def sides(name, **options):
        built = kfds.build("folder", root=takes, out=tmp_path / name, workers=1, **options)
        found = defaultdict(set)
        for row in Manifest(built.path):
            found[scene_of(row.source)].add(row.splits)
        return max(map(len, found.values())), built.summary

    most, summary = sides("folds", kfold=4)
    assert most == 1
    assert "24 videos look like others, and were joined in 8 groups" in summary
    assert "misses many clips of one recording" in summary
    assert "up to date" in sides("folds", kfold=4)[1]
    assert sides("held", holdout=0.25)[0] == 1
    assert sides("blind", kfold=4, ignore_looks=True)[0] > 1
    page = kfds.report(tmp_path / "folds", clips=0).read_text()
    shown = [re.findall(r"\d+\.avi", html) for html in page.split('<div class="set">')[1:]]
    assert [(len(names), len({*map(scene_of, names)})) for names in shown] == [(3, 1)] * 8


@pytest.mark.parametrize("anonymize", [False, True])
def test_validation_keeps_a_recording_on_one_side_where_the_build_made_no_split(
    takes, tmp_path, anonymize
):
    from kfds.training.examples import divide

    built = kfds.build("folder", root=takes, out=tmp_path, frames=3, anonymize=anonymize)
    scenes = {sha256(str(path)): scene_of(path.name) for path in takes.rglob("*.avi")}
    for seed in range(3):
        config = configured(seed=seed)
        division = divide(Manifest(built.path), config)
        train, val = (
            {scenes[example.source_sha256] for example in side}
            for side in (division.train, division.val)
        )
        assert val
        assert train & val == set()
        assert len({example.group for example in division.val}) == len(val)


def test_the_report_shows_look_alikes_across_a_given_split(takes, tmp_path):
    tested = {0, 1, 9, 17, 2}  # all of scene 1, and one take each of scenes 0 and 2
    rows = [f"{n}.avi,{'ab'[n % 2]},{'test' if n in tested else 'train'}" for n in range(24)]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,split", *rows]))
    page = kfds.report(kfds.build(tmp_path / "t.csv", root=takes, out=tmp_path / "o").path, clips=0)
    text = page.read_text()
    pairs = re.findall(r"test: (\S+?\.avi).*?train: (\S+?\.avi)", text, re.DOTALL)
    assert "2 of 5 test" in text
    assert sorted(tuple(map(scene_of, pair)) for pair in pairs) == [(0, 0), (2, 2)]


def test_one_fixed_camera_is_split_and_the_summary_says_so(tmp_path):
    for number in range(10):
        frames = shot(0, number % 3)
        frames[:, 0, number] = 255
        write_video(tmp_path / "in" / "ab"[number % 2] / f"{number}.avi", frames)
    built = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", holdout=0.2, workers=1)
    assert "8 train, 2 test" in built.summary
    assert "could not tell 10 of 10" in built.summary
