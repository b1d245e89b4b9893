"""The dataset card: README.md, with the front matter that `datasets.load_dataset` needs."""

import hashlib
import re
from typing import Any, NamedTuple

from kfds.store.header import Header

TERMS = "## Terms"

LOAD_WITH_KFDS = """\
import kfds

sample = kfds.Dataset(PATH, split={split!r}, frames=16)[0]
print(sample["frames"].shape, sample["label"])"""

LOAD_WITH_DATASETS = """\
from datasets import load_dataset  # pip install datasets {datasets_needs}

sample = load_dataset(PATH, "fold{fold}", split={split!r})[0]
print(len(sample[{member!r}]), sample["cls"])"""

LOAD_WITH_WEBDATASET = """\
import {imports}webdataset, yaml  # pip install webdataset {webdataset_needs}

with open(f"{{PATH}}/README.md", "rb") as card:  # its front matter lists each split's shards
    fold = next(yaml.safe_load_all(card))["configs"][0]
files = {{entry["split"]: entry["path"] for entry in fold["data_files"]}}
shards = [f"{{PATH}}/{{path}}" for path in files[{split!r}]]
sample = next(iter(webdataset.WebDataset(shards, shardshuffle=False).decode(only=["cls", "mp"])))
{frames}
print(len(frames), sample["cls"])"""


class Card(NamedTuple):
    front: dict[str, Any]
    sections: list[str]  # of Markdown


# Without a card, `load_dataset` would take the shards written so far for the dataset.
UNFINISHED = Card(
    {"configs": [{"config_name": "default", "data_files": "this-build-is-unfinished"}]},
    ["# Unfinished", "Run the same `kfds build` command again to complete it."],
)


def card(header: Header) -> Card:
    origin = header.origin
    is_nameless = origin.recipe == "folder" and not origin.title
    title = "Video keyframes" if is_nameless else f"{origin.name} keyframes"
    front: dict[str, Any] = {"pretty_name": title, "tags": ["kfds", "keyframes", "video"]}
    body = [
        heading(title),
        "\n".join(f"- **{name}**: {_escaped(value)}" for name, value in header.facts()),
        f"Built with kfds {_escaped(header.versions.get('kfds', ''))}:",
        _fenced(header.command() + (" --root VIDEOS" if origin.recipe == "folder" else ""), "sh"),
        "Whoever has the videos can rebuild it from the manifest alone:",
        _fenced("kfds build --from-manifest manifest.arrow --root VIDEOS --out DATASET", "sh"),
    ]
    if header.shards:
        front |= _loader_front_matter(header)
        first = header.totals.splits[0]
        split = next((name for name in ("train", "val", "test") if name in first), "unused")
        format = header.format
        words = {"split": split, "fold": header.fold_numbers[0], "member": format.member}
        body += ["## Loading", "`PATH` is this folder."]
        for snippet in (LOAD_WITH_KFDS, LOAD_WITH_DATASETS, LOAD_WITH_WEBDATASET):
            body.append(_fenced(snippet.format(**words, **format.snippets._asdict()), "python"))
    if header.class_names:
        names = (f"- {label}: {_escaped(name)}" for label, name in enumerate(header.class_names))
        body.append("## Classes\n\n" + "\n".join(names))
    body.append(f"{TERMS}\n\n" + _escaped(origin.terms or "The terms of the source videos apply."))
    if origin.citation:
        body.append("## Citation\n\n" + _escaped(origin.citation))
    return Card(front, body)


def _loader_front_matter(header: Header) -> dict[str, Any]:
    # load_dataset caches by folder name and front matter, so a rebuild must change the latter.
    digest = hashlib.sha256("".join(shard.sha256 for shard in header.shards).encode()).hexdigest()
    configs: list[dict[str, Any]] = []
    for place, fold in enumerate(header.fold_numbers):
        files = {
            split: [shard.path for shard in header.shards if shard.splits[place] == split]
            for split in ("train", "val", "test")
        }
        if any(files.values()):
            configs.append(
                {
                    "config_name": f"fold{fold}",
                    "description": f"shards {digest}",
                    **({} if configs else {"default": True}),
                    "data_files": [
                        {"split": s, "path": paths} for s, paths in files.items() if paths
                    ],
                }
            )
    features = _features(header)
    infos = [{"config_name": config["config_name"], "features": features} for config in configs]
    return {"configs": configs, "dataset_info": infos}


def _features(header: Header) -> list[dict[str, Any]]:
    names = {str(label): name for label, name in enumerate(header.class_names)}
    fields: list[dict[str, Any]] = [
        *({"name": name, "dtype": "string"} for name in ("source", "class_name", "group")),
        {"name": "frame_indices", "list": "int32"},
        {"name": "timestamps", "list": "float64"},
        {"name": "fps", "dtype": "float64"},
        {"name": "metadata", "dtype": "json"},
    ]
    if header.totals.several_labels:
        segment = {"start": "float64", "end": "float64", "label": "int32"}
        fields += [
            {"name": "labels", "list": "int32"},
            {"name": "frame_labels", "list": {"list": "int32"}},
            {
                "name": "segments",
                "list": [{"name": n, "dtype": kind} for n, kind in segment.items()],
            },
        ]
    return [
        {"name": "cls", "dtype": {"class_label": {"names": names}} if names else "int64"},
        {"name": "json", "struct": fields},
        {"name": header.format.member, **header.format.feature},
        {"name": "__key__", "dtype": "string"},
        {"name": "__url__", "dtype": "string"},
    ]


def heading(title: str) -> str:
    return f"# {_escaped(title)}"


def _escaped(text: str) -> str:
    """One line of Markdown that shows `text` as it is."""
    line = " ".join(text.split())
    line = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _fenced(code: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{code}\n{fence}"
