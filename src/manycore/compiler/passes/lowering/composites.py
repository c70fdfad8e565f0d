"""Lowers composite operations to plain ones, and inlines the maths library."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, reduce

import numpy as np

from manycore.compiler import ir
from manycore.compiler.expansion.calls import inline_calls
from manycore.compiler.ir import I64, Const, Op, Type, Value
from manycore.compiler.ir.constants import number_of
from manycore.compiler.passes.lowering import halves
from manycore.compiler.passes.rewriter import Rewriter
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.passes.scalar.structure import nest_early_exits
from manycore.compiler.passes.scalar.unrolling import unroll_short_loops
from manycore.compiler.passes.target_info import TargetInfo

_SHORT_BRANCH = 4  # operations
# A rare branch that is shorter than this, such as that for log(0), may not be so rare, and stays.
_LONG_BRANCH = 60
_MAX_INLINED = 100  # calls in one kernel


def lower(program: ir.Program, target: TargetInfo, is_hot: bool) -> ir.Program:
    """Lowers the program. If the target can call the library, `math` operations stay for what seldom runs."""
    calls = sum(op.code == "math" for op in ir.operations(program.body))
    return _Lowerer(target, inlines=not target.calls or (is_hot and calls <= _MAX_INLINED)).rewrite(program)


def whole_function(name: str, type: Type, arity: int, fast: bool, target: TargetInfo) -> ir.Program:
    """Builds the function that a remaining `math` operation calls."""
    return remove_dead_code(_Lowerer(target, True).rewrite(_library_function(name, type, arity, fast, target.fused)))


def lower_group_ids(program: ir.Program) -> ir.Program:
    """Turns group and local ids into arithmetic on positions, where the items of a group don't work together."""

    class Positions(Rewriter):
        def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
            if op.code not in ("local_id", "group_id"):
                return super().op(op, operands)
            position = self.build.op("global_id", attribute=op.attribute)
            code = "mod" if op.code == "local_id" else "floordiv"
            return self.build.op(code, position, Const(I64, program.group[op.axis]))

    return (Rewriter if program.cooperative else Positions)().rewrite(program)


class _Library(Rewriter):
    flatten_cost = 27  # its choices are not rare, even those with a square root


@cache
def _library_function(name: str, type: Type, arity: int, fast: bool, fused: bool) -> ir.Program:
    from manycore.compiler import frontend, mathlib

    function = mathlib.implementation(name, type)
    program = frontend.translate_function(function, (type,) * arity, {"fast": fast, "fused": fused})
    program = _Library().rewrite(inline_calls(program))
    nest_early_exits(program)
    program = unroll_short_loops(program)
    # The library branches only around long code for unusual arguments.
    for branch in (node for node in ir.walk(program.body) if isinstance(node, ir.If)):
        then, otherwise = (sum(1 for node in arm.nodes for _ in ir.walk(node)) for arm in branch.regions)
        if min(then, otherwise) <= _SHORT_BRANCH:
            branch.rarely = then > otherwise
    return program


def _long_branches(function: ir.Program) -> list[ir.If]:
    branches = (node for node in function.body.body.nodes if isinstance(node, ir.If) and node.rarely is not None)
    return [
        branch
        for branch in branches
        if all(exit.target is not function.body for exit in ir.exits(branch))
        and sum(1 for _ in ir.walk(branch)) > _LONG_BRANCH
    ]


