"""Races manycore against its peers. Run `python -m benchmarks --help`; docs/benchmarks.md has the method."""
