"""`confident`, on a tiny network with random weights, and the guards of any method that learns."""

import csv
import json
import random
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import yaml
from conftest import contents
from sklearn.linear_model import Ridge
from videos import decode_with_opencv, texture, write_video

import kfds
from kfds.analysis.grid import make_grid
from kfds.disk.locations import data_folder
from kfds.networks.backbone import pick_device
from kfds.selection import confident
from kfds.selection.confident import Confident
from kfds.store.manifest import Manifest

COLOURS = {"red": (230, 30, 30), "green": (30, 230, 30), "blue": (30, 30, 230)}


def write_table(path, rows):
    with open(path, "w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return path


def picks(dataset):
    return {row.source: row.frame_indices for row in Manifest(dataset)}


@pytest.fixture(scope="module")
def params(tiny_network):
    return {"backbone": tiny_network, "size": 32}


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    """Five seconds of grey scenes at four frames a second. One second shows the class's colour."""
    root, rows = tmp_path_factory.mktemp("hidden"), []
    for number in range(24):
        label, second = list(COLOURS)[number % 3], number % 5
        frames = np.stack([texture(32, 32, 20 * number + n)[..., [0, 0, 0]] for n in range(20)])
        action = frames[4 * second : 4 * second + 4]
        action[:] = 0.3 * action + 0.7 * np.array(COLOURS[label])
        write_video(root / f"{number}.mp4", frames, fps=4)
        split = "train" if number < 15 else "val" if number < 18 else "test"
        rows.append({"path": f"{number}.mp4", "label": label, "split": split, "second": second})
    return root, rows


@pytest.fixture(scope="module")
def build(hidden, params):
    def build(out, rows=hidden[1], frames=1, **more):
        table = write_table(out.with_name("clips.csv"), rows)
        options = {"method": "confident", "params": params, "frames": frames, "format": "jpeg"}
        return kfds.build(table, root=hidden[0], out=out, **options | more).path

    return build


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):
    return build(tmp_path_factory.mktemp("confident") / "built")


def test_it_finds_the_action_among_the_frames_that_it_looks_at(built):
    for row in Manifest(built):
        start = 4 * int(row.parsed_metadata()["second"])
        assert row.frame_indices in ([start], [start + 2])


def test_shuffled_test_labels_change_no_frame(build, built, hidden, tmp_path):
    rows = [dict(row) for row in hidden[1]]
    labels = [row["label"] for row in rows[15:]]
    random.Random(0).shuffle(labels)
    for row, label in zip(rows[15:], ["amber", *labels[1:]], strict=True):
        row["label"] = label
    shuffled = build(tmp_path / "shuffled", rows)
    assert picks(shuffled) == picks(built)
    assert Manifest(shuffled).header.fits == Manifest(built).header.fits
    rows[0]["label"] = "blue"
    assert Manifest(build(tmp_path / "other", rows)).header.fits != Manifest(built).header.fits


def test_select_predict_update_and_replay_choose_as_the_build_did(
    build, hidden, params, tmp_path, cli
):
    (root, rows), out = hidden, tmp_path / "data"
    before = Manifest(build(out, rows[:-1], frames=4)).header
    chosen = picks(build(out, frames=4, update=True))
    assert len(chosen) == 24 and Manifest(out).header.fits == before.fits
    for name, frames in chosen.items():
        assert kfds.select(root / name, like=out).frame_indices.tolist() == frames
    shown = json.loads(cli("select", root / "23.mp4", "--like", out, "--frames", 1, "--json").out)
    assert shown["scores"] == [max(filter(None, shown["all_scores"]))]
    images, times = decode_with_opencv(root / "23.mp4"), np.arange(20) / 4
    found = kfds.select_frames(images, like=out, timestamps=times, max_frames=2).frame_indices
    assert found.tolist() == kfds.select(root / "23.mp4", like=out, frames=2).frame_indices.tolist()
    run = kfds.train(out, out="run", backbone=params["backbone"], image_size=32, epochs=1)
    found = kfds.predict(run.path, [root / name for name in chosen])
    assert [own.frame_indices for own in found] == list(chosen.values())
    again = kfds.build(from_manifest=out, root=root, out="again").path
    assert picks(again) == chosen and Manifest(again).header.parts == before.parts
    assert cli("report", out, "--root", root, "--clips", 1).status == 0
    assert "pass that as --like" in cli("select", root / "0.mp4", "--method", "confident").err


