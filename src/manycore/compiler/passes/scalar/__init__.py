"""Passes that improve the code of one work-item."""
