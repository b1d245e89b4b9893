"""A few frames of a long video, against other readers. CPU time on one core, without start-up."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import threading
from collections import deque
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
from decoding import with_torchcodec
from timing import as_in_a_worker, cpu_seconds, worker_job

import kfds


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


class Ranges(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/video.mp4":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'<a href="/video.mp4">video</a>')
            return
        size = os.path.getsize(self.server.path)
        start, last = map(int, re.findall(r"\d+", self.headers.get("Range", f"0-{size}")))
        length = min(last + 1, size) - start
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        if self.command == "GET":
            with open(self.server.path, "rb") as file, suppress(ConnectionError):
                file.seek(start)
                while length and (block := file.read(min(length, 1 << 16))):
                    self.wfile.write(block)
                    self.server.sent.append(len(block))
                    length -= len(block)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def bytes_read(path):
    """By a whole build, from a server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.path, root = path, f"http://127.0.0.1:{server.server_port}"
        for snap in False, True:
            server.sent = []
            with tempfile.TemporaryDirectory() as out:
                options = {"method": "uniform", "frames": 16, "snap": snap, "progress": False}
                kfds.build([{"path": "video.mp4"}], root=root, out=out, **options)
            print(f"  snap={snap}: {sum(server.sent) / os.path.getsize(path):.2%} of its bytes")
        server.shutdown()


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
        bytes_read(path)
    for path in options.scan:
        scan(path)


if __name__ == "__main__":
    main()
