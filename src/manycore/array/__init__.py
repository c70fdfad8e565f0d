"""The public `Array`. It stands above the operators, which its arithmetic calls."""
