"""Reverse mode. `derivation` puts the steps together, and docs/internals/gradients.md explains them."""
