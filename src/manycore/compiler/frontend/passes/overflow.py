"""Makes Python ints exact, or a fault. They are computed in 64 bits that wrap, and this adds what else they need.

- An operation that may overflow is checked, unless only its low bits are used: see `demands`.
- An int that is *wide* gets a high word. Those come of a uint64, or of a constant beyond int64 such as a mask.
  So do products and left shifts that are meant to fill 64 bits without a sign. Other such results keep their low word.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from manycore.compiler import ir
from manycore.compiler.analysis import magnitudes
from manycore.compiler.frontend.builtins import arithmetic
from manycore.compiler.frontend.core import conversions
from manycore.compiler.frontend.passes.demands import WHOLE, Demands
from manycore.compiler.frontend.prelude import wide
from manycore.compiler.frontend.syntax.inlining import prelude_function
from manycore.compiler.frontend.types.scalars import INT
from manycore.compiler.frontend.types.symbolic import i64

MESSAGE = "a Python int has outgrown 64 bits. Keep its low bits with a mask or a cast, or use a float"

_TRUE, _FALSE = ir.Const(ir.BOOL, True), ir.Const(ir.BOOL, False)
_GROWING = frozenset({"add", "sub", "mul", "neg", "shl", "floordiv"})
_BITWISE = frozenset({"and", "or", "xor", "not"})
_KEEPING_WIDTH = _BITWISE | {"add", "sub", "neg", "shr", "floordiv", "min", "max", "select"}

Shadows = dict[ir.Value, ir.Value]


def check_overflow(program: ir.Program) -> None:
    if marked := [op for op in ir.operations(program.body) if op.unbounded]:
        _Checker(program, marked).construct(program.body)
        for op in marked:
            op.unbounded = False


class _Checker:
    def __init__(self, program: ir.Program, marked: Sequence[ir.Op]) -> None:
        self.build, self.is_checked, body = ir.Builder(ir.Region()), program.is_checked, program.body
        self.demands = demands = Demands(body)
        sources = [op.result for op in marked if op.result and self._is_wide_source(op)]
        self.wide = ir.reached(body, sources, self._keeps_width)
        self.risky = magnitudes.may_overflow(body, self.wide) if self.is_checked else {}
        if unsigned := self._unsigned_products(body):
            self.wide = ir.reached(body, [*sources, *unsigned], self._keeps_width)
            self.risky = magnitudes.may_overflow(body, self.wide)
        doubtful = [op.result for op in marked if op.result and self.is_checked and self._may_lose_bits(op)]
        self.inexact = ir.reached(body, doubtful, lambda op: demands.passes_on(op) and not demands.masked(op))
        # What a value has beside its low word. One that isn't exact has only its low `right_bits` right.
        self.high: Shadows = {}
        self.exact: Shadows = {}
        self.right_bits: Shadows = {}
        self.receivers: dict[ir.Construct, list[tuple[int, Callable[[ir.Value], ir.Value]]]] = {}

    def _is_wide_source(self, op: ir.Op) -> bool:
        return op.code == "big_int" or (op.code == "cast" and op.operands[0].type is ir.U64)

    def _unsigned_products(self, body: ir.Block) -> list[ir.Value]:
        """Those of two 32-bit numbers, and those on their way into a uint64. Others are left to the ranges to prove."""
        demands = self.demands
        products = [v for v in self.risky if v.op and v.op.code in ("mul", "shl") and demands.is_more_than_a_word(v)]
        casts = (op for op in ir.operations(body) if op.code == "cast" and op.result and op.result.type is ir.U64)
        pending = [op.operands[0] for op in casts if not op.unbounded] if products else []
        stored = set[ir.Value]()
        while pending:
            if (value := pending.pop()) not in stored:
                stored.add(value)
                passes_on = value.op and demands.passes_on(value.op) and not demands.masked(value.op)
                pending += value.op.operands if value.op and passes_on else demands.flows.get(value, ())
        return [value for value in products if value in stored or self.risky[value]]

    def _keeps_width(self, op: ir.Op) -> bool:
        if not self.demands.passes_on(op) or op.code not in _KEEPING_WIDTH:
            return False
        masked = self.demands.masked(op)
        return not masked or masked[1] == 64

    def _may_lose_bits(self, op: ir.Op) -> bool:
        assert op.result
        if op.code == "big_int":
            return abs(op.axis) > conversions.WIDEST_CONSTANT
        if op.code == "floordiv":
            return op.result in self.risky and self.demands.constant(op.operands[1]) in (None, -1)
        return op.code in _GROWING and op.result in self.risky

    # Control flow

    def construct(self, node: ir.Construct) -> None:
        build = self.build
        build.position = getattr(node, "position", None) or build.position
        receivers = node.parameters if isinstance(node, ir.Loop) else node.results
        carried = self.receivers[node] = []
        tables = (self.high, self._high), (self.exact, self._exact), (self.right_bits, self._right_bits)
        added: list[tuple[Shadows, int, ir.Type]] = []
        for number, receiver in enumerate(receivers):
            is_tracked = receiver in self.inexact and self._is_tracked(receiver)
            for (table, read), is_needed in zip(tables, (receiver in self.wide, is_tracked, is_tracked), strict=True):
                if is_needed:
                    carried.append((number, read))
                    added.append((table, number, ir.BOOL if table is self.exact else ir.I64))

        def extended(values: tuple[ir.Value, ...]) -> tuple[ir.Value, ...]:
            return (*values, *(table.setdefault(values[n], ir.Value(type)) for table, n, type in added if values))

        if isinstance(node, ir.Loop):
            if node.count:
                self._require(self._fits(node.count))
            node.initial += tuple(read(node.initial[number]) for number, read in carried)
            node.parameters = extended(node.parameters)
        node.results = extended(node.results)
        for region in node.regions:
            self.region(region)

    def region(self, region: ir.Region) -> None:
        nodes, region.nodes = region.nodes, []
        with self.build.inside(region):
            for node in nodes:
                if isinstance(node, ir.Op):
                    self.op(node)
                else:
                    self.construct(node)
                    region.nodes.append(node)
            if exit := region.exit:
                exit.values += tuple(read(exit.values[number]) for number, read in self.receivers[exit.target])

    def op(self, op: ir.Op) -> None:
        build, result, operands = self.build, op.result, op.operands
        build.position = op.position or build.position
        if result in self.inexact:
            self._track(op)
        replacement = None
        if result in self.wide or (self.wide and not self.wide.isdisjoint(operands)):
            replacement = self._of_wide(op)
        if replacement is None and op.unbounded and op.code in ("shl", "shr"):
            replacement = arithmetic.shifted_beyond(build, op.code, *operands)
        if replacement is not None:  # a copy, since later operations name its result
            op.code, op.operands, op.attribute = "select", (_TRUE, replacement, replacement), None
        build.region.nodes.append(op)

    # Exactness

    def _is_tracked(self, value: ir.Value) -> bool:
        return value in self.demands.tracked and self.demands.bits[value] < WHOLE

    def _exact(self, value: ir.Value) -> ir.Value:
        return self.exact.get(value, _TRUE)

    def _right_bits(self, value: ir.Value) -> ir.Value:
        return self.right_bits.get(value, i64(64))

    def _require(self, holds: ir.Value) -> None:
        if self.is_checked and holds != _TRUE:
            self.build.effect("check", holds, attribute=ir.Site((MESSAGE,), self.build.position or ir.NOWHERE))

    def _all(self, *conditions: ir.Value) -> ir.Value:
        open = [condition for condition in conditions if condition != _TRUE]
        return reduce(partial(self.build.op, "and"), open) if open else _TRUE

    def _track(self, op: ir.Op) -> None:
        """Checks the result of `op`, or notes how much of it is right."""
        assert op.result
        emit, demand = self.build.op, self.demands.bits.get(op.result, 0)
        is_tracked = self._is_tracked(op.result)
        cuts = self.demands.cuts_at_run_time(op)
        if not (is_tracked or demand == WHOLE or (demand and cuts)):
            return
        exact, bits = self._exactness(op) if op.code != "big_int" else (_FALSE, i64(64))
        if demand == WHOLE or (demand and op.code == "mod"):
            self._require(exact)
        elif demand and cuts and exact != _TRUE:
            self._require(emit("or", exact, emit("le", i64(demand), bits)))
        if is_tracked:
            self.exact[op.result], self.right_bits[op.result] = exact, bits

    def _exactness(self, op: ir.Op) -> tuple[ir.Value, ir.Value]:
        emit, code, (a, *_), b = self.build.op, op.code, op.operands, op.operands[-1]
        if code == "select":
            exact, bits = (emit(code, a, *map(read, op.operands[1:])) for read in (self._exact, self._right_bits))
            return (exact, bits) if any(value in self.exact for value in op.operands) else (_TRUE, i64(64))
        exact = self._all(*map(self._exact, op.operands), self._stays_in_range(op))
        tracked = [value for value in op.operands if value in self.exact]
        if not tracked:
            return exact, i64(64)
        bits = reduce(partial(emit, "min"), map(self._right_bits, tracked))
        if code == "and":
            for mask, other in ((a, b), (b, a)):
                if other in self.exact:
                    is_within = self._call(wide.covers, mask, self._right_bits(other))[0]
                    if mask in self.wide:
                        is_whole = emit("eq", self._right_bits(other), i64(64))
                        is_within = self._all(emit("or", is_within, is_whole), emit("eq", self._high(mask), i64(0)))
                    exact = emit("or", exact, self._all(self._exact(mask), is_within))
        elif code == "mod":
            exact, bits = emit("or", exact, self._call(wide.is_mask, b, bits)[0]), i64(0)
        elif code == "shr":
            bits = emit("sub", bits, emit("min", emit("max", b, i64(0)), bits))
        return exact, emit("select", exact, i64(64), bits)

    def _stays_in_range(self, op: ir.Op) -> ir.Value:
        """Whether `op` itself loses nothing of exact operands."""
        emit, code, operands = self.build.op, op.code, op.operands
        if not self._may_lose_bits(op):
            return _TRUE
        if op.result in self.wide and code == "floordiv":
            return _TRUE
        if op.result in self.wide:
            tests = [*map(self._fits, operands)] if code in ("mul", "shl") else []
            tests += [emit("le", operands[1], i64(64))] if code == "shl" else []
            return self._all(*tests, self._call(wide.has_room, self._high_of_result(op))[0])
        if code == "floordiv":
            return emit("or", emit("ne", operands[0], i64(ir.I64.lowest)), emit("ne", operands[1], i64(-1)))
        fits = emit("sub_fits", i64(0), *operands) if code == "neg" else emit(f"{code}_fits", *operands)
        return self._all(*map(self._fits, operands), fits)

    # Wide ints

    def _call(self, function: Callable[..., object], *given: ir.Value | type) -> Sequence[ir.Value]:
        callee = prelude_function(function, *(INT if isinstance(each, ir.Value) else each for each in given))
        return self.build.invoke(callee, *(each for each in given if isinstance(each, ir.Value)))

    def _high(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return i64(value.number >> 64)
        return self.high[value] if value in self.wide else self._call(wide.sign, value)[0]

    def _words(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        return [word for value in values for word in (value, self._high(value))]

    def _high_of_result(self, op: ir.Op) -> ir.Value:
        return self._call(getattr(wide, op.code), *self._words(op.operands))[0]

    def _fits(self, value: ir.Value, or_unsigned: bool = False) -> ir.Value:
        if value not in self.wide or not self.is_checked:
            return _TRUE
        emit, high = self.build.op, self._high(value)
        fits = emit("eq", high, self._call(wide.sign, value)[0])
        return emit("or", emit("eq", high, i64(0)), fits) if or_unsigned else fits

    def _of_wide(self, op: ir.Op) -> ir.Value | None:
        """Gives its result a high word if it needs one. Returns the low word, if `op` would get that wrong."""
        build, code, operands, result = self.build, op.code, op.operands, op.result
        if code in ir.opcodes.COMPARISONS:
            return self._call(getattr(wide, code), *self._words(operands))[0]
        if code in ("check", "print"):
            self._report(op)
            return None
        if code == "big_int" and result:
            self.high[result] = i64(op.axis >> 64)
            return i64(op.axis)
        if code == "cast":
            return self._cast(op)
        if not self.demands.passes_on(op):
            self._require(self._all(*map(self._fits, operands)))
            return None
        assert result and (op.unbounded or code == "select")
        a, b = operands[0], operands[-1]
        is_used = self.demands.bits.get(result, 0) > 0 or result in self.demands.tracked
        if code in ("shl", "shr", "floordiv", "mod") and is_used:
            self._require(self._fits(b))
        low = high = None
        if code == "select":
            high = build.op(code, a, *map(self._high, operands[1:]))
        elif code in _BITWISE:
            high = build.op(code, *map(self._high, operands))
        elif code in _GROWING - {"floordiv"} and result in self.wide:
            high = self._high_of_result(op)
        elif code in ("min", "max"):
            first = self._call(wide.lt, *self._words(operands if code == "min" else operands[::-1]))[0]
            low, high = build.op("select", first, a, b), build.op("select", first, self._high(a), self._high(b))
        elif code == "shr":
            low, high = self._call(wide.shr, a, self._high(a), b)
        elif code in ("floordiv", "mod") and not self.demands.masked(op):
            if is_used:
                is_mask = self._call(wide.is_mask, b, i64(64))[0] if code == "mod" else _FALSE
                self._require(build.op("or", is_mask, self._fits(a, or_unsigned=True)))
            quotient, high, remainder = self._call(wide.divide, a, self._high(a), b)
            low = quotient if code == "floordiv" else remainder
        if high is not None:
            self.high[result] = high
        return low

    def _cast(self, op: ir.Op) -> ir.Value | None:
        assert op.result
        (value,), type = op.operands, op.result.type
        if op.result in self.wide:
            self.high[op.result] = i64(0)
        elif not op.unbounded:  # it is no explicit cast, so it may drop no bit
            self._require(self._fits(value, or_unsigned=True))
            if type.is_float:
                return self._call(wide.to_float, value, self._high(value), type.dtype.type)[0]
        return None

    def _report(self, op: ir.Op) -> None:
        """Shows a wide int whole, by reporting its high word after its low one."""
        is_check = op.code == "check"
        given, values, parts = iter(op.operands[is_check:]), list(op.operands[:is_check]), []
        room = ir.MAX_REPORT_VALUES - sum(1 + value.type.is_complex for value in op.operands)
        for part in op.site.parts:
            if isinstance(part, ir.Field):
                values.append(next(given))
                if values[-1] in self.wide and room > 0:
                    values.append(self._high(values[-1]))
                    part, room = replace(part, is_wide=True), room - 1
                elif not is_check:
                    self._require(self._fits(values[-1]))
            parts.append(part)
        op.operands, op.attribute = tuple(values), replace(op.site, parts=tuple(parts))
