"""Training, evaluation and comparison, on a tiny backbone with random weights from a local file."""

import csv
import json
import random
import shutil
import sys
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from conftest import contents, wait_for
from safetensors.torch import load_file, save_file
from scipy import stats
from sklearn import metrics as sklearn
from test_frame_folders import write_frames
from videos import busy, write_video

import kfds
from kfds.analysis.grid import Cell
from kfds.analysis.quality import summary_quality
from kfds.analysis.statistics import Difference, paired_difference, paper_tests
from kfds.analysis.verdict import verdict
from kfds.disk.locations import data_folder
from kfds.loading.stored import fetch
from kfds.networks.backbone import Backbone
from kfds.options.training import ModelOptions
from kfds.store.manifest import Manifest
from kfds.training import loop
from kfds.training.config import as_in_format_1, make_config
from kfds.training.examples import Example, divide
from kfds.training.extractor import Extractor
from kfds.training.heads import RECURRENT, Head
from kfds.training.metrics import score
from kfds.training.train import open_features
from kfds.training.uncertainty import accuracy_interval


def train(dataset, out, **options):
    return kfds.train(dataset, out=out, **options)


def configured(seed=0, **options):
    return make_config(ModelOptions(**options), seed=seed)


def random_weights(name, folder):
    import timm

    torch.manual_seed(0)
    model = timm.create_model(name, **({"zero_init_last": False} if "resnet" in name else {}))
    save_file(model.state_dict(), folder / "weights.safetensors")
    return folder / "weights.safetensors"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    weights = random_weights("test_resnet", tmp_path_factory.mktemp("weights"))
    return {"backbone": "test_resnet", "weights": weights, "image_size": 64}


def flags(options):
    return [
        word for name, value in options.items() for word in ("--" + name.replace("_", "-"), value)
    ]


@pytest.fixture(scope="module")
def run(demo, tiny, tmp_path_factory):
    return train(demo, tmp_path_factory.mktemp("run"), **tiny)


@pytest.fixture(scope="module")
def reversed_pair(tmp_path_factory):
    return kfds.build(
        "demo",
        out=tmp_path_factory.mktemp("pair"),
        classes=["grow", "shrink"],
        method="all",
        format="jpeg",
    ).path


@pytest.mark.parametrize("model", ["resnet-lstm", "vgg-lstm", "vgg-convlstm", "linear"])
def test_recurrent_heads_learn_order_and_linear_cannot(reversed_pair, tiny, tmp_path, model):
    result = train(reversed_pair, tmp_path, model=model, steps=4, epochs=30, **tiny)
    accuracy = result.metrics.test.accuracy
    assert accuracy <= 0.625 if model == "linear" else accuracy >= 0.875


def test_a_version_1_checkpoint_continues_as_it_did(tmp_path):
    class Steps:
        def batches(self, numbers, size, device, seed=None):
            yield numbers, torch.sin(torch.arange(24.0)).reshape(6, 1, 4)[numbers]

    checkpoint = Path(
        shutil.copy(Path(__file__).parent / "version1/checkpoint.safetensors", tmp_path)
    )
    config = configured(model="linear")
    head, clips = Head(config, [4], 2), np.arange(6)
    loop.Fit(head, config, Steps(), torch.arange(6) % 2, clips, clips[:0], checkpoint).run(5, False)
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
    assert torch.allclose(cell(x)[:, -1], h, atol=1e-6) and cell.from_input.kernel_size == (7, 7)


@pytest.mark.parametrize(("local", "shape"), [(False, (2, 64)), (True, (2, 64, 3, 3))])
def test_a_transformer_backbone_at_another_size(tmp_path, local, shape):
    backbone = Backbone(name="test_vit", image_size=48, local=local)
    extractor = Extractor(backbone, str(random_weights("test_vit", tmp_path)), torch.device("cpu"))
    assert extractor.frozen(torch.from_numpy(busy(2, 48, 48))).shape == shape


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
    assert few.top5 is None and "top-5" not in few.summary and "top-5" in scores.summary
    recalls = sklearn.recall_score(truth, guesses, average=None, zero_division=0)
    assert [own.recall for own in scores.per_class.values()] == pytest.approx(recalls)


