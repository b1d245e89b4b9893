"""Write ten-second H.264 clips for build_speed.py, by enlarging real ones with the ffmpeg command.

Grain brings them to the bit rate of real HD video, which is what decoding time depends on.
"""

import argparse
import subprocess
from pathlib import Path

from peers import videos_in


def write_hd(source, target, height):
    scale = f"fps=30,scale={height * 16 // 9}:{height},setsar=1,noise=alls=6:allf=t"
    rate = f"{6 * (height / 1080) ** 2:.1f}M"
    command = ["ffmpeg", "-v", "error", "-nostdin", "-stream_loop", "-1", "-i", source, "-t", "10"]
    command += ["-an", "-vf", scale, "-c:v", "libx264", "-preset", "veryfast", "-b:v", rate]
    subprocess.run([*command, "-colorspace", "bt709", target], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("out", type=Path)
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--copies", type=int, default=8, help="of each of four clips")
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    videos = videos_in(options.videos)
    for number in range(4):
        first = options.out / f"{number}-0.mp4"
        write_hd(videos[number * len(videos) // 4], first, options.height)
        for copy in range(1, options.copies):
            (options.out / f"{number}-{copy}.mp4").hardlink_to(first)


if __name__ == "__main__":
    main()
