"""No frames: a manifest alone, from which whoever has the videos can build them."""

from typing import Any, NoReturn

from kfds.errors import InputError
from kfds.store.formats.base import Format


class NoFrames(Format):
    holds_frames = False

    def encoder(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise InputError("This dataset holds no frames: make them with kfds build --from-manifest.")

    extents = pictures = encoder


FORMAT = NoFrames()
