"""Times manycore against its peers: `python -m benchmarks --help`. docs/reference/benchmarks.md has the method."""
