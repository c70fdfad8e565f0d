"""Computes a pure operation for a gang: in scalars where its pattern allows, else in vectors."""

from __future__ import annotations

from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.affine import period_of
from manycore.compiler.ir import F32, F64, I32, I64, U64, Const, Op, Type, Value
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.passes.vectorize.approximations import add_pair_products, divide_by_root
from manycore.compiler.passes.vectorize.builder import ZERO, VectorBuilder
from manycore.compiler.passes.vectorize.collectives import total
from manycore.compiler.passes.vectorize.state import GangState, Part, Parts, varying

_EXACT_QUOTIENTS = 2**47  # the dividends below it are safe in float64


def compute(state: GangState, op: Op) -> Parts:
    assert op.result
    if op.code == "argument" and state.arguments:
        return [varying(state.arguments[op.word])] if state.lanes else state.uniform(state.arguments[op.word])
    if op.code in ir.opcodes.ARGUMENTS:
        return state.uniform(state.build.make(op.code, (), op.result.type, 0, op.attribute))
    pattern = state.divergence[op.result]
    if op.code == "lane":
        return state.linear([ZERO], 1)
    if not op.operands:
        return _position(state, op.code, op.axis, pattern.stride or 0)
    operands = [state[value] for value in op.operands]
    if op.code == "gang_max":
        if not state.divergence.varies(op.operands[0]):
            return operands[0]
        return (
            state.uniform(total(state, "max", operands[0]))
            if pattern.is_uniform
            else [*map(varying, state.vectors(operands[0]))]
        )
    if pattern.stride is None:
        if op.relaxed and (shortcut := add_pair_products(state, op) or divide_by_root(state, op)):
            return shortcut
        if op.code in ("quot", "rem"):
            return state.per_part(partial(_divide, state, op), state.masks, *operands)
        if op.code == "cast" and _is_slow_conversion(state, op.operands[0].type, op.result.type):
            return state.per_part(partial(_convert, state, op), state.masks, *operands)
        return state.per_part(lambda *parts: varying(_all_lanes(state, op, *parts)), *operands)
    if pattern.guess_age:
        return state.per_part(partial(_guessed, state, op, pattern.stride), *operands)
    firsts = [parts[:: state.gang.columns] for parts in operands]
    return state.linear(state.per_part(partial(_first_lane, state, op), *firsts), pattern.stride)


def compute_early(state: GangState, value: Value) -> Value | None:
    """A uniform value ahead of its place, if it follows from the arguments and from what has been computed."""

    def visit(value: Value, depth: int) -> Value | None:
        if isinstance(value, Const) or value in state.values:
            return state.scalar(state[value][0]) if state[value][0].is_uniform else None
        op = value.op
        if not op or not depth or not is_movable(op) or op.code.endswith("_id"):
            return None
        operands = list(filter(None, [visit(operand, depth - 1) for operand in op.operands]))
        return _apply(state.build, op, operands) if len(operands) == len(op.operands) else None

    return visit(value, 6)


def _position(state: GangState, code: str, axis: int, stride: int) -> Parts:
    build = state.build
    if code == "group_id":
        size = state.program.group[axis]
        return state.uniform(build.cast(build.by("quot", build.cast(state.group[axis], U64), size), I64))
    first = state.local[axis] if code == "local_id" else state.item[axis]
    return state.linear([build.by("add", first, row * (axis == 1)) for row in range(state.gang.rows)], stride)


def _apply(build: VectorBuilder, op: Op, operands: list[Value]) -> Value:
    assert op.result
    build.relaxed = op.relaxed
    result = build.op(op.code, *operands, type=op.result.type, attribute=op.attribute)
    build.relaxed = False
    return result


def _first_lane(state: GangState, op: Op, *parts: Part) -> Value:
    return _apply(state.build, op, [state.scalar(part) for part in parts])


def _all_lanes(state: GangState, op: Op, *parts: Part) -> Value:
    if op.code in ("quot", "rem"):
        return state.vector(_divide(state, op, TRUE, *parts))
    return _apply(state.build, op, [state.vector(part) for part in parts])


def _is_slow_conversion(state: GangState, *types: Type) -> bool:
    """AVX2 converts between floats and int64 one lane at a time."""
    is_avx2 = state.target.gathers and not state.target.mask_registers
    return bool(is_avx2 and state.lanes and I64 in types and any(type.is_float for type in types))