def test_features_are_shared_between_runs_and_methods(reversed_pair, tiny, tmp_path, monkeypatch):
    train(reversed_pair, tmp_path / "a", epochs=1, **tiny)
    other = kfds.build(
        "demo", out=tmp_path / "o", classes=["grow", "shrink"], method="motion", format="jpeg"
    ).path
    monkeypatch.setattr("kfds.training.features.Extractor", None)
    assert "0 frames computed" in train(other, tmp_path / "b", model="linear", **tiny).summary


@pytest.fixture(scope="module")
def grouped(videos, tmp_path_factory):
    """No validation split; a table whose test clips can be relabelled."""

    def build(test_labels):
        folder = tmp_path_factory.mktemp("grouped")
        rows = ["path,label,split,group,start,side"]
        for number, video in enumerate(sorted(videos.rglob("*.mp4"))):
            split = video.parts[-3]
            label = test_labels if split == "test" else "xy"[number % 2]
            rows += [
                f"{video},{label},{split},g{number},{start},{'lr'[number % 2]}"
                for start in (0, 0.1)
            ]
        (folder / "t.csv").write_text("\n".join(rows))
        return kfds.build(folder / "t.csv", root=videos, out=folder / "o", frames=3).path

    return build("x"), build("y")


def test_validation_is_held_out_by_group_and_test_clips_steer_nothing(grouped, tiny, tmp_path):
    for seed in range(5):
        division = divide(Manifest(grouped[0]), configured(seed=seed))
        train_groups, val_groups = ({e.group for e in part} for part in division[:2])
        assert val_groups and not train_groups & val_groups and len(train_groups | val_groups) == 9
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
    assert (
        result.metrics.clips.left_out == 1
        and "twin" not in (result.path / "trained_on.json").read_text()
    )


