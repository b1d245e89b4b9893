"""What a user's training loop needs: transforms, batches and views."""

from itertools import islice

import numpy as np
import pytest
import torch
from helpers.videos import number_on, numbered, psnr, write_video
from torchvision import transforms as v1
from torchvision.transforms import v2

import kfds


def upside_down(frames):
    assert isinstance(frames, np.ndarray)
    return frames[:, ::-1]


class Augmenting(torch.nn.Module):
    def forward(self, frames):
        return v2.RandomHorizontalFlip(1.0)(frames)


@pytest.mark.parametrize(
    ("transform", "axes"),
    [
        (Augmenting(), [2]),
        (v2.Compose([v2.RandomHorizontalFlip(1.0).forward]), [2]),
        (v1.RandomChoice([v1.Lambda(lambda x: x.flip(3))]), [2]),
        (v2.Lambda(v2.RandomHorizontalFlip(1.0)), [2]),
        (v2.Lambda(lambda x: x.flip(3), torch.Tensor), [2]),
        (lambda x: v2.RandomHorizontalFlip(1.0)(upside_down(x)), [1, 2]),
        (v2.RandomHorizontalFlip(1.0), [2]),
        (v1.RandomHorizontalFlip(1.0), [2]),
        (v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(1.0)]), [2]),
        (torch.nn.Sequential(v2.RandomHorizontalFlip(1.0)), [2]),
        (v2.RandomApply([v2.RandomHorizontalFlip(1.0)], 1.0), [2]),
        (v2.RandomHorizontalFlip(1.0).forward, [2]),
        (v2.Compose([lambda x: x.transpose(0, 3, 1, 2), v2.RandomHorizontalFlip(1.0)]), [2]),
        (v2.Compose([lambda x: {"v": x}, v2.RandomHorizontalFlip(1.0), lambda x: x["v"]]), [2]),
        (v1.Compose([upside_down, v2.RandomHorizontalFlip(1.0)]), [1, 2]),
        (v2.Compose([v2.Lambda(upside_down), v2.RandomHorizontalFlip(1.0)]), [1, 2]),
    ],
)
def test_torchvisions_transforms_take_effect(dataset, transform, axes):
    expected = np.flip(kfds.Dataset(dataset)[0]["frames"], axes).transpose(0, 3, 1, 2)
    for data in (kfds.Dataset, kfds.stream):
        np.testing.assert_array_equal(
            next(iter(data(dataset, transform=transform)))["frames"], expected
        )


def test_a_random_transform_is_alike_on_all_frames_and_functions_get_numpy(dataset):
    torch.manual_seed(0)
    plain = kfds.Dataset(dataset)[0]["frames"]
    data = kfds.Dataset(dataset, transform=v2.RandomHorizontalFlip(0.5))
    draws = [data[0]["frames"].permute(0, 2, 3, 1).numpy() for _ in range(12)]
    assert {tuple((draw == plain).all(axis=(1, 2, 3))) for draw in draws} == {
        (same,) * len(plain) for same in (False, True)
    }
    flipped = kfds.Dataset(dataset, transform=v1.Compose([upside_down]))[0]["frames"]
    np.testing.assert_array_equal(flipped, plain[:, ::-1])


def test_collate_takes_whatever_a_transform_returns(dataset):
    def many(frames):
        video = torch.from_numpy(frames).permute(3, 0, 1, 2).bfloat16()
        tokens = np.ones((1, 40 - len(frames)), int)
        return {
            "video": video,
            "tokens": tokens,
            "list": list(frames),
            "paths": (frames[:1], frames),
            "count": len(frames),
            "note": "x",
        }

    samples = list(islice(kfds.Dataset(dataset, transform=many), 3))
    batch = kfds.collate(samples)
    frames, lengths = batch["frames"], batch["lengths"].tolist()
    assert len(set(lengths)) > 1
    assert frames["count"].tolist() == lengths
    assert frames["note"] == ["x"] * 3
    assert frames["paths"][0].shape == (3, 1, 48, 64, 3)
    assert frames["list"].shape == frames["paths"][1].shape
    assert frames["tokens"].sum((1, 2)).tolist() == [40 - length for length in lengths]
    for video, sample, length in zip(frames["video"], samples, lengths, strict=True):
        assert torch.equal(video[:, :length], sample["frames"]["video"])
        assert video.shape[1] == max(lengths)
        assert video[:, length:].count_nonzero() == 0


@pytest.fixture(scope="module")
def all_frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    write_video(folder / "in" / "v.mp4", numbered(24))
    return kfds.build("folder", root=folder / "in", out=folder / "o", method="all", workers=1).path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"views": 3}, [[1, 7, 13, 19], [3, 9, 15, 21], [5, 11, 17, 23]]),
        ({"views": 1}, [[3, 9, 15, 21]]),
        ({"stride": 1}, [10, 11, 12, 13]),
        ({"stride": 2, "views": 3}, [[0, 2, 4, 6], [8, 10, 12, 14], [17, 19, 21, 23]]),
        ({"stride": 8}, [3, 9, 15, 21]),
    ],
)
def test_views_and_runs(all_frames, options, expected):
    for data in (kfds.Dataset, kfds.stream):
        (sample,) = data(all_frames, frames=4, **options)
        shown = [number_on(frame) for frame in sample["frames"].reshape(-1, 32, 32, 3)]
        assert sample["frame_indices"].tolist() == expected
        assert shown == np.ravel(expected).tolist()
        batch = kfds.collate([sample] * 2)
        assert batch["frames"].shape[1:-3] == np.shape(expected)
        assert batch["lengths"][0] == 4


def test_random_runs_lie_anywhere_and_crops_span_the_picture(all_frames, dataset):
    data = kfds.Dataset(all_frames, frames=3, stride=10, sampling="random")
    runs = {tuple(data[0]["frame_indices"].tolist()) for _ in range(60)}
    assert runs == {(start, start + 10, start + 20) for start in range(4)}
    whole = kfds.Dataset(dataset, frames=2)[0]["frames"]
    crops = kfds.Dataset(dataset, frames=2, size=48, crops=3)[0]["frames"]
    for n in range(3):
        assert psnr(crops[n], whole[:, :, 8 * n : 8 * n + 48]) > 50
    with pytest.raises(kfds.InputError, match="needs frames="):
        kfds.Dataset(dataset, views=2)
