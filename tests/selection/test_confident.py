"""`confident`, on a tiny network with random weights."""

import csv
import json
import random
from unittest.mock import Mock

import numpy as np
import pytest
from helpers.files import contents
from helpers.videos import decode_with_opencv, texture, write_video
from sklearn.linear_model import Ridge

import kfds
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


def check_that_the_action_was_found(dataset):
    for row in Manifest(dataset):
        start = 4 * int(row.parsed_metadata()["second"])
        assert row.frame_indices in ([start], [start + 2])


def test_it_finds_the_action_among_the_frames_that_it_looks_at(built):
    check_that_the_action_was_found(built)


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
    assert len(chosen) == 24
    assert Manifest(out).header.fits == before.fits
    for name, frames in chosen.items():
        assert kfds.select(root / name, like=out).frame_indices.tolist() == frames
    shown = json.loads(cli("select", root / "23.mp4", "--like", out, "--frames", 1, "--json").out)
    assert shown["scores"] == [max(filter(None, shown["all_scores"]))]
    images, times = decode_with_opencv(root / "23.mp4"), np.arange(20) / 4
    found = kfds.select_frames(images, like=out, timestamps=times, max_frames=2).frame_indices
    assert found.tolist() == kfds.select(root / "23.mp4", like=out, frames=2).frame_indices.tolist()
    run = kfds.train(out, out="run", backbone=params["backbone"], image_size=32, epochs=1)
    found = kfds.predict(run.path, [root / name for name in chosen])
    assert [prediction.frame_indices for prediction in found] == list(chosen.values())
    again = kfds.build(from_manifest=out, root=root, out="again").path
    assert picks(again) == chosen
    assert Manifest(again).header.parts == before.parts
    assert cli("report", out, "--root", root, "--clips", 1).status == 0
    assert "pass that as --like" in cli("select", root / "0.mp4", "--method", "confident").err


def test_cached_features_give_the_same_bytes_and_damaged_ones_are_made_again(
    build, built, tmp_path, monkeypatch
):
    described, describe = [], Confident.describe

    def counted(self, frames):
        described.append(len(frames))
        return describe(self, frames)

    monkeypatch.setattr(Confident, "describe", counted)
    (data_folder() / "descriptors-2.sqlite").write_bytes(b"damaged" * 100)
    assert contents(build(tmp_path / "first")) == contents(built)
    assert sum(described) > 0
    described.clear()
    assert contents(build(tmp_path / "again")) == contents(built)
    assert described == []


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


def test_a_wrong_network_stops_the_build_and_fails_no_clip(build, tmp_path, worker_processes):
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
    assert "confident at 1 frames is" in ran.out, ran
    assert "points better" in ran.out, ran
    for fold in (1, 2):
        settings = json.loads(
            (tmp_path / f"c/runs/confident-1-frames/fold{fold}-seed0/settings.json").read_text()
        )
        assert (settings["dataset"]["fold"], settings["dataset"]["params"]) == (fold, params)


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

    scores_by_clip = np.split((ridge(targets) * targets).sum(axis=1), np.cumsum(lengths)[:-1])
    telling = np.concatenate(
        [scores >= np.sort(scores)[-len(scores) // 5] for scores in scores_by_clip]
    )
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


def test_a_new_class_is_learnt(build, hidden, tmp_path):
    build(tmp_path / "out", [row for row in hidden[1] if row["label"] != "blue"])
    check_that_the_action_was_found(build(tmp_path / "out", update=True))


def test_a_full_device_fails_no_clip(params, monkeypatch):
    import torch

    def full(*given, **named):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(torch.nn.Module, "to", full)
    with pytest.raises(kfds.MethodError, match="pass --device cpu"):
        Confident(**params).setup_on(None)


def test_the_network_follows_the_device_everywhere(
    build, built, hidden, params, tmp_path, worker_processes
):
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


@pytest.fixture(scope="module")
def marked_moments(tmp_path_factory):
    """Grey scenes, in which a red frame is marked twice and a blue one once."""
    root, rows = tmp_path_factory.mktemp("moments"), []
    for number in range(12):
        frames = np.stack([texture(32, 32, number)[..., [0, 0, 0]]] * 24)
        places = random.Random(number).sample([3, 9, 15, 21], 3)
        for label, frame in zip(["red", "red", "blue"], places, strict=True):
            frames[frame] = 0.8 * np.array(COLOURS[label]) + 0.2 * frames[frame]
            split = "train" if number < 9 else "test"
            rows.append(
                {"path": f"{number}.mp4", "label": label, "time": frame / 2, "split": split}
            )
        write_video(root / f"{number}.mp4", frames, fps=2)
    return root, rows


def test_timed_labels_give_a_frame_of_each_class_first(marked_moments, params, tmp_path):
    root, rows = marked_moments

    def picked(rows, name):
        table = write_table(tmp_path / f"{name}.csv", rows)
        options = {"method": "confident", "params": params, "frames": 2, "per_video": True}
        return picks(kfds.build(table, root=root, out=tmp_path / name, **options).path)

    found = picked(rows, "true")
    labels = {(row["path"], int(2 * row["time"])): row["label"] for row in rows}
    for source in ("9.mp4", "10.mp4", "11.mp4"):
        assert {labels.get((source, frame)) for frame in found[source]} == {"red", "blue"}
    assert "for instants, raise --scan-fps" in kfds.info(tmp_path / "true").summary
    only_blue = picked([row for row in rows if row["label"] == "blue"], "blue")
    assert "blue" in {labels.get(("9.mp4", frame)) for frame in only_blue["9.mp4"]}
    misled = [row | {"time": row["time"] + (row["split"] == "test")} for row in rows]
    assert picked(misled, "misled") == found
