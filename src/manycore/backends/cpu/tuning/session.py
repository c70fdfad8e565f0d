"""One search for the fastest code, for the launches that keep certain words the same."""

from __future__ import annotations

import weakref

from manycore.backends.cpu.executable import Executable
from manycore.backends.cpu.tuning import helper
from manycore.backends.cpu.tuning.duel import Duel
from manycore.backends.cpu.tuning.messages import Request

# In seconds that the kernel has run.
START, LAST_NEW_SCHEDULE, LAST_ORDER, END = 0.35, 2.4, 2.7, 2.9
_MARGIN = 0.98  # a challenger must be so much faster, or noise would decide


class Session:
    def __init__(self, base: Executable, request: Request, spent: float) -> None:
        self.base, self.request, self.spent = weakref.ref(base), request, spent  # the seconds that tuning has cost
        self.champion = Executable(base.binary, request.known, base)
        self.schedule, self.time = "", 1.0  # the champion's. Times are in terms of the first compile's
        self.order: helper.Order | None = None
        self.duel: Duel | None = None
        self.next_cost = 0.0  # of a candidate, by the last one's
        self.is_exhausted = self.has_asked_whole = self.is_over = False
        helper.clients.add(self)

    def advance(self, run: float) -> None:
        """Takes whatever step is due, after the kernel has run for so many seconds."""
        if self.duel and self.duel.is_over:
            self._judge(self.duel)
        if run >= END:
            self.end()
        elif not self.duel:
            if not self.order and self.spent + self.next_cost <= run:
                self._place_order(run)
            if self.order:
                self._attend(self.order)

    def end(self) -> None:
        self.is_over, self.duel = True, None
        helper.leave(self, self.order)

    def _place_order(self, run: float) -> None:
        if not self.is_exhausted and run + self.next_cost < LAST_NEW_SCHEDULE:
            self.order = helper.Order(self.request)
        elif self.schedule and not self.has_asked_whole and run < LAST_ORDER:
            self.order, self.has_asked_whole = helper.Order(self.request._replace(whole=self.schedule)), True
        else:
            self.end()

    def _attend(self, order: helper.Order) -> None:
        helper.attend(order)
        if answer := order.answer:
            self.spent += answer.seconds
            self.next_cost = answer.seconds if self.request.times else 0  # the first also pays for the start
            if answer.binary:
                self.duel = Duel(self.champion, Executable(answer.binary, self.request.known, self.base()))
            else:
                self.order, self.is_exhausted = None, True

    def _judge(self, duel: Duel) -> None:
        assert self.order and self.order.answer
        schedule, time = self.order.answer.schedule, self.time * duel.ratio
        self.order, self.duel, self.spent = None, None, self.spent + duel.lost
        self.request.times.setdefault(schedule, time)
        if duel.ratio < _MARGIN:
            self.champion, self.schedule, self.time = duel.challenger, schedule, time
