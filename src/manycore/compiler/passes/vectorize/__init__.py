"""Passes that run several work-items, or several iterations, side by side."""
