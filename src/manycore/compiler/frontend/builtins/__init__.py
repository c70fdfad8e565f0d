"""The operators, attributes and functions that a kernel may use."""
