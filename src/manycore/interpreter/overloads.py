"""The methods that a NamedTuple or an object has for operators, which must run under a kernel's rules too."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from manycore.interpreter import source
from manycore.interpreter.arrays import is_array
from manycore.interpreter.numbers import Operator
from manycore.lang.operators import COMPARISONS, numpy_defers_to

REFLECTED = dict(COMPARISONS.values())


def candidates(operation: Operator, operands: tuple[Any, ...], in_place: bool) -> Iterator[tuple[FunctionType, bool]]:
    """Yields an operator's methods in Python's order, each with whether it takes the operands reversed."""
    name, left = operation.__name__.strip("_"), operands[0]
    tries = [(f"i{name}", False)] * in_place + [(name, False)]
    if len(operands) == 2 and operation is not operator.getitem and isinstance(operands[1], tuple):
        right, reflected = operands[1], REFLECTED.get(name, f"r{name}")
        is_numpys = is_array(left) or isinstance(left, np.generic)
        is_other = name in REFLECTED or left.__class__ is not right.__class__
        if is_other and (not is_numpys or numpy_defers_to(right.__class__, is_array(left))):
            methods = (getattr(one.__class__, f"__{reflected}__", None) for one in operands)
            is_first = left.__class__ is not right.__class__ and isinstance(right, left.__class__)
            is_first = is_first and (name in REFLECTED or len(set(methods)) == 2)
            tries.insert(len(tries) - is_first, (reflected, True))
    for method, is_reversed in tries:
        owner = operands[is_reversed]
        function = getattr(owner.__class__, f"__{method}__", None)
        if isinstance(owner, tuple) and isinstance(function, FunctionType) and source.is_users(function):
            yield function, is_reversed
        elif name in REFLECTED and all(issubclass(one.__class__, tuple) for one in operands):
            return  # tuple's own comparison takes any tuple