@pytest.mark.parametrize(("shared", "own_val"), [(1, True), (3, False)])
def test_validation_clips_that_share_a_group_with_training_choose_nothing(
    tmp_path, shared, own_val
):
    for number in range(16):
        split, person = ("train", number // 2) if number < 12 else ("val", number)
        person = number - 12 if 12 <= number < 12 + shared else person
        path = tmp_path / "in" / split / "ab"[number % 2] / f"v_x_g{person:02}_c{number:02}.avi"
        write_video(path, busy(2, seed=number))
    built = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", workers=1)
    division = divide(Manifest(built.path), configured())
    assert division.val and division.official_val == own_val
    assert not {e.group for e in division.val} & {e.group for e in division.train}
    assert division.val_left_out == (1 if own_val else 4)


def test_the_normality_test_rejects_at_its_level():
    def rejected(samples):
        tests = paper_tests({str(number): sample for number, sample in enumerate(samples)})
        return np.mean([p < 0.05 for _, _, _, p in islice(tests, len(samples))])

    rng = np.random.default_rng(0)
    # At this size the plain test rejects a quarter of exponential samples.
    assert rejected(rng.exponential(size=(5, 40))) >= 0.8 > 0.3 > rejected(rng.normal(size=(4, 40)))


@pytest.mark.parametrize(
    "command", ["export {} ", "train {} --out ", "report {} --out ", "compare demo --out "]
)
def test_a_url_as_output_is_refused(cli, demo, tmp_path, command):
    ran = cli(*f"{command.format(demo)}memory://x".split())
    assert ran.status == 2 and "local path" in ran.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("stop_at", [3, 6])  # in the first fit, and in the refit
def test_an_interrupted_run_resumes_to_the_same_weights(
    grouped, tiny, tmp_path, monkeypatch, stop_at
):
    epochs, train_epoch = [], loop.Fit._train_epoch

    def counted(self, epoch):
        epochs.append(epoch)
        if len(epochs) == stop_at:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    clean = train(grouped[0], tmp_path / "clean", epochs=5, **tiny)
    monkeypatch.setattr(loop.Fit, "_train_epoch", counted)
    monkeypatch.setattr(loop.Fit, "_checkpoint_is_due", lambda self: True)
    with pytest.raises(KeyboardInterrupt):
        train(grouped[0], tmp_path / "run", epochs=5, **tiny)
    with pytest.raises(kfds.InputError, match="other settings"):
        train(grouped[0], tmp_path / "run", epochs=6, **tiny)
    resumed = train(grouped[0], tmp_path / "run", epochs=5, **tiny)
    assert len(epochs) == 5 + clean.metrics.best_epoch + 1
    assert contents(resumed.path) == contents(clean.path)


def test_evaluate_repeats_the_test_scores_and_refuses_what_the_run_saw(run, demo, cli, tmp_path):
    assert json.loads(cli("evaluate", run.path, demo, "--json").out) == json.loads(
        msgspec.json.encode(run.metrics.test)
    )
    ran = cli("evaluate", run.path, demo, "--split", "train")
    assert ran.status == 2 and "60 of these 60" in ran.err
    shutil.copy(data_folder() / "demo/up/up_01.mp4", "renamed.mp4")
    write_video(tmp_path / "new.mp4", busy(5))
    for number, row in enumerate(["renamed.mp4,up,test,other", "new.mp4,up,test,scene01"]):
        (tmp_path / "t.csv").write_text(f"path,label,split,group\n{row}")
        assert cli("evaluate", run.path, kfds.build("t.csv", out=str(number)).path).status == 2


@pytest.mark.parametrize(
    "options", [{}, {"method": "random"}, {"format": "jpeg", "size": 50, "dataset_ratio": 0.2}]
)
def test_predict_agrees_with_evaluate(tiny, tmp_path, cli, options):
    data = kfds.build("demo", out=tmp_path / "o", limit=36, **options).path
    folder = train(data, tmp_path / "run", **tiny).path
    rows, scored = (
        {row.key: row for row in Manifest(data)},
        kfds.evaluate(folder, data).predictions[:4],
    )
    videos = [data_folder() / "demo" / rows[expected.key].source for expected in scored]
    for expected, found in zip(scored, kfds.predict(folder, videos), strict=True):
        assert found.frame_indices == rows[expected.key].frame_indices
        assert max(found.probabilities, key=found.probabilities.get) == expected.predicted
        assert max(found.probabilities.values()) == pytest.approx(expected.probability, abs=5e-3)
    ran = cli("predict", folder, "absent.mp4", videos[-1])
    assert (ran.status, ran.out.splitlines()[1].split()[0]) == (3, expected.predicted)


def test_the_version_1_run_opens():
    from kfds.training.run import RunFolder

    old = RunFolder(Path(__file__).parent / "version1" / "run")
    head = old.model(torch.device("cpu"))
    assert old.settings().classes == ["grow", "shrink"] and len(old.trained_on()) == 3
    assert head(torch.ones(1, 2, 96))[0].tolist() == pytest.approx([-19.7331, -80.4094], abs=1e-2)


@pytest.mark.parametrize("command", ["train d", "evaluate r d", "predict r v", "compare demo"])
def test_without_torch_the_install_command_is_printed(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "torch", None)
    ran = cli(*command.split())
    assert ran.status == 2 and "pip install 'kfds[train]'" in ran.err


@pytest.mark.parametrize(
    "options",
    ["--model x", "--backbone nonesuch", "--fold 2", "--device tpu", "--epochs 0", "--label x"],
)
def test_a_wrong_call_leaves_no_run(cli, demo, tmp_path, options):
    assert cli("train", demo, *options.split()).status == 2 and not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def tuning(tiny):
    return tiny | {"finetune": True, "image_size": 32, "epochs": 3}


def test_fine_tuning_on_one_tiny_frame_is_refused(grouped, tuning, tmp_path):
    with pytest.raises(kfds.InputError, match="raise --batch-size"):
        train(grouped[0], tmp_path, **tuning | {"steps": 1, "batch_size": 1, "image_size": 32})


def test_fine_tuning_resumes_exactly_and_its_run_stands_alone(
    grouped, videos, tuning, tmp_path, monkeypatch
):
    clean, train_epoch = train(grouped[0], tmp_path / "clean", **tuning), loop.Fit._train_epoch
    tuned, original = load_file(clean.path / "weights.safetensors"), load_file(tuning["weights"])
    assert not torch.equal(tuned["extractor.model.conv1.0.weight"], original["conv1.0.weight"])

    def interrupted(self, epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Fit, "_train_epoch", interrupted)
        patch.setattr(loop.Fit, "_checkpoint_is_due", lambda self: True)
        train(grouped[0], tmp_path / "run", **tuning)
    assert (tmp_path / "run" / "checkpoint.safetensors").exists()
    assert contents(train(grouped[0], tmp_path / "run", **tuning).path) == contents(clean.path)
    assert not list(clean.path.glob("backbone*"))
    assert kfds.evaluate(clean.path, grouped[0]) == clean.metrics.test
    rows = {row.key: row for row in Manifest(grouped[0])}
    whole = next(own for own in clean.metrics.test.predictions if not rows[own.key].start_frame)
    (found,) = kfds.predict(clean.path, videos / rows[whole.key].source)
    assert found.probabilities[whole.predicted] == pytest.approx(whole.probability, abs=5e-3)


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_trains(grouped, tuning, tmp_path, monkeypatch, precision):
    for module in ("finetuning", "loop"):
        monkeypatch.setattr(f"kfds.training.{module}.low_precision", lambda device: precision)
    history = train(grouped[0], tmp_path, **tuning | {"epochs": 1, "steps": 1}).metrics.history
    assert 0 < history[0]["train_loss"] < 5


def test_a_crop_is_one_for_a_clip_and_mirrors_only_if_asked(tiny):
    extractor = Extractor(configured(**tiny).backbone, str(tiny["weights"]), torch.device("cpu"))
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None], (3, 90, 200, 3)).copy()
    for mirror in (False, True):
        clips = [extractor.augmented(ramp, random.Random(n), mirror).int() for n in range(20)]
        assert all(torch.equal(clip[0], clip[2]) for clip in clips)
        assert {bool(clip[0, 0, 0, 0] > clip[0, 0, -1, 0]) for clip in clips} == {False, mirror}
        assert len({int(clip[0, 0, 0, 0]) for clip in clips}) > 10


