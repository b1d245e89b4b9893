"""Reading built datasets: by index, as a stream, or out to plain files."""