def _operands_that_fit(code: str, number: int) -> tuple[int, int]:
    """The least and the greatest left operand for which that operation with `number` stays in I64."""
    if code in ("add", "sub"):
        shift = number if code == "add" else -number
        return I64.lowest - shift, I64.highest - shift
    factor = number if code == "mul" else 1 << max(0, min(number, 64))
    if factor == 0:
        return I64.lowest, I64.highest
    low, high = (I64.lowest, I64.highest) if factor > 0 else (I64.highest, I64.lowest)
    return -(-low // factor), high // factor


class _Lowerer(Rewriter):
    def __init__(self, target: TargetInfo, inlines: bool) -> None:
        super().__init__()
        self.target, self.inlines = target, inlines
        self.skipped: dict[ir.If, Value | None] = {}  # that function's long branches, each with its condition
        self.arguments: tuple[Value, ...] | None = None  # of the library function that is being inlined
        self.call_position: ir.Position | None = None
        self.expansions: dict[str, Callable[[Op, tuple[Value, ...]], Value | None]] = {
            "floordiv": self._floor_division,
            "mod": self._floor_division,
            "sub_sat": self._saturating_difference,
            **dict.fromkeys(ir.opcodes.OVERFLOW_TESTS, self._fits),
            "saturate": self._saturate,
            **dict.fromkeys(("bounded", "gang_max", "likely", "usual"), lambda op, operands: operands[0]),
            "round_bfloat": lambda op, operands: halves.round_to_bfloat16(self.build, operands[0]),
            "math": self._math,
            "index": self._index,
        }
        if not target.converts_halves:
            self.expansions["pack_half"] = lambda op, operands: halves.pack(self.build, operands[0])
            self.expansions["unpack_half"] = lambda op, operands: halves.unpack(self.build, operands[0])

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        if self.arguments is not None:
            self.build.position = self.call_position
            if op.code == "argument":
                return self.arguments[op.word]
        if op.code in self.expansions and op.code not in self.target.keeps:
            return self.expansions[op.code](op, operands)
        return super().op(op, operands)

    def _math(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        type = operands[0].type
        halves_in_power = 2 * (number_of(operands[-1]) or 0) if op.function == "pow" and op.relaxed else 0
        if halves_in_power in (-5, -3, -1, 1, 3, 5):
            return self._power_of_root(operands[0], int(halves_in_power))
        if (op.function, type) in self.target.functions or not self.inlines:
            return super().op(op, operands)
        function = _library_function(op.function, type, len(operands), op.relaxed, self.target.fused)
        outer, self.arguments, self.call_position = self.arguments, operands, self.build.position
        skipped = self.skipped = dict.fromkeys(_long_branches(function) if self.target.calls else ())
        self.block(function.body, function.body.body)
        self.arguments, usual = outer, self.value(function.body.results[0])
        if not skipped:
            return usual
        is_rare = reduce(partial(self.build.op, "or"), filter(None, skipped.values()))
        branch = ir.If(is_rare, results=(Value(type),), position=self.build.position, rarely=True)
        whole = Op("math", operands, Value(type), op.function, op.relaxed, op.position)
        assert whole.result
        branch.then, branch.otherwise = (
            ir.Region([whole], ir.Exit(branch, (whole.result,))),
            ir.Region([], ir.Exit(branch, (usual,))),
        )
        self.build.append(branch)
        return branch.results[0]

    def branch(self, old: ir.If) -> bool:
        if old not in self.skipped:
            return super().branch(old)
        condition = self.value(old.condition)
        self.skipped[old] = condition if old.rarely else self.build.op("not", condition)
        return self.block(old, old.otherwise if old.rarely else old.then)

    def _power_of_root(self, base: Value, exponent: int) -> Value:
        emit = self.build.op
        root = emit("sqrt", base)
        if exponent < 0:
            root = emit("div", Const(base.type, 1), root)
            base = emit("mul", root, root)
        for _ in range(abs(exponent) // 2):
            root = emit("mul", root, base)
        return root

    def _index(self, op: Op, operands: tuple[Value, ...]) -> Value:
        emit, (position, length, *shown) = self.build.op, operands
        unsigned = Type.integer(position.type.bits, signed=False)
        if self.target.attempts and position.type is ir.I32:  # one instruction on recent GPUs
            sides = (emit("cast", side, type=unsigned) for side in (position, emit("add", position, length)))
            wrapped = emit("cast", emit("min", *sides), type=position.type)
        else:
            negative = emit("lt", position, Const(position.type, 0))
            wrapped = emit("select", negative, emit("add", position, length), position)
        if op.attribute is not None:
            inside = emit("lt", emit("cast", wrapped, type=unsigned), emit("cast", length, type=unsigned))
            self.build.effect("check", inside, emit("cast", position, type=I64), *shown, attribute=op.attribute)
        return wrapped

    def _floor_division(self, op: Op, operands: tuple[Value, ...]) -> Value:
        emit, (a, b) = self.build.op, operands
        type, divisor, quotient = a.type, number_of(b), op.code == "floordiv"
        zero, one = Const(type, 0), Const(type, 1)
        if divisor and divisor > 0 and divisor & (divisor - 1) == 0:
            return (
                emit("shr", a, Const(type, divisor.bit_length() - 1))
                if quotient
                else emit("and", a, Const(type, divisor - 1))
            )
        # Dividing by 0 or -1 can trap, and gives a * b.
        special = emit("eq", b, zero)
        if type.is_signed:
            special = emit("or", special, emit("eq", b, Const(type, -1)))
        safe = emit("select", special, one, b)
        whole = emit("quot", a, safe)
        rest = emit("sub", a, emit("mul", whole, safe))
        if type.is_signed:
            positive = divisor is not None and divisor > 0
            off = (
                emit("lt", rest, zero)
                if positive
                else emit("and", emit("ne", rest, zero), emit("lt", emit("xor", rest, safe), zero))
            )
            whole, rest = (
                emit("sub", whole, emit("cast", off, type=type)),
                emit("select", off, emit("add", rest, safe), rest),
            )
        return emit("select", special, emit("mul", a, b), whole) if quotient else rest

    def _saturating_difference(self, op: Op, operands: tuple[Value, ...]) -> Value:
        emit, (a, b) = self.build.op, operands
        difference, zero = emit("sub", a, b), Const(I64, 0)
        overflows = emit("lt", emit("and", emit("xor", a, b), emit("xor", a, difference)), zero)
        limit = emit("select", emit("lt", a, zero), Const(I64, I64.lowest), Const(I64, I64.highest))
        return emit("select", overflows, limit, difference)

    def _fits(self, op: Op, operands: tuple[Value, ...]) -> Value:
        emit, (a, b), zero = self.build.op, operands, Const(I64, 0)
        self.build.relaxed = False
        code, number = op.code.removesuffix("_fits"), number_of(b)
        if number is not None:
            low, high = _operands_that_fit(code, number)
            tests = [emit("le", Const(I64, low), a)] * (low > I64.lowest)
            tests += [emit("le", a, Const(I64, high))] * (high < I64.highest)
            return reduce(partial(emit, "and"), tests or [Const(ir.BOOL, True)])
        if code == "shl":
            count = emit("and", b, Const(I64, 63))
            comes_back = emit("eq", emit("shr", emit("shl", a, count), count), a)
            return emit("or", emit("eq", a, zero), emit("and", emit("eq", count, b), comes_back))
        result = emit(code, a, b)
        if code == "mul":  # no target but the CPU has a wide product, and a wrapped one is off by at least 2**64
            x, y, wrapped = (emit("cast", value, type=ir.F32) for value in (a, b, result))
            return emit("lt", emit("abs", emit("sub", emit("mul", x, y), wrapped)), Const(ir.F32, 2**62))
        other = emit("xor", b, result if code == "add" else a)
        return emit("le", zero, emit("and", emit("xor", a, result), other))

    def _saturate(self, op: Op, operands: tuple[Value, ...]) -> Value:
        assert op.result
        emit, value, type = self.build.op, operands[0], op.result.type
        self.build.relaxed = False
        real = value.type
        low, beyond = Const(real, type.lowest), Const(real, type.highest + 1)
        high = Const(real, float(np.nextafter(real.dtype.type(beyond.number), real.dtype.type(0))))
        raised = emit("select", emit("lt", low, value), value, low)  # NaN too
        whole = emit("cast", emit("select", emit("lt", raised, high), raised, high), type=type)
        if int(high.number) != type.highest:
            whole = emit("select", emit("le", beyond, value), Const(type, type.highest), whole)
        return emit("select", emit("eq", value, value), whole, Const(type, 0)) if type.is_signed else whole