def test_frames_are_prepared_as_timm_prepares_pictures(jpeg_dataset, tiny):
    import timm
    from PIL import Image

    backbone = configured(**tiny | {"image_size": 32}).backbone
    extractor, manifest = (
        Extractor(backbone, str(tiny["weights"]), torch.device("cpu")),
        Manifest(jpeg_dataset),
    )
    own = timm.data.resolve_model_data_config(extractor.model) | {"input_size": (3, 32, 32)}
    stored = fetch(manifest, manifest[0], [0])
    expected = timm.data.create_transform(**own)(Image.fromarray(stored.decode()[0]))
    found = (extractor.prepared(stored)[0] / 255 - extractor.mean) / extractor.std
    assert own["crop_pct"] < 1 and torch.allclose(found.permute(2, 0, 1), expected, atol=0.04)


def test_a_backbone_from_a_repository_and_one_that_cannot_take_the_size(tmp_path):
    import timm
    from timm.models._hub import save_for_hf

    save_for_hf(timm.create_model("test_vit"), str(tmp_path), safe_serialization=True)
    cpu = torch.device("cpu")
    assert Extractor(Backbone(name=f"local-dir:{tmp_path}", image_size=64), None, cpu).shape == (
        64,
    )
    with pytest.raises(
        kfds.InputError, match=r"cannot take frames of 112 pixels.*image size to 256"
    ):
        Extractor(Backbone(name="maxvit_pico_rw_256", image_size=112), None, cpu, pretrained=False)


def test_decoding_goes_on_while_the_network_works(dataset, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("KFDS_DATA", str(tmp_path))
    features, prepared, decoded = (
        open_features(configured(**tiny), tiny["weights"], "cpu"),
        Extractor.prepared,
        [],
    )
    monkeypatch.setattr(Extractor, "prepared", lambda *own: decoded.append(1) or prepared(*own))

    def network(self, frames):
        wait_for(lambda: len(decoded) >= 12, 10)  # in turns, it would wait in vain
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
    ) and "LEAKS" not in fair.summary
    given = train(data, tmp_path / "given", epochs=1, given_splits=True, **tiny)
    assert given.metrics.clips.train == 6 and "LEAKS: 1 share" in given.summary
    assert kfds.evaluate(given.path, data).leaking == 1
    with pytest.raises(kfds.InputError, match="trained on 6 of these 6"):
        kfds.evaluate(given.path, data, split="train")


def test_a_run_of_format_1_goes_on_with_its_own_settings(grouped, tiny, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "kfds.training.train.make_config", lambda *a, **k: as_in_format_1(make_config(*a, **k))
        )
        first = train(grouped[0], tmp_path, epochs=1, **tiny)
    settings = json.loads((tmp_path / "settings.json").read_text())
    released = json.loads((Path(__file__).parent / "version1/run/settings.json").read_text())[
        "config"
    ]
    config = {name: settings["config"][name] for name in released}
    config["backbone"] = {name: config["backbone"][name] for name in released["backbone"]}
    assert config["pooling"] == released["pooling"]
    (tmp_path / "settings.json").write_text(
        json.dumps(settings | {"run_version": 1, "config": config})
    )
    assert train(grouped[0], tmp_path, epochs=1, **tiny).metrics == first.metrics
    assert kfds.evaluate(tmp_path, grouped[0]) == first.metrics.test


