"""The command that launches a program which a pass has derived from that of another launch."""

from __future__ import annotations

import copy
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from manycore import forks, hal, settings
from manycore._native import launch as native
from manycore.compiler import ir
from manycore.compiler.analysis.repeatability import adds_adjoints
from manycore.compiler.signature import Signature
from manycore.errors import DeviceError, KernelError
from manycore.runtime import discovery
from manycore.runtime.launch import commands, extents, operands, plans
from manycore.runtime.launch.commands import Loaded
from manycore.runtime.launch.launches import CompiledLaunch, InterpretedLaunch
from manycore.runtime.memory import host_copies
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.streams.state import StreamState

_T = TypeVar("_T")
Issuer = Callable[[list[Any], "StreamState"], None]

# Nothing in an entry refers to its key, so all that is derived from a kernel's program goes with that.
_caches: WeakKeyDictionary[ir.Program, dict[Hashable, Any]] = WeakKeyDictionary()


def _cache_of(program: ir.Program) -> dict[Hashable, Any]:
    return _caches.setdefault(program, {})


def cached(launch: CompiledLaunch, key: Hashable, make: Callable[[ir.Program], _T]) -> _T:
    """What `make` gives for the launch's program. It runs once for each program and key."""
    cache = _cache_of(program := compiled(launch).program)
    if key not in cache:
        with forks.held_off():
            cache.setdefault(key, make(program))
    return cast("_T", cache[key])


def compiled(launch: CompiledLaunch) -> CompiledLaunch:
    """The launch itself, or its form for the CPU if it is interpreted. That has the globals of the first call."""
    if not isinstance(launch, InterpretedLaunch):
        return launch
    if launch.for_cpu is None:
        kernel, values = launch._kernel, launch._with(iter(launch.arrays))
        parameters = kernel._parameters()
        signature = Signature(parameters.describe(values), len(launch.grid), launch._plan.signature.group)
        passed = parameters.passed(values)
        plan, hidden, _ = kernel._plan(parameters, _host_state(), signature, passed, launch.grid)
        launch.for_cpu = CompiledLaunch(kernel, plan, passed + hidden, (), launch.grid)
        launch.for_cpu.freeze()
    found = copy.copy(launch.for_cpu)
    found.arrays = launch.arrays
    return found


def _host_state() -> StreamState:
    return discovery.device("cpu")._default_state()


def running_state(state: StreamState) -> StreamState:
    """The stream on which a derived launch really runs."""
    return _host_state() if state.workspace.interprets else state


class _DerivedPlan(native.PlanBase):
    """A derived program's code on one workspace. Without a workspace, it serves only to lay out arguments."""

    def __init__(self, workspace: Workspace | None, launch: DerivedLaunch) -> None:
        program, kernel = launch.program, None
        if workspace:
            plans.check_shared_memory(program, workspace)
            with forks.held_off():
                kernel = plans.load(workspace, program, launch._kernel, self)
        arrays = program.buffers[: len(launch.arrays)]
        super().__init__(
            home=workspace or launch._plan.home,
            kernel=kernel,
            entry=kernel and kernel.entry,
            key=plans.NO_KEY,
            hidden_key=plans.NO_KEY,
            constants=(),
            hidden=(),
            lengths=(),
            written=launch.written,
            unaligned=bytes(buffer.unit != buffer.type.size for buffer in arrays),
            rank=program.rank,
            group=launch.group,
            words=program.words,
            cooperative=program.cooperative,
        )


