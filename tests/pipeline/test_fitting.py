"""Methods that learn: what a fit may see, and --dataset-ratio."""

import json
import shutil

import numpy as np
import pytest
import yaml
from helpers.internals import fitting
from helpers.videos import busy, write_video

import kfds
from kfds.store.manifest import Manifest


class Spy(kfds.Method):
    """Each video is of one shade. A row's note lists the shades that its fit saw."""

    fit_parts, fit_sources = 3, 9

    def describe(self, frames):
        return np.round(frames.mean(axis=(1, 2)) / 8).astype(int)

    def fit(self, excerpts, budget):
        return {"seen": [int(excerpt.frames.descriptors[0]) for excerpt in excerpts]}

    def choose(self, clip, count):
        return kfds.Selection([0], note=json.dumps([int(clip.descriptors[0]), clip.fitted["seen"]]))


@pytest.fixture
def spied(tmp_path):
    """Builds clips, given as {shade: (group, split)}, and checks that nothing leaks."""

    def build(clips, **options):
        rows = []
        for shade, (group, split) in clips.items():
            if not (path := tmp_path / f"{shade}.mp4").exists():
                write_video(path, np.full((2, 16, 16, 3), 8 * shade, np.uint8))
            row = {"path": path.name, "label": "ab"[shade % 2], "group": f"g{group}"}
            rows.append(json.dumps(row | ({"split": split} if split else {})))
        (table := tmp_path / "clips.jsonl").write_text("\n".join(rows))
        options = {"out": tmp_path / "out", "frames": 1} | options
        result = kfds.build(table, method=Spy(), **options)
        by_shade = {json.loads(row.note)[0]: row for row in Manifest(result.path)}
        for shade, row in by_shade.items():
            seen = json.loads(row.note)[1]
            assert seen
            assert shade not in seen
            for other in (by_shade[seen_shade] for seen_shade in seen if seen_shade in by_shade):
                assert other.splits == ("train",)
                assert other.group != row.group
        return result

    return build


