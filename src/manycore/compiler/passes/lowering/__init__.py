"""Passes that replace what a target lacks by what it has."""
