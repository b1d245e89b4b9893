"""Training, evaluation and comparison, on a tiny backbone with random weights from a local file."""

import csv
import json
import shutil
import sys
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from conftest import contents
from safetensors.torch import load_file, save_file
from scipy import stats
from sklearn import metrics as sklearn
from videos import busy, write_video

import kfds
from kfds.analysis.grid import Cell
from kfds.analysis.quality import summary_quality
from kfds.analysis.results import verdict
from kfds.analysis.statistics import Difference, paired_difference, paper_tests
from kfds.locations import data_folder
from kfds.options.training import ModelOptions
from kfds.store.manifest import Manifest
from kfds.training import loop
from kfds.training.backbone import Extractor
from kfds.training.config import Backbone, make_config
from kfds.training.examples import Example, divide
from kfds.training.heads import RECURRENT, Head
from kfds.training.metrics import score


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
        def batches(self, numbers, size, device):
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
    assert extractor(busy(2, 48, 48)).shape == shape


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
    assert json.loads(cli("evaluate", run.path, demo, "--json").out) == msgspec.to_builtins(
        run.metrics.test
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
    head = old.head(torch.device("cpu"))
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
    lucky = {Cell("motion", "frames", 4): Difference(0.03, 0.001, 0.059, 0.04)}
    assert "motion at 4 frames is 3.0 points better" in verdict(lucky)
    assert "no difference" in verdict(lucky | {Cell("fps", "frames", 4): Difference(0, -1, 1, 1)})


def test_compare_writes_its_results_and_resumes(cli, tiny, tmp_path, caplog, capsys):
    command = "compare", "demo", "--methods", "motion,fps", "all", "--frames", 3, "--seeds", 0, 1
    command += "--limit", 36, "--epochs", 2, *flags(tiny)
    first, out = cli(*command), tmp_path / "demo-compare"
    rows = {
        row["method"]: row for row in csv.DictReader((out / "results.csv").read_text().splitlines())
    }
    assert list(rows) == ["uniform", "motion", "fps", "all"] and first.out.splitlines()[
        -1
    ].startswith("Verdict")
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
