"""Short ways to train. conftest.py imports this, so torch is imported only when it is needed."""

import kfds
from kfds.options.training import ModelOptions


def train(dataset, out, **options):
    return kfds.train(dataset, out=out, **options)


def configured(seed=0, **options):
    from kfds.training.config import make_config

    return make_config(ModelOptions(**options), seed=seed)


def random_weights(name, folder):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    model = timm.create_model(name, **({"zero_init_last": False} if "resnet" in name else {}))
    save_file(model.state_dict(), folder / "weights.safetensors")
    return folder / "weights.safetensors"
