"""Times manycore.numpy on the CPU against NumPy and PyTorch, and checks that the results agree.

`OMP_NUM_THREADS` sets the threads of all three.
"""

import argparse
import sys
import time
import warnings
from importlib.util import find_spec

import manycore as mc
from benchmarks import timing
from benchmarks.namespace import calls, first_calls, growth, sides, sweep, whole
from benchmarks.namespace.clock import Clock
from benchmarks.namespace.inputs import AWKWARD, LAYOUTS

PARTS = ("sweep", "programs", "gradients", "first", "growth")


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.namespace", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these functions, families or programs; regular expressions")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", nargs="+", choices=[*LAYOUTS, "awkward"], default=[*LAYOUTS])
    parser.add_argument("--through", nargs="+", choices=sides.INTERFACES, default=sides.INTERFACES)
    parser.add_argument("--every", type=int, default=1, help="takes only every so many of the calls")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side, of which the best counts (3)")
    parser.add_argument("--worst", type=int, default=12, help="how many of the worst cases to list (12)")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--no-torch", action="store_true", default=not find_spec("torch"), help="leaves PyTorch out")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = _options(arguments)
    clock = Clock(time.process_time if options.cpu_time else time.perf_counter, max(1, options.rounds))
    chosen, failures = calls.chosen(options.names)[:: options.every], []
    entrants = [side for side in (*options.through, "PyTorch") if not options.no_torch or side not in sides.WITH_TORCH]
    layouts = [each for name in options.sizes for each in (AWKWARD if name == "awkward" else [name])]
    print(f"{mc.settings.num_threads} threads\n")
    with mc.device("cpu"), warnings.catch_warnings(action="ignore"):
        if "sweep" in options.parts:
            failures += sweep.report(chosen, layouts, entrants, clock, options.worst)
        if "programs" in options.parts:
            failures += whole.report_programs(options.names, clock)
        if "gradients" in options.parts:
            failures += whole.report_gradients(clock)
        if "first" in options.parts and chosen:
            first_calls.report(chosen, clock, options.worst)
        if "growth" in options.parts:
            growth.report(chosen, clock, options.worst)
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    timing.keep_freed_memory()
    main()
