"""Carrying out a plan: giving sources to workers, and writing what comes back to shards."""
