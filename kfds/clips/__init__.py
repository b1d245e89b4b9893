"""What a clip is before it is decoded, and how things are named."""
