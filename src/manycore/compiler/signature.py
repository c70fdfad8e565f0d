"""What a kernel is compiled for, and how its arguments are laid out at launch.

A launch passes one block of 64-bit words: `HEADER_WORDS` of header, then the leaves of the arguments in order, then
those of the hidden arguments.

| Leaf | Words |
|---|---|
| Scalar | Its bits, zero-extended. A complex number takes two words, the real part first |
| Array | The address of its first element, its shape, then its strides in `ArrayType.unit` bytes |
| Constant | None |

On a device without pointers, the address is a byte offset into the memory that is bound for that array.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

# Words 0 to 2 hold the grid, padded with leading ones: axis 2 is always the one in which neighbours differ.
GRID_WORD = 0
# 1 if no array that the kernel writes overlaps another array argument, else 0.
DISJOINT_WORD = 3
HEADER_WORDS = 4

# The launch refuses a longer axis, of the grid or of an array, and a larger stride. The passes rely on that.
MAX_EXTENT = 2**47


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
    """A tuple, or an instance of the NamedTuple `cls`."""

    items: tuple[ArgumentType, ...]
    cls: type = tuple

    @property
    def words(self) -> int:
        return sum(item.words for item in self.items)


@dataclass(frozen=True)
class ConstantType:
    """A value known at compile time: an `mc.Const` parameter, a function, a dtype, a string or None.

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
