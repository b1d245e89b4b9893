"""What kfds 0.2.0 wrote: a dataset with format 1's later columns, and a run of format 2."""

import shutil
from pathlib import Path

import pytest
from helpers.files import VERSION2
from helpers.videos import write_ramp
from msgspec import structs

import kfds
from kfds.store.manifest import Manifest


def test_its_dataset_opens_whole():
    data = kfds.Dataset(VERSION2 / "dataset")
    assert len(data) == 12
    for sample in data:
        first = 20 * int(Path(sample["source"]).stem)
        shades = [(first + 4 * index) * 255 / 219 for index in sample["frame_indices"]]
        assert sample["frames"].mean(axis=(1, 2, 3)).tolist() == pytest.approx(shades, abs=3)
    assert kfds.verify(VERSION2 / "dataset").problems == []


def test_its_dataset_is_updated_without_decoding_its_clips(tmp_path):
    out = shutil.copytree(VERSION2 / "dataset", tmp_path / "o")
    for number in range(7):
        write_ramp(tmp_path / "in" / "ab"[number % 2] / f"{number}.y4m", 20 * number)
    with (out / "README.md").open("a") as card:
        card.write("\nMy own words.\n")
    built = kfds.build("folder", root=tmp_path / "in", out=out, update=True)
    assert built.changes == {"added": ["a/6.y4m"]}
    assert "decodes 1 source, and keeps the bytes of 2 of 2 shards" in built.summary
    kept = list(Manifest(out))[:12]
    as_released = [structs.replace(row, parent="", piece=None, pixel_hash="") for row in kept]
    assert as_released == list(Manifest(VERSION2 / "dataset"))
    assert [row.piece for row in kept] == [0, 1] * 6
    assert len({(row.parent, row.pixel_hash) for row in kept}) == 6
    assert "up to date" in kfds.build("folder", root=tmp_path / "in", out=out, update=True).summary
    card = (out / "README.md").read_text()
    assert "My own words." in card
    assert card.count("**clips**") == card.count("**clips**: 14 in 2 classes") == 1


def test_its_run_opens():
    import torch

    from kfds.training.run import RunFolder

    run = RunFolder(VERSION2 / "run")
    assert run.settings().classes == ["a", "b"]
    assert len(run.trained_on()) == 8
    assert run.finished().test.clips == 4
    scores = run.model(torch.device("cpu"))(torch.ones(1, 1, 96))[0].tolist()
    assert scores == pytest.approx([-349.229, -137.4], abs=1e-2)
