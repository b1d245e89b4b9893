"""The output folder: locking it, resuming in it, and finishing it."""
