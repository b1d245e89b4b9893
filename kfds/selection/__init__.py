"""Frames to indices: pure functions on arrays, one file per method."""
