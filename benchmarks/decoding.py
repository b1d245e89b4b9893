"""HD and long video against torchcodec, decord, ffmpeg and decoding alone: CPU time on one core."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import av
import cv2
import decord
import simplejpeg
from peers import capped, decode, videos_in
from timing import KFDS, as_in_a_worker, cpu_seconds, looped, worker_job
from torchcodec.decoders import VideoDecoder

from kfds.common.arrays import centres
from kfds.disk import locations
from kfds.video.opening import VideoFile


def with_torchcodec(path, seek_mode):
    decoder = VideoDecoder(path, dimension_order="NHWC", num_ffmpeg_threads=1, seek_mode=seek_mode)
    for frame in decoder.get_frames_at(centres(len(decoder), 16)).data.numpy():
        small = cv2.resize(frame, capped(*frame.shape[1::-1]), interpolation=cv2.INTER_AREA)
        simplejpeg.encode_jpeg(small, 85, colorsubsampling="420")


def with_decord(path):
    with av.open(path) as container:
        width, height = capped(container.streams.video[0].width, container.streams.video[0].height)
    reader = decord.VideoReader(str(path), width=width, height=height, num_threads=1)
    for frame in reader.get_batch(centres(len(reader), 16)).asnumpy():
        simplejpeg.encode_jpeg(frame, 85, colorsubsampling="420")


def with_ffmpeg(path, start, seconds):
    """Every second frame of a range, as JPEG."""
    scale = "select='not(mod(n,2))',scale='iw*min(1,256/min(iw,ih))':-2"
    command = f"ffmpeg -v error -nostdin -threads 1 -ss {start} -t {seconds} -i".split()
    command += [path, "-an", "-filter_threads", "1", "-vf", scale, "-vsync", "0", "-threads", "1"]
    subprocess.run([*command, "-q:v", "2", "-f", "mjpeg", "-y", os.devnull], check=True)


def each(function, paths):
    return cpu_seconds(lambda: [function(path) for path in paths])


def needed_packets(path):
    """The least that any exact reader must do: decode what the 16 frames are made from."""
    with VideoFile(str(path)).open() as video:
        wanted = set(centres(len(video.timeline), 16))
        return cpu_seconds(lambda: deque(video.moments(wanted), maxlen=0))


def uniform(name, paths):
    kfds_time = each(partial(worker_job, method="uniform", frames=16, format="jpeg"), paths)
    modes = ("exact", "approximate")
    peers = {f"torchcodec {m}": each(partial(with_torchcodec, seek_mode=m), paths) for m in modes}
    peers["decord"] = each(with_decord, paths)
    listed = ", ".join(
        f"{seconds / kfds_time:.2f} × as fast as {peer}" for peer, seconds in peers.items()
    )
    print(f"16 uniform frames, {name}: {kfds_time:.2f} s; {listed}")
    least = sum(map(needed_packets, paths))
    print(f"  the needed packets alone: {min(peers.values()) / least:.2f} × the fastest peer")


def last_range(long):
    with av.open(long) as container:
        start = container.duration // av.time_base - 4
    job = partial(worker_job, long, span=(start, start + 3), format="jpeg")
    kfds_time = min(cpu_seconds(job) for _ in range(3)) - cpu_seconds(
        lambda: locations.sha256(str(long))
    )
    peer = min(cpu_seconds(lambda: with_ffmpeg(long, start, 3)) for _ in range(3))
    peer -= cpu_seconds(lambda: subprocess.run(["ffmpeg", "-version"], capture_output=True))
    print(
        f"3 s from the end of the long video: {kfds_time:.2f} s; "
        f"{kfds_time / peer:.2f} × ffmpeg -ss's time"
    )


def every_frame(paths):
    jobs = {"decoding alone": partial(decode, out=None)}
    jobs["norm_rows at 16 frames"] = partial(worker_job, frames=16)
    jobs["with --scan-fps 2"] = partial(worker_job, frames=16, scan_fps=2)
    jobs["uniform at 16 frames"] = partial(worker_job, frames=16, method="uniform")
    seconds = dict.fromkeys(jobs, 0.0)
    for path in paths:  # in turns, since the machine's speed drifts
        for name, job in jobs.items():
            seconds[name] += each(job, [path])
    footage = sum(av.open(path).duration for path in paths) / av.time_base
    for name, spent in seconds.items():
        share = spent / seconds["decoding alone"]
        print(f"{name}: {share:.2f} × decoding; {spent / footage:.3f} s a second of video")


def two_cores(long):
    def wall(cores):
        started = time.perf_counter()
        pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:cores])
        subprocess.run(
            [*KFDS, "select", long], stdout=subprocess.DEVNULL, preexec_fn=pin, check=True
        )
        return time.perf_counter() - started

    one, two = wall(1), wall(2)
    print(f"kfds select on the long video: {one:.1f} s on one core, {two / one:.2f} of that on two")
    # Cores share caches and a clock, so even work that shares nothing does not halve.
    started = time.perf_counter()
    decode(long, None)
    alone = time.perf_counter() - started
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(decode, [long] * 2, [None] * 2))
    both = time.perf_counter() - started - alone
    print(f"  two separate decoders at once: {both / 2 / alone:.2f} of their time in turn")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", help="a folder of HD clips")
    parser.add_argument("loop", help="a clip to repeat for seven minutes, by a stream copy")
    parser.add_argument("--only", nargs="+", default=["uniform", "range", "scan", "cores"])
    options = parser.parse_args()
    as_in_a_worker()
    clips = videos_in(options.videos)
    with tempfile.TemporaryDirectory() as scratch:
        long = looped(options.loop, Path(scratch, Path(options.loop).name))
        worker_job(clips[0], span=(0, 0.2))  # imports
        parts = {
            "uniform": lambda: uniform("HD clips", clips),
            "range": lambda: last_range(long),
            "scan": lambda: every_frame(clips),
            "cores": lambda: two_cores(long),
        }
        for name in options.only:
            parts[name]()
            sys.stdout.flush()


if __name__ == "__main__":
    main()
