"""Prints the worst errors of the maths functions in ULP, without and with fastmath, for docs/reference/benchmarks.md.

On the CPU, a float32 function of one operand meets every input. All else is sampled. Each row is printed as it is
found, so a run that was cut short goes on with the names that are left. The worst operands go to standard error.
"""

import argparse
import sys

import numpy as np

import manycore as mc
from manycore.compiler.mathlib import FUNCTIONS
from tests.unit.compiler.mathlib import accuracy, cases, exhaustive
from tests.unit.compiler.mathlib.kernels import compute


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", dest="devices", help="may be repeated (default: cpu)")
    parser.add_argument("--float32", type=int, default=200_000, metavar="SAMPLES")
    parser.add_argument("--float64", type=int, default=30_000, metavar="SAMPLES")
    parser.add_argument("--sweep", type=int, metavar="N", help="sweep only the sizes from 2**-N to 2**N")
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    return parser.parse_args()


def measure(name, dtype, count, devices, sweep):
    """For each device, the worst error and its place in each mode."""
    operands, swept = cases.operands(name, dtype, count), [(0, "")] * 2
    if "cpu" in devices and dtype is np.float32 and FUNCTIONS[name] == 1:
        found = exhaustive.worst(name, exhaustive.chunks(sweep))
        swept = [(float(error), f"{name}({x!r}) in the sweep") for error, x in found]
        operands = (np.append(*operands, [x for _, x in found]),)  # for the opinion of a second reference
    reference = accuracy.Reference(name, operands)
    for device in devices:
        features = mc.device(device).features
        if dtype is np.float64 and "float64" not in features:
            yield []
            continue
        sampled = [
            reference.worst(compute(name, dtype, *operands, fast=fast, device=device), fast, device)
            for fast in (False, True)
        ]
        yield list(map(max, sampled, swept)) if device == "cpu" else sampled


def main():
    options = parse()
    devices, counts = options.devices or ["cpu"], {np.float32: options.float32, np.float64: options.float64}
    mc.settings.num_threads = 1  # a chunk is too small to share
    titles = ["Function", "Bound", *(f"{dtype.__name__}, {device}" for dtype in counts for device in devices)]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    failures = []
    for name in options.names:
        row = [f"`{name}`", str(accuracy.BOUNDS[name])]
        for dtype, count in counts.items():
            for device, modes in zip(devices, measure(name, dtype, count, devices, options.sweep), strict=True):
                row.append(" / ".join(f"{np.ceil(error * 10) / 10:.1f}" for error, _ in modes))
                for fast, (error, where) in enumerate(modes):
                    line = f"{device}, fastmath={bool(fast)}: {error:.3f} ULP, {where}"
                    print(line, file=sys.stderr)
                    if error > accuracy.bound(name, fast):
                        failures.append(line)
        print("|", " | ".join(row), "|", flush=True)
    return "\n".join(["Past their bounds:", *failures]) if failures else None


if __name__ == "__main__":
    sys.exit(main())
