"""Pictures for web pages and notebooks."""

import base64
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import simplejpeg

from kfds.common.arrays import Array, centres

STRIP_FRAMES = 10
STRIP_HEIGHT = 120


def data_url(image: Array, height: int) -> str:
    import cv2

    width = min(4 * height, max(1, round(image.shape[1] * height / image.shape[0])))
    small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return "data:image/jpeg;base64," + base64.b64encode(simplejpeg.encode_jpeg(small, 80)).decode()


def filmstrip(sample: Mapping[str, Any]) -> str | None:
    """HTML for a sample; None if a transform has made its frames something else."""
    frames = sample.get("frames")
    times = sample.get("timestamps", ())
    if not isinstance(frames, np.ndarray) or frames.dtype != np.uint8:
        return None
    if frames.shape[3:] != (3,) or len(frames) != len(times):
        return None
    figures = "".join(
        '<figure style="margin:0;text-align:center">'
        f'<img src="{data_url(frames[number], STRIP_HEIGHT)}" style="max-width:100%">'
        f"<figcaption>{times[number]:.2f} s</figcaption></figure>"
        for number in centres(len(frames), min(len(frames), STRIP_FRAMES))
    )
    title = escape(str(sample.get("class_name") or "(no label)"))
    about = escape(f"{sample.get('source')}, frames {list(frames.shape)}")
    return f'<div><b>{title}</b> {about}<div style="display:flex;gap:2px">{figures}</div></div>'
