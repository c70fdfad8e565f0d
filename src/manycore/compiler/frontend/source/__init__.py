"""Finds the syntax tree of a live function, and where its variables matter."""
