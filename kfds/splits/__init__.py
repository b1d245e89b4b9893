"""Which clips belong together, and which side of a split each goes to."""
