"""Fine-tune an image network on keyframes, with torchvision's transforms.

kfds build demo
python examples/finetune.py demo-norm_rows-0.5
"""

import argparse

import timm
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import kfds


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset")
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"

    # These get a clip as [T, 3, H, W], and treat all of its frames alike. There is no flip,
    # because a mirrored "left" is "right".
    scaled = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.45] * 3, [0.225] * 3)]
    crop = v2.Compose([v2.RandomResizedCrop(64, scale=(0.5, 1)), *scaled])
    train = kfds.Dataset(options.dataset, "train", frames=4, sampling="random", transform=crop)
    test = kfds.Dataset(
        options.dataset, "test", frames=4, views=2, size=64, transform=v2.Compose(scaled)
    )
    loading = {"batch_size": 8, "num_workers": options.workers, "collate_fn": kfds.collate}

    classes = len(train.class_names)
    model = timm.create_model(options.backbone, not options.from_scratch, num_classes=classes)
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 3e-4)

    def scores(frames):
        """The mean over each clip's frames, and over its views where it has several."""
        each = model(frames.flatten(0, -4).to(device))
        return each.view(len(frames), -1, classes).mean(1).cpu()

    for epoch in range(options.epochs):
        model.train()
        for batch in DataLoader(train, shuffle=True, **loading):
            loss = torch.nn.functional.cross_entropy(scores(batch["frames"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}")

    model.eval()
    with torch.no_grad():
        hits = [scores(b["frames"]).argmax(1) == b["label"] for b in DataLoader(test, **loading)]
    print(f"test accuracy {torch.cat(hits).float().mean():.3f}")


if __name__ == "__main__":
    main()
