"""What a kernel is compiled for, and how its arguments are laid out at launch.

A launch passes one block of 64-bit words: `HEADER_WORDS` of header, then the leaves of the arguments in order, then
those of the hidden arguments.

| Leaf | Words |
|---|---|
| Scalar | Its bits, zero-extended. A complex number takes two words, the real part first |
| Array | The address of its first element, its shape, then its strides in `ArrayType.unit` bytes |
| Constant | None |

A structured array, a time or an object is a tuple of such leaves: see `lang.packed`.

On a device without pointers, the address is a byte offset into the memory that is bound for that array.
"""

from __future__ import annotations

import enum
import struct
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, Literal

import numpy as np

from manycore import dtypes
from manycore.errors import LaunchError
from manycore.lang import packed, records, subclasses

# Words 0 to 2 hold the grid, padded with leading ones: axis 2 is always the one in which neighbours differ.
GRID_WORD = 0
# 1 if no array that the kernel writes overlaps another array argument or may overlap itself, else 0.
DISJOINT_WORD = 3
HEADER_WORDS = 4

# The launch refuses a longer axis, of the grid or of an array, and a larger stride. The passes rely on that.
MAX_EXTENT = 2**47
MAX_NESTING = 32  # of tuples


@dataclass(frozen=True)
class ScalarType:
    """A number. Python's own bool, int, float and complex are weak, and travel as bool, int64, float64, complex128."""

    dtype: np.dtype[Any]
    weak: bool = False

    @property
    def words(self) -> int:
        return 2 if self.dtype.kind == "c" else 1


@dataclass(frozen=True)
class ArrayType:
    """An array. Its layout is the first of these that applies.

    - "bytes": the address or a stride is no multiple of the size of an element (of half of one, if complex).
    - "dense": neighbours in the last axis are adjacent, or that axis has fewer than two elements, or there is no axis.
    - "strided": any other.
    """

    dtype: np.dtype[Any]
    ndim: int
    layout: Literal["dense", "strided", "bytes"]

    @property
    def unit(self) -> int:
        """The bytes that a stride of 1 stands for."""
        if self.layout == "bytes":
            return 1
        return self.dtype.itemsize // 2 if self.dtype.kind == "c" else self.dtype.itemsize

    @property
    def words(self) -> int:
        return 1 + 2 * self.ndim


@dataclass(frozen=True)
class TupleType:
    """A tuple, or an instance of the NamedTuple or the `Packed` class `cls`."""

    items: tuple[ArgumentType, ...]
    cls: type = tuple
    fetch: Any = field(default=None, compare=False)  # that of `Attributes`

    @property
    def words(self) -> int:
        return sum(item.words for item in self.items)


@dataclass(frozen=True)
class ConstantType:
    """A value known at compile time: an `mc.Const` parameter, a function, a dtype, a string, an enum's member or None.

    `key` decides equality, so that 1, 1.0 and True differ, as do 0.0 and -0.0.
    """

    value: object = field(compare=False)
    key: object

    @property
    def words(self) -> int:
        return 0


ArgumentType = ScalarType | ArrayType | TupleType | ConstantType


@dataclass(frozen=True)
class Signature:
    arguments: tuple[ArgumentType, ...]  # one for each parameter, defaults filled in
    rank: int  # the grid's number of axes
    group: tuple[int, ...] | None = None  # as the launch gave it, with `rank` axes


@dataclass(frozen=True)
class Options:
    fastmath: bool = False
    checked: bool = True
    float32: bool = False


_WEAK = {kind: ScalarType(np.dtype(kind), weak=True) for kind in (bool, int, float, complex)}