def test_cached_features_give_the_same_bytes_and_damaged_ones_are_made_again(
    build, built, tmp_path
):
    shutil.rmtree(data_folder() / "descriptors")  # other tests have left theirs
    build(tmp_path / "first")
    cached = sorted((data_folder() / "descriptors").rglob("*.npz"))
    cached[0].write_bytes(cached[0].read_bytes()[:200])
    cached[1].write_bytes(b"")
    times = [path.stat().st_mtime_ns for path in cached[2:]]
    assert contents(build(tmp_path / "again")) == contents(built)
    assert [path.stat().st_mtime_ns for path in cached[2:]] == times and len(times) == 22
    assert min(path.stat().st_size for path in cached) > 200


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda row: {"path": row["path"]}, "labels, and these have none"),
        (lambda row: row | {"label": "red"}, "two classes that each have two groups"),
        (lambda row: row | {"split": "test"}, "training clips, and there are none"),
    ],
)
def test_without_labels_to_learn_from_it_is_refused(build, hidden, tmp_path, change, reason):
    with pytest.raises(kfds.InputError, match=reason):
        build(tmp_path / "out", list(map(change, hidden[1])))
    assert not (tmp_path / "out").exists()


def test_a_wrong_network_stops_the_build_and_fails_no_clip(build, tmp_path):
    with pytest.raises(kfds.InputError, match="Cannot load the backbone nonesuch"):
        build(tmp_path / "out", params={"backbone": "nonesuch"})
    with pytest.raises(kfds.InputError, match="must be a timm name"):
        build(tmp_path / "out", params={"backbone": f"local-dir:{tmp_path}"})
    assert not (tmp_path / "out").exists()


def test_a_dry_run_caches_nothing(build, built, tmp_path):
    before = contents(data_folder())
    build(tmp_path / "out", scan_fps=1, dry_run=True)
    assert contents(data_folder()) == before


def test_compare_builds_it_for_each_fold(hidden, params, cli, tmp_path):
    rows = [{"path": row["path"], "label": row["label"]} for row in hidden[1]]
    ran = cli(
        *("compare", write_table(tmp_path / "t.csv", rows), "--root", hidden[0], "--out", "c"),
        *("--kfold", 2, "--ignore-looks", "--methods", "confident", "--frames", 1, "--seeds", 0),
        *("--param", f"backbone={params['backbone']}", "--param", "confident.size=32"),
        *("--backbone", params["backbone"], "--image-size", 32, "--quality-clips", 0),
    )
    assert "confident at 1 frames is" in ran.out and "points better" in ran.out, ran
    for fold in (1, 2):
        settings = json.loads(
            (tmp_path / f"c/runs/confident-1-frames/fold{fold}-seed0/settings.json").read_text()
        )
        assert (settings["dataset"]["fold"], settings["dataset"]["params"]) == (fold, params)


def test_compare_gives_each_parameter_to_the_methods_that_take_it():
    def mine(frames, k, margin):
        return range(k)

    methods, given = ["motion", "norm_rows", "fps", mine], {"motion.size": 8, "size": 32}
    cells = make_grid(methods, [], [2], given | {"margin": 1})
    assert [cell.params for cell in cells] == [{}, {"size": 8}, {"size": 32}, {}, {"margin": 1}]
    for wrong in ("sise", "fps.size", "medoids.size"):
        with pytest.raises(kfds.InputError, match=wrong.partition(".")[0]):
            make_grid(methods[:3], [], [2], {wrong: 1})


