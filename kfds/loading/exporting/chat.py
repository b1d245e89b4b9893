"""Images and JSON Lines of conversations, for the trainers of video-language models.

Those take a video's frames to be evenly spaced. So each is an image, with its time before it.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from kfds.disk.folders import drafted
from kfds.errors import InputError
from kfds.loading.exporting.conversations import FRAMES, Turn, conversation
from kfds.loading.exporting.images import ImageWriter
from kfds.options.datasets import ExportOptions
from kfds.store.manifest import Manifest

IMAGE = "<image>"
FOR_LLAMA_FACTORY = {
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "images": "images"},
    "tags": {
        "role_tag": "role",
        "content_tag": "content",
        "user_tag": "user",
        "assistant_tag": "assistant",
    },
}


class ChatExport:
    def __init__(self, manifest: Manifest, options: ExportOptions) -> None:
        """Refuses a wrong field now, before anything is written."""
        if options.prompt is None:
            raise InputError(
                "--as chat needs --prompt, and usually --answer: each a metadata field, or a text "
                "such as 'What happens here?'."
            )
        self.manifest, self.in_parts = manifest, options.as_ == "chat-parts"
        self.conversations = [conversation(row, options.prompt, options.answer) for row in manifest]

    def write(self, folder: Path) -> None:
        header, lines = self.manifest.header, defaultdict(list)
        images = ImageWriter(self.manifest, folder / "images")
        for row, turns in zip(self.manifest, self.conversations, strict=True):
            paths = [f"images/{name}" for name in images.write(row)]
            frames = "".join(f"{time:.2f} s: {IMAGE}\n" for time in row.timestamps)
            messages = [self._message(turn, frames) for turn in turns]
            line = json.dumps({"id": row.key, "messages": messages, "images": paths})
            for fold, split in zip(header.fold_numbers, row.splits, strict=True):
                if split != "unused":
                    lines[f"fold{fold}_{split}" if header.folds > 1 else split].append(line + "\n")
        files = {f"{name}.jsonl": "".join(found) for name, found in lines.items()}
        if not self.in_parts:
            described = {name: {"file_name": f"{name}.jsonl"} | FOR_LLAMA_FACTORY for name in lines}
            files["dataset_info.json"] = json.dumps(described, indent=2)
        for name, text in files.items():
            with drafted(folder / name) as draft:
                draft.write_text(text, "utf-8")

    def _message(self, turn: Turn, frames: str) -> dict[str, Any]:
        text = turn["content"].replace(FRAMES, frames)
        if not self.in_parts:
            return turn | {"content": text}
        first, *others = ({"type": "text", "text": piece} for piece in text.split(IMAGE))
        parts = [first, *(part for other in others for part in ({"type": "image"}, other))]
        return {"role": turn["role"], "content": parts}