def describe(value: object, depth: int = 0) -> ArgumentType:
    """The type that a kernel is compiled for when it is passed `value`. Raises `LaunchError` if there is none.

    An array is NumPy's, or an object whose `_address`, `dtype`, `shape` and `strides` describe device memory.
    """
    if why := subclasses.objection(value):
        raise LaunchError(why)
    if subclasses.is_derived(value):
        value = subclasses.Instance(type(value), subclasses.bare(value))
    if isinstance(value, np.ndarray | np.generic) or hasattr(type(value), "_address"):
        value = records.split(value)
    if isinstance(value, np.ndarray):
        return _describe_array(value, value.__array_interface__["data"][0])
    if hasattr(type(value), "_address"):
        return _describe_array(value, value._address)  # type: ignore[attr-defined]
    if isinstance(value, np.generic) and not isinstance(value, str):
        return ScalarType(_element(value.dtype))
    for kind, weak in _WEAK.items():
        if isinstance(value, kind):
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                raise LaunchError("a Python int must fit in 64 bits, with its sign. Use np.uint64 up to 2**64")
            return weak
    if isinstance(value, packed.Constant):
        return constant(value[0])
    if isinstance(value, tuple):
        _check_depth(depth)
        cls = type(value) if hasattr(value, "_fields") else tuple
        fetch = value.fetch if isinstance(value, packed.Attributes) else None
        return TupleType(tuple(describe(item, depth + 1) for item in value), cls, fetch)
    if value is None or isinstance(value, str | np.dtype | enum.Enum) or callable(value):
        return constant(value)
    hint = "Pass arrays, numbers or functions, alone or in tuples or dataclasses"
    hint = "Pass a tuple or an array" if isinstance(value, list) else hint
    raise LaunchError(f"a kernel can't take a {type(value).__name__}. {hint}")


def constant(value: object) -> ConstantType:
    return ConstantType(value, constant_key(value))


def without_values(type: ArgumentType) -> ArgumentType:
    """An equal type that keeps no constant alive."""
    if isinstance(type, TupleType):
        return TupleType(tuple(map(without_values, type.items)), type.cls)
    return ConstantType(None, type.key) if isinstance(type, ConstantType) else type


def constant_key(value: object, depth: int = 0) -> object:
    """Equal for numbers, strings, dtypes and tuples of one type and the same bits, and else only for one object.

    The key of any other object is its `id`, so it means something only while `value` lives.
    """
    if isinstance(value, np.generic):
        return (type(value), value.dtype, value.tobytes())
    if isinstance(value, float | complex):
        return (type(value), struct.pack("dd", value.real, value.imag))
    if isinstance(value, int | str | np.dtype):
        return (type(value), value)
    if isinstance(value, tuple):
        _check_depth(depth)
        return (type(value), *(constant_key(item, depth + 1) for item in value))
    if isinstance(value, MethodType):  # made anew at each look-up
        return (MethodType, id(value.__func__), id(value.__self__))
    return id(value)


def _check_depth(depth: int) -> None:
    if depth >= MAX_NESTING:
        raise LaunchError(f"tuples and objects may be nested at most {MAX_NESTING} deep")


def _element(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not dtypes.is_element(dtype):
        raise LaunchError(f"kernels can't work on the dtype {dtype}. The types are {dtypes.NAMES}")
    if not dtype.isnative:
        raise LaunchError(f"the dtype {dtype.str} has a non-native byte order. Convert it: `.astype(np.{dtype.name})`")
    # C's long and long long are two dtypes that are one to a kernel.
    return np.dtype(dtype.str) if dtype.kind in "iu" else dtype


def _describe_array(array: Any, address: int) -> ArrayType:
    dtype, shape, strides = _element(array.dtype), array.shape, array.strides
    if any(abs(number) > MAX_EXTENT for number in (*shape, *strides)):
        raise LaunchError(f"an array's axes and strides can be at most 2**47, and it has {shape} and {strides}")
    unit = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    if address % unit or any(stride % unit for stride in strides):
        return ArrayType(dtype, len(shape), "bytes")
    dense = not shape or shape[-1] < 2 or strides[-1] == dtype.itemsize
    return ArrayType(dtype, len(shape), "dense" if dense else "strided")
