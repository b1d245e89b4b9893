"""--metadata and --anonymize."""

import json
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
from helpers.datasets import samples
from helpers.files import contents, touch
from helpers.internals import Output, request
from helpers.sources import listed
from helpers.videos import add_video, write_frames

import kfds
from kfds.store.manifest import Manifest


@pytest.fixture
def private(tmp_path):
    """A table in which every name holds the word zq_z."""
    root, lines = tmp_path / "zq_z-root", ["file,label,person,age,doctor"]
    for number in range(6):
        add_video(root, f"zq_z-ward/zq_z-{number}.avi", number)
        lines.append(f"zq_z-{number},{'ab'[number % 2]},zq_z-p{number // 2},{number},Dr zq_z")
    write_frames(root / "zq_z-frames", 4, "zq_z{}.jpg")
    touch(root, "zq_z-broken.mp4", "zq_z-two/zq_z-left1.jpg", "zq_z-two/zq_z-right1.jpg")
    lines += [f"zq_z-{name},a,zq_z-{name},9," for name in ("frames", "broken", "two")]
    (root / "zq_z.csv").write_text("\n".join(lines))
    return root / "zq_z.csv"


def names_in(folder):
    return [
        path
        for path, data in contents(folder).items()
        if b"zq_z" in (data or b"").lower() + path.encode()
    ]


def test_the_fields_are_listed_and_can_be_narrowed(private, tmp_path):
    options = {"out": tmp_path / "o", "update": True}
    summary = kfds.build(private, **options).summary
    assert "age, doctor, file, person" in summary
    assert "**metadata**: age, doctor, file, person" in (tmp_path / "o" / "README.md").read_text()
    kfds.build(private, metadata=["AGE"], **options)
    assert {tuple(sample["metadata"]) for sample in kfds.Dataset(tmp_path / "o")} == {("age",)}
    with pytest.raises(kfds.InputError, match="not 'agee'"):
        kfds.build(private, metadata="agee", **options)
    with pytest.raises(kfds.InputError, match="cannot keep the field file"):
        kfds.build(private, metadata="file", anonymize=True, **options)
    with (tmp_path / "o" / "README.md").open("a") as card:
        card.write("\nSee zq_z-ward/zq_z-1.avi.")
    for way in ("update", "overwrite"):
        with pytest.raises(kfds.InputError, match="edited, and names zq_z-1"):
            kfds.build(private, anonymize=True, out=tmp_path / "o", **{way: True})


@pytest.mark.parametrize(
    ("value", "is_refused"),
    [
        ("https://host/get/ann%20smith.mp4?dl=1", True),
        ("the same as Ann_Smith, but darker", True),
        ({"neighbours": ["7.mp4"]}, True),
        ("filmed by Dora", True),
        ("7 smiths run", False),
    ],
)
def test_one_name_anywhere_in_a_field_is_too_many(tmp_path, value, is_refused):
    touch(tmp_path, "ann smith.mp4", "7.mp4", "run.mp4")
    records = [
        {"path": "ann smith.mp4", "label": "run", "group": "dora", "note": "fine"},
        {"path": "7.mp4", "label": "run", "note": "fine"},
        {"path": "run.mp4", "label": "run", "note": [value]},
    ]
    (tmp_path / "t.json").write_text(json.dumps(records))
    with pytest.raises(kfds.InputError, match="field note") if is_refused else nullcontext():
        assert len(listed(tmp_path / "t.json", None, metadata=["note"], anonymize=True).clips) == 3


def test_a_dataset_is_not_called_anonymized_while_old_files_remain(private, tmp_path):
    out = kfds.build(private, out=tmp_path / "o").path
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Output, "remove_shards_except", Mock(side_effect=KeyboardInterrupt))
        kfds.build(private, out=out, update=True, anonymize=True)
    assert names_in(out)
    assert "anonymized" not in kfds.info(out).summary
    assert "may hold names" in kfds.verify(out).summary
    kfds.build(private, out=out, update=True)
    assert names_in(out) == []
    assert "anonymized" in kfds.info(out).summary
    assert kfds.verify(out).problems == []


