"""Files to upright frames and times. The only package that knows FFmpeg."""

import sys

if sys.platform == "darwin":
    from kfds.video.macos import load_libraries_quietly

    load_libraries_quietly()
