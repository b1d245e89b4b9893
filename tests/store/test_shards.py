"""What a build stores, checked with stock readers."""

import hashlib
import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pytest
import simplejpeg
from helpers.datasets import files_holding, manifest_rows
from helpers.videos import decode_with_opencv, number_on, numbered, psnr, write_video

import kfds


def test_stored_frames_are_the_named_frames_in_the_right_colours(dataset, videos):
    rows = {row["key"]: row for row in manifest_rows(dataset)}
    for sample in kfds.Dataset(dataset):
        row = rows[sample["key"]]
        source = decode_with_opencv(videos / row["source"])
        assert (row["num_frames"], len(sample["frames"])) == (len(source), (len(source) + 1) // 2)
        assert psnr(sample["frames"], source[row["frame_indices"]]) > 28
        assert row["timestamps"] == [index / 25 for index in row["frame_indices"]]
        assert (
            row["source_sha256"]
            == hashlib.sha256((videos / row["source"]).read_bytes()).hexdigest()
        )


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_black_white_and_primaries_keep_their_levels(tmp_path, format):
    colours = np.uint8(
        [[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0], [0, 0, 255], [40, 90, 200]]
    )
    write_video(tmp_path / "in" / "v.avi", [np.full((32, 32, 3), colour) for colour in colours])
    built = kfds.build(
        "folder", root=tmp_path / "in", out=tmp_path / "o", method="all", format=format
    )
    assert np.abs(kfds.Dataset(built.path)[0]["frames"][:, 16, 16].astype(int) - colours).max() <= 5


def test_shards_are_plain_tars_that_the_manifest_points_into(dataset, videos):
    schema = pa.ipc.open_file(dataset / "manifest.arrow").schema
    header, rows = json.loads(schema.metadata[b"kfds"]), manifest_rows(dataset)
    assert header["format_version"] == 1
    assert header["class_names"] == ["a", "b", "c"]
    for shard in header["shards"]:
        data = (dataset / shard["path"]).read_bytes()
        assert (len(data), hashlib.sha256(data).hexdigest()) == (shard["size"], shard["sha256"])
        shard_rows = [row for row in rows if row["shard"] == shard["path"]]
        assert len({tuple(row["splits"]) for row in shard_rows}) == 1
        assert len(shard_rows) <= 4
        with tarfile.open(dataset / shard["path"]) as tar:
            members = tar.getmembers()
        names = [f"{row['key']}.{end}" for row in shard_rows for end in ("cls", "json", "mp4")]
        assert [member.name for member in members] == names
        assert {(m.mtime, m.uid, m.uname) for m in members} == {(0, 0, "")}
        assert [(m.offset_data, m.size) for m in members if m.name.endswith(".mp4")] == [
            (r["offset"], r["size"]) for r in shard_rows
        ]
    assert files_holding(dataset, str(videos)) == []


@pytest.mark.parametrize("format", ["mp4", "jpeg"])
def test_stock_readers_return_every_frame_also_after_a_rebuild(tmp_path, format):
    import datasets
    import webdataset

    def from_webdataset(sample):
        if format == "jpeg":
            return [simplejpeg.decode_jpeg(jpeg) for jpeg in sample["frames.mp"]]
        return pytest.importorskip("decord").VideoReader(io.BytesIO(sample["mp4"]))[:].asnumpy()

    def from_datasets(sample):
        return sample["frames.mp"] if format == "jpeg" else sample["mp4"][:].permute(0, 2, 3, 1)

    out = tmp_path / "out"
    for counts in ([3, 3, 3, 3, 3, 40], [5, 2, 2, 2, 2, 70]):
        lines = ["path,label,caption"]
        for number, count in enumerate(counts):
            write_video(tmp_path / f"{number}.mp4", numbered(count))
            lines.append(f"{number}.mp4,{['007', 'no'][number % 2]},00{number}")
        (tmp_path / "t.csv").write_text("\n".join(lines))
        kfds.build(tmp_path / "t.csv", out=out, method="all", format=format, overwrite=True)
        shards = sorted(map(str, out.glob("shards/*.tar")))
        stock = webdataset.WebDataset(shards, shardshuffle=False).decode()
        assert sorted(list(map(number_on, from_webdataset(s))) for s in stock) == sorted(
            list(range(count)) for count in counts
        )
        for streaming in (False, True):
            loaded = datasets.load_dataset(str(out), streaming=streaming)["train"]
            assert loaded.features["cls"].names == ["007", "no"]
            samples = sorted(loaded, key=lambda sample: sample["json"]["source"])
            for number, (sample, count) in enumerate(zip(samples, counts, strict=True)):
                assert [number_on(np.asarray(image)) for image in from_datasets(sample)] == list(
                    range(count)
                )
                assert sample["json"]["metadata"] == {"caption": f"00{number}"}
