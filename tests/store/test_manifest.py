"""Replay, verification, the card, the report, and manifests from strangers."""

import csv
import gc
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import av
import msgpack
import pyarrow as pa
import pytest
import yaml
from conftest import contents
from markdown_it import MarkdownIt
from videos import busy, number_on, write_video

import kfds
from kfds.selection.registry import METHODS
from kfds.store.manifest import Manifest

REPOSITORY = Path(__file__).parents[1]
HOSTILE = "<b>=1: x"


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
        assert ran.status == 2 and cause in ran.err and "train/a/clip3.mp4" in ran.err
        assert not (tmp_path / "o").exists()
        video.unlink(missing_ok=True)
    assert "1 clip absent" in cli(*replay, "--partial").out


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


def test_nothing_that_a_manifest_names_is_imported_or_opened(dataset, videos, cli, tmp_path):
    (tmp_path / "planted.py").write_text("open('imported', 'w')")

    def plant(header):
        header["settings"]["method"], header["origin"]["recipe"] = "planted:f", "../absent.toml"

    stranger = rewritten(dataset, tmp_path / "stranger", plant)
    assert cli("build", "--from-manifest", stranger, "--root", videos).status == 0
    assert cli("report", stranger, "--root", videos, "--clips", 1).status == 0
    assert not (tmp_path / "imported").exists() and (tmp_path / "absent-f-0.5").is_dir()


def test_unknown_columns_are_ignored_and_later_versions_refused(dataset, tmp_path):
    assert (
        len(kfds.Dataset(rewritten(dataset, tmp_path / "a", lambda h: h.update(new=1), extra=5)))
        == 12
    )
    with pytest.raises(kfds.InputError, match=r"version 2.*upgrade"):
        kfds.Dataset(rewritten(dataset, tmp_path / "b", lambda h: h.update(format_version=2)))


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_the_version_1_datasets_open_whole(cli, format):
    folder = REPOSITORY / "tests" / "version1" / format
    samples = sorted(kfds.Dataset(folder), key=lambda sample: sample["label"])
    assert [[number_on(frame) for frame in s["frames"]] for s in samples] == [[2, 6], [12, 17]]
    assert [s["metadata"] for s in samples] == [{"caption": "007"}, {"caption": "later"}]
    assert len(kfds.Dataset(folder, "test")) == 1 and cli("verify", folder).status == 0


def test_added_columns_are_hashed_and_do_not_stop_another_kfds_from_verifying(dataset, tmp_path):
    assert not kfds.verify(rewritten(dataset, tmp_path / "a", damaged=True)).intact
    # Version 0.1.0's hash, written plainly.
    table = pa.ipc.open_file(dataset / "manifest.arrow").read_all()
    header = json.loads(table.schema.metadata[b"kfds"])
    first = pa.ipc.open_file(REPOSITORY / "tests/version1/jpeg/manifest.arrow").schema
    digest = hashlib.sha256(json.dumps(header | {"sha256": ""}, sort_keys=True).encode())
    for row in table.select(first.names).to_pylist():
        digest.update(msgpack.packb(list(row.values())))
    assert digest.hexdigest() == header["sha256"] and len(table.schema) > len(first)
    assert table.select(first.names).schema.types == first.types


def test_a_published_manifest_replays_on_the_real_clips(real, tmp_path):
    published = sorted(REPOSITORY.glob("manifests/*.arrow"))
    assert len(published) >= 5 and all(len(Manifest(path)) == 271 for path in published)
    path = REPOSITORY / "manifests" / "ucf101-sample-action_template-16frames.arrow"
    some = next((real / "ucf101").rglob("v_PullUps*")).parent
    out = kfds.build(from_manifest=path, root=some, partial=True, out=tmp_path / "o", size=32).path
    row = Manifest(out)[0]
    chosen = kfds.select(real / "ucf101" / row.source, method="action_template")
    assert len(kfds.Dataset(out)) == len(list(some.glob("*.avi")))
    assert row.frame_indices == chosen.frame_indices.tolist()


