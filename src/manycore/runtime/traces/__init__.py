"""Traces: an operator's call, run once on symbols, so that later calls issue its commands with no Python."""
