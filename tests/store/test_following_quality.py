"""Without --quality, an MP4 spends less on a poor source."""

import numpy as np
import pytest
from helpers.files import contents
from helpers.videos import busy, write_video

import kfds


def shards(root, name, **options):
    path = kfds.build("folder", root=root, out=root.with_name(name), **options).path
    return contents(path / "shards")


@pytest.mark.parametrize(("crf", "quality"), [("4", 85), ("45", 80)])
def test_the_quality_follows_the_source(tmp_path, crf, quality):
    grain = np.random.default_rng(0).integers(0, 16, (60, 96, 128, 1), np.uint8)
    write_video(tmp_path / "in/v.mp4", busy(60, 96, 128) // 2 + grain, options={"crf": crf})
    assert shards(tmp_path / "in", "default") == shards(tmp_path / "in", "given", quality=quality)


def test_a_given_quality_holds_in_a_build_an_update_and_a_replay(tmp_path):
    root = tmp_path / "in"
    write_video(root / "v.mp4", busy(60, 96, 128), options={"crf": "45"})
    default, given = shards(root, "default"), shards(root, "given", quality=85)
    assert given != default
    replayed = kfds.build(from_manifest=tmp_path / "default", root=root, out=tmp_path / "a").path
    assert contents(replayed / "shards") == default
    finer = kfds.build(
        from_manifest=tmp_path / "default", root=root, out=tmp_path / "b", quality=85
    )
    assert contents(finer.path / "shards") == given
    assert shards(root, "default", update=True) == default
    assert shards(root, "given", update=True) == given
