"""A stack of matrix products, in the form that every way of computing it takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg import operands, steps


class Reader(NamedTuple):
    """`read(b, k, j, variables, constants)` gives element (k, j) of the right-hand matrix, in a kernel."""

    read: Callable[..., Any]
    b: Buffer
    variables: Any = None
    constants: Any = None


class Product(NamedTuple):
    """`out = alpha * a @ b + beta * c`. The arrays have the same leading axes, at least one.

    `beta` has the type of the sums. `alpha` has it too, or is None for 1.
    """

    a: Buffer
    b: Buffer
    c: Buffer | None
    out: Buffer
    alpha: Any
    beta: Any
    unfolding: Reader | None = None  # for a `b` that only stands for matrices, as in a convolution

    @property
    def matrices(self) -> int:
        return math.prod(self.out.shape[:-2])

    @property
    def rows(self) -> int:
        return cast("int", self.out.shape[-2])

    @property
    def columns(self) -> int:
        return cast("int", self.out.shape[-1])

    @property
    def depth(self) -> int:
        return cast("int", self.a.shape[-1])

    @property
    def sum_type(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.beta.dtype
        return dtype

    @property
    def has_dense_columns(self) -> bool:
        """Whether neighbours in `b` lie along its columns, as in `W.T`."""
        is_dense = self.unfolding is None and operands.is_dense_along(self.b, -2)
        return is_dense and (self.columns == 1 or not operands.is_dense_along(self.b, -1))

    @property
    def reader(self) -> Reader:
        if self.has_dense_columns:
            return Reader(steps.by_columns, operands.transposed(self.b))
        return self.unfolding or Reader(steps.by_rows, self.b)

    def transposed(self) -> Product:
        a, b, c, out = (None if each is None else operands.transposed(each) for each in self[:4])
        return self._replace(a=b, b=a, c=c, out=out)

    def arguments(self) -> tuple[Any, ...]:
        """What every kernel of a product takes first."""
        return self.a, *self.reader, self.c, self.out, self.alpha, self.beta


Method = Callable[[Job, Product], None]
