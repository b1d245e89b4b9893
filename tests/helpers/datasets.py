"""What a built dataset holds, as kfds and other readers see it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import webdataset

from helpers.files import files_in
from kfds.store.manifest import Manifest


def manifest_rows(folder):
    return pa.ipc.open_file(Path(folder) / "manifest.arrow").read_all().to_pylist()


def shard_times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("shards/*")}


def assert_same_sample(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], name)


def files_holding(folder, text):
    return [path for path, data in files_in(folder).items() if text.encode() in data]


def keys(samples):
    return [sample["key"] for sample in samples]


def samples(folder):
    """By hash and first frame: the row, and its frames member."""
    found = {}
    for row in Manifest(folder):
        member = (Path(folder) / row.shard).read_bytes()[row.offset : row.offset + row.size]
        found[row.source_sha256, row.start_frame] = row, member
    return found


def seen_by_stock_readers(folder, member):
    import datasets

    paths = sorted(map(str, folder.glob("shards/*.tar")))
    plain = [
        (s["__key__"], int(s["cls"])) for s in webdataset.WebDataset(paths, shardshuffle=False)
    ]
    loaded = datasets.load_dataset(str(folder), "fold1")
    listed = [
        (sample["__key__"], sample["cls"], split)
        for split, rows in loaded.items()
        for sample in rows.remove_columns(member)
    ]
    return sorted(plain), sorted(listed)
