"""Reverse mode. `derivation` puts the steps together, and docs/internals/passes.md explains them."""
