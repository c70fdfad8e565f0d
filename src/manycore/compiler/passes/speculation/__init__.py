"""Passes that remove checks, by proof or by an assumption that a guard tests."""
