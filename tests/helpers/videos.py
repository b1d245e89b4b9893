"""Generated videos, and independent ways to read them."""

import hashlib
import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import kfds

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
BITS = 16
ENCODED = {}  # the bytes of each video, by a hash of all that it was made from


def write_video(path, frames, codec=None, fps=25, pix_fmt="yuv420p", times_ms=None, options=None):
    """Many tests ask for the same video, which is encoded only once."""
    path, frames = Path(path), [np.ascontiguousarray(frame) for frame in frames]
    path.parent.mkdir(parents=True, exist_ok=True)
    how = codec, fps, pix_fmt, times_ms, options
    digest = hashlib.sha256(repr((path.suffix, frames[0].shape, how)).encode())
    for frame in frames:
        digest.update(frame)
    if data := ENCODED.get(digest.digest()):
        path.write_bytes(data)
    else:
        _encode(path, frames, *how)
        ENCODED[digest.digest()] = path.read_bytes()
    return path


def _encode(path, frames, codec, fps, pix_fmt, times_ms, options):
    codec = codec or ("mpeg4" if path.suffix == ".avi" else "libx264")
    defaults = {"crf": "12", "preset": "veryfast"} if codec == "libx264" else {"qmax": "3"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options=defaults | (options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = pix_fmt, 1
        if times_ms is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame = frame.reformat(format=pix_fmt, threads=1)
            if times_ms is not None:
                frame.pts, frame.time_base = times_ms[number], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_ramp(path, first_shade):
    """Ten grey frames that grow lighter, in the same bytes whatever the libraries' versions."""
    shades = (16 + first_shade + 4 * number for number in range(10))
    frames = (b"FRAME\n" + bytes([shade] * 256 + [128] * 128) for shade in shades)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"YUV4MPEG2 W16 H16 F10:1 Ip A1:1 C420jpeg\n" + b"".join(frames))


def texture(height, width, seed=0, cells=6):
    coarse = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def busy(count, height=48, width=64, seed=0):
    """A colourful pan at a changing speed."""
    shifts = np.cumsum(np.random.default_rng(seed).integers(1, 6, count))
    image = texture(height, width, seed)
    return np.stack([np.roll(image, shift, axis=1) for shift in shifts])


def numbered(count):
    """Frames that show their own number, in binary."""
    for number in range(count):
        bits = (number >> np.arange(BITS) & 1).astype(np.uint8).reshape(4, 4) * 255
        yield bits[..., None].repeat(3, axis=2).repeat(8, axis=1).repeat(8, axis=0)


def number_on(frame):
    return int((frame[4::8, 4::8, 1].ravel() > 127) @ (1 << np.arange(BITS)))


def decode_with_opencv(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    return np.stack(frames)


def ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def decode_with_ffmpeg(path, width, height, *more_outputs):
    scale = f"scale={width}:{height}:flags=area+accurate_rnd+full_chroma_int"
    output = "-an", "-vsync", 0, "-vf", scale, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"
    raw = ffmpeg("-i", path, *output, *more_outputs)
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 3)


def psnr(first, second):
    errors = np.subtract(first, second, dtype=float).ravel()
    return 10 * np.log10(255**2 / max(errors @ errors / errors.size, 1e-9))


def spoil(path, number, start=0.5):
    """Overwrites packet `number`, from the share `start` of its bytes to its end."""
    with av.open(path) as container:
        packet = list(container.demux())[number]
    data, payload = bytearray(path.read_bytes()), bytes(packet)
    skipped = int(start * len(payload))
    at = data.index(payload[skipped:], packet.pos)
    data[at : at + len(payload) - skipped] = b"\xff" * (len(payload) - skipped)
    path.write_bytes(data)


def write_frames(folder, count, name="f{}.jpg"):
    folder.mkdir(parents=True)
    for number, frame in enumerate(numbered(count)):
        cv2.imwrite(str(folder / name.format(number + 1)), frame)
    return folder


def shot(scene, take):
    """A place with colours of its own, seen a little aside, and someone who walks through it."""
    tint = np.random.default_rng(scene).integers(30, 190, (3, 1, 3)).repeat(16, axis=0)
    place = np.roll(tint + texture(48, 48, scene) // 4, take, axis=1).astype(np.uint8)
    frames = np.stack([place] * 4)
    for step, frame in enumerate(frames):
        frame[20:34, 8 * step + take % 9 :][:, :6] = 40 * (take % 6)
    return frames


def scene_of(source):
    return int(re.search(r"(\d+)\.avi", source)[1]) % 8


def add_video(root, name, seed):
    return write_video(root / name, busy(6 + seed % 7, 32, 32, seed))


def add_videos(root, count=12):
    for number in range(count):
        add_video(root, f"{'bd'[number % 2]}/{number}.avi", number)
    return root


def everything(path, **options):
    return kfds.select(path, method="all", **options)
