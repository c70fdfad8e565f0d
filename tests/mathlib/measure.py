"""Prints the worst errors of the maths functions on the CPU, in ULP, as the table of docs/maths.md has them.

python -m tests.mathlib.measure [--float32 SAMPLES] [--float64 SAMPLES] [NAME ...]
"""

import argparse
import sys

import numpy as np

from manycore.compiler.mathlib import FUNCTIONS

from . import accuracy, cases
from .kernels import compute


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--float32", type=int, default=2_000_000, metavar="SAMPLES")
    parser.add_argument("--float64", type=int, default=50_000, metavar="SAMPLES")
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    options = parser.parse_args()

    failures = []
    print("| Function | Bound | float32 | float32, fastmath | float64 | float64, fastmath |\n" + "|---" * 6 + "|")
    for name in options.names:
        row = [f"`{name}`", str(accuracy.BOUNDS[name])]
        for dtype, count in ((np.float32, options.float32), (np.float64, options.float64)):
            reference = accuracy.Reference(name, cases.operands(name, dtype, count))
            for fast in (False, True):
                error, where = reference.worst(compute(name, dtype, *reference.operands, fast=fast), fast)
                row.append(f"{np.ceil(error * 10) / 10:.1f}")
                if error > accuracy.bound(name, fast):
                    failures.append(f"{where}, with fastmath={fast}")
        print("|", " | ".join(row), "|", flush=True)
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main())
