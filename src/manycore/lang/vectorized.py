"""What the compiler and the interpreter know of `mc.vectorize`."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np

Lengths = tuple[int | None, ...]  # of an array's axes, with None for one that is known only at run time


class VectorizedHelper:
    """A vectorized function as a kernel calls it.

    Without a signature, `ranks` is None, and a call with arrays applies `function` to each element. With one, it has
    the number of axes of each argument.
    """

    function: FunctionType
    ranks: tuple[int, ...] | None


class TypeProbe:
    """Receives the type of a value from `note_type`, while a kernel is translated."""

    found: ArrayOutline | tuple[Any, ...] | str | None = None  # a string describes what no array can hold


class ArrayOutline:
    """A number or an array, without its elements."""

    def __init__(self, dtype: np.dtype[Any], lengths: Lengths) -> None:
        self.dtype, self.lengths = dtype, lengths


def note_type(probe: TypeProbe, value: object) -> None:
    """Does nothing at run time."""


def with_lengths(value: Any, lengths: Lengths) -> Any:
    """The same array, whose last axes the caller knows to have these lengths. They become constants."""
    return value
