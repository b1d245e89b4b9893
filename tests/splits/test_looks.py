"""--kfold, and keeping clips that look alike on one side."""

import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage, to_tree
from videos import texture, write_video

import kfds
from kfds.clips.clip import Clip, Listing
from kfds.disk.locations import sha256
from kfds.options.building import Settings
from kfds.splits import looks
from kfds.splits.kfold import make_folds
from kfds.splits.linkage import clusters
from kfds.splits.splitting import split_and_limit
from kfds.store.manifest import Manifest


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=5, max_size=12), min_size=1, max_size=4),
    st.integers(2, 5),
    st.integers(0, 9),
)
def test_folds_test_each_group_once_and_each_class_in_each(classes, folds, seed):
    clips = [
        Clip(name="", key="", group=f"{label}-{group}", class_name=str(label))
        for label, sizes in enumerate(classes)
        for group, size in enumerate(sizes)
        for _ in range(size)
    ]
    assert make_folds(clips, folds, seed) == []
    assert all(sorted(clip.splits) == ["test"] + ["train"] * (folds - 1) for clip in clips)
    assert len({(clip.group, clip.splits) for clip in clips}) == sum(map(len, classes))
    tested = Counter((int(clip.class_name), clip.splits.index("test")) for clip in clips)
    for label, sizes in enumerate(classes):
        counts = [tested[label, fold] for fold in range(folds)]
        assert min(counts) > 0 and max(counts) - min(counts) <= max(sizes)


@given(st.integers(0, 10**6), st.integers(2, 60), st.floats(-0.5, 0.95))
def test_clusters_are_scipys_average_linkage(seed, count, least):
    points = np.random.default_rng(seed).normal(size=(count, 4))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    nodes = to_tree(linkage(points, "average", "cosine"), rd=True)[1][count:]
    found = clusters(points @ points.T, least)
    for cluster in found:
        found += cluster.parts
    assert sorted(sorted(own.members) for own in found) == sorted(
        sorted(node.pre_order()) for node in nodes if 1 - node.dist >= least
    )


def test_identical_looks_make_one_cluster():
    (found,) = clusters(np.ones((500, 500)), 0.9)
    assert sorted(found.members) == list(range(500))


def test_too_few_groups_are_refused_or_noted():
    clips = [Clip(name="", key="", group=str(n), class_name="ab"[n > 1]) for n in range(5)]
    assert "1 class (a)" in make_folds(clips, 3, 0)[0]
    with pytest.raises(kfds.InputError, match="the clips are of 5"):
        make_folds(clips, 6, 0)


def shot(scene, take):
    """A place with colours of its own, seen a little aside, and someone who walks through it."""
    tint = np.random.default_rng(scene).integers(30, 190, (3, 1, 3)).repeat(16, axis=0)
    place = np.roll(tint + texture(48, 48, scene) // 4, take, axis=1).astype(np.uint8)
    frames = np.stack([place] * 4)
    for step, frame in enumerate(frames):
        frame[20:34, 8 * step + take % 9 :][:, :6] = 40 * (take % 6)
    return frames


def found_in(scenes, classes):
    own = np.array([looks.look_of(shot(scene, take)) for take, scene in enumerate(scenes)])
    return looks.find_alike(own, classes)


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


def held_out(sizes, seed):
    """The sizes of the test groups, and the notes."""
    names = [str(group) for group, size in enumerate(sizes) for _ in range(size)]
    clips = [Clip(name="", key=str(n), group=name, class_name="a") for n, name in enumerate(names)]
    settings = Settings(method="all", budget={}, holdout=0.2, seed=seed, ignore_looks=True)
    split_and_limit(listing := Listing(clips, ["a"]), settings, None)
    return [*Counter(c.group for c in clips if c.splits == ("test",)).values()], listing.notes


@pytest.mark.parametrize("others", [[1] * 128, [4] * 32, [9] * 14, [14, 12, 9, 9, 9, 9] * 2])
def test_no_test_class_is_mostly_one_group_where_smaller_ones_will_do(others):
    for seed in range(20):
        sizes, notes = held_out([22, *others], seed)
        assert 2 * max(sizes) <= sum(sizes)
        assert sum(sizes) == pytest.approx(30, abs=6)
        assert notes == []


def test_a_test_class_that_must_be_one_group_is_named():
    sizes, (note,) = held_out([6] * 5, 0)
    assert sizes == [6]
    assert "one group is most of the test clips of a (6 of 6)" in note


@pytest.mark.parametrize("cameras", [1, 2])
def test_a_fixed_camera_for_all_or_for_each_class_joins_nothing(cameras):
    own = np.array([looks.look_of(shot(n % cameras, n % 3)) for n in range(40)])
    found = looks.find_alike(own, ["ab"[n % 2] for n in range(40)])
    assert not found.sets and sorted(found.indistinct) == list(range(40))


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """Eight scenes of two classes, each in three files whose names tell nothing."""
    root = tmp_path_factory.mktemp("takes")
    for number in range(24):
        write_video(root / "ab"[number % 2] / f"{number}.avi", shot(number % 8, number // 8))
    return root


def scene_of(source):
    return int(re.search(r"(\d+)\.avi", source)[1]) % 8


def test_a_split_by_kfds_keeps_a_recording_on_one_side_and_shows_it(takes, tmp_path):
    def sides(name, **options):
        built = kfds.build("folder", root=takes, out=tmp_path / name, workers=1, **options)
        found = defaultdict(set)
        for row in Manifest(built.path):
            found[scene_of(row.source)].add(row.splits)
        return max(map(len, found.values())), built.summary

    most, summary = sides("folds", kfold=4)
    assert most == 1 and "24 videos look like others, and were joined in 8 groups" in summary
    assert "looks miss many clips of one recording" in summary
    assert "up to date" in sides("folds", kfold=4)[1]
    assert sides("held", holdout=0.25)[0] == 1 < sides("blind", kfold=4, ignore_looks=True)[0]
    page = kfds.report(tmp_path / "folds", clips=0).read_text()
    shown = [re.findall(r"\d+\.avi", own) for own in page.split('<div class="set">')[1:]]
    assert [(len(own), len({*map(scene_of, own)})) for own in shown] == [(3, 1)] * 8


@pytest.mark.parametrize("anonymize", [False, True])
def test_validation_keeps_a_recording_on_one_side_where_the_build_made_no_split(
    takes, tmp_path, anonymize
):
    from kfds.options.training import ModelOptions
    from kfds.training.config import make_config
    from kfds.training.examples import divide

    built = kfds.build("folder", root=takes, out=tmp_path, frames=3, anonymize=anonymize)
    scenes = {sha256(str(path)): scene_of(path.name) for path in takes.rglob("*.avi")}
    for seed in range(3):
        config = make_config(ModelOptions(), seed=seed)
        division = divide(Manifest(built.path), config)
        train, val = ({scenes[own.source_sha256] for own in side} for side in division[:2])
        assert val and not train & val and len({own.group for own in division.val}) == len(val)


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
    assert "8 train, 2 test" in built.summary and "could not tell 10 of 10" in built.summary
