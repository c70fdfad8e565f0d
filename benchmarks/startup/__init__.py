"""Whole programs that compile one kernel, or load it from a cache, and print its first result."""
