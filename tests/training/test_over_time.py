"""Training on several labels and on windows, and answers over time."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers.datasets import manifest_rows
from helpers.pages import Page
from helpers.training import train
from helpers.videos import spoil, texture, write_video
from sklearn.metrics import average_precision_score, f1_score

import kfds
from kfds.training.precision import average_precision
from kfds.training.segments import joined

FPS, SECONDS = 4, 8
CHANNELS = {"red": 0, "<i>blue": 2}
BUILD = {"per_video": True, "method": "uniform", "frames": 2, "format": "jpeg"}


def marked(number):
    """The two lights are on for three seconds each, and together for one."""
    start = number % 4
    return [("red", start, start + 3), ("<i>blue", start + 2, start + 5)]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    root, rows = (
        tmp_path_factory.mktemp("recordings"),
        [("video", "label", "start", "end", "split")],
    )
    for number in range(12):
        scene = texture(32, 48, number)[..., [0, 0, 0]] // 8
        frames = np.stack([scene] * FPS * SECONDS)
        for label, start, end in marked(number):
            frames[start * FPS : end * FPS, ..., CHANNELS[label]] += 200
            rows.append((f"{number}.mp4", label, start, end, "test" if number > 8 else "train"))
        write_video(root / f"{number}.mp4", frames, fps=FPS)
    with open(root / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return root


@pytest.fixture(scope="module")
def windows(recordings, tmp_path_factory):
    out = tmp_path_factory.mktemp("windows") / "dataset"
    return kfds.build(recordings / "t.csv", out=out, clip_seconds=1, **BUILD).path


@pytest.fixture(scope="module")
def timed_run(windows, tiny, tmp_path_factory):
    return train(windows, tmp_path_factory.mktemp("timed") / "run", **tiny)


@pytest.mark.parametrize("seed", range(20))
def test_average_precision_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truths, scores, weights = (
        rng.random(40) < 0.4,
        rng.random(40).round(1),
        rng.random((3, 40)) < 0.8,
    )
    expected = [average_precision_score(truths[kept], scores[kept]) for kept in weights]
    assert average_precision(truths, scores, weights) == pytest.approx(expected)


def test_scores_are_scikit_learns(windows, tiny, tmp_path):
    scores = train(windows, tmp_path, **tiny | {"epochs": 1}).metrics.test
    columns = [scores.classes.index(name) for name in CHANNELS]
    truths = np.array([[name in clip.labels for name in CHANNELS] for clip in scores.predictions])
    chances = np.array([clip.probabilities for clip in scores.predictions])
    chosen = (chances >= 0.5) | (chances == chances.max(axis=1, keepdims=True))
    expected = average_precision_score(truths, chances[:, columns])
    assert scores.mean_average_precision == pytest.approx(expected)
    assert scores.macro_f1 == pytest.approx(f1_score(truths, chosen[:, columns], average="macro"))
    assert (
        scores.precision_interval[0]
        <= scores.mean_average_precision
        <= scores.precision_interval[1]
    )


def test_evaluate_prints_scores_by_class(timed_run, windows, cli):
    assert timed_run.metrics.test.mean_average_precision > 0.95
    printed = cli("evaluate", timed_run.path, windows).out
    assert [line.split()[:2] for line in printed.splitlines()[1:4]] == [
        ["<i>blue", "9"],
        ["background", "9"],
        ["red", "9"],
    ]
    assert timed_run.metrics.test.summary in printed


def test_windows_are_joined_into_segments():
    bounds = np.array([(0, 2), (1, 3), (2, 4), (6, 8)], float)
    chances = np.array([(0.9, 0.1), (0.7, 0.3), (0.1, 0.9), (0.6, 0.4)])
    found = joined(bounds, chances, ["x", "background"])
    assert found == [(0, 2, "x", pytest.approx(0.85)), (6, 8, "x", pytest.approx(0.6))]


def test_predict_says_what_happens_when(timed_run, recordings, cli):
    video = recordings / "9.mp4"
    printed = cli("predict", timed_run.path, video, "--out", "found.csv").out
    with open("found.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["video", "start", "end", "class", "probability"]
    assert [(name, float(start), float(end)) for _, start, end, name, _ in rows] == marked(9)
    assert "1.00 to 4.00 s" in printed
    as_json = json.loads(cli("predict", timed_run.path, video, "--json").out)
    assert [segment["class_name"] for segment in as_json["segments"]] == list(CHANNELS)


def test_each_window_is_scored_as_in_training(timed_run, windows, recordings, cli):
    cli("predict", timed_run.path, recordings / "9.mp4", "--windows", "--out", "found.csv")
    with open("found.csv", newline="") as file:
        header, *rows = csv.reader(file)
    scores = timed_run.metrics.test
    tested = {clip.key: clip.probabilities for clip in scores.predictions}
    stored = sorted(manifest_rows(windows), key=lambda row: row["start_frame"])
    expected = [tested[row["key"]] for row in stored if row["source"] == "9.mp4"]
    assert header == ["video", "start", "end", *scores.classes]
    np.testing.assert_allclose(np.array(rows)[:, 3:].astype(float), expected, atol=0.01)


def test_a_recording_that_cannot_be_read_stops_no_other(timed_run, recordings, tmp_path):
    (tmp_path / "bad.mp4").write_bytes((recordings / "9.mp4").read_bytes()[:500])
    bad, good = kfds.predict(timed_run.path, [tmp_path / "bad.mp4", recordings / "9.mp4"])
    assert "bad.mp4" in bad.error
    assert len(good.segments) == 2


def test_the_answer_reaches_the_end_and_a_gap_is_marked(timed_run, cli, tmp_path):
    frames = [texture(32, 48, number) for number in range(22)]
    video = write_video(tmp_path / "v.mp4", frames, fps=FPS, options={"g": "4", "bf": "0"})
    [found] = kfds.predict(timed_run.path, [video], windows=True)
    assert found.windows[-1][:2] == (5, 5.5)
    spoil(video, 9, start=0)
    ran = cli("predict", timed_run.path, video, "--out", "found.csv")
    assert ran.status == 3
    assert "no answer for" in ran.err
    assert (tmp_path / "found.csv").read_text().splitlines()[-1] == f"{video},,,,"


def test_only_a_run_on_windows_gives_windows(run, recordings):
    with pytest.raises(kfds.InputError, match="--per-video and --clip-seconds"):
        kfds.predict(run.path, [recordings / "9.mp4"], windows=True)


def test_background_is_thinned_in_training_only(timed_run, windows, tiny, tmp_path):
    thin = train(windows, tmp_path, background=0.2, epochs=1, **tiny).metrics
    assert thin.clips.train < timed_run.metrics.clips.train
    assert thin.test.clips == timed_run.metrics.test.clips


def test_finetuning_takes_several_labels(windows, recordings, tiny, tmp_path):
    tuned = train(windows, tmp_path, finetune=True, epochs=1, **tiny | {"image_size": 32})
    [found] = kfds.predict(tuned.path, [recordings / "9.mp4"], windows=True)
    assert sorted(tuned.metrics.test.classes) == ["<i>blue", "background", "red"]
    assert len(found.windows) == SECONDS


def test_compare_goes_by_mean_average_precision(recordings, tiny, tmp_path):
    found = kfds.compare(
        recordings / "t.csv",
        per_video=True,
        clip_seconds=2,
        methods=["random"],
        frames=[2],
        epochs=2,
        out=tmp_path,
        **tiny,
    )
    assert [row.measure for row in found.rows] == ["mAP", "mAP"]
    assert "average precision" in found.summary
    assert "<i>blue" in found.summary


def test_the_report_of_a_run_shows_timelines(timed_run, windows, tmp_path):
    page = Page(kfds.report(timed_run.path, out=tmp_path / "r.html").read_text())
    assert {"<i>blue", "red", "9.mp4", "10.mp4", "11.mp4"} <= set(page.texts)
    assert "i" not in dict(page.tags)
    moved = shutil.copytree(timed_run.path, tmp_path / "far" / "away" / "run")
    assert "9.mp4" not in Page(kfds.report(moved).read_text()).texts
    assert "9.mp4" in Page(kfds.report(moved, data=windows).read_text()).texts


def test_the_report_of_a_run_shows_its_worst_clips(demo, tiny, tmp_path):
    poor = train(demo, tmp_path, epochs=1, **tiny)
    wrong = [clip for clip in poor.metrics.test.predictions if clip.predicted != clip.truth]
    page = Page(kfds.report(poor.path, clips=1).read_text())
    worst = max(wrong, key=lambda clip: clip.probability)
    source = next(s["source"] for s in kfds.Dataset(demo) if s["key"] == worst.key)
    assert any(source in text for text in page.texts)
    assert "img" in dict(page.tags)
