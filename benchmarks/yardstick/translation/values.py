"""What an expression translates to: a value, a view, a tuple of these, or a vector, which is an ndarray of values."""

from dataclasses import dataclass, replace

import numpy as np

_INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
_ORDER = ["bool", "int", *_INTEGERS, "float", "float32", "float64"]  # "int" and "float" are Python's


class Untranslatable(Exception):
    """The kernel goes outside the subset that the yardstick's README describes."""


def promote(*types):
    return max(types, key=_ORDER.index)


def is_float(type):
    return type.startswith("float")


def type_of(number):
    return number.dtype.name if isinstance(number, np.generic | np.ndarray) else type(number).__name__


@dataclass(eq=False)
class CValue:
    text: str
    type: str = "int"
    varying: bool = False  # between ISPC's program instances

    @property
    def fixed(self):
        """The number, if this is an extent, stride or offset that is known when translating."""
        return int(self.text) if self.text.isdigit() else None


def whole(number):
    return CValue(str(number))


def plus(a, b):
    if a.fixed is not None and b.fixed is not None:
        return whole(a.fixed + b.fixed)
    return a if b.fixed == 0 else b if a.fixed == 0 else CValue(f"({a.text} + {b.text})", "int", a.varying or b.varying)


def minus(a, b):
    return a if b.fixed == 0 else CValue(f"({a.text} - {b.text})", "int", a.varying or b.varying)


def times(a, b):
    if a.fixed is not None and b.fixed is not None:
        return whole(a.fixed * b.fixed)
    return a if b.fixed == 1 else b if a.fixed == 1 else CValue(f"({a.text} * {b.text})", "int", a.varying or b.varying)


@dataclass(eq=False)
class CMemory:
    text: str
    type: str
    space: str = "global"  # as OpenCL calls it
    varying: bool = False  # each program instance has its own
    named: bool = False  # holds a vector that was given a name, and is overwritten when the name is bound again
    written: bool = False


@dataclass(frozen=True)
class CView:
    memory: CMemory
    shape: tuple[CValue, ...]
    strides: tuple[CValue, ...] = ()  # none, and no offset, for a whole array in C order
    offset: CValue | None = None

    def strided(self):
        if self.strides:
            return self
        strides = [whole(1)]
        for extent in self.shape[:0:-1]:
            strides.insert(0, times(extent, strides[0]))
        return replace(self, strides=tuple(strides), offset=whole(0))

    @property
    def fields(self):
        return (*self.shape, *self.strides, *[self.offset] * bool(self.strides))

    def with_fields(self, change):
        """The view whose fields are `change(number, field)`."""
        rank, new = len(self.shape), tuple(change(n, field) for n, field in enumerate(self.fields))
        return CView(self.memory, new[:rank], new[rank : 2 * rank], new[-1] if self.strides else None)

    def with_extents(self, shape):
        """The view with its last axes fixed at `shape`, but for those that are None there, or fixed already."""
        padded = ([None] * len(self.shape) + list(shape))[-len(self.shape) :]
        pairs = zip(self.shape, padded, strict=True)
        return replace(self, shape=tuple(old if new is None or old.fixed else whole(new) for old, new in pairs))


def annotated(value, annotation):
    """The value with the extents that an `mc.Array[dtype, shape]` fixes."""
    shape = getattr(annotation, "shape", None)
    return value.with_extents(shape) if isinstance(value, CView) and shape else value


def mapped(function, *operands):
    """Applies a function to the elements of values and vectors, with broadcasting."""
    return np.frompyfunc(function, len(operands), 1)(*operands)


def leaves(thing):
    """The values and memories that a C function receives for it."""
    if isinstance(thing, CView):
        return [thing.memory, *(field for field in thing.fields if field.fixed is None)]
    return [thing] if isinstance(thing, CValue) else [leaf for part in thing for leaf in leaves(part)]


def renamed(thing, name):
    """The same kind of thing, whose leaves are variables called after `name`."""
    if isinstance(thing, CValue):
        return replace(thing, text=name)
    if isinstance(thing, CView):
        view = thing.with_fields(lambda n, field: replace(field, text=f"{name}_{n}") if field.fixed is None else field)
        return replace(view, memory=replace(thing.memory, text=name, named=False, written=False))
    parts = [renamed(part, f"{name}p{n}") for n, part in enumerate(thing)]
    return tuple(parts) if isinstance(thing, tuple) else np.array(parts, object)