def test_the_probe_is_two_rounds_of_ridge_regression():
    rng, labels = np.random.default_rng(0), np.array([0, 0, 0, 0, 1, 1, 2, 2, 2])
    clips = [rng.normal(size=(rng.choice([5, 10, 20]), 6)) + label for label in labels]
    lengths = np.array([len(clip) for clip in clips])
    frames = np.concatenate(clips) / np.linalg.norm(np.concatenate(clips), axis=1, keepdims=True)
    weights = np.repeat(1 / lengths / np.bincount(labels)[labels] / 3, lengths)
    variance = np.diag(np.cov(frames.T, aweights=weights, ddof=0)).mean()
    targets = np.eye(3)[np.repeat(labels, lengths)]

    def ridge(targets):
        model = Ridge(confident.RIDGE * variance).fit(frames, targets, weights)
        return model.predict(frames) - np.average(targets, axis=0, weights=weights)

    own_scores = np.split((ridge(targets) * targets).sum(axis=1), np.cumsum(lengths)[:-1])
    telling = np.concatenate([own >= np.sort(own)[-len(own) // 5] for own in own_scores])
    second = ridge(5 * targets * telling[:, None])
    expected = second.max(axis=1) + confident.ANY_CLASS * second.sum(axis=1)
    excerpts = [
        kfds.Excerpt(kfds.ClipFrames(clip, np.arange(len(clip))), label)
        for clip, label in zip(clips, labels, strict=True)
    ]
    whole = kfds.ClipFrames(frames, np.arange(len(frames)), fitted=Confident().fit(excerpts, None))
    assert Confident().scores(whole, []) == pytest.approx(expected, abs=0.005)


def test_near_repeats_come_last():
    features = np.array([[1, 0.5], [1, 0.01], [0, 1], [1, 0], [1, 0.02]])
    fitted = {"mean": confident._as_text(np.zeros(2)), "weights": confident._as_text(np.eye(2)[0])}
    clip = kfds.ClipFrames(features, np.arange(5), fitted=fitted)
    chosen = [Confident().choose(clip, count).indices for count in range(1, 6)]
    assert chosen == [[3], [0, 3], [0, 2, 3], [0, 1, 2, 3], [0, 1, 2, 3, 4]]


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
            assert seen and shade not in seen
            for other in (by_shade[own] for own in seen if own in by_shade):
                assert other.splits == ("train",) and other.group != row.group
        return result

    return build


def test_no_fit_sees_a_scored_clip_or_the_group_that_it_chooses_for(spied, tmp_path):
    clips = {n: (n // 2, "train" if n < 14 else "val" if n < 16 else "test") for n in range(20)}
    for copy, original in ((20, 0), (21, 2), (22, 4)):  # in other groups, and in the test split
        write_video(tmp_path / f"{original}.mp4", np.full((2, 16, 16, 3), 8 * original, np.uint8))
        shutil.copy(tmp_path / f"{original}.mp4", tmp_path / f"{copy}.mp4")
        clips[copy] = copy, "test" if copy == 22 else "train"
    for seed in range(3):
        header = Manifest(spied(clips, seed=seed, overwrite=True).path).header
        assert len(header.fitted["seen"]) == 9 and not {4, 5} & set(header.fitted["seen"])


def test_an_update_keeps_the_fit_unless_that_would_leak(spied):
    clips = {n: (n // 2, "train" if n < 8 else "test") for n in range(10)}
    fits = Manifest(spied(clips).path).header.fits
    clips |= {10: (0, "train"), 11: (9, "train"), 12: (8, "test")}
    del clips[2]
    assert Manifest(spied(clips, update=True, anonymize=True).path).header.fits == fits
    for change, reason in [
        ({6: (3, "test"), 7: (3, "test")}, "which is now scored"),
        ({3: (0, "train"), 4: (0, "train"), 5: (0, "train")}, "and chose for the rest"),
    ]:
        clips |= change | {shade: (shade, "train") for shade in range(13, 17)}
        assert reason in spied(clips, update=True, anonymize=True).summary
    clips = {shade: own for shade, own in clips.items() if own[0] != 0}
    assert "fitted anew" not in spied(clips, update=True, anonymize=True).summary
    clips[20] = 0, "test"  # another file of the group that has left
    assert "which is now scored" in spied(clips, update=True, anonymize=True).summary
    assert "nothing was rebuilt" in spied(clips, anonymize=True).summary


def test_files_that_fail_for_a_while_keep_their_parts(spied, tmp_path):
    clips = {n: (n, "train" if n < 9 else "test") for n in range(12)}
    broken = [tmp_path / "0.mp4", tmp_path / "9.mp4"]  # which are copies, as long as they are empty
    for path in broken:
        path.touch()
    assert len(spied(clips).failures) == 2
    for path in broken:
        path.unlink()
    assert not spied(clips).failures
    (tmp_path / "3.mp4").write_bytes(b"damaged")
    assert spied(clips, update=True).failures
    write_video(tmp_path / "3.mp4", np.full((3, 16, 16, 3), 24, np.uint8))
    assert "fitted anew" not in spied(clips, update=True).summary


def test_a_new_class_is_learnt(build, hidden, tmp_path):
    build(tmp_path / "out", [row for row in hidden[1] if row["label"] != "blue"])
    test_it_finds_the_action_among_the_frames_that_it_looks_at(build(tmp_path / "out", update=True))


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
    assert [own["config_name"] for own in next(yaml.safe_load_all(card))["configs"]] == ["fold2"]
    assert '"fold2", split' in card and "--fold 2" in card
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


def test_a_full_device_fails_no_clip(params, monkeypatch):
    import torch

    def full(*given, **named):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(torch.nn.Module, "to", full)
    with pytest.raises(kfds.MethodError, match="pass --device cpu"):
        Confident(**params).setup_on(None)


def test_the_network_follows_the_device_everywhere(build, built, hidden, params, tmp_path):
    unseen, video = params | {"size": 40}, hidden[0] / "0.mp4"  # so no features are cached
    table = write_table(tmp_path / "t.csv", hidden[1])
    with pytest.raises(kfds.InputError, match="not 'cuda:99'"):
        build(tmp_path / "o", params=unseen, device="cuda:99")
    with pytest.raises(kfds.InputError, match="not 'cuda:99'"):
        kfds.select(video, like=built, device="cuda:99")

    network = {"backbone": params["backbone"], "image_size": 32, "epochs": 1}
    run, asked = kfds.train(built, out=tmp_path / "run", **network), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "kfds.networks.backbone.pick_device",
            lambda name: asked.append(name) or pick_device(name),
        )
        kfds.predict(run.path, video, device="cpu")
        patch.setattr(
            "kfds.analysis.compare.build", building := Mock(side_effect=KeyboardInterrupt)
        )
        with pytest.raises(KeyboardInterrupt):
            kfds.compare(table, root=hidden[0], out=tmp_path / "c", device="cpu", **network)
    assert asked == ["cpu"]
    assert building.call_args.kwargs["device"] == "cpu"