class DerivedLaunch(CompiledLaunch):
    """Launches `program`, whose argument block is that of `launch` followed by `extra`. It compiles when it first runs.

    `suffix` goes after the kernel's name in a profile. `arrays` replace those of `launch`, and `grid` its grid and its
    group. On a device that interprets, it runs as code for the CPU.
    """

    def __init__(
        self,
        launch: CompiledLaunch,
        program: ir.Program,
        extra: Sequence[Any],
        suffix: str,
        arrays: Sequence[Any] | None = None,
        grid: extents.Extent | None = None,
    ) -> None:
        source = compiled(launch)
        own = source.arrays if arrays is None else arrays
        values = (*source._with(iter(own)), *extra)
        own = [*own, *(array for _, array in operands.arrays_in("", tuple(extra)))]
        super().__init__(source._kernel, source._plan, values, own, grid or source.grid)
        self.name, self._program, self._cache = f"{source.name} {suffix}".rstrip(), program, _cache_of(source.program)
        group = source.group if isinstance(source, DerivedLaunch) else source._plan.signature.group
        self.group: extents.Extent | None = None if grid else group
        if (written := self._cache.get(program)) is None:
            plans.check_count(self.name, values)
            written = self._cache[program] = bytes(map(program.written.__contains__, program.buffers[: len(own)]))
        self.written = written

    @property
    def program(self) -> ir.Program:
        return self._program

    def words(self) -> Sequence[int]:
        """The argument block. It compiles nothing."""
        plan = cached(self, "layout", lambda _: _DerivedPlan(None, self))
        return memoryview(plan.encode(self._with(iter(self.arrays)), self._grid)[0]).cast("q")

    def _loaded(self, workspace: Workspace) -> _DerivedPlan:
        # The CPU takes such a launch on one thread.
        is_strict = settings.deterministic and workspace.device.backend != "cpu" and math.prod(self.grid) > 1
        if is_strict and cached(self, "adds adjoints", adds_adjoints):
            raise DeviceError(
                f"kernel {self.name} adds up a gradient in no fixed order on {workspace.device}, which "
                "`mc.settings.deterministic` forbids. Turn that off for this gradient, or take it on the CPU"
            )
        key = self._program, workspace, self.group
        plan: _DerivedPlan | None = self._cache.get(key)
        if plan is None or not plan.live:
            workspace.admit()
            plan = self._cache[key] = _DerivedPlan(workspace, self)
        return plan

    def run_if_routine(self, state: StreamState) -> bool:
        workspace, values = state.workspace, self._with(iter(self.arrays))
        return not workspace.interprets and self._loaded(workspace).submit_if_routine(state, values, self._grid)

    def issuer(self, state: StreamState) -> Issuer:
        """A quick way to issue this launch on other arrays of the same layouts. It keeps no memory alive."""
        model, grid = self.without_arrays(), self._grid
        plan = self._cache.get((self._program, state.workspace, self.group))
        numbers = [value for value in model._values if not isinstance(value, np.ndarray)]
        arrays, others = itertools.count(), itertools.count(len(self.arrays))
        order = [next(arrays if isinstance(value, np.ndarray) else others) for value in model._values]
        pick = operator.itemgetter(*order) if len(order) > 1 else tuple

        def issue(arrays: list[Any], state: StreamState) -> None:
            quick = None if settings.deterministic else plan  # which `_loaded` may have to refuse
            if quick is None or not quick.submit_if_routine(state, pick(arrays + numbers), grid):
                commands.issue(model.on(arrays), state)

        return issue

    def run(self, state: StreamState) -> None:
        if not state.workspace.interprets:
            state.call(self._loaded(state.workspace).submit, state, self._with(iter(self.arrays)), self._grid)
            return
        host = _host_state()
        views = [array._on_host() if isinstance(array, View) else array for array in self.arrays]
        try:
            host.call(self._loaded(host.workspace).submit, host, self._with(iter(views)), self._grid)
        except KernelError as error:
            state.fail(error)
        finally:
            for array, view, is_written in zip(self.arrays, views, self.written, strict=True):
                if is_written and isinstance(array, View):
                    host_copies.touch(array, view)
            state.note(self.arrays, self.written)

    def lower(self, workspace: Workspace, loaded: Loaded) -> hal.Command | None:
        if workspace.interprets:
            return None
        plan = self._loaded(workspace)
        loaded[plan] = plan
        return hal.LaunchCommand(plan.kernel, *plan.encode(self._with(iter(self.arrays)), self._grid))
