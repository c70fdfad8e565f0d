"""The commands that launch a kernel written in Python: as compiled code, or on a device that interprets."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore import hal
from manycore.compiler.bindings import MISSING, Binding
from manycore.errors import KernelError
from manycore.runtime import callers
from manycore.runtime.launch import extents, operands
from manycore.runtime.launch.commands import Command, Loaded
from manycore.runtime.launch.plans import Plan, load
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.compiler import ir
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.launch.kernels import Kernel
    from manycore.runtime.streams.state import StreamState

_ANY_ARRAY = np.empty(0)


class CompiledLaunch(Command):
    """A launch of compiled code.

    `values` are those of the argument block. `arrays`, which may be staged copies, replace their arrays.
    """

    def __init__(
        self, kernel: Kernel, plan: Plan, values: tuple[Any, ...], arrays: Sequence[Any], grid: extents.Extent
    ) -> None:
        super().__init__(kernel._category, kernel.__name__, arrays, plan.written)
        self._kernel, self._plan, self._values, self._grid = kernel, plan, values, grid

    @property
    def program(self) -> ir.Program:
        return self._plan.program

    @property
    def grid(self) -> extents.Extent:
        return self._grid

    def freeze(self) -> None:
        self._values = self._with(itertools.repeat(_ANY_ARRAY))  # so that only `arrays` keeps memory alive

    def _with(self, arrays: Iterator[Any]) -> Any:
        return operands.with_arrays(self._values, arrays)

    def run(self, state: StreamState) -> None:
        state.call(self._plan.submit, state, self._with(iter(self.arrays)), self._grid)

    def lower(self, workspace: Workspace, loaded: Loaded) -> hal.Command | None:
        plan = self._plan
        if plan not in loaded:
            loaded[plan] = plan if plan.live and plan.home is workspace else _Reloaded(workspace, plan, self._kernel)
        return hal.LaunchCommand(loaded[plan].kernel, *plan.encode(self._with(iter(self.arrays)), self._grid))


class _Reloaded:
    """A plan's code for another context, or after `release_programs`."""

    def __init__(self, workspace: Workspace, plan: Plan, origin: Kernel) -> None:
        self.live = True
        self.kernel = load(workspace, plan.program, origin, self)


class InterpretedLaunch(CompiledLaunch):
    """A launch on a device that interprets. `values` has one for each parameter."""

    _globals: Sequence[tuple[Any, str, Any]] = ()
    for_cpu: CompiledLaunch | None = None  # without its arrays, once a derivative has needed it

    def freeze(self) -> None:
        super().freeze()
        bindings = [*(each[0] for each in self._plan.constants), *(each[0] for each in self._plan.hidden)]
        self._globals = [place for binding in bindings for place in _places(binding)]

    def _with(self, arrays: Iterator[Any]) -> Any:
        pairs = zip(self._values, self._kernel._parameters().is_constant, strict=True)
        return tuple(value if is_constant else operands.with_arrays(value, arrays) for value, is_constant in pairs)

    def run(self, state: StreamState) -> None:
        views = (array._on_host() if isinstance(array, View) else array for array in self.arrays)
        kernel, program, arguments = self._kernel, self._plan.program, self._with(views)
        group = program.group[3 - len(self._grid) :]
        call = hal.Call(kernel.function, kernel.options, arguments, self._grid, group, program, str(state.device))
        try:
            # The interpreter reads the function's own globals, so those of the capture are put back for the time.
            with ExitStack() as undo:
                for holder, name, value in self._globals:
                    if (now := Binding(holder, name).read()) is not value:
                        undo.callback(_assign, holder, name, now)
                        _assign(holder, name, value)
                callers.aside(state.queue.interpret, call)
        except KernelError as error:
            state.fail(error)
        finally:
            state.note(self.arrays, self.written)

    def lower(self, workspace: Workspace, loaded: Loaded) -> None:
        return None


def _places(binding: Binding) -> Iterator[tuple[Any, str, Any]]:
    """The holder, the name and the value of each step of a binding's path that can be assigned to."""
    holder = binding._start
    for step in binding.path:
        if isinstance(step, int) and isinstance(holder, FunctionType) and holder.__closure__:
            holder, step = holder.__closure__[step], "cell_contents"
        value = Binding(holder, step).read()
        if isinstance(step, str) and not isinstance(getattr(type(holder), step, None), property):
            yield holder, step, value
        holder = value


def _assign(holder: Any, name: str, value: Any) -> None:
    with suppress(AttributeError, KeyError, TypeError):  # what can't be assigned to can't have changed
        if value is MISSING:
            (operator.delitem if isinstance(holder, dict) else delattr)(holder, name)
        else:
            (operator.setitem if isinstance(holder, dict) else setattr)(holder, name, value)
