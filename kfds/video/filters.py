"""Single frames through FFmpeg's filters."""

import threading
from functools import lru_cache

import av
import av.filter

Filters = tuple[tuple[str, str], ...]  # names and arguments


def filtered(frame: av.VideoFrame, filters: Filters) -> av.VideoFrame:
    graph = _graph(
        filters,
        f"{frame.width}x{frame.height}",
        frame.format.name,
        frame.colorspace,
        frame.color_range,
        frame.color_trc,
        frame.color_primaries,
        threading.get_ident(),
    )
    graph.push(frame)
    result = graph.pull()
    assert isinstance(result, av.VideoFrame)
    return result


@lru_cache(maxsize=16)
def _graph(
    filters: Filters, size: str, format: str, matrix: int, color_range: int, *identity: int
) -> av.filter.Graph:
    """Kept per kind of input and thread, because a graph may take seconds to compute its tables."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=size,
        pix_fmt=format,
        time_base="1/1000",
        colorspace=str(matrix),
        range=str(color_range),
    )
    chain = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *chain, graph.add("buffersink")).configure()
    return graph
