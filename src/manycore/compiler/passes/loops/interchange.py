"""Loop interchange: runs the loops of a nest in another order. It works in place, and the guard tests what that needs.

A setting such as 132 gives each nest of three loops that order, where it is legal. 1 gives each nest its cheapest.
"""

from __future__ import annotations

from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.nests import Nest, Order, find_nests
from manycore.compiler.analysis.uses import regions_in
from manycore.compiler.ir import Const, Region
from manycore.compiler.passes.folding import Folder
from manycore.compiler.passes.speculation.guard import Guard
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.schedules.costs import table_for
from manycore.compiler.schedules.orders import nest_prices

CHEAPEST = 1
_MARGIN = 1.6  # prices are unsure, so another order must be so much cheaper than the source's
_DOUBTFUL = 0.5  # the most that an order promises if a typical launch would fail its guard


class _Priced(NamedTuple):
    nest: Nest
    gains: dict[Order, float]

    def order_for(self, setting: int) -> Order | None:
        if setting != CHEAPEST:
            return next((order for order in self.gains if _setting_of(order) == setting), None)
        best = max(self.gains, key=self.gains.__getitem__)
        return best if self.gains[best] > 1 else None


def _setting_of(order: Order) -> int:
    return int("".join(str(loop + 1) for loop in order))


def _priced_nests(program: ir.Program, target: TargetInfo) -> list[_Priced]:
    found = []
    for nest, strides in find_nests(program):
        usual, *others = nest_prices(nest, strides, table_for(target.vector_bits, target.registers)).values()
        gains = [usual / price / _MARGIN for price in others]
        if any(need.sample(launch) < 0 for need in nest.needs for launch in (0, 1)):
            gains = [min(gain, _DOUBTFUL) for gain in gains]
        found.append(_Priced(nest, dict(zip(nest.orders, gains, strict=True))))
    return found


def other_orders(program: ir.Program, target: TargetInfo) -> dict[int, float]:
    """The settings that differ in what they do, each with the speed-up that it promises for the nests it changes."""
    nests, offers = _priced_nests(program, target), dict[tuple[Order | None, ...], tuple[int, float]]()
    for setting in [*sorted({_setting_of(order) for each in nests for order in each.gains}), CHEAPEST]:
        orders = tuple(each.order_for(setting) for each in nests)
        if gains := [each.gains[order] for each, order in zip(nests, orders, strict=True) if order]:
            offers.setdefault(orders, (setting, min(gains) if min(gains) <= 1 else sum(gains)))
    return dict(offers.values())


def interchange(program: ir.Program, target: TargetInfo, guard: Guard, setting: int) -> ir.Program:
    for each in _priced_nests(program, target):
        if (order := each.order_for(setting)) and all(guard.require([need]) for need in each.nest.needs):
            head = each.nest.loops[0]
            region = next(region for region in regions_in(program.body) if head in region.nodes)
            place = region.nodes.index(head)
            region.nodes[place:place] = _reorder(each.nest, order)
    return program


def _reorder(nest: Nest, order: Order) -> list[ir.Node]:
    """The loops swap their counters, and keep their places and what they carry. Gives what must go ahead of them."""
    loops, build = nest.loops, Folder(Region())
    headers = [(loop.count, loop.counter, loop.position) for loop in loops]
    for loop, source in zip(loops, order, strict=True):
        loop.count, loop.counter, loop.position = headers[source]
    for loop in loops[:-1]:
        del loop.body.nodes[:-1]
    loops[-1].body.nodes[:0] = nest.moving
    # However long the other loops are, an empty one must end the nest at once.
    for count in filter(None, (loop.count for loop in loops[1:])):
        assert loops[0].count
        runs = build.op("lt", Const(count.type, 0), count)
        loops[0].count = build.op("select", runs, loops[0].count, Const(loops[0].count.type, 0))
    return [*nest.fixed, *build.region.nodes]
