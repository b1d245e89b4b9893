"""A few frames of a long video, against other readers. CPU time on one core, without start-up."""

import argparse
import os
import statistics
import subprocess
from collections import deque
from functools import partial

import av
from decoding import with_torchcodec
from timing import as_in_a_worker, cpu_seconds, worker_job


def with_ffmpeg(path):
    """16 of its key frames, as JPEG."""
    with av.open(path) as container:
        rate = 16 * av.time_base / container.duration
    scale = f"fps={rate},scale='iw*min(1,256/min(iw,ih))':-2"
    command = ["ffmpeg", "-v", "error", "-nostdin", "-threads", "1", "-skip_frame", "nokey"]
    command += ["-i", path, "-an", "-filter_threads", "1", "-vf", scale, "-threads", "1"]
    subprocess.run([*command, "-q:v", "2", "-f", "mjpeg", "-y", os.devnull], check=True)


def decode(path):
    with av.open(path) as container:
        container.streams.video[0].thread_count = 1
        deque(container.decode(video=0), maxlen=0)


def sixteen_frames(path):
    job = partial(worker_job, path, "uniform", 16, format="jpeg")
    runs = job, partial(job, snap=True), partial(with_torchcodec, path, "approximate")
    rounds = [list(map(cpu_seconds, runs)) for _ in range(3)]
    exact, snapped, torchcodec = map(statistics.median, zip(*rounds, strict=True))
    ffmpeg = cpu_seconds(partial(with_ffmpeg, path))
    print(
        f"{path}: exact {exact:.2f} s, {torchcodec / exact:.2f} × as fast as torchcodec; "
        f"--snap {snapped:.2f} s, {torchcodec / snapped:.1f} × torchcodec, "
        f"{ffmpeg / snapped:.1f} × ffmpeg -skip_frame nokey",
        flush=True,
    )


def scan(path):
    job = partial(worker_job, path, "medoids", 16, format="jpeg", scan_fps=0.5, snap=True)
    share = cpu_seconds(job) / cpu_seconds(partial(decode, path))
    print(f"{path}: medoids --scan-fps 0.5 --snap takes {share:.3f} of decoding it")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*")
    parser.add_argument("--scan", nargs="+", default=[], help="videos to scan, and to decode whole")
    options = parser.parse_args()
    as_in_a_worker()
    for path in options.videos:
        sixteen_frames(path)
    for path in options.scan:
        scan(path)


if __name__ == "__main__":
    main()
