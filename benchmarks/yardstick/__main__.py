"""Races manycore against GCC, Clang, ISPC and Intel's OpenCL runtime, on one core, with every result checked."""

import argparse
import json
import math
import sys
from pathlib import Path
from statistics import geometric_mean

from benchmarks.yardstick import heat, loading
from benchmarks.yardstick.rivals import PEERS, missing_tools

Times = dict[str, float]

COLUMNS = ("manycore", "first", "default", *PEERS)
SLOW = 0.8


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.yardstick", description=__doc__)
    loading.add_choice(parser)
    parser.add_argument("--warm", type=float, default=3, metavar="SECONDS", help="manycore's time to settle (3)")
    parser.add_argument("--no-default", action="store_true", help="leave out the default mode, which halves the run")
    parser.add_argument("--avx2", action="store_true", help="keep manycore and every peer to AVX2")
    parser.add_argument("--summary", action="store_true", help="print only the summary, which names no kernel")
    parser.add_argument("--check", action="store_true", help="compare the results, and time nothing")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the times and the peers' variants")
    parser.add_argument("--mean", type=float, default=0, help="fail if the mean speed-up is less")
    parser.add_argument("--worst", type=float, default=0, help="fail if any speed-up is less")
    options = parser.parse_args(arguments)

    options.files = {name: loading.file_of(each) for name, each in loading.chosen(parser, options).items()}
    return options


def speed_up(times: Times, runner: str = "manycore") -> float:
    return min(times.get(peer, math.inf) for peer in PEERS) / times[runner]


def summary(table: dict[str, Times], named: bool) -> str:
    lines = []
    for runner, title in (("manycore", "Settled"), ("first", "On the first compile"), ("default", "The default mode")):
        if ratios := {name: speed_up(times, runner) for name, times in table.items() if runner in times}:
            worst, slow = min(ratios, key=ratios.get), sum(ratio < SLOW for ratio in ratios.values())
            lines.append(
                f"{title}: {geometric_mean(ratios.values()):.2f} times the fastest peer's speed, "
                f"{slow} below {SLOW}, at worst {ratios[worst]:.2f}" + f" ({worst})" * named
            )
    if costs := [times["default"] / times["manycore"] for times in table.values() if "default" in times]:
        lines.append(f"The default mode takes {geometric_mean(costs):.2f} times as long as fastmath")
    return "\n".join(lines)


def row(result: dict | None) -> str:
    if result is None:
        return " failed"
    if "report" in result:
        return f" {result['report']}"
    times = result["times"]
    cells = [f"{times[column]:10.2f}" if column in times else " " * 10 for column in COLUMNS]
    return f"{''.join(cells)}{speed_up(times):10.2f}"


def main(arguments: list[str] | None = None) -> int:
    options = parse_options(arguments)
    if missing := missing_tools():
        sys.exit(f"These peers are missing: {', '.join(missing)}. Run benchmarks/install_peers.sh, or `make bench`.")
    rules = heat.Rules(options.warm, not options.no_default, options.avx2, options.check)
    if not options.summary and not options.check:
        print(f"{'ms':26}" + "".join(f"{column:>10}" for column in (*COLUMNS, "speed-up")), flush=True)
    results = {}
    for name, file in options.files.items():
        result = heat.hold(file, name, rules, quiet=options.summary)
        if not options.summary:
            print(f"{name:26}{row(result)}", flush=True)
        if result:
            results[name] = result
            if options.json:
                options.json.write_text(json.dumps(results, indent=1) + "\n")

    print(f"{len(results)} of {len(options.files)} kernels gave the right result")
    complete = len(results) == len(options.files)
    if options.check or not results:
        return 0 if complete else 1
    table = {name: result["times"] for name, result in results.items()}
    print(summary(table, named=not options.summary))
    ratios = [speed_up(times) for times in table.values()]
    return 0 if complete and geometric_mean(ratios) >= options.mean and min(ratios) >= options.worst else 1


if __name__ == "__main__":
    sys.exit(main())
