"""Compiles the schedules that a tuner should time, one after another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import compress

from manycore.compiler import ir
from manycore.compiler.analysis.nests import Order
from manycore.compiler.passes.registry import Offers
from manycore.compiler.runner import most_promising
from manycore.compiler.schedules.orders import walk_prices
from manycore.compiler.schedules.ranking import next_to_time
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm.choosing.enumeration import legal_forms, legal_schedules
from manycore.compiler.targets.llvm.choosing.first import first_schedule
from manycore.compiler.targets.llvm.choosing.prices import Prices
from manycore.compiler.targets.llvm.kernel import LlvmModule, emit_as
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.planning import size_of
from manycore.compiler.targets.llvm.prepared import Common, Form, Prepared

_MAX_SIZE = 2000  # operations over all of a gang's parts, past which LLVM would take the tuner's whole time
_CLOSE = 1.08
_MAX_SETTINGS, _LEAST_PROMISE = 2, 0.6  # of one optional pass
_SHORTER_WALK = 0.8


class Search:
    """For the launches that have the `known` words. The `likely` ones are those of one such launch."""

    def __init__(
        self, program: ir.Program, machine: Machine, known: Mapping[int, int], likely: Mapping[int, int]
    ) -> None:
        common = Common(program, machine, known, likely)
        usual, self.first = first_schedule(common)
        self.kernels: dict[Schedule, Prepared] = {self.first: usual}
        self.prices = {self.first: Prices(usual)(self.first)}
        walks = walk_prices(usual.fast, Prices(usual).costs)
        for form in (form for form in legal_forms(common) if _is_worth_preparing(form, walks)):
            self._add(kernel := usual if form == usual.form else Prepared(common, form))
            for name, offers in kernel.runner.offers.items():
                best = sorted(offers, key=offers.__getitem__)[-_MAX_SETTINGS:]
                hopeful = (setting for setting in best if offers[setting] >= _LEAST_PROMISE)
                for setting in {0, *hopeful} - {kernel.runner.context.options[name]}:
                    self._add(Prepared(common, form, partial(_choose, name, setting)))

    def _add(self, kernel: Prepared) -> None:
        prices, size = Prices(kernel), size_of(kernel.fast, kernel.divergence)
        for schedule in legal_schedules(kernel):
            parts = schedule.columns * schedule.rows
            if schedule.width == 1 or parts == 1 or size * parts <= _MAX_SIZE:
                self.kernels[schedule], self.prices[schedule] = kernel, prices(schedule)

    def next_schedule(self, times: Mapping[Schedule, float]) -> Schedule | None:
        if not times:
            return self.first
        # LLVM's optimiser takes long, and seldom makes a winner of a gang that lost clearly without it.
        close = {replace(each, optimise=1) for each in times if times[each] <= _CLOSE * min(times.values())}
        is_worth = (each.width == 1 or not each.optimise or each in close or each in times for each in self.prices)
        return next_to_time(dict(compress(self.prices.items(), is_worth)), times)

    def emit(self, schedule: Schedule, has_general: bool) -> LlvmModule:
        return emit_as(self.kernels[schedule], schedule, has_general)


def _is_worth_preparing(form: Form, walks: Mapping[Order, float]) -> bool:
    """Each vector axis is. Another order of the axes only changes the walk, which must then be shorter."""
    plain = Form(form.lanes_run, form.axis * (form.lanes_run in ("items", "groups")))
    return form == plain or walks[form.axes] < _SHORTER_WALK * walks[plain.axes]


def _choose(flipped: str, setting: int, name: str, offers: Offers) -> int:
    return setting if name == flipped and setting in offers else most_promising(name, offers) * (name != flipped)
