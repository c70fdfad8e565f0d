"""Runs a list of commands as the driver's graphs.

Graphs are built node by node. Capturing a stream would be shorter, but any thread that waited for the device meanwhile
would fail. Their launches report to the stream's ring of pages as others do, so no fault is lost or out of order.
A page's address is among the fixed parameters, so commands that can fault have a graph for each page that they meet.
"""

from __future__ import annotations

import functools
import logging
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from manycore import hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike.context import CudalikeContext
from manycore.backends.common.cudalike.nodes import SERIAL_BYTES, Fixed, FixedCopy, Reporting, fix
from manycore.compiler.targets.gpu.reports import FAULT_SLOTS
from manycore.errors import Error

_FEWEST = 4  # commands in a graph: fewer are as quick one by one
_UNROLLED = 64  # a short list that is repeated makes a graph of about so many commands
_LONGEST_LIST = 2**14  # beyond it, graphs would take too much of the driver's memory
_BETWEEN_CHECKS = 1024

_Step = tuple[Callable[[], None], int]  # and its number of commands


class _Stretch:
    """Neighbouring commands that make one graph."""

    def __init__(self, context: CudalikeContext, stream: int, launcher: object, commands: Sequence[Fixed]) -> None:
        self._context, self._stream, self._launcher, self._commands = context, stream, launcher, commands
        self._slots = sum(command.faults for command in commands)
        self._graphs: dict[tuple[int, int, int] | None, int] = {}
        self.destroy = weakref.finalize(self, _destroy, context, self._graphs)
        self.destroy.atexit = False

    def run(self) -> None:
        self._context.fork_guard.check()
        if self._slots:
            native.with_slots(self._launcher, self._slots, self._launch)
        else:
            self._launch(None)

    def _launch(self, place: tuple[int, int, int] | None) -> None:
        if place not in self._graphs:
            try:
                self._graphs[place] = self._build(place and Reporting(*place))
            except Error as error:
                raise _BuildError from error
        self._context.launch_graph(self._graphs[place], self._stream)

    def _build(self, reporting: Reporting | None) -> int:
        context = self._context
        with context.current():
            graph = context.create_graph()
            try:
                last = reporting and context.add_clear(graph, reporting.counters, SERIAL_BYTES)
                for command in self._commands:
                    if isinstance(command, FixedCopy):
                        last = context.add_copy(graph, last, command.target, command.source, command.size)
                        continue
                    for node in command.nodes(reporting):
                        last = context.add_launch(graph, last, node)
                    if reporting and command.faults:
                        reporting = reporting._replace(serial=reporting.serial + 1)
                return context.instantiate(graph)
            finally:
                context.destroy_graph(graph)


class _BuildError(Exception):
    """The driver made no graph, and nothing was queued."""


def _destroy(context: CudalikeContext, graphs: dict[Any, int]) -> None:
    while graphs:
        context.destroy_executable(graphs.popitem()[1])


class GraphedList:
    """What a queue keeps of a list of commands. `run_plainly` queues one command without a graph."""

    def __init__(
        self,
        context: CudalikeContext,
        stream: int,
        launcher: object,
        commands: Sequence[hal.Command],
        run_plainly: Callable[[hal.Command], Any],
    ) -> None:
        self._new_stretch = functools.partial(_Stretch, context, stream, launcher)
        self._context, self._commands, self._run_plainly = context, commands, run_plainly
        self._steps: dict[int, list[_Step]] = {}  # by the number of passes that they make
        self._stretches: list[_Stretch] = []
        self._passes = 0
        self._is_refused = not 0 < len(commands) <= _LONGEST_LIST

    def takes(self, times: int) -> bool:
        """Whether graphs pay for these passes. A list that runs only once needs none."""
        self._passes += times
        return not self._is_refused and self._passes > 1 and times * len(self._commands) >= _FEWEST

    def run(self, times: int, check: Callable[[], None]) -> None:
        share, unchecked = max(_UNROLLED // len(self._commands), 1), 0
        for passes, count in ((share, times // share), (1, times % share)):
            if count and passes not in self._steps:
                self._steps[passes] = [*self._cut(passes)]
            for _ in range(count):
                for step, length in self._steps[passes]:
                    if unchecked >= _BETWEEN_CHECKS:
                        check()
                        unchecked = 0
                    step()
                    unchecked += length

    def uses(self, kernel: hal.Kernel) -> bool:
        return any(getattr(command, "kernel", None) is kernel for command in self._commands)

    def forget(self) -> None:
        """Destroys the graphs."""
        self._steps = {}
        while self._stretches:
            self._stretches.pop().destroy()

    def _cut(self, passes: int) -> Iterator[_Step]:
        """Makes the longest stretches that fit a page. What no graph can hold runs between them."""
        run: list[tuple[hal.Command, Fixed]] = []
        slots = 0
        for command, fixed in [(each, fix(self._context, each)) for each in self._commands] * passes:
            if fixed is None or slots + fixed.faults > FAULT_SLOTS or len(run) == _BETWEEN_CHECKS:
                yield from self._steps_of(run)
                run, slots = [], 0
            if fixed is None:
                yield self._run_plainly(command), 1
            else:
                run.append((command, fixed))
                slots += fixed.faults
        yield from self._steps_of(run)

    def _steps_of(self, run: list[tuple[hal.Command, Fixed]]) -> list[_Step]:
        plain = [self._run_plainly(command) for command, _ in run]
        if len(run) < _FEWEST:
            return [(step, 1) for step in plain]
        self._stretches.append(stretch := self._new_stretch([fixed for _, fixed in run]))
        return [(functools.partial(self._run_stretch, weakref.proxy(self), stretch, plain), len(run))]

    @staticmethod
    def _run_stretch(owner: GraphedList, stretch: _Stretch, plain: list[Callable[[], None]]) -> None:
        if not owner._is_refused:
            try:
                return stretch.run()
            except _BuildError as error:
                owner._is_refused = True
                logging.getLogger("manycore").warning("a graph's commands are queued one by one: %s", error.__cause__)
        for step in plain:
            step()
