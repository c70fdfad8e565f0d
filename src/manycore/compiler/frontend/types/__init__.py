"""The types of numbers, and the symbolic values that stand for a kernel's expressions."""
