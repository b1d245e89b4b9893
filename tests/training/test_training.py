"""Training, on a tiny backbone with random weights from a local file."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.files import VERSION1, contents
from helpers.processes import wait_for
from helpers.training import configured, train
from helpers.videos import busy, write_video
from msgspec import structs
from safetensors.torch import load_file
from sklearn import metrics as sklearn

import kfds
from kfds.store.manifest import Manifest
from kfds.training import loop
from kfds.training.config import make_config
from kfds.training.examples import Example, divide
from kfds.training.extractor import Extractor
from kfds.training.heads import RECURRENT, Head
from kfds.training.metrics import score
from kfds.training.train import open_features


@pytest.mark.parametrize("model", ["resnet-lstm", "vgg-lstm", "vgg-convlstm", "linear"])
def test_recurrent_heads_learn_order_and_linear_cannot(reversed_pair, tiny, tmp_path, model):
    result = train(reversed_pair, tmp_path, model=model, steps=4, epochs=30, **tiny)
    accuracy = result.metrics.test.accuracy
    if model == "linear":
        assert accuracy <= 0.625
    else:
        assert accuracy >= 0.875


def test_a_version_1_checkpoint_continues_as_it_did(tmp_path):
    class Steps:
        def batches(self, numbers, size, device, seed=None):
            yield numbers, torch.sin(torch.arange(24.0)).reshape(6, 1, 4)[numbers]

    checkpoint = Path(shutil.copy(VERSION1 / "checkpoint.safetensors", tmp_path))
    config = configured(model="linear")
    head, clips = Head(config, [4], 2), np.arange(6)
    loop.Trainer(head, config, Steps(), torch.arange(6) % 2, clips, clips[:0], checkpoint).run(
        5, False
    )
    expected = [-0.016577, 0.256268, -0.398145, -0.354199]
    assert head.classifier[1].weight[0].tolist() == pytest.approx(expected, abs=1e-5)


def test_the_peephole_lstm_is_the_papers_equation():
    torch.manual_seed(0)
    cell, _ = RECURRENT["vgg-convlstm"]((3, 5, 5), 2)
    torch.nn.init.normal_(cell.peepholes)
    x, h, c = torch.randn(1, 3, 3, 5, 5), torch.zeros(1, 2, 5, 5), torch.zeros(1, 2, 5, 5)

    def gate(number, step):
        rows = slice(2 * number, 2 * number + 2)
        driven = torch.conv2d(
            x[:, step], cell.from_input.weight[rows], cell.from_input.bias[rows], padding=3
        )
        return driven + torch.conv2d(h, cell.from_state.weight[rows], padding=3)

    for step in range(3):
        i, f = ((gate(n, step) + cell.peepholes[n] * c).sigmoid() for n in (0, 1))
        c = f * c + i * gate(2, step).tanh()
        h = (gate(3, step) + cell.peepholes[2] * c).sigmoid() * c.tanh()
    assert torch.allclose(cell(x)[:, -1], h, atol=1e-6)
    assert cell.from_input.kernel_size == (7, 7)


def test_presets_hold_the_papers_settings_and_train(demo, tiny, tmp_path):
    first, second = configured(preset="norm-of-rows"), configured(preset="action-template")
    assert (first.backbone.image_size, first.backbone.grey) == (64, True)
    assert (first.optimizer, first.learning_rate, first.momentum, first.batch_size) == (
        "sgd",
        0.01,
        0.5,
        32,
    )
    assert (second.batch_size, second.dropout, second.val_share, second.model) == (
        128,
        0.5,
        0.3,
        "vgg-convlstm",
    )
    assert len(train(demo, tmp_path / "a", preset="norm-of-rows", **tiny).metrics.history) == 5
    stopped = train(
        demo, tmp_path / "b", preset="action-template", steps=1, learning_rate=30, **tiny
    ).metrics
    assert len(stopped.history) == stopped.best_epoch + 5


def test_a_run_holds_its_files_and_scores_equal_scikit_learns(run):
    assert load_file(run.path / "weights.safetensors")
    assert (run.path / "confusion.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((run.path / "settings.json").read_text())["config"]["model"] == "resnet-lstm"
    stored = json.loads((run.path / "metrics.json").read_text())
    assert (stored["val"]["clips"], stored["test"]["clips"]) == (12, 24)
    rng, classes = np.random.default_rng(0), list("abcdefgh")
    truth, chances = rng.choice(classes[:7], 60), rng.random((60, 8))
    scores = score([Example(0, "", name, "", "", 0, 1, 1) for name in truth], chances, classes)
    guesses = np.array(classes)[chances.argmax(1)]
    assert scores.accuracy == pytest.approx(sklearn.accuracy_score(truth, guesses))
    assert scores.macro_f1 == pytest.approx(sklearn.f1_score(truth, guesses, average="macro"))
    assert scores.top5 == pytest.approx(
        sklearn.top_k_accuracy_score(truth, chances, k=5, labels=classes)
    )
    assert scores.commonest == max(np.unique(truth, return_counts=True)[1]) / 60
    few = score([Example(0, "", "a", "", "", 0, 1, 1)], chances[:1, :5], classes[:5])
    assert few.top5 is None
    assert "top-5" not in few.summary
    assert "top-5" in scores.summary
    recalls = sklearn.recall_score(truth, guesses, average=None, zero_division=0)
    assert [of_class.recall for of_class in scores.per_class.values()] == pytest.approx(recalls)


def test_features_are_shared_between_runs_and_methods(reversed_pair, tiny, tmp_path, monkeypatch):
    train(reversed_pair, tmp_path / "a", epochs=1, **tiny)
    other = kfds.build(
        "demo", out=tmp_path / "o", classes=["grow", "shrink"], method="motion", format="jpeg"
    ).path
    monkeypatch.setattr("kfds.training.features.Extractor", None)
    assert "0 frames computed" in train(other, tmp_path / "b", model="linear", **tiny).summary


def test_validation_is_held_out_by_group_and_test_clips_steer_nothing(grouped, tiny, tmp_path):
    for seed in range(5):
        division = divide(Manifest(grouped[0]), configured(seed=seed))
        train_groups, val_groups = (
            {e.group for e in part} for part in (division.train, division.val)
        )
        assert val_groups
        assert train_groups & val_groups == set()
        assert len(train_groups | val_groups) == 9
    a, b = (train(data, tmp_path / str(n), **tiny).path for n, data in enumerate(grouped))
    assert (a / "weights.safetensors").read_bytes() == (b / "weights.safetensors").read_bytes()
    assert set(
        train(grouped[0], tmp_path / "side", label="side", **tiny).metrics.test.per_class
    ) == {"l", "r"}


def test_a_copy_of_a_test_clip_is_left_out_of_training(videos, tiny, tmp_path):
    root = shutil.copytree(videos, tmp_path / "in")
    shutil.copy(root / "test/a/clip9.mp4", root / "train/a/twin.mp4")
    built = kfds.build("folder", root=root, out=tmp_path / "o", frames=2)
    assert "identical files in different splits" in built.summary
    result = train(built.path, tmp_path / "run", epochs=1, **tiny)
    assert result.metrics.clips.left_out == 1
    assert "twin" not in (result.path / "trained_on.json").read_text()


@pytest.mark.parametrize(("shared", "is_official"), [(1, True), (3, False)])
def test_validation_clips_that_share_a_group_with_training_choose_nothing(
    tmp_path, shared, is_official
):
    for number in range(16):
        split, person = ("train", number // 2) if number < 12 else ("val", number)
        person = number - 12 if 12 <= number < 12 + shared else person
        path = tmp_path / "in" / split / "ab"[number % 2] / f"v_x_g{person:02}_c{number:02}.avi"
        write_video(path, busy(2, seed=number))
    built = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", workers=1)
    division = divide(Manifest(built.path), configured())
    assert division.val
    assert division.official_val == is_official
    assert {e.group for e in division.val} & {e.group for e in division.train} == set()
    assert division.val_left_out == (1 if is_official else 4)


@pytest.mark.parametrize(
    "command", ["export {} ", "train {} --out ", "report {} --out ", "compare demo --out "]
)
def test_a_url_as_output_is_refused(cli, demo, tmp_path, command):
    ran = cli(*f"{command.format(demo)}memory://x".split())
    assert ran.status == 2
    assert "local path" in ran.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop_at", [3, 6])  # in the first fit, and in the refit
def test_an_interrupted_run_resumes_to_the_same_weights(
    grouped, tiny, tmp_path, monkeypatch, stop_at
):
    epochs, train_epoch = [], loop.Trainer._train_epoch

    def counted(self, epoch):
        epochs.append(epoch)
        if len(epochs) == stop_at:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    clean = train(grouped[0], tmp_path / "clean", epochs=5, **tiny)
    monkeypatch.setattr(loop.Trainer, "_train_epoch", counted)
    monkeypatch.setattr(loop.Trainer, "_checkpoint_is_due", lambda self: True)
    with pytest.raises(KeyboardInterrupt):
        train(grouped[0], tmp_path / "run", epochs=5, **tiny)
    with pytest.raises(kfds.InputError, match="other settings"):
        train(grouped[0], tmp_path / "run", epochs=6, **tiny)
    resumed = train(grouped[0], tmp_path / "run", epochs=5, **tiny)
    assert len(epochs) == 5 + clean.metrics.best_epoch + 1
    assert contents(resumed.path) == contents(clean.path)


def test_the_version_1_run_opens():
    from kfds.training.run import RunFolder

    old = RunFolder(VERSION1 / "run")
    head = old.model(torch.device("cpu"))
    assert old.settings().classes == ["grow", "shrink"]
    assert len(old.trained_on()) == 3
    assert head(torch.ones(1, 2, 96))[0].tolist() == pytest.approx([-19.7331, -80.4094], abs=1e-2)


@pytest.mark.parametrize("command", ["train d", "evaluate r d", "predict r v", "compare demo"])
def test_without_torch_the_install_command_is_printed(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "torch", None)
    ran = cli(*command.split())
    assert ran.status == 2
    assert "pip install 'kfds[train]'" in ran.err


@pytest.mark.parametrize(
    "options",
    ["--model x", "--backbone nonesuch", "--fold 2", "--device tpu", "--epochs 0", "--label x"],
)
def test_a_wrong_call_leaves_no_run(cli, demo, tmp_path, options):
    assert cli("train", demo, *options.split()).status == 2
    assert list(tmp_path.iterdir()) == []


def test_decoding_goes_on_while_the_network_works(dataset, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("KFDS_DATA", str(tmp_path))
    features, prepared, decoded = (
        open_features(configured(**tiny), tiny["weights"], "cpu"),
        Extractor.prepared,
        [],
    )
    monkeypatch.setattr(
        Extractor, "prepared", lambda *arguments: decoded.append(1) or prepared(*arguments)
    )

    def network(self, frames):
        wait_for(lambda: len(decoded) >= 12, 10)  # times out unless decoding goes on
        return np.zeros((len(frames), 2))

    monkeypatch.setattr(Extractor, "frozen", network)
    assert len(list(features.of_rows(Manifest(dataset), range(12), False))) == 12


def test_given_splits_are_trained_on_whole_and_their_leaks_are_marked(tiny, tmp_path):
    for number in range(8):
        split = "test" if number > 5 else "train"
        path = tmp_path / "in" / split / "ab"[number % 2] / f"v_x_g{number % 7:02}_c{number}.avi"
        write_video(path, busy(2, seed=number))
    data = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o").path
    fair = train(data, tmp_path / "fair", epochs=1, **tiny)
    assert (fair.metrics.clips.left_out, fair.metrics.test.leaking) == (
        1,
        0,
    )
    assert "LEAKS" not in fair.summary
    given = train(data, tmp_path / "given", epochs=1, given_splits=True, **tiny)
    assert given.metrics.clips.train == 6
    assert "LEAKS: 1 share" in given.summary
    assert kfds.evaluate(given.path, data).leaking == 1
    with pytest.raises(kfds.InputError, match="trained on 6 of these 6"):
        kfds.evaluate(given.path, data, split="train")


def test_a_run_with_the_settings_of_format_1_is_evaluated_as_it_was_trained(
    grouped, tiny, tmp_path, monkeypatch
):
    def as_then(*arguments, **keywords):
        config = make_config(*arguments, **keywords)
        backbone = structs.replace(config.backbone, timm_preprocessing=False)
        return structs.replace(config, backbone=backbone, pooling="max")

    monkeypatch.setattr("kfds.training.train.make_config", as_then)
    first = train(grouped[0], tmp_path, epochs=1, **tiny)
    settings = json.loads((tmp_path / "settings.json").read_text())
    released = json.loads((VERSION1 / "run/settings.json").read_text())["config"]
    config = {name: settings["config"][name] for name in released}
    config["backbone"] = {name: config["backbone"][name] for name in released["backbone"]}
    assert config["pooling"] == released["pooling"]
    (tmp_path / "settings.json").write_text(
        json.dumps(settings | {"run_version": 1, "config": config})
    )
    assert kfds.evaluate(tmp_path, grouped[0]) == first.metrics.test


def test_new_weights_in_a_backbones_folder_get_new_features(reversed_pair, tmp_path):
    import timm

    def save(seed):
        torch.manual_seed(seed)
        model = timm.create_model("test_resnet", zero_init_last=False)
        timm.models._hub.save_for_hf(model, tmp_path / "net", safe_serialization=True)

    options = {"backbone": f"local-dir:{tmp_path / 'net'}", "image_size": 32, "epochs": 1}
    save(0)
    first = train(reversed_pair, tmp_path / "first", **options)
    assert " 0 frames computed" in train(reversed_pair, tmp_path / "again", **options).summary
    save(1)
    assert " 0 frames computed" not in train(reversed_pair, tmp_path / "new", **options).summary
    with pytest.raises(kfds.InputError, match="not those that the run was trained with"):
        kfds.predict(first.path, write_video(tmp_path / "v.mp4", busy(4)))


def test_a_field_without_a_value_is_no_class(videos, tiny, tmp_path):
    kinds = ["x", "y", "x", "y", None, float("nan"), ""]
    records = [{"path": f"clip{number}.mp4", "kind": kind} for number, kind in enumerate(kinds)] + [
        {"path": "clip8.mp4"}
    ]
    (tmp_path / "t.json").write_text(json.dumps(records))
    built = kfds.build(tmp_path / "t.json", root=videos, out=tmp_path / "o", frames=2)
    run = train(built.path, tmp_path / "run", label="kind", epochs=1, **tiny)
    assert json.loads((run.path / "settings.json").read_text())["classes"] == ["x", "y"]
    assert "4 clips without the field kind" in run.summary
