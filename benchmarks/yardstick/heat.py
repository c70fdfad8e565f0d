"""Races one kernel, in a process of its own that has one core and an empty cache."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import manycore as mc
from benchmarks import places
from benchmarks.yardstick import loading
from benchmarks.yardstick.launches import Setup, milliseconds, settle, wait_until_idle
from benchmarks.yardstick.rivals import Lineup, Rejected
from benchmarks.yardstick.translation.values import Untranslatable

ROUNDS = 3
_CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGILL, -signal.SIGFPE, -signal.SIGBUS, -signal.SIGTRAP}


class Disagreement(Exception):
    """The runners' results differ, so there is nothing to time."""


@dataclass(frozen=True)
class Rules:
    warm: float = 3.0  # seconds of launches in which manycore may tune itself
    default_mode: bool = True  # is timed beside fastmath
    avx2: bool = False
    check: bool = False  # results are compared, and nothing is timed


def race(setup: Setup, lineup: Lineup, rules: Rules, marker: Path) -> dict[str, Any]:
    """The milliseconds of each runner, and each peer's variant. `marker` names the variant that is being tried."""
    with mc.settings.override(tune=False):
        wanted = setup.result(setup.ours(fastmath=False))
        entrants = lineup.fastest(wanted, lambda note: marker.write_text(str(note or "")))
        if not entrants:
            raise Disagreement("no peer agrees with manycore")
        first = setup.ours(fastmath=True)
        if not setup.gives(first, wanted):
            raise Disagreement("fastmath's first result disagrees with the default mode's")
        wait_until_idle()
        times = {"first": min(milliseconds(first) for _ in range(ROUNDS))}

    runs = {"manycore": setup.ours(fastmath=True)}
    if rules.default_mode:
        runs["default"] = setup.ours(fastmath=False)
    for name, run in runs.items():
        settle(run, rules.warm)
        if not setup.gives(run, wanted):
            raise Disagreement(f"once settled, {name} disagrees with the default mode's first result")
    runs |= {peer: lineup.build(entrant) for peer, entrant in entrants.items()}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            wait_until_idle()
            times[name] = min(milliseconds(run), times.get(name, float("inf")))
    return {"times": times, "variants": {peer: entrant.label for peer, entrant in entrants.items()}}


def check(setup: Setup, lineup: Lineup) -> dict[str, Any]:
    """Compares both modes with one variant of each language."""
    wanted = setup.result(setup.ours(fastmath=False))
    if not setup.gives(setup.ours(fastmath=True), wanted):
        raise Disagreement("fastmath disagrees with the default mode")
    verdicts = {}
    for entrant in lineup.entrants():
        if entrant.peer not in (*verdicts, "clang"):
            try:
                verdicts[entrant.peer] = "agrees" if setup.gives(lineup.build(entrant), wanted) else "disagrees"
            except Rejected as error:
                verdicts[entrant.peer] = f"can't compile it: {str(error)[:600]}"
    report = ", ".join(f"{peer} {verdict}" for peer, verdict in verdicts.items())
    if "agrees" not in verdicts.values():
        raise Disagreement(report)
    return {"report": report}


def environment(avx2: bool) -> dict[str, str]:
    variables = {"OCL_ICD_VENDORS": str(places.INTEL_OPENCL), "PYOPENCL_NO_CACHE": "1"}
    variables |= {"MANYCORE_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return variables | ({"MANYCORE_CPU_FEATURES": "avx2", "CL_CONFIG_CPU_TARGET_ARCH": "core-avx2"} if avx2 else {})


def hold(file: Path, name: str, rules: Rules, quiet: bool) -> dict[str, Any] | None:
    """What `race` or `check` returns, or None if the kernel failed."""
    while True:
        with tempfile.TemporaryDirectory() as folder:
            marker = Path(folder, "trying")
            marker.touch()
            done = subprocess.run(
                [sys.executable, "-m", __spec__.name, file, name, json.dumps(asdict(rules)), marker],
                cwd=places.ROOT,
                env=os.environ | environment(rules.avx2) | {"MANYCORE_CACHE_DIR": str(Path(folder, "cache"))},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if quiet else None,
                text=True,
            )
            if done.returncode not in _CRASHES or not marker.read_text():
                return None if done.returncode else json.loads(done.stdout.splitlines()[-1])
            Path(marker.read_text()).write_text("null")  # Intel's compiler crashes on some variants


def main(file: str, name: str, text: str, marker: str) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before any pool counts the cores
    rules, setup = Rules(**json.loads(text)), Setup(loading.load([Path(file)])[name])
    lineup = Lineup(setup, rules.avx2)
    try:
        print(json.dumps(check(setup, lineup) if rules.check else race(setup, lineup, rules, Path(marker))))
    except (Disagreement, Untranslatable, mc.Error) as error:
        sys.exit(" ".join([f"  {type(error).__name__}: {error}", *getattr(error, "__notes__", [])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
