"""Files to upright frames and times. The only package that knows FFmpeg."""

MAX_PIXELS = 8192 * 8192
DECODERS = {"pyav": "av", "decord": "decord"}  # name -> package