def test_predict_takes_folders_and_writes_tables(run, videos, cli, tmp_path, monkeypatch):
    shutil.copytree(videos / "test", "new")
    write_frames(tmp_path / "new" / "a" / "=frames", 4)
    (tmp_path / "new" / "bad.mp4").write_text("x")
    ran = cli("predict", run.path, "new", "--out", "p.csv", "--top", 2)
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert ran.status == 3 and [bool(row["class_2"]) for row in rows] == [True] * 3 + [False, True]
    assert "not a video" in rows[3]["error"]
    found = kfds.predict(run.path, "new/a/=frames", out="p.json")
    (written,) = json.loads((tmp_path / "p.json").read_text())
    assert (
        written["probabilities"] == found[0].probabilities
        and rows[0]["class"] in written["probabilities"]
    )
    monkeypatch.setattr("kfds.training.predict.Predictor", None)
    assert cli("predict", run.path, "new/bad.mp4", "absent.mp4").status == 2
    (tmp_path / "labels.csv").write_text("path,label")
    assert "is neither" in cli("predict", run.path, "new", "--out", "labels.csv").err


def test_summary_quality_is_equations_12_to_14():
    features, kept = np.random.default_rng(0).normal(1, 1, (30, 8)), [2, 9, 11, 28]
    cosines = sklearn.pairwise.cosine_similarity(features)
    coverage = np.mean([max(cosines[i, j] for j in kept) for i in range(30)])
    redundancy = sum(cosines[p, q] for p in kept for q in kept if p != q) / (4 * 3)
    assert summary_quality(features, kept) == pytest.approx(
        (coverage, redundancy, 1 - redundancy), abs=1e-6
    )


def test_the_interval_treats_groups_as_the_unit():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=12)
    found = paired_difference(np.repeat(effects, 50), np.repeat(np.arange(12), 50))
    assert found[1:3] == pytest.approx(
        stats.t.interval(0.95, 11, effects.mean(), stats.sem(effects))
    )
    groups = np.repeat(np.arange(30), rng.integers(1, 8, 30))
    trials = [paired_difference(rng.normal(size=30)[groups], groups) for _ in range(400)]
    assert 0.91 < np.mean([trial.low < 0 < trial.high for trial in trials]) < 0.98


def test_the_verdict_allows_for_the_number_of_comparisons():
    lucky = {Cell("motion", "frames", 4): Difference(0.03, 0.001, 0.059, 0.04, 200)}
    assert "motion at 4 frames is 3.0 points better" in verdict(lucky)
    assert "no difference" in verdict(
        lucky | {Cell("fps", "frames", 4): Difference(0, -1, 1, 1, 200)}
    )


def test_models_that_guess_get_no_verdict_and_the_limits_are_told():
    """40 clips of two classes, both models at 57.5%, and hardly a prediction that differs."""
    cell, groups = Cell("motion", "frames", 4), list(map(str, range(40)))
    hits = np.arange(40) < 23
    found = {cell: paired_difference(hits - np.roll(hits, 1).astype(int), groups)}
    assert accuracy_interval(hits, groups, 40)[0] < 0.5
    assert "no better than guessing" in verdict(found, {cell, cell.baseline})
    assert all(
        "under about 20 points" in verdict(found, own) for own in ((), {cell, cell.baseline})
    )
    assert paired_difference(np.arange(40) < 4, groups).p_value == stats.binomtest(4, 4).pvalue
    assert paired_difference(np.zeros(40), groups)[1:3] == pytest.approx((-0.072, 0.072), abs=1e-3)


def test_the_detectable_difference_is_found_four_times_in_five():
    rng, groups = np.random.default_rng(0), np.arange(60)
    least = np.mean(
        [paired_difference(rng.normal(0, 0.5, 60), groups).detectable() for _ in range(30)]
    )
    trials = [paired_difference(rng.normal(least, 0.5, 60), groups) for _ in range(300)]
    assert 0.73 < np.mean([trial.p_value < 0.05 for trial in trials]) < 0.87


