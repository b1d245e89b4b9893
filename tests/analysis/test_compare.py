"""kfds compare, on a tiny backbone with random weights."""

import csv
import json

import numpy as np
import pytest

import kfds
from kfds.analysis.grid import make_grid


def test_compare_gives_each_parameter_to_the_methods_that_take_it():
    def mine(frames, k, margin):
        return range(k)

    methods, given = ["motion", "norm_rows", "fps", mine], {"motion.size": 8, "size": 32}
    cells = make_grid(methods, [], [2], given | {"margin": 1})
    assert [cell.params for cell in cells] == [{}, {"size": 8}, {"size": 32}, {}, {"margin": 1}]
    for wrong in ("sise", "fps.size", "medoids.size"):
        with pytest.raises(kfds.InputError, match=wrong.partition(".")[0]):
            make_grid(methods[:3], [], [2], {wrong: 1})


def flags(options):
    return [
        word for name, value in options.items() for word in ("--" + name.replace("_", "-"), value)
    ]


def test_compare_writes_its_results_and_resumes(cli, tiny, tmp_path, caplog, capsys):
    command = "compare", "demo", "--methods", "motion,fps", "all", "--frames", 3, "--seeds", 0, 1
    command += "--limit", 36, "--epochs", 2, *flags(tiny)
    first, out = cli(*command), tmp_path / "demo-compare"
    rows = {
        row["method"]: row for row in csv.DictReader((out / "results.csv").read_text().splitlines())
    }
    assert list(rows) == ["uniform", "motion", "fps", "all"]
    assert "erdict" in first.out.splitlines()[0]
    assert "1 fold of 23 train, 4 val and 9 test clips" in first.out
    assert "statistic" in first.out
    assert "Always guessing the commonest class" in first.out
    runs = [
        json.loads(path.read_text())["test"] for path in out.glob("runs/motion-*/*/metrics.json")
    ]
    accuracy = np.mean([test["accuracy"] for test in runs])
    assert float(rows["motion"]["accuracy"]) == pytest.approx(accuracy, abs=1e-5)
    assert float(rows["motion"]["difference"]) == pytest.approx(
        accuracy - float(rows["uniform"]["accuracy"]), abs=1e-5
    )
    assert float(rows["fps"]["frames_per_clip"]) == 3
    assert float(rows["all"]["coverage"]) == pytest.approx(1)
    tests = {row["test"] for row in csv.DictReader((out / "tests.csv").read_text().splitlines())}
    assert tests == {"Kolmogorov-Smirnov", "Levene", "ANOVA", "Tukey"}
    assert (out / "accuracy.png").exists()
    weights = {path: path.stat().st_mtime_ns for path in out.rglob("weights.safetensors")}
    caplog.set_level("INFO", "kfds")
    options = {"frames": 3, "seeds": [0, 1], "limit": 36, "epochs": 2, "progress": False, **tiny}
    again = kfds.compare("demo", methods=["motion", "fps", "all"], **options)
    assert again.summary + "\n" == first.out
    assert "building motion-3-frames" in caplog.messages
    assert again.rows[1].accuracy == pytest.approx(accuracy)
    assert capsys.readouterr() == ("", "")
    assert len(weights) == 8
    for path, time in weights.items():
        assert path.stat().st_mtime_ns == time


def test_compare_tests_every_clip_of_data_without_splits(tiny, videos, tmp_path):
    options = {"frames": 2, "seeds": [0], "epochs": 1, "ignore_looks": True, "workers": 1, **tiny}
    options |= {"finetune": True, "image_size": 32}
    out = kfds.compare("folder", root=videos / "train", out=tmp_path, methods=[], **options).path
    runs = [json.loads(path.read_text()) for path in out.glob("runs/*/*/metrics.json")]
    keys = [prediction["key"] for run in runs for prediction in run["test"]["predictions"]]
    assert len(runs) == 5
    assert len(keys) == len(set(keys)) == 9


def test_compare_keeps_to_its_own_folder_and_replaces_cells_when_told(cli, tiny, tmp_path):
    command = "compare", "demo", "--seeds", 0, "--limit", 18, "--epochs", 1, *flags(tiny)
    assert cli(*command, "--classes", "nonesuch").status == 2
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "datasets").mkdir()
    assert "new or empty" in cli(*command, "--out", ".").err
    assert cli(*command).status == 0
    assert "--overwrite" in cli(*command, "--epochs", 2).err
    assert cli(*command, "--epochs", 2, "--quality", 50, "--overwrite").status == 0
