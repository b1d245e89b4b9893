"""Finding videos among the files that are at hand."""
