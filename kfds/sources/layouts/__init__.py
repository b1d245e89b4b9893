"""One file per way in which a dataset lies on disk."""
