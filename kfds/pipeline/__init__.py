"""Plan a build, run one source, run many, resume."""
