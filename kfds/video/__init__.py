"""Files to upright frames and times. The only package that knows FFmpeg."""
