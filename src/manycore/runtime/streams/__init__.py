"""Streams: the order of work, its errors and its timing."""
