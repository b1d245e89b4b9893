"""Zip and RAR archives as roots."""

import pytest
from helpers.files import contents, rar_of, zip_of
from helpers.videos import busy, write_video

import kfds


def test_root_may_hold_rars_in_a_rar_and_is_left_alone(tmp_path):
    from kfds.sources.recipe import load_recipe

    video = write_video(tmp_path / "v.avi", busy(4)).read_bytes()
    lists = {
        f"splits/{name}_test_split{fold}.txt": f"#x_{name}_u_0.avi {fold % 3} \n".encode()
        for name in load_recipe("hmdb51").classes
        for fold in (1, 2, 3)
    }
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "test_train_splits.rar").write_bytes(rar_of(lists))
    inner = rar_of({"wave/#x_wave_u_0.avi": video})
    (tmp_path / "in" / "hmdb51_org.rar").write_bytes(rar_of({"wave.rar": inner}))
    before = contents(tmp_path / "in")
    out = kfds.build("hmdb51", root=tmp_path / "in", out=tmp_path / "o", partial=True).path
    (row,) = kfds.Dataset(out).manifest
    assert (row.label, row.splits, row.source) == (
        50,
        ("train", "test", "unused"),
        "wave/#x_wave_u_0.avi",
    )
    assert contents(tmp_path / "in") == before


@pytest.mark.parametrize("name", ["../../x.mp4", "a/../../x.mp4", "/x.mp4", "..\\x.mp4"])
@pytest.mark.parametrize(("suffix", "pack"), [("zip", zip_of), ("rar", rar_of)])
def test_no_member_lands_outside_its_folder(tmp_path, monkeypatch, name, suffix, pack):
    monkeypatch.setenv("KFDS_DATA", str(tmp_path / "data"))
    if name.startswith("/"):
        name = f"{tmp_path}{name}"
    (tmp_path / f"a.{suffix}").write_bytes(pack({name: b"x"}))
    with pytest.raises(kfds.InputError, match="outside its folder"):
        kfds.build("folder", root=tmp_path / f"a.{suffix}", out=tmp_path / "o")
    assert list(tmp_path.rglob("x.mp4")) == []


@pytest.mark.parametrize(("suffix", "pack"), [("zip", zip_of), ("rar", rar_of)])
def test_a_cut_archive_is_named(tmp_path, suffix, pack):
    (tmp_path / f"a.{suffix}").write_bytes(pack({"v.mp4": bytes(5000)})[:3000])
    with pytest.raises(kfds.InputError, match=f"a.{suffix} cannot be unpacked"):
        kfds.build("folder", root=tmp_path / f"a.{suffix}", out=tmp_path / "o")
