"""`python -m manycore.conformance` is `manycore check`."""

import argparse
import sys

from manycore.cli import check

parser = argparse.ArgumentParser(prog="python -m manycore.conformance")
check.add_arguments(parser)
given = parser.parse_args()
sys.exit(check.run(given.device, given.patterns, given.huge, given.list))
