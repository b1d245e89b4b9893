"""Building again from a manifest."""

import shutil

import pytest
from helpers.files import REPOSITORY, contents
from helpers.videos import busy, write_video

import kfds
from kfds.store.manifest import Manifest


def test_a_replay_is_byte_identical_however_the_copy_is_laid_out(dataset, videos, tmp_path):
    (tmp_path / "flat").mkdir()
    for number, video in enumerate(videos.rglob("*.mp4")):
        shutil.copy(video, tmp_path / "flat" / (video.name.upper() if number else "renamed.mp4"))
    manifest = shutil.copy(dataset / "manifest.arrow", tmp_path / "shared.arrow")
    for _ in range(2):
        out = kfds.build(from_manifest=manifest, root=tmp_path / "flat", out=tmp_path / "o").path
        assert contents(out) == contents(dataset)


def test_a_manifest_alone_replays_to_the_direct_build_and_may_change_storage(
    dataset, videos, tmp_path
):
    bare = kfds.build(
        "folder", root=videos, out=tmp_path / "bare", format="none", shard_size=4
    ).path
    with pytest.raises(kfds.InputError, match="--from-manifest"):
        kfds.Dataset(bare)
    assert contents(
        kfds.build(from_manifest=bare, root=videos, out=tmp_path / "a").path
    ) == contents(dataset)
    small = kfds.build(
        from_manifest=dataset, root=videos, out=tmp_path / "b", format="jpeg", size=24
    ).path
    for new, old in zip(kfds.Dataset(small), kfds.Dataset(dataset), strict=True):
        assert new["frames"].shape == (len(old["frames"]), 24, 32, 3)
    with pytest.raises(kfds.InputError, match="own folder"):
        kfds.build(from_manifest=bare, root=videos, out=bare, overwrite=True)
    with pytest.raises(kfds.InputError, match="not --ratio"):
        kfds.build(from_manifest=dataset, root=videos, out=tmp_path / "c", ratio=0.1)


def test_a_source_that_differs_or_is_absent_is_named(dataset, videos, cli, tmp_path):
    shutil.copytree(videos, "in")
    replay = "build", "--from-manifest", dataset / "manifest.arrow", "--root", "in", "--out", "o"
    video = write_video(tmp_path / "in/train/a/clip3.mp4", busy(19))
    for cause in ("differ", "absent"):
        ran = cli(*replay)
        assert ran.status == 2
        assert cause in ran.err
        assert "train/a/clip3.mp4" in ran.err
        assert not (tmp_path / "o").exists()
        video.unlink(missing_ok=True)
    assert "1 clip absent" in cli(*replay, "--partial").out


def test_a_published_manifest_replays_on_the_real_clips(real, tmp_path):
    published = sorted(REPOSITORY.glob("manifests/*.arrow"))
    assert len(published) >= 5
    for path in published:
        assert len(Manifest(path)) == 271
    path = REPOSITORY / "manifests" / "ucf101-sample-action_template-16frames.arrow"
    some = next((real / "ucf101").rglob("v_PullUps*")).parent
    out = kfds.build(from_manifest=path, root=some, partial=True, out=tmp_path / "o", size=32).path
    row = Manifest(out)[0]
    chosen = kfds.select(real / "ucf101" / row.source, method="action_template")
    assert len(kfds.Dataset(out)) == len(list(some.glob("*.avi")))
    assert row.frame_indices == chosen.frame_indices.tolist()