def _convert(state: GangState, op: Op, mask: Value, part: Part) -> Part:
    """By way of 32 bits, if all lanes are small."""
    assert op.result
    build, type, lanes = state.build, op.result.type, state.vector(part)
    if part.type.is_float:
        fits = build.by("lt", build.op("abs", lanes), 2.0**31)
    else:
        fits = build.op("eq", build.cast(build.cast(lanes, I32), I64), lanes)
    is_small = build.op("not", build.any(build.op("and", mask, build.op("not", fits))))
    arms = (lambda: [build.cast(build.cast(lanes, I32), type)]), (lambda: [build.cast(lanes, type)])
    return varying(build.choose(is_small, *arms)[0])


def _divide(state: GangState, op: Op, mask: Value, dividend: Part, divisor: Part) -> Part:
    """No processor divides vectors of integers. In floats of enough bits, the quotient is exact."""
    build, type, a, b = state.build, dividend.type, state.vector(dividend), state.vector(divisor)

    def in_floats() -> list[Value]:
        real = F64 if type.bits >= 32 else F32
        x, y = build.cast(a, real), build.cast(b, real)
        if b.lanes:
            ratio = build.op("div", x, y)
        else:  # a half keeps the product's error from crossing a whole number
            nudged = build.op(
                "add", x, build.op("copysign", Const(real, 0.5), x) if type.is_signed else Const(real, 0.5)
            )
            ratio = build.op("mul", nudged, build.op("div", Const(real, 1), y))
        whole = build.cast(ratio, type)
        return [whole if op.code == "quot" else build.op("sub", a, build.op("mul", whole, b))]

    def by_lane() -> list[Value]:  # a lane that is off may hold a divisor that traps
        return [build.op(op.code, a, b if divisor.is_uniform else build.op("select", mask, b, Const(type, 1)))]

    if type.bits <= 32:
        return varying((by_lane if isinstance(b, Const) else in_floats)()[0])
    if not state.target.mask_registers:  # which come with conversions of 64-bit integers
        return varying(by_lane()[0])
    moved = build.cast(build.by("add", a, _EXACT_QUOTIENTS * type.is_signed), U64)
    is_large = build.op("and", mask, build.op("le", Const(U64, 2 * _EXACT_QUOTIENTS), moved))
    return varying(build.choose(build.op("not", build.any(is_large)), in_floats, by_lane)[0])


def _guessed(state: GangState, op: Op, stride: int, *parts: Part) -> Part:
    assert op.result
    emit, type, tests = state.build.op, parts[-1].type, [part.test for part in parts]
    moving = next((part for part in parts if part.stride), None)
    if moving and op.code in ("min", "max"):
        other = state.scalar(parts[1] if moving is parts[0] else parts[0])
        low, high, ordered = extremes(state, moving)
        tests += [ordered, emit("le", *((high, other) if op.code == "min" else (other, low)))]
    elif moving and op.code == "cast" and op.result.type.bits > type.bits:
        tests.append(extremes(state, moving)[2])
    elif moving and op.code in ("quot", "rem", "and", "shr"):
        low, high, ordered = extremes(state, moving)
        period = Const(type, number) if (number := period_of(op)) else state.scalar(parts[1])
        past = (
            emit("rem", low, period) if op.code in ("quot", "rem") else emit("and", low, Const(type, (number or 0) - 1))
        )
        tests += [
            ordered,
            emit("le", Const(type, 0), low),
            emit("lt", emit("sub", high, low), emit("sub", period, past)),
        ]
    lanes = partial(_all_lanes, state, op, *parts)
    return Part(op.result.type, _first_lane(state, op, *parts), stride, test=state.all_hold(tests), lanes=lanes)


def extremes(state: GangState, part: Part) -> tuple[Value, Value, Value | None]:
    """The lowest and highest lanes of a part with a base, and the test that it does not wrap between them."""
    build, first = state.build, state.scalar(part)
    if not part.stride:
        return first, first, None
    last = build.op("add", first, build.by("mul", build.cast(state.last_lane, part.type), part.stride))
    low, high = (first, last) if part.stride > 0 else (last, first)
    return low, high, build.op("le", low, high)


def unsigned(type: Type) -> Type:
    return Type.integer(type.bits, signed=False)
