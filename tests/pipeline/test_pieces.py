"""Pieces: their parents, and dropping them."""

import pytest
from helpers.files import contents
from helpers.internals import watch_decoding
from helpers.videos import busy, write_video

import kfds
from kfds.store.manifest import Manifest


class NoShortOnes(kfds.Method):
    def choose(self, clip, count):
        if len(clip) < 10:
            raise kfds.Drop("too short")
        return range(count)


@pytest.fixture
def build(tmp_path):
    """Of videos of 25, 20 and 5 frames, cut every 10."""
    for name, frames in {"a/long.avi": 25, "b/even.avi": 20, "b/brief.avi": 5}.items():
        write_video(tmp_path / "in" / name, busy(frames, seed=frames))
    usual = {"method": NoShortOnes(), "frames": 2, "clip_seconds": 0.4, "out": tmp_path / "o"}
    return lambda **options: kfds.build("folder", root=tmp_path / "in", **usual | options)


def dropped(folder):
    return [(row.source, row.piece) for row in Manifest(folder).header.dropped]


def test_a_piece_records_the_key_that_its_clip_has_uncut(build, tmp_path):
    whole = build(clip_seconds=None, method="uniform", out=tmp_path / "whole").path
    keys = {row.source: row.key for row in Manifest(whole)}
    assert {(row.parent, row.piece) for row in Manifest(whole)} == {("", None)}
    assert {(row.parent, row.piece, row.start_frame) for row in Manifest(build().path)} == {
        (keys[name], piece, 10 * piece) for name in ("a/long.avi", "b/even.avi") for piece in (0, 1)
    }


def test_a_dropped_piece_is_counted_is_no_failure_and_is_not_tried_again(build, monkeypatch):
    built = build()
    assert built.failures == []
    assert "2 too short" in built.summary
    assert dropped(built.path) == [("a/long.avi", 2), ("b/brief.avi", 0)]
    assert len(kfds.Dataset(built.path)) == 4
    assert kfds.verify(built.path).problems == []
    decoded = watch_decoding(monkeypatch)
    assert "up to date" in build().summary
    assert decoded == []


def test_dropped_pieces_follow_an_update(build, tmp_path, monkeypatch):
    build()
    decoded = watch_decoding(monkeypatch)
    (tmp_path / "in/b/brief.avi").rename(tmp_path / "in/a/moved.avi")
    assert dropped(build(update=True).path) == [("a/long.avi", 2), ("a/moved.avi", 0)]
    assert decoded == []
    write_video(tmp_path / "in/a/moved.avi", busy(10))
    assert dropped(build(update=True).path) == [("a/long.avi", 2)]
    assert decoded == ["a/moved.avi"]


def test_a_repair_a_replay_and_a_merge_keep_the_dropped_pieces(build, tmp_path):
    out = build().path
    clean = contents(out)
    next(out.glob("shards/*")).unlink()
    assert contents(build().path) == clean
    replayed = kfds.build(from_manifest=out, root=tmp_path / "in", out=tmp_path / "r")
    assert contents(replayed.path) == clean
    jpeg = kfds.build(from_manifest=out, root=tmp_path / "in", out=tmp_path / "j", format="jpeg")
    assert "up to date" in build(out=jpeg.path).summary
    assert dropped(kfds.merge([out], out=tmp_path / "m").path) == dropped(out)


def test_it_is_an_error_if_nothing_is_left(build, tmp_path):
    with pytest.raises(kfds.BuildError, match="dropped: too short"):
        build(clip_seconds=0.2)
    with pytest.raises(kfds.InputError, match="is dropped: too short"):
        kfds.select(tmp_path / "in/b/brief.avi", method=NoShortOnes())
