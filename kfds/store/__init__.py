"""The format, as bytes: shards, manifest, card, verification."""
