"""The makings of edited video."""

import cv2
import numpy as np

from helpers.videos import texture


def scene(count, seed, height=48, width=64):
    """A slow pan over fine detail."""
    image = texture(height, width, seed) // 2 + texture(height, width, seed + 99, cells=30) // 2
    return np.stack([np.roll(image, 2 + shift // 2, axis=1) for shift in range(count)])


def edit(*lengths):
    return np.concatenate([scene(length, seed) for seed, length in enumerate(lengths)])


def title(count, height=48, width=64):
    card = np.full((height, width, 3), (20, 30, 90), np.uint8)
    cv2.putText(card, "Fin", (width // 3, height // 2), 0, height / 150, (255, 255, 255))
    return np.stack([card] * count)