def test_no_fit_sees_a_scored_clip_or_the_group_that_it_chooses_for(
    spied, tmp_path, lasting_worker
):
    clips = {n: (n // 2, "train" if n < 14 else "val" if n < 16 else "test") for n in range(20)}
    for copy, original in ((20, 0), (21, 2), (22, 4)):  # in other groups, and in the test split
        write_video(tmp_path / f"{original}.mp4", np.full((2, 16, 16, 3), 8 * original, np.uint8))
        shutil.copy(tmp_path / f"{original}.mp4", tmp_path / f"{copy}.mp4")
        clips[copy] = copy, "test" if copy == 22 else "train"
    for seed in range(3):
        header = Manifest(spied(clips, seed=seed, overwrite=True).path).header
        assert len(header.fitted["seen"]) == 9
        assert {4, 5} & set(header.fitted["seen"]) == set()


def test_an_update_keeps_the_fit_unless_that_would_leak(spied):
    clips = {n: (n // 2, "train" if n < 8 else "test") for n in range(10)}
    fits = Manifest(spied(clips).path).header.fits
    clips |= {10: (0, "train"), 11: (9, "train"), 12: (8, "test")}
    del clips[2]
    assert Manifest(spied(clips, update=True, anonymize=True).path).header.fits == fits
    for change, reason in [
        ({6: (3, "test"), 7: (3, "test")}, "which is now scored"),
        # Four groups become one. No part holds four, however the secret deals them.
        (dict.fromkeys([3, 4, 5, 11], (0, "train")), "and chose for the rest"),
    ]:
        clips |= change | {shade: (shade, "train") for shade in range(13, 17)}
        assert reason in spied(clips, update=True, anonymize=True).summary
    clips = {shade: (group, split) for shade, (group, split) in clips.items() if group != 0}
    assert "fitted anew" not in spied(clips, update=True, anonymize=True).summary
    clips[20] = 0, "test"  # another file of the group that has left
    assert "which is now scored" in spied(clips, update=True, anonymize=True).summary
    assert "nothing was rebuilt" in spied(clips, anonymize=True).summary


def test_files_that_fail_for_a_while_keep_their_parts(spied, tmp_path):
    clips = {n: (n, "train" if n < 9 else "test") for n in range(12)}
    broken = [tmp_path / "0.mp4", tmp_path / "9.mp4"]  # empty, and so copies of each other
    for path in broken:
        path.touch()
    assert len(spied(clips).failures) == 2
    for path in broken:
        path.unlink()
    assert spied(clips).failures == []
    (tmp_path / "3.mp4").write_bytes(b"damaged")
    assert [failure.source for failure in spied(clips, update=True).failures] == ["3.mp4"]
    write_video(tmp_path / "3.mp4", np.full((3, 16, 16, 3), 24, np.uint8))
    assert "fitted anew" not in spied(clips, update=True).summary


def test_a_dataset_that_learnt_is_for_one_fold_and_refuses_the_others(spied, cli, tmp_path):
    clips = {n: (n // 2, None) for n in range(18)}
    assert "built for fold 1 alone" in spied(clips, kfold=3, out="first").summary
    out = spied(clips, kfold=3, fold=2).path
    every = kfds.build("clips.jsonl", kfold=3, method="uniform", out="every").path

    def tested(dataset, **fold):
        return {sample["key"] for sample in kfds.Dataset(dataset, "test", **fold)}

    assert tested(out) == tested(out, fold=2) == tested(every, fold=2) != tested("first")
    for reader in (kfds.Dataset, kfds.stream, kfds.train):
        with pytest.raises(kfds.InputError, match="for fold 2 alone: for fold 1, build another"):
            reader(out, fold=1)
    card = (out / "README.md").read_text()
    assert [config["config_name"] for config in next(yaml.safe_load_all(card))["configs"]] == [
        "fold2"
    ]
    assert '"fold2", split' in card
    assert "--fold 2" in card
    kfds.export(out, "plain")
    assert {path.name for path in (tmp_path / "plain").glob("fold*")} == {
        "fold2_train.txt",
        "fold2_test.txt",
    }
    assert "from 1 to 3" in cli("build", "clips.jsonl", "--kfold", 3, "--fold", 4).err
    more = clips | {n: (n // 2, None) for n in range(18, 30)}
    assert len(tested(spied(more, kfold=3, fold=2, update=True).path) - tested(every, fold=2)) == 4


def test_one_of_the_given_folds_is_kept_through_an_update(spied):
    clips = {n: (n // 2, ["test" if n // 4 == f else "train" for f in (0, 1)]) for n in range(14)}
    spied({n: clips[n] for n in range(13)}, fold=2)
    data = kfds.Dataset(spied(clips, fold=2, update=True).path, "test")
    assert {sample["source"] for sample in data} == {f"{n}.mp4" for n in range(4, 8)}


def test_dataset_ratio_gives_busy_clips_more_frames(tmp_path, lasting_worker):
    for number in range(3):
        write_video(tmp_path / "in" / "train" / "busy" / f"{number}.mp4", busy(60, seed=number))
        calm = np.repeat(busy(6, seed=number), 10, axis=0)
        write_video(tmp_path / "in" / "train" / "calm" / f"{number}.mp4", calm)
    result = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "a", dataset_ratio=0.3)
    data = kfds.Dataset(result.path)
    kept = np.array([[len(s["frames"]) for s in data if s["label"] == label] for label in (0, 1)])
    assert kept.sum() / 360 == pytest.approx(0.3, abs=0.02)
    assert kept[0].min() > 3 * kept[1].max()
    assert f"({kept.sum() / 360:.1%})" in result.summary
    write_video(tmp_path / "in" / "test" / "busy" / "t.mp4", busy(200, seed=9))
    other = kfds.Dataset(
        kfds.build("folder", root=tmp_path / "in", out=tmp_path / "b", dataset_ratio=0.3).path
    )
    assert other.manifest.header.fitted_threshold == data.manifest.header.fitted_threshold


@pytest.mark.parametrize("bound", [{"min_frames": 12}, {"max_frames": 22}])
def test_dataset_ratio_counts_what_the_bounds_add_or_take(tmp_path, bound):
    for number in range(3):
        write_video(tmp_path / "in" / f"busy{number}.avi", busy(100, seed=number))
        write_video(tmp_path / "in" / f"calm{number}.avi", busy(2, seed=number).repeat(50, axis=0))
        write_video(tmp_path / "in" / f"slow{number}.avi", busy(50, seed=number).repeat(2, axis=0))
    options = {"dataset_ratio": 0.15, "format": "none", **bound}
    built = kfds.info(
        kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", **options).path
    )
    assert built.keyframes / built.frames == pytest.approx(0.15, abs=0.005)


@pytest.mark.parametrize("pieces", [{"clip_seconds": 2}, {}])
def test_dataset_ratio_is_fitted_on_the_whole_of_long_recordings(tmp_path, monkeypatch, pieces):
    for number in range(2):
        calm = np.repeat(busy(50, seed=number), 40, axis=0)
        frames = [*calm, *busy(1500, seed=number), *calm[:500]]
        write_video(tmp_path / "in" / f"{number}.avi", frames)
    monkeypatch.setattr(fitting, "FIT_BYTES", 2 * 2100 * 64 * 64)
    options = {"dataset_ratio": 0.2, "format": "none", **pieces}
    built = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", **options)
    totals = Manifest(built.path).header.totals
    assert totals.keyframes / totals.frames == pytest.approx(0.2, abs=0.04)
