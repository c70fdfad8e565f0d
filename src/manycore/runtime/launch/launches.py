"""The commands that launch a kernel written in Python: as compiled code, or on a device that interprets."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from manycore import hal
from manycore.compiler.bindings import MISSING, Binding
from manycore.errors import KernelError
from manycore.lang.packed import Constant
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

    outline: bytes | None = None  # the same for launches of its plan that differ only in where their arrays are
    _is_flat = False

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
        if not self._is_flat:  # without its arrays, so that only `arrays` keeps memory alive
            self._values, self._is_flat = (*_leaves(self._values),), True

    def without_arrays(self) -> Self:
        """A frozen copy that keeps no memory alive, for `on`."""
        (model := self.on([])).freeze()
        return model

    def on(self, arrays: list[Any]) -> Self:
        """The same launch for other arrays of the same layouts."""
        launch = object.__new__(type(self))
        launch.__dict__ = self.__dict__ | {"arrays": arrays, "is_warm": self._is_flat, "outline": None}
        return launch

    def _with(self, arrays: Iterator[Any]) -> Any:
        if self._is_flat:
            return (*[next(arrays) if value is _ANY_ARRAY else value for value in self._values],)
        return operands.with_arrays(self._values, arrays)

    def run_if_routine(self, state: StreamState) -> bool:
        values = self._with(iter(self.arrays)) if self._is_flat else self._values
        return self._plan.submit_if_routine(state, values, self._grid)

    def run(self, state: StreamState) -> None:
        state.call(self._plan.submit, state, self._with(iter(self.arrays)), self._grid)

    def lower(self, workspace: Workspace, loaded: Loaded) -> hal.Command | None:
        plan = self._plan
        if plan not in loaded:
            loaded[plan] = plan if plan.live and plan.home is workspace else _Reloaded(workspace, plan, self._kernel)
        return hal.LaunchCommand(loaded[plan].kernel, *plan.encode(self._with(iter(self.arrays)), self._grid))


def _leaves(values: tuple[Any, ...]) -> Iterator[Any]:
    """What makes the same argument block, with no tuple and no particular array."""
    for value in values:
        if isinstance(value, View | np.ndarray):
            yield _ANY_ARRAY
        elif not isinstance(value, tuple):
            yield value
        elif not isinstance(value, Constant):
            yield from _leaves(value)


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
        self._values = self._with(itertools.repeat(_ANY_ARRAY))
        bindings = [*(each[0] for each in self._plan.constants), *(each[0] for each in self._plan.hidden)]
        self._globals = [place for binding in bindings for place in _places(binding)]

    def run_if_routine(self, state: StreamState) -> bool:
        return False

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
