"""Every function on every layout, against NumPy and PyTorch."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from benchmarks.namespace import sides
from benchmarks.namespace.calls import Call
from benchmarks.namespace.clock import Clock
from benchmarks.namespace.inputs import LAYOUTS, Layout
from benchmarks.report import table


class Disagreement(Exception):
    pass


class Row(NamedTuple):
    call: Call
    interface: str
    seconds: float
    peer: str
    peers_seconds: float

    @property
    def speed(self) -> float:
        return self.peers_seconds / self.seconds


def _checked(call: Call, layout: Layout, names: list[str]) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The sides that can make a call. It is left out if NumPy refuses it, and PyTorch is if it has nothing like it."""
    try:
        wanted = (numpys := sides.prepare(call, layout, "NumPy"))()
    except (TypeError, ValueError):
        return
    yield "NumPy", numpys
    for side in names:
        function = sides.prepare(call, layout, side)
        try:
            found = function()
        except Exception as error:
            if side == "PyTorch":
                continue
            raise Disagreement(f"{call.text} through {side} raises {error!r}") from error
        # NumPy's own sums may be the less exact.
        if sides.agree(call.name, found, wanted) or sides.agree(
            call.name, found, sides.prepare(call, layout, "exact")()
        ):
            yield side, function
        elif side != "PyTorch":
            raise Disagreement(f"{call.text} through {side} differs from NumPy")


def measure(calls: list[Call], layout: Layout, names: list[str], clock: Clock, failures: list[str]) -> list[Row]:
    """`names` are the sides other than NumPy."""
    ready: dict[str, dict[Call, Callable[[], Any]]] = {side: {} for side in ("NumPy", *names)}
    for call in calls:
        try:
            for side, function in [*_checked(call, layout, names)] if call.suits(layout) else []:
                ready[side][call] = function
        except Disagreement as failure:
            failures.append(f"{failure}, on {layout}")
    times, rows = clock.race(ready), []
    for call in ready["NumPy"]:
        best, peer = min((times[peer][call], peer) for peer in sides.PEERS if call in times.get(peer, ()))
        rows += [Row(call, side, times[side][call], peer, best) for side in names if side in sides.INTERFACES]
    return rows


def _mean(rows: list[Row]) -> str:
    return f"{statistics.geometric_mean(row.speed for row in rows):.2f}" if rows else ""


def _summary(rows: list[Row], floor: float) -> str:
    interfaces = [each for each in sides.INTERFACES if any(row.interface == each for row in rows)]
    groups = {family: [] for family in (*(row.call.family for row in rows), "all but views", "all")}
    for row in rows:
        for group in (row.call.family, "all", *(["all but views"] if row.call.family != "views" else [])):
            groups[group].append(row)
    lines = []
    for group, members in groups.items():
        lines.append([group, str(len(members) // len(interfaces))])
        for own in ([row for row in members if row.interface == each] for each in interfaces):
            lines[-1] += [_mean(own), str(sum(row.speed < floor for row in own))]
    header = ["Family", "Calls", *(title for each in interfaces for title in (each, f"Below {floor}"))]
    return table(header, lines, range(1, len(header)))


def _worst(rows: list[Row], count: int) -> str:
    lines = []
    for row in sorted(rows, key=lambda row: row.speed)[:count]:
        times = (f"{each * 1e6:.1f}" for each in (row.seconds, row.peers_seconds))
        lines.append([row.call.text, row.interface, *times, row.peer, f"{row.speed:.2f}"])
    return table(["Call", "Through", "manycore, µs", "Peer, µs", "Peer", "Speed"], lines, range(2, 6))


def report(calls: list[Call], layouts: list[str], names: list[str], clock: Clock, worst: int) -> list[str]:
    """Prints the figures, and gives the failures."""
    failures: list[str] = []
    for name in layouts:
        is_tiny = name == "tiny"
        entrants = [side for side in names if side != "PyTorch" or not is_tiny]
        if rows := measure(calls, LAYOUTS[name], entrants, clock, failures):
            rival = "the faster of NumPy and PyTorch" if "PyTorch" in entrants else "NumPy"
            print(f"### {name}: times the speed of {rival}, as geometric means\n")
            print(_summary(rows, 0.25 if is_tiny else 0.5), end="\n\n")
            working = [row for row in rows if is_tiny or row.call.family != "views"]
            print(_worst(working or rows, worst), end="\n\n", flush=True)
    return failures
