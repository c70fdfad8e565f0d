"""A measured figure beside its target, and the targets for the races."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.catalogue import SETS, TITLES

Races = dict[str, dict[str, dict[str, Any]]]  # kernel -> runner -> what `Race.run` found


@dataclass(frozen=True)
class Figure:
    title: str
    value: float | None  # None if it could not be measured
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""
    partial: bool = False  # some of the kernels or peers that the target speaks of are missing

    @property
    def target(self) -> str:
        if self.at_least is not None:
            return f"at least {self.at_least:g}"
        return "" if self.at_most is None else f"at most {self.at_most:g}"

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "FAILED"
        if self.partial:
            return "partial"
        if self.at_least is not None:
            return "met" if self.value >= self.at_least else "MISSED"
        if self.at_most is not None:
            return "met" if self.value <= self.at_most else "MISSED"
        return ""


# For each set, the least speed-up: as a geometric mean, without the best kernel, and on the worst one.
SPEED_UPS = {
    "main": (1.15, 1.0, 0.85),
    "groups": (1.15, None, 0.9),
    "extra": (None, None, None),
    "extra_groups": (None, None, None),
    "untuned": (1.1, None, None),
    "untuned_groups": (1.1, None, None),
}
# A title, the runner whose time is divided, the one that divides it, and the most allowed on the main set.
MODES = (
    ("IEEE time over fastmath's", "ieee", "manycore", 1.5),
    ("checked time over unchecked", "manycore", "unchecked", 1.1),
)


def times(entries: dict[str, dict[str, Any]]) -> dict[str, float]:
    return {runner: entry["seconds"] for runner, entry in entries.items() if "seconds" in entry}


def speed_up(entries: dict[str, dict[str, Any]], rivals: tuple[str, ...]) -> tuple[float, str] | None:
    """The fastest rival's time over ours, and that rival."""
    seconds = times(entries)
    finished = [rival for rival in rivals if rival in seconds]
    if "manycore" not in seconds or not finished:
        return None
    fastest = min(finished, key=seconds.__getitem__)
    return seconds[fastest] / seconds["manycore"], fastest


def race_figures(races: Races) -> Iterator[Figure]:
    for set_name in SETS:
        yield from _speed_up_figures(set_name, races)
        yield from _mode_figures(set_name, races)


def _speed_up_figures(set_name: str, races: Races) -> Iterator[Figure]:
    kernels = SETS[set_name]
    found = {name: speed_up(races.get(name, {}), kernels.rivals) for name in kernels.workloads}
    ratios = {name: result[0] for name, result in found.items() if result}
    if not ratios:
        return
    partial = any(rival not in times(races.get(name, {})) for name in found for rival in ("manycore", *kernels.rivals))
    mean, without_best, least = SPEED_UPS[set_name]
    order = sorted(ratios, key=ratios.__getitem__)
    rivals = ", ".join(TITLES[rival] for rival in kernels.rivals if any(rival in times(races[name]) for name in ratios))

    def figure(title: str, names: list[str], target: float | None, detail: str) -> Figure:
        value = statistics.geometric_mean(ratios[name] for name in names)
        return Figure(f"{kernels.title}: {title}", value, at_least=target, detail=detail, partial=partial)

    yield figure("speed-up, geometric mean", order, mean, f"over {rivals}")
    if len(order) > 2:
        yield figure("speed-up without the best", order[:-1], without_best, f"without {order[-1]}")
    if len(order) > 1:
        yield figure("least speed-up", order[:1], least, order[0])


def _mode_figures(set_name: str, races: Races) -> Iterator[Figure]:
    kernels = SETS[set_name]
    seconds = {name: times(races.get(name, {})) for name in kernels.workloads}
    for title, above, below, most in MODES:
        ratios = {name: found[above] / found[below] for name, found in seconds.items() if {above, below} <= set(found)}
        if ratios:
            worst = max(ratios, key=ratios.__getitem__)
            yield Figure(
                f"{kernels.title}: {title}",
                statistics.geometric_mean(ratios.values()),
                at_most=most if set_name == "main" else None,
                detail=f"most on {worst}, {ratios[worst]:.2f}",
                partial=len(ratios) < len(seconds),
            )
