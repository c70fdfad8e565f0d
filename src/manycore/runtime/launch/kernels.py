"""`Kernel`, and every launch that the native path doesn't know: the first, the staged, the timed and the wrong."""

from __future__ import annotations

import functools
import math
import operator
import os
import weakref
from collections import OrderedDict
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from manycore import forks
from manycore._native import launch as native
from manycore.compiler import origins
from manycore.compiler.bindings import NeedsAttributes, weakly
from manycore.compiler.signature import Options, Signature
from manycore.errors import CompileError, LaunchError
from manycore.lang.annotations import unquote
from manycore.lang.jitted import unwrapped
from manycore.runtime.dynamo import untraced
from manycore.runtime.launch import commands, extents, operands
from manycore.runtime.launch.launches import CompiledLaunch, InterpretedLaunch
from manycore.runtime.launch.parameters import Parameters
from manycore.runtime.launch.plans import Plan, bare, changing_numbers, check_count
from manycore.runtime.locks import new_lock
from manycore.runtime.memory.imports import ArrayImporter
from manycore.runtime.streams.state import StreamState
from manycore.runtime.streams.stream import state_of

if TYPE_CHECKING:
    from manycore.pickling.class_copies import ClassCopies
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.launch.inspection import Inspection

_T = TypeVar("_T")

MAX_SIGNATURES = 256  # that a kernel keeps loaded; the disk cache has the others
MAX_VARIANTS = 16  # of one signature, for different constants
MAX_WARM = 32  # plans that the native path looks through
_PACKINGS = range(native.MAX_LEAVES)  # each but the last adds an attribute to those that a launch passes


