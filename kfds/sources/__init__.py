"""Recipes to lists of clips."""
