"""What kfds is measured against: `python peers.py NAME VIDEOS OUT WORKERS [FRAMES]`.

The floor, the script and ffmpeg keep half of the frames as JPEG of quality 85, with the shorter
side capped at 256.
"""

import subprocess
import sys
from fractions import Fraction
from functools import partial
from itertools import islice
from multiprocessing import Pool
from pathlib import Path

SUFFIXES = {".avi", ".mkv", ".mov", ".mp4", ".mpg", ".webm"}


def videos_in(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in SUFFIXES)


def capped(width, height):
    scale = min(1, 256 / min(width, height))
    return round(width * scale), round(height * scale)


def opened(path):
    import av

    any_tags = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
    return av.open(str(path), **any_tags)


def decoded(path):
    with opened(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        yield from container.decode(stream)


def decode(path, out):
    """Decoding alone."""
    for _ in decoded(path):
        pass


def floor(path, out):
    """The blind floor: decode, keep every second frame, encode, write. No selection."""
    import simplejpeg
    from av.video.reformatter import VideoReformatter

    scaler = VideoReformatter()
    with open(out, "wb") as file:
        for index, frame in enumerate(decoded(path)):
            if index % 2 == 0:
                width, height = capped(frame.width, frame.height)
                rgb = scaler.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
                file.write(simplejpeg.encode_jpeg(rgb, 85, colorsubsampling="420"))


def mp4_floor(path, out, frames):
    """The blind floor with kfds's x264 settings: every second frame, or `frames` even ones."""
    import av
    from av.video.reformatter import VideoReformatter

    from kfds.store.formats.mp4 import X264, quantizer_for

    with opened(path) as source:
        video = source.streams.video[0]
        step = max(1, video.frames // frames) if frames else 2
        width, height = (side // 2 * 2 for side in capped(video.width, video.height))
        options = {"preset": "ultrafast", "qp": str(quantizer_for(85)), "x264-params": X264}
        with av.open(str(out), "w", format="mp4") as container:
            stream = container.add_stream(
                "libx264", 25, options=options, width=width, height=height
            )
            stream.codec_context.thread_count = video.codec_context.thread_count = 1
            scaler = VideoReformatter()
            tick = Fraction(1, 25)
            for number, frame in enumerate(islice(source.decode(video=0), 0, None, step)):
                if not frames or number < frames:
                    frame = scaler.reformat(
                        frame, width, height, "yuv420p", interpolation="AREA", threads=1
                    )
                    frame.pts = number
                    frame.time_base = tick
                    frame.pict_type = 0
                    container.mux(stream.encode(frame))
            container.mux(stream.encode())


def script(path, out):
    """norm_rows at ratio 0.5, as one would write it with OpenCV and NumPy."""
    import cv2
    import numpy as np

    cv2.setNumThreads(1)
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    frames = []
    small = []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        small.append(cv2.resize(grey, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32))

    def keyframes(threshold):
        kept = [0]
        for index in range(1, len(small)):
            if np.linalg.norm(small[index] - small[kept[-1]], axis=1).max() > threshold:
                kept.append(index)
        return kept

    wanted = (len(frames) + 1) // 2
    low = 0.0
    high = 255.0 * 8
    for _ in range(20):
        kept = keyframes(middle := (low + high) / 2)
        if len(kept) == wanted:
            break
        low, high = (middle, high) if len(kept) > wanted else (low, middle)
    with open(out, "wb") as file:
        for index in kept:
            frame = frames[index]
            frame = cv2.resize(frame, capped(*frame.shape[1::-1]), interpolation=cv2.INTER_AREA)
            file.write(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 85])[1])


def ffmpeg(path, out):
    """The ffmpeg command, every second frame. -q:v 2 gives about the bytes of quality 85."""
    scale = "scale='iw*min(1,256/min(iw,ih))':-2"
    command = ["ffmpeg", "-v", "error", "-nostdin", "-threads", "1", "-i", path, "-an"]
    command += ["-filter_threads", "1", "-vf", f"select='not(mod(n,2))',{scale}", "-vsync", "0"]
    subprocess.run([*command, "-threads", "1", "-q:v", "2", "-f", "mjpeg", out], check=True)


def plain_template(path, out):
    """action_template on OpenCV's matching and scikit-image's SSIM; it stores nothing."""
    import cv2
    from plain import action_template

    cv2.setNumThreads(1)
    action_template([frame.to_ndarray(format="rgb24", threads=1) for frame in decoded(path)], 16)


PEERS = {
    "plain_template": plain_template,
    "decode": decode,
    "floor": floor,
    "mp4_floor": mp4_floor,
    "script": script,
    "ffmpeg": ffmpeg,
}


def run_one(peer, out, extra, numbered):
    number, path = numbered
    PEERS[peer](path, Path(out) / f"{number}.mjpeg", *map(int, extra))


if __name__ == "__main__":
    name, folder, out, workers, *extra = sys.argv[1:]
    Path(out).mkdir(parents=True)
    with Pool(int(workers)) as pool:
        list(pool.imap_unordered(partial(run_one, name, out, extra), enumerate(videos_in(folder))))
