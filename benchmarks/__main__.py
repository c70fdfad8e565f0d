"""Races manycore against its peers, and prints each figure beside its target."""

import argparse
import dataclasses
import importlib
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path

import manycore as mc
from benchmarks import report
from benchmarks.catalogue import OURS, SETS, TITLES, WORKLOADS
from benchmarks.costs import COSTS
from benchmarks.places import BUILD, PEERS_PYTHON
from benchmarks.processes import environment
from benchmarks.race import Race
from benchmarks.targets import Figure, Races, race_figures

DEVICE_BENCHMARKS = {
    "cuda": "benchmarks.gpu",
    "opencl": "benchmarks.opencl_backend",
    "vulkan": "benchmarks.wgpu_backend",
}


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip() for name in text.split(",")]
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return names

    return parse


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="With none of the first four options everything runs.",
    )
    for option, known in (("--only", WORKLOADS), ("--sets", SETS), ("--runners", TITLES), ("--costs", COSTS)):
        explanation = f"some of these, with commas: {', '.join(known)}"
        parser.add_argument(option, type=names_from(known), default=[], metavar="NAMES", help=explanation)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each runner on each kernel (5)")
    parser.add_argument("--output", type=Path, default=BUILD, help="where results.json, .md and .png go")
    parser.add_argument(
        "--device", default="cpu", help="cuda:N, opencl:N or vulkan:N runs that back end's own benchmark"
    )
    options = parser.parse_args(arguments)

    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    selected = options.only or options.sets or options.runners or options.costs
    if options.device != "cpu":
        if options.device.partition(":")[0] not in DEVICE_BENCHMARKS:
            parser.error(f"--device is cpu, cuda:N, opencl:N or vulkan:N, not {options.device!r}")
        if selected:
            parser.error("--only, --sets, --runners and --costs apply to the CPU alone")
    if not selected:
        options.sets, options.costs = list(SETS), list(COSTS)
    elif options.runners and not (options.only or options.sets):
        options.sets = list(SETS)
    options.entrants = entrants(options)
    if not options.entrants and not options.costs:
        parser.error("none of those runners has any of those kernels")
    return options


def entrants(options: argparse.Namespace) -> dict[str, list[str]]:
    """The runners for each chosen kernel."""
    chosen = {}
    for set_name, kernels in SETS.items():
        runners = [runner for runner in kernels.runners if runner in (options.runners or TITLES)]
        for name in kernels.workloads:
            if runners and (set_name in options.sets or name in options.only):
                chosen[name] = runners
    return chosen


def describe_cpu() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", facts)
    vectors = " with AVX-512" if "avx512f" in facts else " with AVX2" if "avx2" in facts else ""
    return f"{len(os.sched_getaffinity(0))} cores of {model.group(1) if model else platform.machine()}{vectors}"


def save(folder: Path, results: dict[str, object], text: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    (folder / "results.md").write_text(text, encoding="utf-8")
    (folder / "results.png").unlink(missing_ok=True)  # an old chart would belie the new results
    if results["races"] and PEERS_PYTHON.exists():
        command = [PEERS_PYTHON, "-m", "benchmarks.chart", folder / "results.json", folder / "results.png"]
        subprocess.run(command, env=environment(), check=True)
    print(f"Saved in {folder}")


def run_on_device(device: str) -> int:
    try:
        mc.device(device)
    except mc.DeviceError as error:
        sys.exit(str(error))
    return importlib.import_module(DEVICE_BENCHMARKS[device.partition(":")[0]]).main(device) or 0


def main(arguments: list[str] | None = None) -> int:
    options = parse_options(arguments)
    if options.device != "cpu":
        return run_on_device(options.device)

    races_a_peer = any(runner not in OURS for runners in options.entrants.values() for runner in runners)
    if (races_a_peer or {"compile", "start"} & set(options.costs)) and not PEERS_PYTHON.exists():
        sys.exit("The peers are not installed. Run benchmarks/install_peers.sh, or `make bench`.")

    load = os.getloadavg()[0]
    races: Races = {}
    with Race(options.rounds) as race:
        for name, runners in options.entrants.items():
            print(f"Racing {name}", file=sys.stderr)
            races[name] = race.run(name, runners)
    figures: list[Figure] = list(race_figures(races))
    for name in options.costs:
        print(f"Measuring {name}", file=sys.stderr)
        figures += COSTS[name]()

    cpu = describe_cpu()
    versions = {TITLES[runner]: version for runner, version in race.versions.items() if runner not in OURS[1:]}
    software = [f"Python {platform.python_version()}", *(f"{title} {version}" for title, version in versions.items())]
    text = report.markdown(f"{cpu}, load {load:.1f} at the start. {', '.join(software)}.", races, figures)
    print(f"\n{text}")
    rows = [dataclasses.asdict(figure) | {"verdict": figure.verdict} for figure in figures]
    save(options.output, {"cpu": cpu, "load": load, "versions": versions, "races": races, "figures": rows}, text)
    return 1 if report.failures(races) or any(figure.value is None for figure in figures) else 0


if __name__ == "__main__":
    sys.exit(main())
