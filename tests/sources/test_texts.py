"""Subtitles, and published files of questions and captions."""

import json
from itertools import islice

import pytest
from helpers.datasets import manifest_rows
from helpers.videos import busy, write_video

import kfds

SRT = """1
00:00:01,000 --> 00:00:02,500
{\\an8}<i>Tom &amp; Jerry</i>
run

2
00:00:03,000 --> 00:00:04,000

3
00:00:05,000 --> 00:00:06,000
42
"""
VTT = "WEBVTT\n\nNOTE a remark\n\n" + SRT.replace(",", ".").replace("00:00:0", "00:0")


def built(path, tmp_path, **options):
    result = kfds.build(path, out=tmp_path / "o", method="uniform", frames=1, **options)
    assert result.failures == []
    return manifest_rows(result.path), result.summary


@pytest.mark.parametrize(("name", "text"), [("test.srt", SRT), ("test.en.vtt", VTT)])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_a_cue_is_a_clip_and_its_text_the_caption(tmp_path, name, text, encoding, newline):
    write_video(tmp_path / "test.mp4", busy(16), fps=2)
    (tmp_path / name).write_text(text, encoding, newline=newline)
    rows, summary = built(tmp_path / name, tmp_path)
    found = [
        (r["start_frame"], r["num_frames"], json.loads(r["metadata"])["caption"]) for r in rows
    ]
    assert found == [(2, 3, "Tom & Jerry run"), (10, 2, "42")]
    assert rows[0]["splits"] == ["train"]
    assert "1 cue without text" in summary


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (SRT.replace("02,500", "02,5"), "times cannot be read"),
        (SRT.replace("03,000 -->", "03,000 ->"), "times cannot be read"),
        (SRT.replace("run\n\n", "run\n"), "empty line"),
        ("words", "not a .srt file"),
    ],
)
def test_spoilt_subtitles_are_refused(tmp_path, text, reason):
    (tmp_path / "v.srt").write_text(text)
    with pytest.raises(kfds.InputError, match=reason):
        built(tmp_path / "v.srt", tmp_path)


@pytest.mark.parametrize(("name", "cues"), [("sample", 16), ("youtube_dl", 4)])
def test_real_subtitles_build(real, tmp_path, name, cues):
    write_video(tmp_path / f"{name}.mp4", busy(1, 16, 16).repeat(1550, axis=0), fps=5)
    rows, _ = built(real / "timed" / "subtitles" / f"{name}.vtt", tmp_path, root=tmp_path)
    assert len(rows) == cues


def test_qvhighlights_builds_whole_videos_with_each_of_their_queries(real, tmp_path):
    table = real / "timed/qvhighlights/highlight_val_release.jsonl"
    records = [json.loads(line) for line in table.read_text().splitlines()]
    names = [record["vid"] for record in records]
    twice = next(name for name in names if names.count(name) == 2)
    write_video(tmp_path / f"{twice}.mp4", busy(150, 16, 16), fps=1)
    options = {"root": tmp_path, "partial": True}
    with pytest.raises(kfds.InputError, match="--columns query=COLUMN"):
        built(table, tmp_path, columns={"split": "@name"}, **options)
    rows, _ = built(table, tmp_path, columns={"query": "query", "split": "@name"}, **options)
    assert [row["num_frames"] for row in rows] == [150, 150]


def test_activitynet_captions_builds_each_sentence_with_its_range(real, tmp_path):
    table = real / "timed/activitynet/val_1.json"
    videos = dict(islice(json.loads(table.read_text()).items(), 2))
    for name in videos:
        write_video(tmp_path / f"{name}.mp4", busy(80, 16, 16), fps=1)
    rows, _ = built(table, tmp_path, root=tmp_path, partial=True, columns={"query": "sentences"})
    sentences = {text.strip() for video in videos.values() for text in video["sentences"]}
    assert {json.loads(row["metadata"])["query"] for row in rows} == sentences


def test_cues_keep_their_times_and_one_that_never_shows_is_ignored(tmp_path):
    write_video(tmp_path / "v.mp4", busy(16), fps=2)
    cues = "1\n00:00:01,000 --> 00:00:01,000\nnever\n\n2\n00:00:02,000 --> 00:00:03,000\nonce\n"
    (tmp_path / "v.srt").write_text(cues)
    with pytest.raises(kfds.InputError, match="leave out --per-video"):
        built(tmp_path / "v.srt", tmp_path, per_video=True)
    rows, summary = built(tmp_path / "v.srt", tmp_path)
    assert [row["start_frame"] for row in rows] == [4]
    assert "1 cue without text or length" in summary
