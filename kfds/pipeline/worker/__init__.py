"""In a worker process: one source, from its file to encoded samples."""
