"""Passes that reshape loops, and make one of them the vector axis."""
