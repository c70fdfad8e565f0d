"""Generators of random arrays, and sampling from logits."""
