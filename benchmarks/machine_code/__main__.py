"""Counts the sm_90 instructions in each kernel's hottest loop: manycore's with checks on, and unchecked CUDA C's."""

import argparse
import sys
from statistics import geometric_mean

from benchmarks.machine_code import sass
from benchmarks.machine_code.comparison import Comparison, measure
from benchmarks.yardstick import loading

TOO_LONG = 2


def row(name: str, each: Comparison) -> str:
    pairs = "".join(f"{ours:9.0f}{theirs:6.0f}" for ours, theirs in zip(each.ours, each.theirs, strict=True))
    return f"{name:26}{each.ratio:6.2f}{pairs}{each.depth:7}  {each.entry}"


def summary(table: dict[str, Comparison]) -> str:
    ratios = [each.ratio for each in table.values()]
    registers = geometric_mean(each.ours.registers / each.theirs.registers for each in table.values())
    spilling = sum(each.ours.spills > each.theirs.spills for each in table.values())
    return (
        f"Of {len(table)} kernels: {geometric_mean(ratios):.2f} times the instructions, "
        f"{sum(ratio > TOO_LONG for ratio in ratios)} over {TOO_LONG}, at worst {max(ratios):.2f}. "
        f"{registers:.2f} times the registers, and {spilling} spill more"
    )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.machine_code", description=__doc__)
    loading.add_choice(parser)
    parser.add_argument("--summary", action="store_true", help="print only the summary, which names no kernel")
    options = parser.parse_args(arguments)
    if not sass.disassembler():
        sys.exit("NVIDIA's disassembler is missing: install it with `pip install nvidia-cuda-nvdisasm`")
    if not options.summary:
        print(
            f"{'manycore, then CUDA C':26}{'ratio':>6}{'instructions':>15}{'registers':>15}{'spilt bytes':>15}  depth"
        )
    table = {}
    for name, workload in loading.chosen(parser, options).items():
        table[name] = measure(workload)
        if not options.summary:
            print(row(name, table[name]), flush=True)
    print(summary(table))
    return 0


if __name__ == "__main__":
    sys.exit(main())
