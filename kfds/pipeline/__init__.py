"""A build, grouped by the process that runs the code."""
