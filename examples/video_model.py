"""Train a network that takes [B, C, T, H, W], on runs of consecutive keyframes.

kfds build demo
python examples/video_model.py demo-norm_rows-0.5
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader

import kfds


def channels_first(frames):
    """A plain function gets NumPy: uint8 [T, H, W, 3]."""
    return torch.from_numpy(frames).permute(3, 0, 1, 2) / 255


def block(inputs, outputs):
    return nn.Conv3d(inputs, outputs, 3, (1, 2, 2), 1), nn.BatchNorm3d(outputs), nn.ReLU()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()

    shape = {"frames": 8, "stride": 1, "size": 32, "transform": channels_first}
    train = kfds.Dataset(options.dataset, "train", sampling="random", **shape)
    test = kfds.Dataset(options.dataset, "test", views=3, **shape)

    # Any such network fits here, as torchvision.models.video.r3d_18 does.
    classifier = nn.AdaptiveMaxPool3d(1), nn.Flatten(), nn.Linear(32, len(train.class_names))
    model = nn.Sequential(*block(3, 16), *block(16, 32), *block(32, 32), *classifier)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(options.epochs):
        for batch in DataLoader(train, batch_size=8, shuffle=True, collate_fn=kfds.collate):
            loss = nn.functional.cross_entropy(model(batch["frames"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    model.eval()
    with torch.no_grad():  # a sample's three views are a batch
        hits = [
            model(sample["frames"]).mean(0).argmax().item() == sample["label"] for sample in test
        ]
    print(f"test accuracy {sum(hits) / len(hits):.3f}")


if __name__ == "__main__":
    main()
