"""Frozen backbones, small heads, and the loop. Needs the extra `train`."""
