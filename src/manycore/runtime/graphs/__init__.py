"""Graphs: work that a user captures once and replays many times."""
