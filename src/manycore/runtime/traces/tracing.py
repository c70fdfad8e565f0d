"""Traces an operator's call, so that later calls can issue the same commands with no Python.

The operator is run again on symbols, and does no work: its allocations, launches and calls become the steps of a
`Trace`. That serves every call whose arguments have the same types and meet its guards, whatever their lengths and
values. An operator can be traced if its steps depend on no element of an array, and all come through this module.
"""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from manycore import dtypes
from manycore._native import launch as native
from manycore.errors import OutOfMemoryError
from manycore.runtime import creation, discovery
from manycore.runtime.copies import transfer
from manycore.runtime.devices.device import Device
from manycore.runtime.logs import logger
from manycore.runtime.memory import imports, layout, tensors
from manycore.runtime.memory.imports import ArrayImporter
from manycore.runtime.memory.layout import Layout
from manycore.runtime.traces import buffers
from manycore.runtime.traces.buffers import ArgumentFacts, Buffer, Origin, SymbolicArray, SymbolicTensor
from manycore.runtime.traces.symbols import Formulas, Symbol, SymbolicInt, value_of

if TYPE_CHECKING:
    from manycore.runtime.launch.kernels import Kernel

# As in native/launch/traces.c, which describes their words.
CONSTANT, SLOT, INTEGER, TUPLE, VIEW = range(5)
COMPUTE, CHECK, CALL, LAUNCH, ALLOCATE, RETURN, LEAVE_TO_PYTHON, LAUNCH_IF_PLANNED = range(8)
_FACTS = 5  # the words about each array that follow those of the arguments
_PLAIN_OBJECTS = (type(None), str, np.dtype, type, Device)  # those that a key may hold, since they can't change

_current: ContextVar[TraceBuilder | None] = ContextVar("manycore.tracer", default=None)


class Untraceable(Exception):
    """The call being traced does something that a trace can't repeat."""


class Trace(NamedTuple):
    """An operator's call, as steps that native/launch/traces.c can repeat.

    Its slots hold a call's arguments, and then what each step gives. Recipes make the steps' arguments.
    """

    key: tuple[bytes, tuple[object, ...]]  # the types of the arguments, as for a launch
    names: tuple[str, ...] | None  # of the keyword arguments
    device: Device
    written: bytes  # for each array argument
    formulas: bytes
    code: bytes  # the steps
    constants: tuple[object, ...]
    memos: list[object]  # what each step keeps from its last run


