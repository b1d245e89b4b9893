"""Getting a dataset's files at hand: downloads and archives."""
