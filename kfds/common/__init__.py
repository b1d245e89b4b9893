"""Small tools that know nothing of video."""
