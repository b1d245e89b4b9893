"""The method query."""

import json
import shutil
from itertools import count

import numpy as np
import pytest
from helpers.datasets import manifest_rows
from helpers.language import COLOURS, coloured
from helpers.videos import write_video

import kfds
from kfds.selection.query import Query, best_spread

SEEDS = count(100, 100)


@pytest.fixture(autouse=True)
def no_repeats(monkeypatch, request):
    """To the tiny model, all frames of a colour are the same."""
    if "colour_model" in request.fixturenames:
        monkeypatch.setattr("kfds.selection.query.REPEAT_COSINE", 2)


@pytest.fixture
def root(tmp_path):
    """Videos that no cache knows: six seconds each of red, green and blue, in turning order."""
    for number in range(3):
        frames = coloured(*np.roll(list(COLOURS), number), each=6, seed=next(SEEDS))
        write_video(tmp_path / "in" / f"{number}.mp4", frames.repeat(2, axis=0), fps=2)
    return tmp_path / "in"


@pytest.fixture
def build(root, colour_model, tmp_path):
    def build(rows, params=(), **options):
        options = {"method": "query", "frames": 2, "root": root, "out": tmp_path / "o"} | options
        return kfds.build(
            rows, params={"model": colour_model, "size": 32, **dict(params)}, **options
        )

    return build


@pytest.fixture
def described(monkeypatch):
    """How many frames each call of the network got."""
    counts, describe = [], Query.describe

    def counted(self, frames):
        counts.append(len(frames))
        return describe(self, frames)

    monkeypatch.setattr(Query, "describe", counted)
    return counts


def colours_of(frames):
    return {list(COLOURS)[frame.mean(axis=(0, 1)).argmax()] for frame in frames}


def asked(*texts, videos=3):
    return [{"path": f"{n}.mp4", "query": text} for n in range(videos) for text in texts]


def test_questions_on_one_video_are_clips_that_share_its_features_and_its_split(build, described):
    built = build(asked("red", "something blue"), holdout=0.3, ignore_looks=True)
    data = kfds.Dataset(built.path)
    assert (len(data), sum(described)) == (6, 3 * 18)
    for sample in data:
        assert colours_of(sample["frames"]) == {sample["metadata"]["query"].split()[-1]}
    assert len({(row["source"], *row["splits"]) for row in manifest_rows(built.path)}) == 3
    assert '<p class="text">something blue</p>' in kfds.report(built.path).read_text()


def test_an_edited_text_chooses_again_without_the_network_seeing_frames(build, described):
    before = manifest_rows(build(asked("red"), holdout=0.3, ignore_looks=True).path)
    described.clear()
    updated = build(asked("green"), update=True)
    assert len(updated.changes["changed"]) == 3
    assert {(r["source"], *r["splits"]) for r in manifest_rows(updated.path)} == {
        (r["source"], *r["splits"]) for r in before
    }
    assert [colours_of(sample["frames"]) for sample in kfds.Dataset(updated.path)] == [
        {"green"}
    ] * 3
    updated = build(asked("green"), {"text": "blue"}, update=True)
    assert [colours_of(sample["frames"]) for sample in kfds.Dataset(updated.path)] == [{"blue"}] * 3
    assert described == []


def test_select_asks_again_for_little_and_follows_a_dataset(
    cli, build, root, colour_model, described
):
    options = "--method", "query", "--param", f"model={colour_model}", "--frames", 3, "--json"
    for text, start in ("green", 6), ("blue", 12):
        ran = cli("select", root / "0.mp4", *options, "--param", f"text={text}")
        assert all(start <= time < start + 6 for time in json.loads(ran.out)["timestamps"])
    assert sum(described) == 18
    like = build(asked("red", videos=1)).path
    assert "needs a text" in cli("select", root / "1.mp4", "--like", like).err
    found = kfds.select(root / "1.mp4", like=like, params={"text": "green"})
    assert colours_of(found.frames) == {"green"}


def test_all_class_names_at_once_keep_what_matches_any(build):
    rows = [{"path": "0.mp4", "label": "SomethingBlue"}, {"path": "1.mp4", "label": "red"}]
    built = build(rows, {"text": "@classes"}, frames=12)
    assert kfds.info(built.path).settings.params["text"] == ["red", "something blue"]
    assert [colours_of(s["frames"]) for s in kfds.Dataset(built.path)] == [{"red", "blue"}] * 2


@pytest.mark.parametrize("query", ["label", "a video of {label}", "twin", "worded"])
def test_a_query_from_the_label_is_refused(build, query):
    labels = [("0.mp4", "a"), ("1.mp4", "a"), ("2.mp4", "b")]
    rows = [{"path": p, "label": c, "twin": c.upper(), "worded": f"some {c}"} for p, c in labels]
    with pytest.raises(kfds.InputError, match="must not come from the label"):
        build(rows, columns={"query": query})


def test_all_of_a_long_text_is_read(root, colour_model):
    def scores(text):
        params = {"model": colour_model, "text": text}
        found = kfds.select(root / "0.mp4", method="query", params=params)
        assert "its long text was read in" in found.note
        return found.scores[::2]

    assert not np.allclose(scores("something " * 30 + "red"), scores("something " * 30 + "blue"))


@pytest.mark.parametrize(
    ("rows", "params", "reason"),
    [
        ([{"path": "0.mp4"}], {}, "needs a text.*--columns query"),
        (asked("red", ""), {}, "has not in 3 clips"),
        (asked("red"), {"text": "x" * 10_001}, "1 to 10,000 characters"),
        (asked("red"), {"text": "@classes"}, "needs classes with names"),
        (asked("red"), {"cover": 2}, "from 0 to 1"),
        (asked("red"), {"model": "nowhere"}, "or a folder with an open_clip_config.json"),
        (asked("red"), {"model": "hf-hub:nobody/nothing"}, "Cannot load the model hf-hub"),
    ],
)
def test_a_wrong_text_or_model_is_one_clear_error(build, rows, params, reason):
    with pytest.raises(kfds.InputError, match=reason):
        build(rows, params)


def test_other_weights_in_the_folder_are_noticed(build, colour_model, tmp_path):
    params = {"model": str(shutil.copytree(colour_model, tmp_path / "model"))}
    build(asked("red"), params)
    (tmp_path / "model" / "open_clip_model.safetensors").write_bytes(b"other")
    with pytest.raises(kfds.InputError, match="has other weights"):
        build(asked("red"), params, update=True)


@pytest.mark.parametrize("seed", range(5))
def test_cover_goes_from_the_best_matches_to_the_whole_clip(seed):
    scores = -abs(np.arange(100) - np.random.default_rng(seed).uniform(20, 80))
    clip = kfds.ClipFrames(np.eye(100), np.arange(100.0))
    assert best_spread(clip, scores, 5, 0) == sorted(np.argsort(scores)[-5:])
    assert np.diff(best_spread(clip, scores, 5, 1)).min() >= 15
    repeating = kfds.ClipFrames(np.eye(20).repeat(5, axis=0), clip.timestamps)
    assert len({pick // 5 for pick in best_spread(repeating, scores, 5, 0)}) == 5
