"""How time and memory grow from a million elements to ten million."""

import statistics

import manycore as mc
from benchmarks.namespace import sides
from benchmarks.namespace.calls import Call
from benchmarks.namespace.clock import Clock
from benchmarks.namespace.inputs import MILLION, Layout
from benchmarks.report import table

_NOTICEABLE = 2**20  # bytes


def _is_linear(call: Call) -> bool:
    return call.family not in ("views", "linalg") and not call.is_cubic


def _held() -> int:
    memory = mc.current_device().memory_info()
    return memory.used + memory.cached


def _costs(calls: list[Call], size: int, clock: Clock) -> list[tuple[float, float, int]]:
    """Our time, NumPy's, and the memory that the pool comes to hold."""
    layout, held = Layout((size,)), []
    ready = {side: {call: sides.prepare(call, layout, side) for call in calls} for side in ("array", "NumPy")}
    for function in ready["array"].values():
        mc.empty_cache()
        before = _held()
        clock.seconds(function)
        held.append(max(_held() - before, _NOTICEABLE * size // MILLION))
    times = clock._replace(rounds=1).race(ready)
    return [*zip(times["array"].values(), times["NumPy"].values(), held, strict=True)]


def report(calls: list[Call], clock: Clock, worst: int, size: int = MILLION) -> None:
    if not (calls := [*filter(_is_linear, calls)]):
        return
    pairs = zip(_costs(calls, size, clock), _costs(calls, 10 * size, clock), strict=True)
    growths = [[after / before for before, after in zip(*pair, strict=True)] for pair in pairs]
    rows = [(f"Geometric mean of {len(calls)}", [*map(statistics.geometric_mean, zip(*growths, strict=True))])]
    rows.append(("Most", [*map(max, zip(*growths, strict=True))]))
    rows += sorted(zip((call.text for call in calls), growths, strict=True), key=lambda row: -row[1][0])[:worst]
    cells = [[title, *(f"{each:.1f}" for each in numbers)] for title, numbers in rows]
    print("### Growth at ten times the size\n")
    print(table(["Call", "Time", "NumPy's time", "Memory"], cells, range(1, 4)), end="\n\n", flush=True)
