"""Races the runners on one kernel after another, taking turns so that all meet the same noise."""

import statistics
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

from benchmarks.processes import Child, Failure

TURN_SECONDS = 0.06
SLOW_SECONDS = 0.1  # a call this long averages out the noise by itself
SLOW_ROUNDS = 2


class Race(ExitStack):
    """Holds a process for each runner that has been needed."""

    def __init__(self, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.children: dict[str, Child] = {}
        self.versions: dict[str, str] = {}

    def _child(self, runner: str) -> Child:
        if runner not in self.children or not self.children[runner].alive:
            self.children[runner] = self.enter_context(Child.for_runner(runner))
            self.versions[runner] = self.children[runner].ask("version")
        return self.children[runner]

    def run(self, name: str, runners: list[str]) -> dict[str, dict[str, Any]]:
        """For each runner, its `seconds` with the `variant` that took them, or its `error`."""
        entries: dict[str, dict[str, Any]] = {}
        for runner in runners:
            try:
                entries[runner] = self._child(runner).ask("prepare", name)
            except Failure as failure:
                entries[runner] = {"error": str(failure)}

        turns: dict[str, dict[str, list[float]]] = {runner: defaultdict(list) for runner in runners}
        for done in range(self.rounds):
            for runner in _unfailed(entries):
                if done >= SLOW_ROUNDS and min(map(min, turns[runner].values())) > SLOW_SECONDS:
                    continue
                try:
                    for variant, seconds in self.children[runner].ask("measure", TURN_SECONDS).items():
                        turns[runner][variant].append(seconds)
                except Failure as failure:
                    entries[runner] = {"error": str(failure)}

        for runner in _unfailed(entries):
            seconds, variant = min((statistics.median(times), variant) for variant, times in turns[runner].items())
            entries[runner].update(seconds=seconds, variant=variant, rounds=turns[runner][variant])
            self.children[runner].ask("release")
        return entries


def _unfailed(entries: dict[str, dict[str, Any]]) -> list[str]:
    return [runner for runner, entry in entries.items() if "error" not in entry]