class TraceBuilder:
    """Collects the steps of the call being traced, and encodes them."""

    def __init__(self, words: tuple[int, ...], arguments: int, device: Device) -> None:
        self.device = device  # where the native path will find that the call runs
        self.formulas = Formulas(len(words))
        self.written: set[int] = set()  # slots
        self.constants: list[object] = []
        self._words, self._arguments = words, arguments
        self._steps: list[tuple[int, Any, tuple[str, ...], tuple[Any, ...]]] = []

    def word(self, number: int) -> SymbolicInt:
        return SymbolicInt(self, self._words[number], number)

    def add(self, kind: int, function: Any, args: tuple[Any, ...], **keywords: Any) -> int:
        """Adds a step, and gives its slot."""
        self._steps.append((kind, function, tuple(keywords), (*args, *keywords.values())))
        return self._arguments + len(self._steps) - 1

    def compute(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Symbol:
        if any(isinstance(each, SymbolicArray) for each in args):
            raise Untraceable("a number comes from an array")
        return Symbol(self, function(*map(value_of, args)), self.add(COMPUTE, function, args))

    def check(self, symbol: Symbol) -> None:
        self.add(CHECK, None, (symbol, symbol.value))

    def allocate(self, shape: layout.Axes, dtype: np.dtype[Any], device: Device | None) -> SymbolicArray:
        slot = self.add(ALLOCATE, _allocate, (_Sizes(shape), dtype, device))
        address = (1024 + slot) << 50  # well aligned, and apart from every other array
        place = Layout(address, shape, layout.dense_strides(shape, dtype.itemsize))
        return SymbolicArray(Origin(self, slot, device, address, None), place, dtype, is_whole=True)

    def packed(self, array: SymbolicArray) -> SymbolicArray:
        copy = self.allocate(array.shape, array.dtype, array.origin.device)
        self.add(CALL, transfer.copy, (copy, array))
        return copy

    def download(self, array: SymbolicArray) -> SymbolicArray:
        """A result on the host. If it is all of an allocation on the CPU, that is made on the host to begin with."""
        origin = array.origin
        if origin.device is not discovery.host_device():
            raise Untraceable("a result is copied from the device")
        if origin.facts is None and buffers.is_dense(array):
            step = origin.slot - self._arguments
            shape, dtype, device = self._steps[step][3]
            if device is not None and array.size * array.itemsize == math.prod(shape) * dtype.itemsize:
                self._steps[step] = (ALLOCATE, _allocate, (), (shape, dtype, None))
                return SymbolicArray(origin._replace(device=None), array._layout, array.dtype, array.is_whole)
        copy = self.allocate(array.shape, array.dtype, None)
        self.add(CALL, transfer.copy, (copy, array))
        return copy

    def assemble(self, result: Any, is_complete: bool) -> tuple[bytes, bytes, int]:
        """The formulas, the code and the number of steps. Numbers come first, so no guard fails after work began."""
        early = [n for n, step in enumerate(self._steps) if step[0] in (COMPUTE, CHECK)]
        order = [*early, *(n for n in range(len(self._steps)) if n not in early and is_complete)]
        self._slots = {self._arguments + old: self._arguments + new for new, old in enumerate(order)}
        self._used: set[int] = set()
        code: list[int] = []
        last = (RETURN, None, (), (result,)) if is_complete else (LEAVE_TO_PYTHON, None, (), ())
        for kind, function, names, args in [*(self._steps[n] for n in order), last]:
            as_objects = kind not in (LAUNCH, LAUNCH_IF_PLANNED, ALLOCATE)
            recipes = [word for each in args for word in self._recipe(each, as_objects)]
            code += [kind, self._constant(function), self._constant(names), len(args), len(recipes), *recipes]
        registers = self.formulas.inputs + len(self.formulas.registers)
        if self._arguments + len(order) > native.MAX_LEAVES or registers > native.MAX_WORDS:
            raise Untraceable("it has too many steps")
        return self.formulas.packed(self._used), np.array(code, np.int64).tobytes(), len(order) + 1

    def _constant(self, value: object) -> int:
        self.constants.append(value)
        return len(self.constants) - 1

    def _register(self, number: Any) -> int:
        self._used.add(register := self.formulas.register_of(number))
        return register

    def _recipe(self, value: Any, as_objects: bool) -> list[int]:
        """Encodes how a step's argument is made.

        Without `as_objects`, an array is always given as a view, which costs least if no object has to be made.
        """
        if isinstance(value, SymbolicInt):
            return [INTEGER, self._register(value)]
        if isinstance(value, Symbol):
            return [SLOT, self._slots.get(value.slot, value.slot)]
        if isinstance(value, SymbolicArray):
            slot = self._slots.get(value.origin.slot, value.origin.slot)
            if value.is_whole and as_objects:
                return [SLOT, slot]
            numbers = (value._address - value.origin.address, *value.shape, *value.strides)
            return [VIEW, slot, self._constant(value.dtype), value.ndim, *map(self._register, numbers)]
        if isinstance(value, _Sizes):
            sizes = (word for size in value for word in (INTEGER, self._register(size)))
            return [TUPLE, self._constant(tuple), len(value), *sizes]
        if isinstance(value, tuple) and _is_symbolic(value):
            items = (word for item in value for word in self._recipe(item, as_objects))
            return [TUPLE, self._constant(type(value)), len(value), *items]
        if isinstance(value, (*buffers.BUFFERS, list, dict)):
            raise Untraceable(f"a step takes a {type(value).__name__} that no step made")
        return [CONSTANT, self._constant(value)]


class _Sizes(tuple[Any, ...]):
    """A shape, a grid or a group, all of whose sizes are given as registers."""


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_symbolic, value))
    return isinstance(value, (Symbol, *buffers.BUFFERS))


def _pinned(value: Any) -> Any:
    if isinstance(value, tuple) and _is_symbolic(value):
        return tuple.__new__(type(value), map(_pinned, value))
    return value.pin() if isinstance(value, Symbol) else value


