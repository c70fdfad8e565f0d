"""One folder per driver, each behind the contract in `manycore.hal`."""
