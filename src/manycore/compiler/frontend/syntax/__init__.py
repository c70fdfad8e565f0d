"""Walks a function's syntax tree."""