def trace(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Trace | None:
    """A trace of a call that has just succeeded, or None if its arguments have no key.

    If the call can't be traced, the trace tells calls like it to go to Python, so that none tries again.
    """
    values = (*args, *keywords.values())
    described = native.describe_call(values)
    if described is None or not all(isinstance(each, _PLAIN_OBJECTS) for each in described[0][1]):
        return None
    key, words, starts = described
    arrays = {n: array for n, value in enumerate(values) if (array := _as_array(value)) is not None}
    if starts[-1] + _FACTS * len(arrays) != len(words):  # a tuple holds more arrays
        return None
    devices = filter(None, map(buffers.device_of, arrays.values()))
    device = next(devices, None) or discovery.device_for_host_arrays()
    tracer = TraceBuilder(words, len(values), device)
    token = _current.set(tracer)
    try:
        facts = itertools.count(starts[-1], _FACTS)
        symbols = [
            _array_symbol(tracer, n, arrays[n], starts[n], next(facts), buffers.is_tensor(value))
            if n in arrays
            else _number_symbol(tracer, n, value, range(*starts[n : n + 2]))
            for n, value in enumerate(values)
        ]
        result = function(*symbols[: len(args)], **dict(zip(keywords, symbols[len(args) :], strict=True)))
        formulas, code, steps = tracer.assemble(result, is_complete=True)
    except Exception as error:  # the plain call succeeded, so the operator has asked too much of a symbol
        logger().debug("calls like this one of %r are not traced: %r", function, error)
        try:
            formulas, code, steps = tracer.assemble(None, is_complete=False)
        except Untraceable:
            return None
    finally:
        _current.reset(token)
    written = bytes(n in tracer.written for n in arrays)
    return Trace(key, tuple(keywords) or None, device, written, formulas, code, (*tracer.constants,), [None] * steps)


def _as_array(value: Any) -> Buffer | None:
    return None if isinstance(value, (*_PLAIN_OBJECTS, tuple)) else ArrayImporter(None, only_looks=True).array(value)


def _number_symbol(tracer: TraceBuilder, slot: int, value: Any, words: range) -> Any:
    if type(value) is int:
        return tracer.word(words[0])
    if isinstance(value, float | complex | np.number):
        return Symbol(tracer, value, slot)
    for word in words:  # of a bool, or of the numbers in a tuple
        tracer.word(word).pin()
    return value


def _array_symbol(
    tracer: TraceBuilder, slot: int, array: Buffer, first: int, facts: int, is_tensor: bool
) -> SymbolicArray:
    low, high, writable, device, space = map(tracer.word, range(facts, facts + _FACTS))
    device.pin()
    address, *axes = map(tracer.word, range(first, first + 1 + 2 * array.ndim))
    unit = array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize  # of a launch's strides
    if any(number % unit for number in (address.value, *array.strides)):
        raise Untraceable("an array is not aligned")
    place: Any = address, tuple(axes[: array.ndim]), tuple(stride * unit for stride in axes[array.ndim :])
    origin = Origin(tracer, slot, buffers.device_of(array), 0, ArgumentFacts(low, high, writable, space))
    return (SymbolicTensor if is_tensor else SymbolicArray)(origin, Layout(*place), array.dtype, is_whole=True)


# The steps. Each is done at once, unless a call is being traced.


def is_tracing() -> bool:
    return _current.get() is not None


def forbid(why: str) -> None:
    """Comes before whatever a trace could not repeat."""
    if is_tracing():
        raise Untraceable(why)


def compute(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, for a pure function of numbers that gives a number of one type. It may raise."""
    tracer = _current.get()
    return function(*args) if tracer is None or not _is_symbolic(args) else tracer.compute(function, args)


def call(function: Callable[..., Any], *args: Any) -> None:
    """Calls a function that works on arrays, such as a copy or a vendor's library."""
    if (tracer := _current.get()) is None:
        function(*args)
    else:
        tracer.add(CALL, function, args)


def result_of(function: Callable[..., Any], *args: Any) -> Any:
    """Like `call`, for a function whose result is only ever passed on whole to other steps."""
    tracer = _current.get()
    return function(*args) if tracer is None else Symbol(tracer, None, tracer.add(CALL, function, args))


def allocate(shape: layout.Axes, dtype: np.dtype[Any], device: Device | None) -> Buffer:
    """A C-ordered array on a device, or on the host."""
    return (_allocate if (tracer := _current.get()) is None else tracer.allocate)(shape, dtype, device)


def _allocate(shape: layout.Axes, dtype: np.dtype[Any], device: Device | None) -> Buffer:
    if device is not None:
        return creation.empty(shape, dtype, device=device)
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise OutOfMemoryError(f"the host has no room for an operator's result: {error}") from None


def launch(
    kernel: Kernel, args: tuple[Any, ...], grid: Any, group: Any, device: Device, is_users: bool = False
) -> None:
    """Launches a kernel. There is one of `args` for each of the kernel's parameters.

    A kernel that `is_users` has globals that may change, and with them the steps. So its trace holds only while the
    kernel has a plan for them, and only allocations may come before it.
    """
    if (tracer := _current.get()) is None:
        kernel(*args, grid=grid, group=group, device=device)
        return
    if device is not tracer.device or (is_users and device._current_state().workspace.interprets):
        raise Untraceable("the native path can't make the launch")
    pairs = zip(args, kernel._parameters().is_constant, strict=True)
    grid, group = (
        each if each is None else _Sizes(each if isinstance(each, tuple) else [each]) for each in (grid, group)
    )
    values = tuple(_pinned(value) if is_constant else value for value, is_constant in pairs)
    tracer.add(LAUNCH_IF_PLANNED if is_users else LAUNCH, kernel, values, grid=grid, group=group, device=device)


def on_cpu(array: Buffer) -> Buffer:
    """A host array's memory as an array of the CPU device. A trace's steps still get it as a host array."""
    if not is_tracing():
        return imports.on_cpu(array)
    return SymbolicArray(array.origin._replace(device=discovery.host_device()), array._layout, array.dtype)


def download(array: Buffer) -> Buffer:
    """A call's result, which nothing else will use, as a host array."""
    return array.numpy() if (tracer := _current.get()) is None else tracer.download(array)


def scalar_of(array: Buffer) -> Any:
    """The element of a host array with no axes."""
    if (tracer := _current.get()) is None:
        return array[()]
    return Symbol(tracer, array.dtype.type(0), tracer.add(CALL, operator.getitem, (array, ())))


def tensor_of(array: Buffer) -> Any:
    """A result as PyTorch's tensor over the same memory."""
    if (tracer := _current.get()) is None:
        return tensors.over(array)
    is_numpys = buffers.device_of(array) is None and not dtypes.is_bfloat16(array.dtype)
    convert = sys.modules["torch"].from_numpy if is_numpys else tensors.over  # the first runs no Python
    return Symbol(tracer, None, tracer.add(CALL, convert, (array,)))
