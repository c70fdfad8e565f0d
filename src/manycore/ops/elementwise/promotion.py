"""The job of an elementwise operator, whose operands meet in one type as they do in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.errors import ArgumentError, OutOfRangeError
from manycore.ops import checks
from manycore.ops.arithmetic import DType, working_type
from manycore.ops.elementwise.mapping import Mapping, Rule, is_number, is_weak, own_rule
from manycore.runtime import internal as runtime

_KINDS = {"f": "floats", "biuf": "real numbers", "iufc": "numbers other than bools"}


def promoted(operands: Sequence[Any]) -> DType:
    """The type in which arrays and numbers meet."""
    weak = (bool, int, float, complex)
    return dtypes.promoted(*(next(t for t in weak if isinstance(x, t)) if is_weak(x) else x.dtype for x in operands))


@functools.cache
def converting(function: Callable[..., Any], count: int, working_dtype: DType | None, dtype: DType) -> Rule:
    working, result = None if working_dtype is None else working_dtype.type, dtype.type

    def in_working_type(*operands: Any) -> Any:
        values: Any = ()
        for operand in operands:
            values = (*values, operand if operand is None or working is None else working(operand))
        return result(function(*values))

    return own_rule(in_working_type, count)


class Promoting(Mapping):
    """It refuses types whose NumPy letter is not among `kinds`."""

    keeps_order = True

    def __init__(self, name: str, kinds: str, out: Any, **operands: Any) -> None:
        for key, operand in operands.items():
            if operand is None and key not in ("min", "max"):
                raise ArgumentError(f"`{key}` of {self.prefix}{name} must be an array or a number, not None")
        super().__init__(name, operands, [out])
        self.dtype = promoted([value for value in self.operands.values() if value is not None])
        if checks.kind_of(self.dtype) not in kinds:
            raise self.refusal(_KINDS[kinds])

    def compute(
        self,
        function: Callable[..., Any],
        *settings: Any,
        gives: DType | None = None,
        promotes: bool = True,
        widens: bool = True,
    ) -> Any:
        """The function gets an element of each operand and then the `settings`, all in the type to compute in.

        Without `promotes` the operands keep their own types. The result has the promoted type, or else `gives`.
        Without `widens`, 16-bit floats are computed in their own type.
        """
        inner = working_type(self.dtype) if widens else self.dtype
        working, dtype = inner.type, self.dtype if gives is None else gives
        operands = [self._rounded(x, working) if is_number(x) and promotes else x for x in self.operands.values()]
        operands += [runtime.compute(working, each) for each in settings]
        rule = converting(function, len(operands), inner if promotes else None, dtype)
        return self.apply(rule, operands, [(dtype, ())])[0]

    def _rounded(self, number: Any, working: type[np.generic]) -> Any:
        try:
            rounded = runtime.compute(self.dtype.type, number)
            return rounded if working is self.dtype.type else runtime.compute(working, rounded)
        except (OverflowError, TypeError):
            raise OutOfRangeError(f"{number} doesn't fit {self.dtype.name}, the type of {self.name} here") from None
