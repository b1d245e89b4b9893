"""kfds evaluate and kfds predict."""

import csv
import json
import shutil

import msgspec
import pytest
from helpers.training import train
from helpers.videos import busy, write_frames, write_video

import kfds
from kfds.disk.locations import data_folder
from kfds.store.manifest import Manifest


def test_evaluate_repeats_the_test_scores_and_refuses_what_the_run_saw(run, demo, cli, tmp_path):
    assert json.loads(cli("evaluate", run.path, demo, "--json").out) == json.loads(
        msgspec.json.encode(run.metrics.test)
    )
    ran = cli("evaluate", run.path, demo, "--split", "train")
    assert ran.status == 2
    assert "60 of these 60" in ran.err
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


def test_predict_takes_folders_and_writes_tables(run, videos, cli, tmp_path, monkeypatch):
    shutil.copytree(videos / "test", "new")
    write_frames(tmp_path / "new" / "a" / "=frames", 4)
    (tmp_path / "new" / "bad.mp4").write_text("x")
    ran = cli("predict", run.path, "new", "--out", "p.csv", "--top", 2)
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert ran.status == 3
    assert [bool(row["class_2"]) for row in rows] == [True] * 3 + [False, True]
    assert "not a video" in rows[3]["error"]
    found = kfds.predict(run.path, "new/a/=frames", out="p.json")
    (written,) = json.loads((tmp_path / "p.json").read_text())
    assert written["probabilities"] == found[0].probabilities
    assert rows[0]["class"] in written["probabilities"]
    monkeypatch.setattr("kfds.training.predict.Predictor", None)
    assert cli("predict", run.path, "new/bad.mp4", "absent.mp4").status == 2
    (tmp_path / "labels.csv").write_text("path,label")
    assert "is neither" in cli("predict", run.path, "new", "--out", "labels.csv").err


def test_predict_checks_the_run_whatever_its_inputs(tmp_path):
    (tmp_path / "bad.mp4").write_text("junk")
    with pytest.raises(kfds.InputError, match="not a whole kfds run"):
        kfds.predict(tmp_path / "no-run", tmp_path / "bad.mp4")
