"""Files, local or at a URL: reading them, writing them whole, and caching."""
