"""What a kernel takes from outside itself: its arguments, and the globals and closure values that it reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from manycore import dtypes, lang
from manycore.compiler import ir, signature
from manycore.compiler.bindings import MISSING, Binding
from manycore.compiler.frontend.core.tracer import Tracer
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite, unpacked
from manycore.compiler.frontend.types.symbolic import (
    UNCHANGING,
    ArrayView,
    Changing,
    Number,
    Range,
    Records,
    Slice,
    Static,
    Symbolic,
    Tuple,
    i64,
    is_python_number,
)
from manycore.compiler.ir.constants import made_by
from manycore.compiler.signature import ArgumentType, ArrayType, ConstantType, ScalarType, TupleType
from manycore.errors import Error
from manycore.lang.packed import Packed, Ticks, item_names, ticks
from manycore.lang.records import Fields
from manycore.lang.subclasses import Instance, objection

_HEAP_TYPE = 1 << 9  # the flag of classes whose instances can be given another `__class__`
_ARRAY_PROTOCOLS = ("_address", "__dlpack__", "__array_interface__", "__cuda_array_interface__")


class Width(int):
    """The length that a window has unless the end of its axis cuts it short. See `windows`."""


class Captures:
    def __init__(self, dynamic: Collection[Binding] = (), features: Collection[str] | None = None) -> None:
        self.dynamic = dynamic
        self.features = features
        self.prologue = ir.Region()  # reads the argument block, before all else
        self.words = signature.HEADER_WORDS
        self.buffers: dict[ir.Buffer, int] = {}  # every one so far, with its number
        self.constants: dict[Binding, object] = {}
        self.hidden: dict[Binding, tuple[ArgumentType, Symbolic]] = {}
        self.changing: list[Binding] = []  # those of `dynamic` that were read
        self.changing_parts: dict[ir.Value, Changing] = {}
        self.folds: dict[Hashable, Any] = {}  # see `changing`
        self.singles: dict[ir.Value, ir.Value] = {}  # int arguments as float32
        self.axes: dict[ir.Value, tuple[str, ArrayView]] = {}  # for each length of an argument, its array
        self.fetched: dict[Hashable, Symbolic] = {}  # the attributes that the arguments were packed without
        self.trusts_widths = True
        self._assumed: dict[ir.Value, list[Callable[[], int | None]]] = {}  # see `shapes`
        self._lifted: dict[tuple[Binding, bool], Symbolic | None] = {}
        self._loaded: dict[tuple[int, ir.Type], ir.Value] = {}

    def has(self, feature: str) -> bool:
        return self.features is None or feature in self.features

    def word(self, index: int, type: ir.Type) -> ir.Value:
        if (index, type) not in self._loaded:
            self._loaded[index, type] = ir.Builder(self.prologue).op("argument", type=type, attribute=index)
        return self._loaded[index, type]

    def extent(self, index: int) -> ir.Value:
        """A word that holds the length of an axis of the grid."""
        value = self.word(index, ir.I64)
        value.limit = signature.MAX_EXTENT
        return value

    def assume(self, length: ir.Value, find: Callable[[], int | None]) -> None:
        if not isinstance(length, ir.Const):
            self._assumed.setdefault(length, []).append(find)

    def assume_annotated(self, symbolic: Symbolic, annotation: Callable[[], object]) -> None:
        """Assumes that an array has the lengths in its annotation, which is evaluated only if they are needed."""

        def find(ndim: int, axis: int) -> int | None:
            found = annotation()
            shape = found.shape if isinstance(found, lang.ArrayAnnotation) else None
            return shape[axis] if shape and len(shape) == ndim else None

        for axis, length in enumerate(symbolic.shape) if isinstance(symbolic, ArrayView) else ():
            self.assume(length, partial(find, len(symbolic.shape), axis))  # type: ignore[attr-defined]

    def known_length(self, length: ir.Value) -> int | None:
        found = self.assumed_length(length)
        return None if found is None or (isinstance(found, Width) and not self.trusts_widths) else int(found)

    def assumed_length(self, length: ir.Value) -> int | None:
        if isinstance(length, ir.Const):
            return int(length.number)
        # A slice has a length of its own, so these never lead back to `length`.
        return next((n for find in reversed(self._assumed.get(length, ())) if (n := find()) is not None), None)

    def own_view(self, buffer: ir.Buffer, kind: scalars.NumberType, shape: Sequence[int]) -> ArrayView:
        """All of a local or shared buffer, in C order."""
        strides = ((i64(0), i64((1 + kind.is_complex) * math.prod(shape[axis + 1 :]))) for axis in range(len(shape)))
        return ArrayView(
            kind, (buffer,), self.number_buffer(buffer), (i64(0),) * 2, tuple(map(i64, shape)), tuple(strides)
        )

    def number_buffer(self, buffer: ir.Buffer) -> ir.Const:
        return ir.Const(ir.I32, self.buffers.setdefault(buffer, len(self.buffers)))

    def argument(self, tracer: Tracer, type: ArgumentType, name: str, lengths: Sequence[int | None] = ()) -> Symbolic:
        """The next argument of the block. The launch has checked an array's `lengths`."""
        if isinstance(type, ConstantType):
            return self.lift(tracer, type.value, name)
        if isinstance(type, TupleType) and type.cls is Instance:
            cls, base = type.items
            assert isinstance(cls, ConstantType)
            return replace(self.argument(tracer, base, name), classes=frozenset({cls.value}))  # type: ignore[type-var]
        if isinstance(type, TupleType):
            names = item_names(name, type.cls, len(type.items))
            if issubclass(type.cls, Ticks):
                return unpacked(type.cls, (self.argument(tracer, type.items[0], name, lengths),))
            items = tuple(self.argument(tracer, *pair) for pair in zip(type.items, names, strict=True))
            if issubclass(type.cls, Fields):
                items = tuple(item.items[0] if isinstance(item, Composite) else item for item in items)  # times' counts
                return replace(_records(type.cls.dtype, items, lengths), is_element=type.cls.is_element)
            return unpacked(type.cls, items, type.fetch) if issubclass(type.cls, Packed) else Tuple(items, type.cls)
        if not dtypes.is_element(type.dtype):
            raise Refusal(f"`{name}` has the type {type.dtype}, which kernels lack", f"The types are {dtypes.NAMES}")
        word = self.words
        self.words += type.words
        if isinstance(type, ArrayType):
            return self._array(type, word, name, dict(enumerate(lengths)))
        return self._scalar(tracer, type, word)

    def _array(self, type: ArrayType, word: int, name: str, lengths: dict[int, int | None]) -> ArrayView:
        kind = scalars.kind_of(type.dtype)
        buffer = ir.Buffer(name, kind.stored, "global", type.unit, word, type.ndim)
        buffer.is_dense, buffer.is_complex = type.layout == "dense" and type.ndim > 0, kind.is_complex
        emit, axes = ir.Builder(self.prologue).op, range(type.ndim)
        shape = [
            emit("length", attribute=ir.ArrayAxis(buffer, n)) if (at := lengths.get(n)) is None else i64(at)
            for n in axes
        ]
        strides = tuple((i64(0), *(i64(int(other == axis)) for other in axes)) for axis in axes)
        view = ArrayView(
            kind, (buffer,), self.number_buffer(buffer), (i64(0),) * (1 + type.ndim), tuple(shape), strides
        )
        for axis, length in lengths.items():
            self._note_length(view, axis, length)
        self.axes.update((length, (name, view)) for length in shape if not isinstance(length, ir.Const))
        return view

    def fix_length(self, length: ir.Value, number: int) -> None:
        """Tells the passes the length that an argument's axis must have."""
        if length in self.axes:
            view = self.axes[length][1]
            self._note_length(view, view.shape.index(length), number)

    def _note_length(self, view: ArrayView, axis: int, length: int | None) -> None:
        (buffer,) = view.buffers
        if length is not None and buffer.unit == view.kind.dtype.itemsize:
            buffer.likely_shape[axis] = length

    def _scalar(self, tracer: Tracer, type: ScalarType, word: int) -> Symbolic:
        kind = scalars.kind_of(type.dtype, type.weak)
        with tracer.inside(self.prologue, nests=False):
            number = tracer.from_stored(kind, *(self.word(word + part, kind.stored) for part in range(type.words)))
            if kind.weak and tracer.float32 and (narrow := scalars.narrowed(kind)) is not kind:
                number = Number(narrow, tracer.op("cast", number.value, type=narrow.type))
        tracer.births[number.value] = -1
        return number

    def watch(self, tracer: Tracer, binding: Binding) -> Any:
        """What `binding` holds, which each launch will check."""
        value = binding.read()
        return value if tracer.in_prelude else self.constants.setdefault(binding, value)

    def read(self, tracer: Tracer, binding: Binding, name: str) -> Symbolic | None:
        """What `binding` holds, as a constant or a hidden argument. None if it holds nothing."""
        if binding in self.hidden and not tracer.in_prelude:
            return self.hidden[binding][1]
        key = binding, tracer.in_prelude  # the prelude neither watches nor rounds what it reads
        if key in self._lifted:
            return self._lifted[key]
        value = self.constants[binding] if binding in self.constants else binding.read()
        is_dynamic = binding in self.dynamic and not tracer.in_prelude and can_travel(value)
        if not is_dynamic and not any(is_array(leaf) for leaf in _leaves(tracer, value)):
            if not tracer.in_prelude:
                self.constants[binding] = value
            if isinstance(value, tuple) and type(value) is not tuple:
                self.watch(tracer, binding.then("__class__"))
            self._lifted[key] = None if value is MISSING else self.lift(tracer, value, name)
            return self._lifted[key]
        type_ = _describe(value, name)
        symbolic = self._fix_numbers(tracer, self.argument(tracer, type_, name), binding)
        self.hidden[binding] = type_, symbolic
        return symbolic

    def _fix_numbers(self, tracer: Tracer, symbolic: Symbolic, binding: Binding) -> Symbolic:
        """The numbers in a tuple that holds arrays are constants too, unless they keep changing."""
        if isinstance(symbolic, Tuple):
            items = (self._fix_numbers(tracer, item, binding.then(n)) for n, item in enumerate(symbolic.items))
            return Tuple(tuple(items), symbolic.cls)
        if isinstance(symbolic, ArrayView):
            for axis, length in enumerate(symbolic.shape):
                self.assume(length, partial(self._global_length, binding.then("shape", axis)))
        if not isinstance(symbolic, Number):
            return symbolic
        if binding in self.dynamic and can_travel(binding.read()):
            self.changing.append(binding)
            return self.as_changing(symbolic, binding, (binding,))
        return tracer.constant(self.watch(tracer, binding))

    def as_changing(self, number: Number, binding: Binding, sources: tuple[Binding, ...]) -> Changing:
        symbolic = Changing(number.kind, number.value, binding=binding, sources=sources)
        self.changing_parts.update(dict.fromkeys((symbolic.value, *made_by(symbolic.value, "complex")), symbolic))
        return symbolic

    def _global_length(self, binding: Binding) -> int | None:
        """Each launch then checks it, as it does any constant."""
        return self.constants.setdefault(binding, binding.read())  # type: ignore[return-value]

    def lift(self, tracer: Tracer, value: object, name: str) -> Symbolic:
        """A Python object that won't change, as a symbolic value."""
        tracer.step()
        if why := objection(value):
            raise Refusal(f"`{name}` can't be used in a kernel", why)
        if isinstance(value, tuple):
            cls = type(value) if hasattr(value, "_fields") else tuple
            names = item_names(name, cls, len(value))
            return Tuple(tuple(self.lift(tracer, *pair) for pair in zip(value, names, strict=True)), cls)
        if isinstance(value, np.datetime64 | np.timedelta64):
            packed = ticks(value)
            return unpacked(type(packed), (Static(packed[0]),))
        if isinstance(value, slice):
            return Slice(*(self.lift(tracer, part, name) for part in (value.start, value.stop, value.step)))
        if isinstance(value, range) and all(map(scalars.INT.holds, (value.start, value.stop, value.step))):
            return Range(Static(value.start), Static(value.stop), Static(value.step))
        if is_array(value):
            symbolic = self.read(tracer, self._pin(value), name)
            assert symbolic is not None
            return symbolic
        if isinstance(value, list | dict | set | bytearray):
            raise Refusal(
                f"`{name}` is a {type(value).__name__}, which could change without the kernel knowing",
                "Make it a tuple, a NamedTuple or a NumPy array",
            )
        if type(value).__flags__ & _HEAP_TYPE and not isinstance(value, (*UNCHANGING, int, float, complex)):
            self.watch(tracer, Binding(value, "__class__", "__mro__"))
        return tracer.constant(value)

    def _pin(self, array: object) -> Binding:
        """A binding for an array that has none of its own, such as a helper's default."""
        for binding in self.hidden:
            if binding.name == "<pinned>" and binding.read() is array:
                return binding
        return Binding({"<pinned>": array}, "<pinned>")


