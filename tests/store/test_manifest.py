"""Verification, and manifests from strangers."""

import hashlib
import json
import os
import shutil

import msgpack
import pyarrow as pa
import pytest
from helpers.files import VERSION1
from helpers.sources import refusal_allowed
from helpers.videos import number_on
from hypothesis import example, given
from hypothesis import strategies as st

import kfds
from kfds.store.manifest import Manifest


def rewritten(original, target, header=lambda header: None, **columns):
    """A copy of a dataset whose manifest was edited with stock Arrow."""
    shutil.copytree(original, target)
    table = pa.ipc.open_file(original / "manifest.arrow").read_all()
    fields = json.loads(table.schema.metadata[b"kfds"])
    header(fields)
    for name, value in columns.items():
        kind = table.schema.field(name).type if name in table.schema.names else None
        table = table.drop_columns([name] if kind else [])
        table = table.append_column(name, pa.array([value] * len(table), kind))
    table = table.replace_schema_metadata({"kfds": json.dumps(fields)})
    with pa.ipc.new_file(target / "manifest.arrow", table.schema) as writer:
        writer.write_table(table)
    return target


@pytest.mark.parametrize(
    "path",
    ["../x.tar", "/etc/passwd", "pipe:touch x", "shards/../../x.tar", "http://127.0.0.1/x.tar"],
)
def test_a_manifest_cannot_point_out_of_its_folder(dataset, tmp_path, path):
    def redirect(header):
        header["shards"][0]["path"] = path

    edits = [{"shard": path}, {"shard": path, "header": redirect}, {"source": path}, {"key": path}]
    for number, edit in enumerate(edits):
        with pytest.raises(kfds.InputError, match="damaged"):
            kfds.Dataset(rewritten(dataset, tmp_path / str(number), **edit))


def test_nothing_that_a_manifest_names_is_imported_or_opened(
    dataset, videos, cli, tmp_path, worker_processes
):
    (tmp_path / "planted.py").write_text("open('imported', 'w')")

    def plant(header):
        header["settings"]["method"], header["origin"]["recipe"] = "planted:f", "../absent.toml"

    stranger = rewritten(dataset, tmp_path / "stranger", plant)
    assert cli("build", "--from-manifest", stranger, "--root", videos).status == 0
    assert cli("report", stranger, "--root", videos, "--clips", 1).status == 0
    assert not (tmp_path / "imported").exists()
    assert (tmp_path / "absent-f-0.5").is_dir()


def test_unknown_columns_are_ignored_and_later_versions_refused(dataset, tmp_path):
    assert (
        len(kfds.Dataset(rewritten(dataset, tmp_path / "a", lambda h: h.update(new=1), extra=5)))
        == 12
    )
    with pytest.raises(kfds.InputError, match=r"version 2.*upgrade"):
        kfds.Dataset(rewritten(dataset, tmp_path / "b", lambda h: h.update(format_version=2)))


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_the_version_1_datasets_open_whole(cli, format):
    folder = VERSION1 / format
    samples = sorted(kfds.Dataset(folder), key=lambda sample: sample["label"])
    assert [[number_on(frame) for frame in s["frames"]] for s in samples] == [[2, 6], [12, 17]]
    assert [s["metadata"] for s in samples] == [{"caption": "007"}, {"caption": "later"}]
    assert len(kfds.Dataset(folder, "test")) == 1
    assert cli("verify", folder).status == 0


def test_added_columns_are_hashed_and_do_not_stop_another_kfds_from_verifying(dataset, tmp_path):
    assert not kfds.verify(rewritten(dataset, tmp_path / "a", damaged=True)).intact
    # Version 0.1.0's hash, written plainly.
    table = pa.ipc.open_file(dataset / "manifest.arrow").read_all()
    header = json.loads(table.schema.metadata[b"kfds"])
    first = pa.ipc.open_file(VERSION1 / "jpeg/manifest.arrow").schema
    digest = hashlib.sha256(json.dumps(header | {"sha256": ""}, sort_keys=True).encode())
    for row in table.select(first.names).to_pylist():
        digest.update(msgpack.packb(list(row.values())))
    assert digest.hexdigest() == header["sha256"]
    assert len(table.schema) > len(first)
    assert table.select(first.names).schema.types == first.types


def test_verify_names_a_flipped_bit_and_other_damage(dataset, cli, tmp_path):
    ran = cli("verify", shutil.copytree(dataset, "o"))
    assert (ran.status, ran.out) == (0, "intact: 12 clips in 4 shards\n")
    row = Manifest("o")[5]
    data = bytearray((tmp_path / "o" / row.shard).read_bytes())
    data[row.offset + 700] ^= 1
    (tmp_path / "o" / row.shard).write_bytes(data)
    status, out, _ = cli("verify", "o")
    assert status == 1
    assert f"damaged: {row.shard}: its SHA-256 is not the manifest's\n" in out
    assert f"{row.key}: a member is missing or damaged" in out
    (tmp_path / "o/shards/test-00000.tar").rename("o/shards/other.tar")
    os.truncate("o/shards/train-00002.tar", 5000)
    out = cli("verify", "o").out
    for problem in ("test-00000.tar: missing", "other.tar: not in the", "5,000 bytes"):
        assert problem in out
    with pytest.raises(kfds.InputError, match="kfds verify"):
        kfds.Dataset("o")[-1]
    relabelled = cli("verify", rewritten(dataset, tmp_path / "b", label=0)).out
    assert "manifest.arrow" in relabelled
    assert relabelled.count("label or JSON differs") == 8


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.sampled_from([None] * 3 + [900]))
@example(0, 8, None)  # a byte has no bit 8, so nothing changes
def test_a_mangled_manifest_is_refused_or_found_damaged_or_unchanged(
    dataset, tmp_path_factory, place, bit, length
):
    folder = tmp_path_factory.getbasetemp()
    data = bytearray((dataset / "manifest.arrow").read_bytes())
    data[int(place * len(data))] ^= 1 << bit & 255
    (folder / "m.arrow").unlink(missing_ok=True)
    (folder / "m.arrow").write_bytes(data[:length])
    with refusal_allowed(bit < 8):
        manifest = Manifest(folder / "m.arrow")
        if bit == 8 or manifest.is_intact():
            assert list(manifest) == list(Manifest(dataset))