def test_an_accuracys_interval_is_the_exact_one_and_widens_with_groups():
    hits = np.arange(50) < 30
    exact = stats.binomtest(30, 50).proportion_ci()
    assert accuracy_interval(hits, range(50), 50) == pytest.approx(exact, abs=3e-3)
    assert accuracy_interval([True] * 9, "aaaaaaaaa", 9) is None
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(15), 6)
    draws = (rng.random(90) < rng.beta(0.7, 0.3, 15)[groups] for _ in range(400))
    covered = [
        low <= 0.7 <= high for low, high in (accuracy_interval(h, groups, 90) for h in draws)
    ]
    assert 0.93 < np.mean(covered) < 0.995


def test_compare_writes_its_results_and_resumes(cli, tiny, tmp_path, caplog, capsys):
    command = "compare", "demo", "--methods", "motion,fps", "all", "--frames", 3, "--seeds", 0, 1
    command += "--limit", 36, "--epochs", 2, *flags(tiny)
    first, out = cli(*command), tmp_path / "demo-compare"
    rows = {
        row["method"]: row for row in csv.DictReader((out / "results.csv").read_text().splitlines())
    }
    assert (
        list(rows) == ["uniform", "motion", "fps", "all"] and "erdict" in first.out.splitlines()[-1]
    )
    assert first.out.startswith("1 fold of 23 train, 4 val and 9 test clips")
    assert "statistic" in first.out and "Always guessing the commonest class" in first.out
    runs = [
        json.loads(path.read_text())["test"] for path in out.glob("runs/motion-*/*/metrics.json")
    ]
    accuracy = np.mean([test["accuracy"] for test in runs])
    assert float(rows["motion"]["accuracy"]) == pytest.approx(accuracy, abs=1e-5)
    assert float(rows["motion"]["difference"]) == pytest.approx(
        accuracy - float(rows["uniform"]["accuracy"]), abs=1e-5
    )
    assert float(rows["fps"]["frames_per_clip"]) == 3 and float(
        rows["all"]["coverage"]
    ) == pytest.approx(1)
    tests = {row["test"] for row in csv.DictReader((out / "tests.csv").read_text().splitlines())}
    assert (
        tests == {"Kolmogorov-Smirnov", "Levene", "ANOVA", "Tukey"}
        and (out / "accuracy.png").exists()
    )
    weights = {path: path.stat().st_mtime_ns for path in out.rglob("weights.safetensors")}
    caplog.set_level("INFO", "kfds")
    options = {"frames": 3, "seeds": [0, 1], "limit": 36, "epochs": 2, "progress": False, **tiny}
    again = kfds.compare("demo", methods=["motion", "fps", "all"], **options)
    assert again.summary + "\n" == first.out and "building motion-3-frames" in caplog.messages
    assert again.rows[1].accuracy == pytest.approx(accuracy) and capsys.readouterr() == ("", "")
    assert len(weights) == 8 and all(
        path.stat().st_mtime_ns == time for path, time in weights.items()
    )


def test_compare_tests_every_clip_of_data_without_splits(tiny, videos, tmp_path):
    options = {"frames": 2, "seeds": [0], "epochs": 1, "ignore_looks": True, "workers": 1, **tiny}
    options |= {"finetune": True, "image_size": 32}
    out = kfds.compare("folder", root=videos / "train", out=tmp_path, methods=[], **options).path
    runs = [json.loads(path.read_text()) for path in out.glob("runs/*/*/metrics.json")]
    keys = [own["key"] for run in runs for own in run["test"]["predictions"]]
    assert len(runs) == 5 and len(keys) == len(set(keys)) == 9


def test_compare_keeps_to_its_own_folder_and_replaces_cells_when_told(cli, tiny, tmp_path):
    command = "compare", "demo", "--seeds", 0, "--limit", 18, "--epochs", 1, *flags(tiny)
    assert cli(*command, "--classes", "nonesuch").status == 2 and not list(tmp_path.iterdir())
    (tmp_path / "datasets").mkdir()
    assert "new or empty" in cli(*command, "--out", ".").err
    assert cli(*command).status == 0 and "--overwrite" in cli(*command, "--epochs", 2).err
    assert cli(*command, "--epochs", 2, "--quality", 50, "--overwrite").status == 0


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


def test_predict_checks_the_run_whatever_its_inputs(tmp_path):
    (tmp_path / "bad.mp4").write_text("junk")
    with pytest.raises(kfds.InputError, match="not a whole kfds run"):
        kfds.predict(tmp_path / "no-run", tmp_path / "bad.mp4")