def _records(dtype: np.dtype[Any], fields: Sequence[Symbolic], lengths: Sequence[int | None]) -> Records:
    """The views of the fields are given one shape between them, and the constant lengths of their own axes."""

    def shape_of(symbolic: Symbolic) -> tuple[ir.Value, ...] | None:
        if isinstance(symbolic, Records):
            return next(shape for field in symbolic.fields if (shape := shape_of(field)) is not None)[: symbolic.ndim]
        return symbolic.shape if isinstance(symbolic, ArrayView) else None

    def reshaped(symbolic: Symbolic, leading: tuple[ir.Value, ...]) -> Symbolic:
        if isinstance(symbolic, Records):
            return replace(symbolic, fields=tuple(reshaped(field, leading) for field in symbolic.fields))
        return (
            replace(symbolic, shape=leading + symbolic.shape[len(leading) :])
            if isinstance(symbolic, ArrayView)
            else symbolic
        )

    number, first = next((n, shape) for n, field in enumerate(fields) if (shape := shape_of(field)) is not None)
    own = list(first[: len(first) - dtype[number].ndim])
    own[: len(lengths)] = (old if length is None else i64(length) for old, length in zip(own, lengths, strict=False))
    shaped = (reshaped(field, (*own, *map(i64, dtype[n].shape))) for n, field in enumerate(fields))
    return Records(dtype, tuple(shaped), len(own))


def is_array(value: object) -> bool:
    if isinstance(value, np.generic | type | int | float):
        return isinstance(value, np.void) and dtypes.is_record(value.dtype)
    return any(hasattr(type(value), name) for name in _ARRAY_PROTOCOLS)


def _leaves(tracer: Tracer, value: object) -> Iterator[object]:
    pending = [value]
    while pending:
        tracer.step()
        value = pending.pop()
        if isinstance(value, tuple):
            pending.extend(value)
        else:
            yield value


def can_travel(value: object) -> bool:
    """Whether a number that keeps changing can be a hidden argument. A bool is better off as two plans."""
    if isinstance(value, np.generic):
        return is_python_number(value) and not isinstance(value, np.bool_)
    return type(value) in (float, complex) or (type(value) is int and scalars.INT.holds(value))


def _describe(value: object, name: str) -> ArgumentType:
    try:
        return signature.describe(value)
    except Error as error:
        raise Refusal(f"`{name}` can't be passed to the kernel", str(error)) from None
