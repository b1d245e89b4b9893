"""Backbones, and how frames are prepared for them."""

import random

import numpy as np
import pytest
import torch
from helpers.training import configured, random_weights
from helpers.videos import busy

import kfds
from kfds.loading.stored import fetch
from kfds.networks.backbone import Backbone
from kfds.store.manifest import Manifest
from kfds.training.extractor import Extractor


@pytest.mark.parametrize(("local", "shape"), [(False, (2, 64)), (True, (2, 64, 3, 3))])
def test_a_transformer_backbone_at_another_size(tmp_path, local, shape):
    backbone = Backbone(name="test_vit", image_size=48, local=local)
    extractor = Extractor(backbone, str(random_weights("test_vit", tmp_path)), torch.device("cpu"))
    assert extractor.frozen(torch.from_numpy(busy(2, 48, 48))).shape == shape


def test_a_crop_is_one_for_a_clip_and_mirrors_only_if_asked(tiny):
    extractor = Extractor(configured(**tiny).backbone, str(tiny["weights"]), torch.device("cpu"))
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None], (3, 90, 200, 3)).copy()
    for mirror in (False, True):
        clips = [extractor.augmented(ramp, random.Random(n), mirror).int() for n in range(20)]
        for clip in clips:
            assert torch.equal(clip[0], clip[2])
        assert {bool(clip[0, 0, 0, 0] > clip[0, 0, -1, 0]) for clip in clips} == {False, mirror}
        assert len({int(clip[0, 0, 0, 0]) for clip in clips}) > 10


def test_frames_are_prepared_as_timm_prepares_pictures(jpeg_dataset, tiny):
    import timm
    from PIL import Image

    backbone = configured(**tiny | {"image_size": 32}).backbone
    extractor, manifest = (
        Extractor(backbone, str(tiny["weights"]), torch.device("cpu")),
        Manifest(jpeg_dataset),
    )
    data_config = timm.data.resolve_model_data_config(extractor.model) | {"input_size": (3, 32, 32)}
    stored = fetch(manifest, manifest[0], [0])
    expected = timm.data.create_transform(**data_config)(Image.fromarray(stored.decode()[0]))
    found = (extractor.prepared(stored)[0] / 255 - extractor.mean) / extractor.std
    assert data_config["crop_pct"] < 1
    assert torch.allclose(found.permute(2, 0, 1), expected, atol=0.04)


def test_a_backbone_from_a_repository_and_one_that_cannot_take_the_size(tmp_path):
    import timm
    from timm.models._hub import save_for_hf

    save_for_hf(timm.create_model("test_vit"), str(tmp_path), safe_serialization=True)
    cpu = torch.device("cpu")
    assert Extractor(Backbone(name=f"local-dir:{tmp_path}", image_size=64), None, cpu).shape == (
        64,
    )
    with pytest.raises(
        kfds.InputError, match=r"cannot take frames of 112 pixels.*image size to 256"
    ):
        Extractor(Backbone(name="maxvit_pico_rw_256", image_size=112), None, cpu, pretrained=False)