def test_verify_names_a_flipped_bit_and_other_damage(dataset, cli, tmp_path):
    shutil.copytree(dataset, "o")
    assert cli("verify", "o")[:2] == (0, "intact: 12 clips in 4 shards\n")
    row = Manifest("o")[5]
    data = bytearray((tmp_path / "o" / row.shard).read_bytes())
    data[row.offset + 700] ^= 1
    (tmp_path / "o" / row.shard).write_bytes(data)
    status, out, _ = cli("verify", "o")
    assert status == 1 and f"damaged: {row.shard}: its SHA-256 is not the manifest's\n" in out
    assert f"{row.key}: a member is missing or damaged" in out
    (tmp_path / "o/shards/test-00000.tar").rename("o/shards/other.tar")
    os.truncate("o/shards/train-00002.tar", 5000)
    out = cli("verify", "o").out
    assert all(
        t in out for t in ("test-00000.tar: missing", "other.tar: not in the", "5,000 bytes")
    )
    with pytest.raises(kfds.InputError, match="kfds verify"):
        kfds.Dataset("o")[-1]
    relabelled = cli("verify", rewritten(dataset, tmp_path / "b", label=0)).out
    assert "manifest.arrow" in relabelled and relabelled.count("label or JSON differs") == 8


def python_blocks(path):
    return re.findall(r"```python\n(.*?)```", path.read_text(), re.S)


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_the_cards_snippets_run(tmp_path, capsys, format):
    out = kfds.build("demo", out=tmp_path / "o", format=format, limit=6).path
    for block in python_blocks(out / "README.md"):
        exec(block, {"PATH": str(out)})
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_the_cards_snippet_and_select_leave_no_decoder_for_a_forked_worker_to_hang_on(
    dataset, videos
):
    snippet = next(own for own in python_blocks(dataset / "README.md") if "av.open" in own)
    gc.collect()
    gc.disable()
    try:
        exec(snippet, {"PATH": str(dataset)})
        kfds.select(next(videos.rglob("*.mp4")), frames=2)
        containers = [own for own in gc.get_objects() if type(own) is av.container.InputContainer]
        assert not [own for own in containers if own.streams]
    finally:
        gc.enable()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def browser(path):
    """The page as Chromium has it once it has loaded."""
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += (
        f"disable-component-update disable-sync dump-dom user-data-dir={path.parent / 'profile'}"
    )
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), path.as_uri()]
    return Page(subprocess.run(command, capture_output=True, text=True, timeout=100).stdout)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    root = tmp_path_factory.mktemp("hostile")
    write_video(root / HOSTILE / "good.mp4", busy(20))
    (root / "=cmd()").mkdir()
    (root / "=cmd()" / "<i>bad.mp4").touch()
    return root, kfds.build(
        "folder", root=root, out=tmp_path_factory.mktemp("o"), classes=[HOSTILE, "=cmd()"]
    ).path


def test_a_hostile_class_name_stays_text_in_the_card_and_the_csv(hostile):
    _, front, body = (hostile[1] / "README.md").read_text().split("---\n", 2)
    assert (
        yaml.safe_load(front)["dataset_info"][0]["features"][0]["dtype"]["class_label"]["names"][
            "0"
        ]
        == HOSTILE
    )
    html = MarkdownIt().render(body)
    assert f"0: {HOSTILE}" in Page(html).texts and "<b>" not in html
    assert HOSTILE in shlex.split(re.search("^kfds build folder.*", body, re.M)[0])
    rows = list(csv.reader((hostile[1] / "failures.csv").read_text().splitlines()))
    assert rows[1][0] == "'=cmd()/<i>bad.mp4"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(hostile, cli, tmp_path):
    root, built = hostile
    assert cli("report", built, "--root", root, "--out", "page.html").status == 0
    page = browser(tmp_path / "page.html")
    assert not {"b", "i", "script", "link"} & {tag for tag, _ in page.tags}
    assert {HOSTILE, "=cmd()/<i>bad.mp4", "10 of 20", "distance from the last keyframe"} <= set(
        page.texts
    )
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(images) == 11 and all(image.startswith("data:image/jpeg") for image in images)
    (dots,) = (attributes["d"] for _, attributes in page.tags if attributes.get("class") == "dot")
    assert [float(x) for x in re.findall(r"M([\d.]+)", dots)] == [
        50 * i for i in Manifest(built)[0].frame_indices
    ]


@pytest.mark.parametrize("method", [name for name in METHODS if name != "confident"])
def test_every_method_builds_and_reports(method, videos, cli, tmp_path):
    assert (
        cli(
            "build",
            "folder",
            "--root",
            videos,
            "--method",
            method,
            "--format",
            "none",
            "--limit",
            1,
            "--workers",
            1,
            "--out",
            "o",
        ).status
        == 0
    )
    assert cli("report", "o", "--root", videos).status == 0
    assert "frame distance matrix" in (tmp_path / "o" / "report.html").read_text()
