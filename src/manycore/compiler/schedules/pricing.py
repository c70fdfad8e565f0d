"""Prices a schedule: the cycles that it takes for a work-item."""

from __future__ import annotations

import math

from manycore.compiler.schedules.costs import Costs
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.schedules.workload import Section, Work

_BY_LANE = frozenset(
    {"gather", "scatter", "local_gather", "local_scatter", "neighbour", "tile", "transposed", "atomic", "long_division"}
)
_TRANSPOSED_ROWS = 4
_TEAM_COLUMNS = 2  # in a gang


def price(schedule: Schedule, root: Section, costs: Costs, height: int, length: int) -> float:
    """`length` is the grid's along the vector axis, and `height` that along the rows."""
    width, columns, rows = schedule.width, schedule.columns, schedule.rows
    if width == 1:
        return _cycles(root, costs, 1, 1, 1, columns)
    edge = _cycles(root, costs, width, 1, 1, _TEAM_COLUMNS) * costs.masked
    whole = edge if schedule.masked else _cycles(root, costs, width, columns, rows, _TEAM_COLUMNS)
    jammed, (gangs, rest) = height - height % rows, divmod(length, width * columns)
    edges = jammed * -(-rest // width) + (height - jammed) * -(-length // width)
    return (jammed // rows * gangs * whole + edges * edge) / (height * length)


def _each(work: Work, costs: Costs, width: int, lanes: int, rows: int) -> float:
    """The cycles of one operation on one part of a gang of `lanes`."""
    kind = work.kind
    cost: float = getattr(costs, "tile" if kind == "transposed" and rows >= _TRANSPOSED_ROWS else kind)
    if not work.bits:
        return cost
    if kind in _BY_LANE:
        return cost * width * (1 + costs.crowding * math.log2(max(1, lanes / 16)) * (kind != "tile"))
    return cost * max(1, work.bits * width / costs.vector_bits)


def _cycles(section: Section, costs: Costs, width: int, columns: int, rows: int, team_columns: int) -> float:
    """Of one gang, for all of the section's trips."""
    lanes = width * columns * rows
    if section.team_bits:
        width = min(32, costs.vector_bits // section.team_bits)
        if section.turns:
            width, team_columns = min(width, section.turns), max(section.turns // width, 1)
        steps = section.trips / (width * team_columns) + 0.5
        overhead = costs.total + costs.turn * (lanes > 1)
        nested = sum(inner.chance * _cycles(inner, costs, width, team_columns, 1, 1) for inner in section.inner)
        return lanes * (max(1, steps) * (_trip(section, costs, width, team_columns, 1) + nested) + overhead)
    time = _trip(section, costs, width, columns, rows)
    time += sum(inner.chance * _cycles(inner, costs, width, columns, rows, team_columns) for inner in section.inner)
    idling: float = getattr(costs, section.unevenness) if section.unevenness else 0
    return section.trips * (1 + idling * math.log2(lanes)) * time


def _trip(section: Section, costs: Costs, width: int, columns: int, rows: int) -> float:
    busy = vectors = 0.0
    for work, count in section.work.items():
        count *= (columns if work.bits else 1) * (rows if work.by_row else 1)
        busy += count * _each(work, costs, width, width * columns * rows, rows)
        vectors += count * bool(work.bits)
    shared, own = section.held
    held = (shared + own * rows) * columns * max(width / costs.vector_bits, 1 / 64)
    busy += costs.spill * vectors * max(0, 1 - costs.registers / (held + 4))
    # An iteration waits for its chains, as far as the next ones lie too far ahead to fill the gaps.
    waiting = costs.latency * max(section.recurrence, section.path * busy / (busy + costs.window))
    return float((busy**3 + waiting**3) ** (1 / 3))
