"""Summary quality, comparisons between methods, and the HTML report."""
