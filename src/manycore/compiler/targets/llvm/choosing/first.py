"""Picks the schedule of a first compile, which must be quick and knows no sizes."""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm import planning
from manycore.compiler.targets.llvm.choosing.enumeration import fits_gangs, form_of, legal_forms, legal_schedules
from manycore.compiler.targets.llvm.choosing.prices import Prices
from manycore.compiler.targets.llvm.prepared import Common, Form, Prepared

_SCALAR = {Form("nothing"): Schedule(), Form("iterations"): Schedule(columns=2, loops=1)}
# Prices are unsure, so another schedule must be so much cheaper than the usual one.
# They flatter a gang whose work-items take turns.
_SCALAR_MARGIN, _TURNS_MARGIN, _GANG_MARGIN = 0.95, 1.15, 0.7


def first_schedule(common: Common) -> tuple[Prepared, Schedule]:
    kernel, schedule = _first(common)
    return kernel, replace(schedule, options=kernel.options)


def _first(common: Common) -> tuple[Prepared, Schedule]:
    forms = legal_forms(common)
    scalar = [schedule for form, schedule in _SCALAR.items() if form in forms]
    reads_position = any(op.code == "global_id" for op in ir.operations(common.program.body))
    if not common.is_cooperative and not (reads_position and fits_gangs(common.program)):
        return Prepared(common, form_of(scalar[-1])), scalar[-1]
    kernel = Prepared(common)
    usual = _usual(kernel)
    if common.is_cooperative or planning.is_large(kernel.fast):
        return kernel, usual
    margins = {usual: 1.0} | dict.fromkeys(scalar, _TURNS_MARGIN if usual.loops and usual.masked else _SCALAR_MARGIN)
    if usual.loops:
        margins[_usual(kernel, has_teams=False)] = _GANG_MARGIN
    prices = Prices(kernel)
    best = min(margins, key=lambda schedule: prices(schedule) / margins[schedule])
    return kernel if best.width > 1 else Prepared(common, form_of(best)), best


def _usual(kernel: Prepared, has_teams: bool = True) -> Schedule:
    fast, divergence, machine, width = kernel.fast, kernel.divergence, kernel.machine, kernel.lanes
    prefetch = planning.LOOKAHEAD * bool(planning.long_steps(fast, divergence))
    if kernel.is_cooperative:
        width = min(width, machine.vector_bits // 32, 1 << (fast.group[2] - 1).bit_length())
        return Schedule(max(4, width), loops=1, tile=planning.TILE_COLUMNS, prefetch=prefetch)
    gang = planning.choose_gang(fast.body, divergence, machine, width)
    tile = planning.tile_columns(fast, divergence, gang.rows)
    loops = int(has_teams and bool(kernel.teams(width)))
    whole = Schedule(width, columns=gang.columns, rows=gang.rows, loops=loops, tile=tile)
    whole = replace(whole, prefetch=prefetch * (gang.rows == 1 and gang.columns <= 4))
    is_legal = not loops or whole in (replace(each, options=()) for each in legal_schedules(kernel))
    if (
        planning.is_large(fast)
        or not is_legal
        or (gang.parts == 1 and planning.gains_little_without_masks(fast, machine))
    ):
        return replace(whole, columns=1, rows=1, masked=1, tile=planning.tile_columns(fast, divergence, 1))
    return whole
