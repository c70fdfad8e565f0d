"""Computes a pure operation for a gang: in scalars where its pattern allows, else in vectors."""

from __future__ import annotations

from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.affine import period_of
from manycore.compiler.ir import BOOL, I64, U8, Op, Type
from manycore.compiler.targets.llvm.pair_products import add_pair_products
from manycore.compiler.targets.llvm.roots import divide_by_root
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.vectors import Part, Parts, scalar_type


def compute(state: GangState, op: Op) -> Parts:
    assert op.result
    type = op.result.type
    if op.code in ir.opcodes.ARGUMENTS:
        word = state.word(op.word, "i8" if type is BOOL else scalar_type(type))
        return state.uniform(type, state.scalar("ne", U8, word, "0") if type is BOOL else word)
    if op.code in ("global_id", "local_id", "group_id"):
        return _position(state, op.code, op.axis)
    operands, pattern = [state[value] for value in op.operands], state.divergence[op.result]
    if pattern.stride is None:
        if shortcut := add_pair_products(state, op) or divide_by_root(state, op):
            return shortcut
        divides = op.code in ("quot", "rem")
        return state.per_part(
            partial(_varying, state, op), state.masks if divides else [None] * len(state.masks), *operands
        )
    if pattern.guess_age:
        return state.per_part(partial(_guessed, state, op, pattern.stride), *operands)
    firsts = [parts[:: state.gang.columns] for parts in operands]
    return state.linear(type, state.per_part(partial(_first_lane, state, op), *firsts), pattern.stride)


def _position(state: GangState, code: str, axis: int) -> Parts:
    first = state.item[axis]
    if code == "group_id":
        return state.uniform(I64, state.code.pure(f"udiv i64 {state.group[axis]}, {state.program.group[axis]}"))
    if code == "local_id":
        first = state.local[axis]
    rows = [state.scalar("add", I64, first, str(row)) if row and axis == 1 else first for row in range(state.gang.rows)]
    return state.linear(I64, rows, int(axis == 2 and state.gang.width > 1))


def _first_lane(state: GangState, op: Op, *parts: Part) -> str:
    assert op.result
    scalars = map(state.vectors.scalar, parts)
    return state.scalar(op.code, parts[-1].type, *scalars, to=op.result.type, relaxed=op.relaxed)


def _all_lanes(state: GangState, op: Op, *parts: Part) -> str:
    assert op.result
    lanes = map(state.vectors.vector, parts)
    return state.wide(op.code, parts[-1].type, *lanes, to=op.result.type, relaxed=op.relaxed)


def _varying(state: GangState, op: Op, mask: str | None, *parts: Part) -> Part:
    assert op.result
    type = op.result.type
    if mask and type.bits == 64 and not parts[1].is_uniform:  # a lane that is off may hold a divisor that traps
        safe = state.vectors.blend(type, mask, state.vectors.vector(parts[1]), state.wide.number(type, 1))
        parts = (parts[0], Part(type, lanes=safe))
    return Part(type, lanes=_all_lanes(state, op, *parts))


def _guessed(state: GangState, op: Op, stride: int, *parts: Part) -> Part:
    assert op.result
    scalar, type, tests = state.scalar, parts[-1].type, [part.test for part in parts]
    moving = next((part for part in parts if part.stride), None)
    if moving and op.code in ("min", "max"):
        other = state.vectors.scalar(parts[1] if moving is parts[0] else parts[0])
        low, high, ordered = extremes(state, moving)
        tests += [ordered, scalar("le", type, *((high, other) if op.code == "min" else (other, low)))]
    elif moving and op.code == "cast" and op.result.type.bits > type.bits:
        tests.append(extremes(state, moving)[2])
    elif moving and op.code in ("quot", "rem", "and", "shr"):
        low, high, ordered = extremes(state, moving)
        period = str(period_of(op) or state.vectors.scalar(parts[1]))
        unsigned = Type.integer(type.bits, signed=False)
        room = scalar("sub", type, period, scalar("rem", type if op.code in ("quot", "rem") else unsigned, low, period))
        tests += [ordered, scalar("le", type, "0", low), scalar("lt", type, scalar("sub", type, high, low), room)]
    first = _first_lane(state, op, *parts)
    lanes = partial(_all_lanes, state, op, *parts)
    return Part(op.result.type, first, stride, test=all_hold(state, tests), lanes=lanes)


def extremes(state: GangState, part: Part) -> tuple[str, str, str | None]:
    """The lowest and highest lanes of a part with a base, and the test that it does not wrap between them."""
    scalar, type, first = state.scalar, part.type, state.vectors.scalar(part)
    if not part.stride:
        return first, first, None
    reach = scalar("mul", type, scalar("cast", I64, state.last_lane, to=type), str(part.stride))
    last = scalar("add", type, first, reach)
    low, high = (first, last) if part.stride > 0 else (last, first)
    return low, high, scalar("le", type, low, high)


def all_hold(state: GangState, tests: list[str | None]) -> str:
    first, *others = dict.fromkeys(test for test in tests if test) or ["true"]
    for other in others:
        first = state.scalar("and", BOOL, first, other)
    return first
