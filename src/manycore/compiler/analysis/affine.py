"""Affine access analysis: describes an index by its coefficients over the grid's axes and the loops' counters.

`linear_operands` says which operations are linear. On that rule rest three views of an index:

- `along_axis` and `along_loop` give one of its coefficients.
- `affine_form` gives it as a sum of terms, which shows the accesses that lie a fixed distance apart.
- `pattern_of` gives its stride from lane to lane, for the divergence analysis to carry through control flow.

Integers wrap, so a coefficient holds modulo 2 to the power of the index's width.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import Final, Literal, NamedTuple

from manycore.compiler.ir import I32, I64, Const, Loop, Op, Value
from manycore.compiler.ir.constants import made_by, number_of

# The coefficient of `k` in `k * n`: fixed, but no constant.
SYMBOLIC: Final = "symbolic"
# None where the index is not affine in the variable.
Coefficient = int | Literal["symbolic"] | None

_MAX_FORM_DEPTH = 8
_MAX_COEFFICIENT_DEPTH = 32
_MAX_STRIDE = 64
# A guess is followed through at most this many operations: each use repeats them for the gangs where it is wrong.
_MAX_GUESS_AGE = 12
# A shorter period wraps in most gangs.
_MIN_PERIOD = 32
_FACTORS = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}


def linear_operands(op: Op, bits: int) -> tuple[int, ...]:
    """The factors of the first operands, if their weighted sum has the low `bits` of `op`'s result. Else empty."""
    code, operands = op.code, op.operands
    if code == "cast":
        return (1,) if operands[0].type.is_integer and operands[0].type.bits >= bits else ()
    if code in ("mul", "shl") and (number := number_of(operands[1])) is not None:
        return (number if code == "mul" else 1 << number % 64,)
    return _FACTORS.get(code, ())


class AffineForm(NamedTuple):
    """An integer as a sum. Two that have equal `terms` lie a constant distance apart."""

    terms: dict[Value, int]  # each with its factor
    constant: int

    @property
    def base(self) -> frozenset[tuple[Value, int]]:
        """The terms, as a key."""
        return frozenset(self.terms.items())


def affine_form(index: Value) -> AffineForm:
    terms, constant, pending = Counter[Value](), 0, [(index, 1, _MAX_FORM_DEPTH)]
    while pending:
        value, factor, depth = pending.pop()
        if isinstance(value, Const):
            constant += factor * value.number
        elif value.op and depth and (factors := linear_operands(value.op, index.type.bits)):
            pending += [(x, factor * own, depth - 1) for x, own in zip(value.op.operands, factors, strict=False)]
        else:
            terms[value] += factor
    return AffineForm({value: factor for value, factor in terms.items() if factor}, constant)


def along_axis(index: Value, axis: int, varies: Callable[[Value], bool]) -> Coefficient:
    """The coefficient of the work-item's position on `axis`. `varies` tells the values that may depend on that."""

    def is_position(value: Value) -> bool:
        return value.op is not None and value.op.code in ("global_id", "local_id") and value.op.axis == axis

    return _coefficient(index, is_position, varies, assumes_no_wrap=False)


def along_loop(index: Value, loop: Loop, inside: Container[Value | None], assumes_no_wrap: bool = False) -> Coefficient:
    """The coefficient of the loop's counter. `inside` has the values that the loop defines.

    With `assumes_no_wrap` it is a guess, which is wrong where a negative index counts from the end.
    """
    return _coefficient(index, lambda value: value is loop.counter, inside.__contains__, assumes_no_wrap)


