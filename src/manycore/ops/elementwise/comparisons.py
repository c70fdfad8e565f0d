"""Comparisons, element by element."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.ops.elementwise.mapping import is_weak
from manycore.ops.elementwise.promotion import Promoting
from manycore.ops.registry import traceable

_Rule = Callable[[Any, Any], Any]


def _is_equal(a: Any, b: Any) -> Any:
    return a == b


def _is_unequal(a: Any, b: Any) -> Any:
    return a != b


def _is_less(a: Any, b: Any) -> Any:
    """NumPy orders complex numbers by their real parts first. A NaN in any part leaves them unordered."""
    if a.dtype.kind == "c":
        return ((a.real < b.real) & ~np.isnan(a) & ~np.isnan(b)) | ((a.real == b.real) & (a.imag < b.imag))
    return a < b


def _is_at_most(a: Any, b: Any) -> Any:
    return _is_less(a, b) | (a == b)


def _is_greater(a: Any, b: Any) -> Any:
    return _is_less(b, a)


def _is_at_least(a: Any, b: Any) -> Any:
    return _is_at_most(b, a)


def _always(a: Any, b: Any) -> Any:
    return True


def _never(a: Any, b: Any) -> Any:
    return False


def _compare(name: str, rule: _Rule, in_python: _Rule, a: Any, b: Any, out: Any) -> Any:
    """Integers are compared exactly, even where no integer type holds both."""
    with Promoting(name, "biufc", out, a=a, b=b) as job:
        operands = job.operands.values()
        if job.dtype.kind in "iu":
            limits, values = np.iinfo(job.dtype), [each if is_weak(each) else 0 for each in operands]
            if not all(limits.min <= value <= limits.max for value in values):  # so every element has one answer
                rule = _always if in_python(*values) else _never
                job.operands = {key: None if is_weak(each) else each for key, each in job.operands.items()}
        are_integers = all(not is_weak(each) and each.dtype.kind in "iu" for each in operands)
        return job.compute(rule, gives=np.dtype(bool), promotes=not are_integers)


@traceable
def equal(a: Any, b: Any, out: Any = None) -> Any:
    """`a == b`, as in NumPy."""
    return _compare("equal", _is_equal, operator.eq, a, b, out)


@traceable
def not_equal(a: Any, b: Any, out: Any = None) -> Any:
    """`a != b`, as in NumPy."""
    return _compare("not_equal", _is_unequal, operator.ne, a, b, out)


@traceable
def less(a: Any, b: Any, out: Any = None) -> Any:
    """`a < b`, as in NumPy."""
    return _compare("less", _is_less, operator.lt, a, b, out)


@traceable
def less_equal(a: Any, b: Any, out: Any = None) -> Any:
    """`a <= b`, as in NumPy."""
    return _compare("less_equal", _is_at_most, operator.le, a, b, out)


@traceable
def greater(a: Any, b: Any, out: Any = None) -> Any:
    """`a > b`, as in NumPy."""
    return _compare("greater", _is_greater, operator.gt, a, b, out)


@traceable
def greater_equal(a: Any, b: Any, out: Any = None) -> Any:
    """`a >= b`, as in NumPy."""
    return _compare("greater_equal", _is_at_least, operator.ge, a, b, out)
