"""HDR frames to ordinary RGB."""

from functools import lru_cache

import av
from av.video.reformatter import ColorTrc

HDR_TRANSFERS = (int(ColorTrc.SMPTE2084), int(ColorTrc.ARIB_STD_B67))


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in HDR_TRANSFERS


def to_sdr(frame: av.VideoFrame) -> av.VideoFrame:
    """Tone-map to BT.709 rgb24, at the same size."""
    graph = _graph(
        frame.width,
        frame.height,
        frame.format.name,
        frame.colorspace,
        frame.color_range,
        frame.color_trc,
        frame.color_primaries,
    )
    graph.push(frame)
    mapped = graph.pull()
    assert isinstance(mapped, av.VideoFrame)
    return mapped


@lru_cache(maxsize=16)
def _graph(
    width: int, height: int, format: str, matrix: int, color_range: int, *tags: int
) -> av.filter.Graph:
    """Kept per kind of input, because a graph takes seconds to compute its colour tables."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{width}x{height}",
        pix_fmt=format,
        time_base="1/1000",
        colorspace=str(matrix),
        range=str(color_range),
    )
    scale = graph.add("scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual")
    graph.link_nodes(source, scale, graph.add("format", "rgb24"), graph.add("buffersink"))
    graph.configure()
    return graph
