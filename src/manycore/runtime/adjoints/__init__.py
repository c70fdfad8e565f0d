"""Runs reverse mode for one launch, with the memory that this takes. Only a gradient loads it."""