class Kernel(native.KernelBase):
    """A Python function that runs once for each work-item: `kernel(*args, grid, group=None, device=None, stream=None)`.

    `grid` counts work-items. The launch runs on `stream`'s device, else on `device`, else where its device arrays
    are, else on the device that was chosen, else on the CPU. With a host array it is complete on return.
    """

    __module__ = "manycore"
    __name__: str
    _class_copies: ClassCopies | None = None  # if it came in a pickle

    def __init__(self, function: Callable[..., object], options: Options, category: str = "kernel") -> None:
        if not isinstance(function, FunctionType):
            raise CompileError(f"@mc.kernel takes a function that was made with `def`, not {function!r}")
        if not os.path.isabs(function.__code__.co_filename):
            origins.note_working_folder()
        unquote(function)
        super().__init__(function)
        functools.update_wrapper(self, function, updated=())
        self.options = options
        self._is_method = function.__code__.co_varnames[: function.__code__.co_argcount][:1] in (("self",), ("cls",))
        self._lock = new_lock()
        self._category = category  # in profiles
        self._known_parameters: Parameters | None = None
        self._plans: OrderedDict[tuple[Workspace, Signature], _Variants] = OrderedDict()  # the most recently used last

    def _parameters(self) -> Parameters:
        known = self._known_parameters
        if known is None or known.code is not self.function.__code__:
            self._warm = None
            known = self._known_parameters = Parameters(self.function)
        return known

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """A kernel whose first parameter is `self` or `cls` is bound as a method is."""
        return MethodType(self, instance) if self._is_method and instance is not None else self

    def _packed(
        self,
        given: tuple[Any, ...],
        new_importer: Callable[[], ArrayImporter],
        use: Callable[[tuple[Any, ...], ArrayImporter], _T],
    ) -> _T:
        """Calls `use` on the plain arguments, and again whenever it turns out to need more of their attributes."""
        for _ in _PACKINGS:
            importer, own = new_importer(), self._class_copies.own if self._class_copies else None
            values = self._parameters().plain(given, importer, own)
            try:
                return use(values, importer)
            except NeedsAttributes:
                if all(map(operator.is_, values, given)):  # the objects are with the call that packed them
                    raise
        raise LaunchError(f"an attribute that kernel {self.__name__} reads has another class each time that it is read")

    def _with_types(self, given: tuple[Any, ...], translating: Callable[[tuple[Any, ...]], _T]) -> _T:
        """Calls something that translates the kernel but launches nothing, on the arguments as a launch has them."""
        return self._packed(given, lambda: ArrayImporter(None, only_looks=True), lambda values, _: translating(values))

    @untraced
    def _launch(
        self,
        /,
        *args: Any,
        grid: Any = None,
        group: Any = None,
        device: Any = None,
        stream: Any = None,
        **keywords: Any,
    ) -> None:
        parameters = self._parameters()
        given = parameters.bind(args, keywords)
        items, shape = extents.read(grid, group)
        named = None if stream is None else state_of(stream)

        def launch(values: tuple[Any, ...], importer: ArrayImporter) -> None:
            with importer:
                if (all(map(operator.is_, values, given)) and _is_plain(grid, group)) or not parameters.all_positional:
                    self._run(parameters, values, items, shape, device, named)
                else:  # the native path may know it now
                    self(*values, grid=items, group=shape, device=device, stream=stream)

        self._packed(given, lambda: ArrayImporter(named), launch)

    def _run(
        self,
        parameters: Parameters,
        values: tuple[Any, ...],
        grid: extents.Extent,
        group: extents.Extent | None,
        device: Any,
        named: StreamState | None,
    ) -> None:
        signature = Signature(parameters.describe(values), len(grid), group)
        arrays = parameters.arrays(values)
        state = operands.choose_state(arrays, device, named)
        operands.check_devices(self.__name__, arrays, state)
        passed = parameters.passed(values)
        plan, hidden, hidden_arrays = self._plan(parameters, state, signature, passed, grid)
        if (by_globals := operands.choose_state(arrays + hidden_arrays, device, named)) is not state:
            state = by_globals
            plan, hidden, hidden_arrays = self._plan(parameters, state, signature, passed, grid)
        arrays += hidden_arrays
        operands.check_devices(self.__name__, hidden_arrays, state)
        if plan.updates:
            operands.check_scalars(self.__name__, arrays, [buffer.is_updated for buffer in plan.program.buffers])
        operands.check_writable(self.__name__, arrays, plan.written)
        plan.check_group(grid)
        passed += hidden
        check_count(self.__name__, passed)
        found = [array for _, array in arrays]
        if state.workspace.interprets:
            launch: CompiledLaunch = InterpretedLaunch(self, plan, values, found, grid)
        else:
            self._keep_warm(parameters, plan, values, hidden)
            launch = CompiledLaunch(self, plan, passed, found, grid)
        if math.prod(grid):
            commands.issue(launch, state, explicit=named is not None)

    def _issue(
        self,
        plan: Plan,
        state: StreamState,
        values: tuple[Any, ...],
        arrays: list[Any],
        grid: extents.Extent,
        outline: Any,
    ) -> None:
        """A launch that the native path knows, and has checked, while this thread's commands go to a recorder."""
        if 0 not in grid:
            launch = CompiledLaunch(self, plan, values, arrays, grid)
            launch.is_warm, launch.outline = True, outline
            commands.issue(launch, state)

    def _plan(
        self,
        parameters: Parameters,
        state: StreamState,
        signature: Signature,
        passed: tuple[Any, ...],
        grid: extents.Extent,
    ) -> tuple[Plan, tuple[Any, ...], list[operands.Operand]]:
        """The plan for the constants as they are now, with its hidden arguments and the arrays among them."""
        state.workspace.admit()
        if signature.group is not None:
            extents.check_group_fits(signature.group, state.device)
        key = (state.workspace, bare(signature))
        with self._lock:
            # Plans are never taken out and put back, since Ctrl-C between the two would lose them.
            variants = self._plans.setdefault(key, _Variants())
            variants[:] = [plan for plan in variants if plan.live]
            self._plans.move_to_end(key)
            plan, hidden = _first_that_holds(variants, passed, grid)
            if plan is None:
                with forks.held_off():
                    plan, hidden = self._compile(parameters, state.workspace, signature, variants, passed, grid)
                variants[:] = [plan, *variants[: MAX_VARIANTS - 1]]
                for unused in [other for other, plans in self._plans.items() if not plans and other != key]:
                    del self._plans[unused]
            if len(self._plans) > MAX_SIGNATURES:
                del self._plans[next(iter(self._plans))]
        if hidden is None:
            raise LaunchError(f"a global of kernel {self.__name__} changed its type while the kernel was compiled")
        names = [binding.name for binding, _ in plan.hidden]
        return plan, hidden, [array for pair in zip(names, hidden, strict=True) for array in operands.arrays_in(*pair)]

    def _compile(
        self,
        parameters: Parameters,
        workspace: Workspace,
        signature: Signature,
        variants: _Variants,
        passed: tuple[Any, ...],
        grid: extents.Extent,
    ) -> tuple[Plan, tuple[Any, ...] | None]:
        """Makes a plan, and reads its hidden arguments while the translation keeps their holders alive."""
        from manycore.compiler import frontend

        dynamic, features = changing_numbers(variants), workspace.device.features
        translate = functools.partial(
            frontend.translate, self.function, signature, self.options, dynamic, features=features
        )
        on_loss = functools.partial(_drop_ended, weakref.ref(self), weakref.ref(variants))
        translation = translate()
        if translation.ranges and not workspace.interprets:
            draft = Plan(self, parameters, workspace, signature, translation, on_loss, loads=False)
            if (hidden := _hidden_values(draft)) is None:
                draft.live = False
                return draft, None
            if not draft.admits(passed + hidden, grid):
                translation = translate(words=draft.words_of(passed + hidden, grid))
        plan = Plan(self, parameters, workspace, signature, translation, on_loss)
        return plan, _hidden_values(plan)

    def _keep_warm(self, parameters: Parameters, plan: Plan, values: tuple[Any, ...], hidden: tuple[Any, ...]) -> None:
        key, hidden_key = native.key_of(values, parameters.is_constant), native.key_of(hidden, bytes(len(hidden)))
        if key is None or hidden_key is None or parameters.is_variadic:
            return
        plan.key, plan.hidden_key = weakly(key), weakly(hidden_key)
        reads = parameters.reads if any(parameters.reads) else None
        others = [other for other in (self._warm or [()])[0] if other is not plan and other.live]
        self._warm = ((plan, *others[: MAX_WARM - 1]), parameters.names, parameters.is_constant, reads)

    @untraced
    def inspect(
        self, /, *args: Any, grid: Any = None, group: Any = None, target: str = "cpu", **keywords: Any
    ) -> Inspection:
        """What this launch compiles to for a target such as "cpu:aarch64" or "cuda:sm_90". It needs no device."""
        from manycore.runtime.launch.inspection import inspect

        parameters = self._parameters()
        given = parameters.bind(args, keywords)
        items, shape = extents.read(grid, group)

        def inspected(values: tuple[Any, ...]) -> Inspection:
            signature = Signature(parameters.describe(values), len(items), shape)
            with self._lock:
                plans = [plan for (_, own), variants in self._plans.items() if own == signature for plan in variants]
            tuned = tuple(text for plan in plans if plan.kernel and target == "cpu" for text in plan.kernel.tuned)
            return inspect(self.function, signature, self.options, target, tuned)

        return self._with_types(given, inspected)

    def __copy__(self) -> Kernel:
        return self  # like a function

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def __repr__(self) -> str:
        return f"<Kernel {self.function.__qualname__}>"