def test_an_anonymized_dataset_asks_again_for_a_template(private, tmp_path):
    private.write_text("n,kind,who\n0,a,x\n1,b,y")
    columns = {"path": "zq_z-ward/zq_z-{n}", "label": "kind"}
    out = kfds.build(private, out=tmp_path / "o", columns=columns, anonymize=True).path
    assert names_in(out) == []
    with pytest.raises(kfds.InputError, match=r"give --columns path=\.\.\. again"):
        kfds.build(private, out=out, update=True)
    assert (
        kfds.build(private, out=out, update=True, columns={"path": columns["path"]}).changes == {}
    )


@pytest.mark.parametrize("later", [False, True])
def test_no_name_is_in_any_byte_and_the_owner_can_still_work(private, tmp_path, monkeypatch, later):
    out, root = tmp_path / "o", private.parent
    options = {"out": out, "holdout": 0.3, "metadata": ["age"], "update": True}
    if later:
        kfds.report(kfds.build(private, **options).path)
        before = {place: (row.splits, member) for place, (row, member) in samples(out).items()}
    result = kfds.build(private, anonymize=True, **options)
    assert {failure.source for failure in result.failures} == {"zq_z-broken.mp4", "zq_z-two"}
    rows = samples(out)
    assert names_in(out) == []
    assert len({row.group for row, _ in rows.values()}) == 4
    if later:
        assert before == {place: (row.splits, member) for place, (row, member) in rows.items()}
    kfds.report(out, root=root)
    assert names_in(out) == []
    assert names_in(kfds.export(out, tmp_path / "plain").path) == []
    assert samples(kfds.build(from_manifest=out, root=root, out=tmp_path / "r").path) == rows
    assert "moved" not in result.changes
    assert "other group" not in result.changes
    with pytest.raises(kfds.InputError, match="anonymize True, not False"):
        kfds.build(private, anonymize=False, **options)
    add_video(root, "zq_z-new.avi", 40)
    private.write_text(private.read_text() + "\nzq_z-new,b,ZQ_Z-p0,1,")
    assert kfds.build(private, **options).changes == {"added": ["zq_z-new.avi"]}
    grown = samples(out)
    assert len({(row.group, row.splits) for row, _ in grown.values()}) == 4
    assert names_in(out) == []
    # With another secret no name comes out the same, and the hashes still keep each clip's split.
    monkeypatch.setenv("KFDS_SECRET", str(tmp_path / "other-secret"))
    kfds.build(private, anonymize=True, **options)
    for place, (row, _) in samples(out).items():
        was = grown[place][0]
        assert row.splits == was.splits
        assert {row.key, row.source, row.group} & {
            was.key,
            was.source,
            was.group,
        } == set()


def test_anonymizing_keeps_only_the_fields_that_are_named_with_it(private, tmp_path):
    out = kfds.build(private, out=tmp_path / "o", metadata="age").path
    kfds.build(private, out=out, anonymize=True, update=True)
    assert set(Manifest(out).column("metadata")) == {"{}"}


def test_a_field_may_not_hold_numbers_that_are_the_clips_names(tmp_path):
    touch(tmp_path, "4471.mp4", "4472.mp4")
    (tmp_path / "t.csv").write_text("path,thumb\n4471.mp4,t/4471.jpg\n4472.mp4,t/4472.jpg")
    with pytest.raises(kfds.InputError, match="field thumb"):
        listed(tmp_path / "t.csv", None, metadata=["thumb"], anonymize=True)


def test_an_update_asks_for_what_an_older_anonymized_dataset_did_not_record(private, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(request, "__version__", "0.2.0")
        out = kfds.build(private, out=tmp_path / "o", anonymize=True).path
    with pytest.raises(kfds.InputError, match="repeat any that it was built with"):
        kfds.build(private, out=out, update=True)
    assert kfds.build(private, out=out, update=True, anonymize=True).changes == {}
