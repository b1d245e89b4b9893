"""Folders of numbered images, wherever a video can be."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.files import contents, touch
from helpers.internals import decoded_here
from helpers.sources import listed
from helpers.videos import number_on, psnr, texture, write_frames
from PIL import Image, ImageOps

import kfds
from kfds.disk.footage import images_in
from kfds.video.images import ImageFolder


@pytest.mark.parametrize("name", ["{}.jpg", "img_{:05}.PNG", "100% {}.bmp", "c2_{}.webp", "{}.tif"])
def test_images_come_in_natural_order_at_the_given_rate(tmp_path, name):
    folder = write_frames(tmp_path / "clip", 12, name)
    touch(folder, "DONE", "cover.jpg", "._1.jpg", "flow_x_1.jpg")
    found = kfds.select(folder, method="all", source_fps=4)
    assert [number_on(frame) for frame in found.frames] == list(range(12))
    assert found.timestamps.tolist() == [number / 4 for number in range(12)]


@pytest.mark.parametrize(
    "names",
    [
        "t0.0 t0.25 t0.5 t1.0",
        "a1.1 a1.2 a1.10",
        "cam3_1 cam3_2 cam3_10",
        "flower_1 flower_2",
        "f1_t0.04 f2_t0.08 f30_t1.2",
        "00_58 00_59 01_00 01_01",
        "0m50s 0m55s 1m00s",
        "A1_00d16h00m A1_00d20h00m A1_01d00h00m A1_01d04h00m",
        "08-30 08-45 09-00 09-15 09-30",
        "240101_080000 240101_090000 240102_080000",
        "16_900000000 17_010000000 17_100000000",
        "0001_0.9 0002_0.2 0003_0.5",
        "0_998 0_999 1_000",
        "11-59-58 12-00-31 12-07-02",
        "2024-05-31_18-00 2024-06-01_06-00 2024-06-01_07-30",
        "IMG_20241231_235959_900 IMG_20250101_000000_100",
    ],
)
def test_numbers_that_count_up(tmp_path, names):
    touch(tmp_path, *(f"{name}.jpg" for name in names.split()))
    assert [Path(image).stem for image in images_in(str(tmp_path))] == names.split()


def test_colours_are_opencvs_whatever_the_extension_says(tmp_path):
    (tmp_path / "c").mkdir()
    for name, kind in (("1.jpg", ".jpg"), ("2.jpg", ".png"), ("3.png", ".jpg")):
        (tmp_path / "c" / name).write_bytes(cv2.imencode(kind, texture(97, 131))[1])
    frames = kfds.select(tmp_path / "c", method="all").frames
    for frame, path in zip(frames, sorted((tmp_path / "c").iterdir()), strict=True):
        assert psnr(frame, cv2.imread(str(path))[..., ::-1]) > 36


def test_only_the_images_needed_are_decoded(tmp_path, monkeypatch):
    folder, seen, decoded = write_frames(tmp_path / "c", 100), [], ImageFolder._decoded
    monkeypatch.setattr(ImageFolder, "_decoded", lambda s, n: seen.append(n) or decoded(s, n))
    decoded_here(folder, method="uniform", budget={"frames": 2})
    assert seen in ([0, 25, 75], [25, 0, 75])
    seen.clear()
    ((row, _),), _ = decoded_here(folder, (4, 4.5), method="motion", source_fps=10)
    assert row.frame_indices == [40, 41, 42, 43, 44]
    assert set(seen) == {0, *row.frame_indices}


@pytest.mark.parametrize(
    "job", [{"method": "fps"}, {"clip_seconds": 1}, {"scan_fps": 2}, {"span": [(0.1, 0.2)]}]
)
def test_seconds_need_the_frame_rate(tmp_path, job):
    job = dict(job)
    _, (failure,) = decoded_here(write_frames(tmp_path / "c", 9), *job.pop("span", ()), **job)
    assert "--source-fps" in failure.reason


@pytest.mark.parametrize("share", [0, 0.7])
@pytest.mark.parametrize("name", ["{}.jpg", "{}.png"])
def test_a_damaged_image_is_never_stored(tmp_path, name, share):
    folder = write_frames(tmp_path / "c", 5, name)
    data = cv2.imencode(name[2:], texture(32, 32, cells=32))[1].tobytes()
    (folder / name.format(3)).write_bytes(data[: int(share * len(data))])
    with pytest.raises(kfds.InputError, match="image 3 of 5 does not decode"):
        kfds.select(folder, method="all")
    found = kfds.select(folder, method="all", keep_damaged=True)
    assert [number_on(frame) for frame in found.frames] == [0, 1, 3, 4]
    assert np.allclose(found.timestamps * 25, [0, 1, 3, 4])


def test_a_folder_of_nothing_but_damage_is_a_failure(tmp_path):
    touch(tmp_path, "c/1.jpg", "c/2.jpg")
    samples, (failure,) = decoded_here(tmp_path / "c", keep_damaged=True)
    assert samples == []
    assert "image 1 of 2 does not decode" in failure.reason


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("left1.jpg right1.jpg", "several series"),
        ("flower_1.jpg mask_1.jpg", "several series"),
        ("cam1_1.jpg cam1_2.jpg cam2_1.jpg cam2_2.jpg", "several series"),
        ("1_cam1.jpg 1_cam2.jpg 2_cam1.jpg 2_cam2.jpg", "several series"),
        ("t00_z0.tif t00_z9.tif t01_z0.tif t01_z9.tif", "several series"),
        ("12-00-00_1.jpg 12-00-00_2.jpg 12-00-01_1.jpg", "several series"),
        (" ".join(f"cam{c}_{n:02}.jpg" for c in (0, 1) for n in range(60)), "several series"),
        (" ".join(f"t{t:03}_{c}.tif" for t in (0, 1) for c in range(10)), "several series"),
        ("cam0_0098.jpg cam0_0099.jpg cam1_0000.jpg", "several series"),
        ("1.jpg 01.png", "one number"),
    ],
)
def test_an_unclear_order_is_refused(tmp_path, names, cause):
    touch(tmp_path, *names.split())
    with pytest.raises(kfds.InputError, match=cause):
        kfds.select(tmp_path)


def test_among_videos_their_own_frames_and_thumbnails_are_no_clips(tmp_path):
    touch(tmp_path, "cat/a.mp4", "cat/1.jpg", "cat/a/1.jpg", "cat/thumbs/1.jpg", "docs/fig1.png")
    touch(tmp_path, "dog/b/1.jpg")
    listing = listed("folder", tmp_path)
    assert [(c.source, c.class_name) for c in listing.clips] == [
        ("cat/a.mp4", "cat"),
        ("dog/b", "dog"),
    ]
    assert "skipped 3 folders of images" in listing.notes[0]
    with pytest.raises(kfds.InputError, match="one clip's frames"):
        listed("folder", tmp_path / "dog" / "b")


def test_a_build_replays_from_a_renamed_copy_and_notices_a_changed_image(tmp_path):
    for number, name in enumerate(("cat/one", "dog/two.mp4")):
        write_frames(tmp_path / "in" / name, 8 + number)
        write_frames(tmp_path / "copy" / str(number), 8 + number, "{:03}.jpg")
    options = {"root": tmp_path / "in", "out": tmp_path / "a", "workers": 1}
    kfds.build("folder", **options)
    for sample in kfds.Dataset(tmp_path / "a"):
        assert [*map(number_on, sample["frames"])] == sample["frame_indices"].tolist()
    kfds.build(from_manifest=tmp_path / "a", root=tmp_path / "copy", out=tmp_path / "b", workers=1)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    shutil.copy(tmp_path / "in/cat/one/f1.jpg", tmp_path / "in/cat/one/f2.jpg")
    with pytest.raises(kfds.InputError, match="cat/one"):
        kfds.build("folder", **options)


def test_the_real_frame_folders(real, tmp_path):
    built = kfds.build("folder", root=real / "frames", out=tmp_path / "o", source_fps=12)
    rows = list(kfds.Dataset(built.path).manifest)
    assert {row.source: (row.num_frames, row.fps) for row in rows} == {
        folder.name: (len(list(folder.glob("*.jpg"))), 12) for folder in (real / "frames").iterdir()
    }


def test_each_image_is_turned_by_its_own_exif(tmp_path):
    picture, expected = Image.fromarray(texture(64, 64)), []
    for number, orientation in enumerate([6, 1, 2, 3, 4, 5, 7, 8]):
        exif = Image.Exif()
        exif[274] = orientation
        picture.save(tmp_path / f"{number}.jpg", exif=exif, quality=95)
        expected.append(ImageOps.exif_transpose(Image.open(tmp_path / f"{number}.jpg")))
    assert psnr(kfds.select(tmp_path, method="all").frames, np.array(expected)) > 30


def test_a_dark_first_image_fails_no_folder(tmp_path):
    for number in range(5):
        image = np.full((32, 32), 500, np.uint16)
        image[:, :4] = 60000 if number == 3 else 700
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
    assert kfds.select(tmp_path, method="all").num_frames == 5
    (tmp_path / "3.png").unlink()
    with pytest.raises(kfds.InputError, match="would be blank"):
        kfds.select(tmp_path, method="all")


@pytest.mark.parametrize("mode", ["L", "I;16B"])  # which are saved in the two byte orders
def test_no_page_of_a_tiff_is_lost_in_silence(tmp_path, mode):
    page, path = Image.new(mode, (32, 32), 9), tmp_path / "part1.tif"
    page.save(path, save_all=True, append_images=[Image.new(mode, (8, 8))])  # with a preview
    assert kfds.select(path).num_frames == 1
    page.save(path, save_all=True, append_images=[page])
    for source in (path, tmp_path):
        with pytest.raises(kfds.InputError, match="TIFF of several pages"):
            kfds.select(source)
