"""Windows and macOS, as far as Linux can stand in for them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from helpers.files import contents, files_in, zip_of
from helpers.internals import Worker
from helpers.processes import python_path

import kfds

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they imitate other systems")

WINDOWS = Path(__file__).with_name("windows")


def run(script, folder, layer=WINDOWS, **environment):
    ran = subprocess.run(
        [sys.executable, "-c", dedent(script)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": python_path(layer), **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ran.returncode == 0, ran.stderr
    return ran


@pytest.mark.parametrize(
    "hold", ["open('a', 'rb')", "mmap.mmap(os.open('a', os.O_RDWR), 0); os.close(3)"]
)
def test_the_stand_in_refuses_what_windows_does(hold, tmp_path):
    (tmp_path / "a").write_text("a")
    (tmp_path / "b").write_text("b")
    for change in ("os.remove('a')", "os.replace('b', 'a')"):
        with pytest.raises(AssertionError, match="used by another process"):
            run(f"import mmap, os; held = {hold}; {change}", tmp_path)


def test_no_open_file_is_deleted_or_opened_again(videos, dataset, tmp_path):
    shutil.copytree(videos, tmp_path / "in")
    script = """
        import os, kfds
        from kfds.pipeline.output.lock import Output, lock_output

        url = f"local://{os.getcwd()}/in"
        options = {"root": "in", "out": "o", "shard_size": 4, "workers": 1}
        assert kfds.build("folder", **options | {"root": url, "out": "url"}).failures == []
        kfds.build("folder", frames=2, **options)
        opened = kfds.Dataset("o")
        kfds.build("folder", overwrite=True, **options)
        kfds.merge(["o"], out="merged")
        kfds.export("o", "files")
        os.remove("in/train/a/clip0.mp4")
        kfds.build("folder", update=True, **options)
        assert len(kfds.Dataset("o")) == 11
        assert kfds.verify("o").intact
        with lock_output(Output("o")):
            try:
                kfds.build("folder", **options)
            except kfds.InputError as error:
                print(error)
    """
    assert "Another build is running" in run(script, tmp_path).stdout
    assert contents(tmp_path / "url") == contents(dataset)
    assert sorted(os.listdir(tmp_path / "o")) == ["README.md", "manifest.arrow", "shards"]


def test_windows_paths_give_the_same_dataset(videos, dataset, tmp_path):
    root = shutil.copytree(videos, tmp_path / "D:/my videos")
    (tmp_path / "C:/work").mkdir(parents=True)
    (tmp_path / "D:/all.zip").write_bytes(zip_of(files_in(root)))
    (tmp_path / "D:/val.csv").write_text(
        "path,label\nmy videos\\train\\a\\clip0.mp4,a\nd:\\My Videos\\train\\b\\clip1.mp4,b\n"
    )
    (tmp_path / "C:/work/val.csv").write_text(
        "path,label\nD:\\my videos\\train\\a\\clip0.mp4,a\nD:/my videos/train/b/clip1.mp4,b\n"
    )
    (tmp_path / "C:/work/mine.toml").write_text("layout = 'table'\ntable = 'D:\\val.csv'")
    script = r"""
        import kfds

        same = {"shard_size": 4, "workers": 1}
        kfds.build("folder", root="D:\\my videos\\", out="data\\plain", **same)
        kfds.build("folder", root="D:\\all.zip", out="C://work/data/zip", **same)
        manifest = "C:\\work\\data\\plain\\manifest.arrow"
        kfds.build(from_manifest=manifest, root="D:\\my videos", out="data\\replay", **same)
        assert kfds.Dataset(manifest, frames=2)[0]["frames"].shape[0] == 2
        assert kfds.verify(manifest).intact
        assert len(kfds.select("D:\\my videos\\test\\a\\clip9.mp4", frames=2).frames) == 2
        for number, table in enumerate(["D:\\val.csv", "mine.toml", "val.csv"]):
            kfds.build(table, out=f"data\\{number}", workers=1)
    """
    run(script, tmp_path, NTPATH="1", KFDS_DATA="C:\\cache")
    built = tmp_path / "C:/work/data"
    for name in ("plain", "zip", "replay"):
        assert contents(built / name) == contents(dataset)
    for name in "01":
        assert sorted(sample["source"] for sample in kfds.Dataset(built / name, "val")) == [
            "my videos/train/a/clip0.mp4",
            "my videos/train/b/clip1.mp4",
        ]
    other_drive = sorted(sample["source"] for sample in kfds.Dataset(built / "2"))
    assert other_drive == ["a/clip0.mp4", "b/clip1.mp4"]
    assert [path for path in tmp_path.rglob("*") if "\\" in path.name] == []


def test_a_worker_is_out_of_reach_of_windows_ctrl_c(monkeypatch):
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    with pytest.raises(ValueError, match="creationflags is only supported on Windows"):
        Worker()


def test_the_macos_warning_is_kept_back_and_other_messages_are_not(videos, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        dedent("""
            import os, sys, sysconfig

            def loading(event, arguments):
                if event == "import" and arguments[0] in absent:
                    absent.remove(arguments[0])
                    if absent:
                        return
                    os.write(2, b"objc[7]: Class AVFFrameReceiver is implemented in both a, b.\\n")
                    os.write(2, b"another message\\n")

            absent = {"av._core", "cv2.version"}
            sysconfig.get_config_vars()
            sys.platform = os.environ["PLATFORM"]
            sys.addaudithook(loading)
        """)
    )
    script = "import kfds; kfds.build('folder', root={!r}, out={!r}, workers=2, method='medoids')"
    for platform, warned in (("linux", True), ("darwin", False)):
        err = run(
            script.format(str(videos), platform), tmp_path, tmp_path, PLATFORM=platform
        ).stderr
        assert ("objc[" in err) == warned
        assert err.count("another message") >= 2