def _coefficient(
    index: Value, is_variable: Callable[[Value], bool], varies: Callable[[Value], bool], assumes_no_wrap: bool
) -> Coefficient:
    @cache
    def of(value: Value, depth: int) -> Coefficient:
        op = value.op
        if is_variable(value) or (op and op.code == "cast" and is_variable(op.operands[0])):
            return 1  # it is never negative, so widening it is exact
        if not varies(value) or (op and not op.operands):
            return 0
        if not op or not depth:
            return None
        if factors := (1,) if op.code == "index" and assumes_no_wrap else linear_operands(op, index.type.bits):
            parts = [of(operand, depth - 1) for operand in op.operands[: len(factors)]]
            products = [part * factor for part, factor in zip(parts, factors, strict=True) if isinstance(part, int)]
            return None if None in parts else SYMBOLIC if SYMBOLIC in parts else sum(products)
        if op.code == "mul":
            parts = [of(operand, depth - 1) for operand in op.operands]
            return None if None in parts or all(parts) else SYMBOLIC if any(parts) else 0
        return None

    return of(index, _MAX_COEFFICIENT_DEPTH)


def is_column(value: Value) -> bool:
    """Whether it is the work-item's position on its group's last axis."""
    op = next(iter(made_by(value, "cast")), value).op
    return value.type in (I32, I64) and op is not None and op.code == "local_id" and op.axis == 2


class Pattern(NamedTuple):
    """How a value differs within a gang, whose lanes are neighbours on the last axis, in one or several rows."""

    stride: int | None  # the coefficient of the lane; None if there is none, or it is too large to be of use
    guess_age: int = 0  # if not 0, the stride holds in most gangs, and a scalar test tells which
    by_row: bool = False  # whether it may differ between rows

    @property
    def is_uniform(self) -> bool:
        """Whether it is the same in all lanes of a row."""
        return self.stride == 0 and not self.guess_age

    @property
    def is_scattered(self) -> bool:
        """Whether an access at this offset takes neither one element nor a run of them."""
        return self.stride not in (0, 1)


UNIFORM, VARYING = Pattern(0), Pattern(None)


def pattern_of(op: Op, operands: Sequence[Pattern]) -> Pattern:
    """The pattern of `op`'s result, given those of the operands that it depends on."""
    if operands.count(UNIFORM) == len(operands):
        return UNIFORM
    strides, ages, rows = zip(*operands, strict=True)
    age, by_row = max(ages), any(rows)
    if None in strides:
        return Pattern(None, 0, by_row)
    if not age and not any(strides):
        return Pattern(0, 0, by_row)
    stride, is_guess = _stride(op, strides, operands)
    age += bool(age or is_guess)
    if stride is None or abs(stride) > _MAX_STRIDE or age > _MAX_GUESS_AGE:
        return Pattern(None, 0, by_row)
    return Pattern(stride, age, by_row)


def _stride(op: Op, strides: Sequence[int], operands: Sequence[Pattern]) -> tuple[int | None, bool]:
    """The result's stride, and whether it is a guess, as for `min` and `%`, which are affine only piece by piece."""
    assert op.result
    code, type, a, b = op.code, op.result.type, strides[0], strides[-1]
    if not type.is_integer or not op.operands[-1].type.is_integer:
        return None, False
    if factors := linear_operands(op, type.bits):
        return sum(stride * factor for stride, factor in zip(strides, factors, strict=False)), False
    if code == "bounded" or (code == "mul" and a == b == 0):
        return a, False
    if code == "select" and operands[0].is_uniform and strides[1] == b:
        return b, False
    if type.bits < 32:
        return None, False
    if code == "cast" and op.operands[0].type.bits >= 32:
        return a, bool(a)
    if code in ("min", "max") and 0 in (a, b):
        return a + b, True
    if code == "index" and operands[1].is_uniform:
        return a, True
    if code in ("quot", "rem", "floordiv", "mod", "and", "shr") and a >= 0 and operands[1].is_uniform:
        period = period_of(op)
        if (period or 0) >= _MIN_PERIOD or (code not in ("and", "shr") and period is None):
            return (a if code in ("rem", "mod", "and") else 0), True
    return None, False


def period_of(op: Op) -> int | None:
    """The constant that `op` divides by, or takes the remainder of."""
    number = number_of(op.operands[1])
    if number is None or op.code in ("quot", "rem", "floordiv", "mod"):
        return number  # type: ignore[no-any-return]
    if op.code == "shr":
        return 1 << int(number) if 0 <= number < op.operands[0].type.bits - 1 else None
    return int(number) + 1 if number & (number + 1) == 0 and number < op.operands[0].type.highest else None