class _Variants(list[Plan]):
    """The plans of one signature, the most recently used first. Unlike a plain list, it takes weak references."""


def _drop_ended(kernel: weakref.ref[Kernel], variants: weakref.ref[_Variants]) -> None:
    """Drops dead plans. It can interrupt a launch, so it takes no lock, and leaves the table of signatures alone."""
    if (plans := variants()) is not None:
        plans[:] = [plan for plan in plans if plan.live]
    if (owner := kernel()) is not None and (warm := owner._warm) is not None:
        owner._warm = (tuple(plan for plan in warm[0] if plan.live), *warm[1:])


def _is_plain(grid: object, group: object) -> bool:
    sizes = [size for extent in (grid, group) for size in (extent if isinstance(extent, tuple) else [extent])]
    return all(type(size) is int or size is None for size in sizes)


def _hidden_values(plan: Plan) -> tuple[Any, ...] | None:
    values = plan.hidden_values()
    return values and tuple(operands.plain(value, ArrayImporter(None)) for value in values)


def _first_that_holds(
    variants: list[Plan], passed: tuple[Any, ...], grid: extents.Extent
) -> tuple[Plan | None, tuple[Any, ...] | None]:
    for plan in tuple(variants):
        if not plan.changed() and (hidden := _hidden_values(plan)) is not None and plan.admits(passed + hidden, grid):
            variants[:] = [plan, *(other for other in variants if other is not plan)]
            return plan, hidden
    return None, None


@overload
def kernel(
    function: Callable[..., object], /, *, fastmath: bool = ..., checked: bool = ..., float32: bool = ...
) -> Kernel: ...
@overload
def kernel(
    *, fastmath: bool = ..., checked: bool = ..., float32: bool = ...
) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(
    function: Any = None, /, *, fastmath: bool = False, checked: bool = True, float32: bool = False
) -> Kernel | Callable[[Callable[..., object]], Kernel]:
    """Makes a function a `Kernel`. Nothing is compiled until it is launched.

    `fastmath` allows fusing, reordering and coarser functions. `checked=False` drops the checks of indices.
    `float32` makes float32 of Python floats, and of every float64 that promotion alone would give.
    """
    for name, value in (("fastmath", fastmath), ("checked", checked), ("float32", float32)):
        if not isinstance(value, bool | np.bool_):
            raise CompileError(f"the option `{name}` of @mc.kernel must be True or False, not {value!r}")
    options = Options(bool(fastmath), bool(checked), bool(float32))

    def decorate(function: Callable[..., object]) -> Kernel:
        function = unwrapped(function)
        return Kernel(function.function if isinstance(function, Kernel) else function, options)

    return decorate if function is None else decorate(function)
