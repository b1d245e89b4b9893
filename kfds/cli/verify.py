"""Check a dataset's hashes, and its shards against its manifest."""

from kfds.cli.parser import Parser
from kfds.text import plural


def configure(parser: Parser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="its folder or URL")


def run(dataset: str) -> int:
    from kfds.store.manifest import Manifest
    from kfds.store.verify import verify

    manifest = Manifest(dataset)
    damaged = False
    for problem in verify(manifest):
        damaged = True
        print(f"damaged: {problem}")
    if not damaged:
        shards = plural(len(manifest.header.shards), "shard")
        print(f"intact: {plural(len(manifest), 'clip')} in {shards}")
    return int(damaged)
