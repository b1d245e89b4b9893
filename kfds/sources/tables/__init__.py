"""Annotation files as people have them, to rows of clips."""
