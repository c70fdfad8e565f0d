"""Prints the worst errors of the maths functions on the CPU, in ULP, as the table of docs/maths.md has them.

python -m tests.mathlib.measure [--float32 SAMPLES] [--float64 SAMPLES] [--sweep EXPONENT] [NAME ...]
"""

import argparse
import sys

import numpy as np

import manycore as mc
from manycore.compiler.mathlib import FUNCTIONS

from . import accuracy, cases
from .kernels import compute

CHUNK = 2**18
MODES = (False, True)


@mc.kernel
def rough_errors(out, results, truths):
    """Enough to find the worst operand of a chunk. Results near the ends of the format are left to the samples."""
    i = mc.global_id(0)
    size = abs(truths[i])
    power_of_two = mc.bitcast(mc.bitcast(size, np.int64) & 0x7FF << 52, np.float64)
    out[i] = abs(results[i] - truths[i]) / power_of_two if 2.0**-125 < size < 2.0**127 else 0.0


def worst_of_sweep(name, reach):
    """Tries every float32 of size 2**-reach to 2**reach against our float64 function. Gives each chunk's worst."""
    first, last = np.array([2.0**-reach, 2.0**reach], np.float32).view(np.uint32)
    errors, found = np.empty(CHUNK), []
    for start in range(first, last, CHUNK):
        sizes = np.arange(start, start + CHUNK, dtype=np.uint32).view(np.float32)
        for x in (sizes, -sizes):
            truths = compute(name, np.float64, x)
            for fast in MODES:
                rough_errors(errors, compute(name, np.float32, x, fast=fast), truths, grid=CHUNK, device="cpu")
                found.append(x[errors.argmax()])
    return np.array(found, np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--float32", type=int, default=500_000, metavar="SAMPLES")
    parser.add_argument("--float64", type=int, default=30_000, metavar="SAMPLES")
    parser.add_argument("--sweep", type=int, default=4, metavar="EXPONENT")
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    options = parser.parse_args()

    failures = []
    print("| Function | Bound | float32 | float32, fastmath | float64 | float64, fastmath |\n" + "|---" * 6 + "|")
    for name in options.names:
        row = [f"`{name}`", str(accuracy.BOUNDS[name])]
        for dtype, count in ((np.float32, options.float32), (np.float64, options.float64)):
            operands = cases.operands(name, dtype, count)
            if dtype is np.float32 and FUNCTIONS[name] == 1:
                operands = (np.concatenate([*operands, worst_of_sweep(name, options.sweep)]),)
            reference = accuracy.Reference(name, operands)
            for fast in MODES:
                error, where = reference.worst(compute(name, dtype, *operands, fast=fast), fast)
                row.append(f"{np.ceil(error * 10) / 10:.1f}")
                if error > accuracy.bound(name, fast):
                    failures.append(f"{where}, with fastmath={fast}")
        print("|", " | ".join(row), "|", flush=True)
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main())
