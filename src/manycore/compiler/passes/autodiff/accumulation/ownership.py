"""Finds the arrays of which no two work-items of a launch share an element, and which so need no atomics."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.affine import linear_operands
from manycore.compiler.analysis.divergence import POSITIONS
from manycore.compiler.analysis.uses import regions_in
from manycore.compiler.ir import Const, Op, Value, opcodes
from manycore.compiler.ir.constants import evaluate
from manycore.compiler.passes.autodiff.accumulation.indices import Indices
from manycore.compiler.passes.lowering.updates import combine
from manycore.compiler.signature import GRID_WORD, MAX_EXTENT

_MAX_DEPTH = 32


class Digit(NamedTuple):
    """`variable // unit % base`, where the variable is a position or a counter, from 0 to below `extent`."""

    variable: object
    extent: int
    unit: int = 1
    base: int = 0  # 0 for the leading digit

    @property
    def highest(self) -> int:
        most = (self.extent - 1) // self.unit
        return min(most, self.base - 1) if self.base else most


Sum = Counter[Digit | None]  # each digit's factor, and under None the constant


def use_plain_updates(program: ir.Program, owned: Container[ir.Buffer]) -> ir.Program:
    """Replaces the atomics on these arrays by loads and stores. It works in place."""
    for region in regions_in(program.body):
        nodes, region.nodes, build = region.nodes, [], ir.Builder(region)
        for node in nodes:
            if not isinstance(node, Op) or node.code not in opcodes.ATOMICS or node.attribute not in owned:
                build.append(node)
                continue
            (offset, *operands), build.position = node.operands, node.position
            assert node.result
            build.append(Op("load", (offset,), node.result, node.attribute, position=node.position))
            new = combine(build, node.code.removeprefix("atomic_"), node.result, operands)
            build.effect("store", offset, new, attribute=node.attribute)
    return program


class Ownership:
    """Answers for the launch with this argument block."""

    def __init__(self, program: ir.Program, indices: Indices, words: Sequence[int]) -> None:
        self.program, self.indices, self.words = program, indices, words
        self.read = {GRID_WORD + axis for axis in range(3)}  # the words on which the answers rest
        self._numbers: dict[Value, Const | None] = {}
        self._sums: dict[Value, Sum | None] = {}

    def is_owned(self, buffer: ir.Buffer) -> bool:
        """Whether an element's indices tell which work-item accesses it."""
        accesses = self.indices.accesses[buffer]
        told = set[Digit]()
        if all(access.indices is not None for access in accesses):
            for axis in zip(*(access.indices or () for access in accesses), strict=True):
                if not any(map(self.indices.is_uniform, axis)) and (sums := self._of_axis(axis)):
                    told.update(digit for digit in sums[0] if digit and _is_told(digit, sums))
        return all(
            _is_whole(self._position("global_id", axis), told)
            or all(_is_whole(self._position(code, axis), told) for code in ("group_id", "local_id"))
            for axis in range(3)
        )

    def _position(self, code: str, axis: int) -> Digit:
        items, group = self.words[GRID_WORD + axis], self.program.group[axis]
        return Digit((code, axis), {"global_id": items, "local_id": group, "group_id": -(-items // group)}[code])

    def _of_axis(self, indices: Sequence[Value]) -> list[Sum] | None:
        if None not in (sums := [self._sum(index, _MAX_DEPTH) for index in indices]):
            return [each for each in sums if each is not None]
        # Counting from the end keeps indices apart, if they are within one length of each other.
        ops = [index.op for index in indices if index.op and index.op.code == "index"]
        found = [each for op in ops if (each := self._sum(op.operands[0], _MAX_DEPTH)) is not None]
        lengths = {self._number(op.operands[1], _MAX_DEPTH) for op in ops}
        if len(found) < len(indices) or len(lengths) > 1 or not (length := lengths.pop()):
            return None
        return found if _span(found) < length.number else None

    def _sum(self, value: Value, depth: int) -> Sum | None:
        if value not in self._sums:
            self._sums[value] = self._find_sum(value, depth - 1) if depth and value.type.is_integer else None
        return self._sums[value]

    def _find_sum(self, value: Value, depth: int) -> Sum | None:
        op = value.op
        if self.indices.is_uniform(value):
            number = self._number(value, depth)
            return None if number is None else Counter({None: number.number})
        if loop := self.indices.loops.get(value):
            count = self._number(loop.count, depth) if loop.count and self.indices.is_uniform(loop.count) else None
            return Counter({Digit(loop, max(1, count.number) if count else MAX_EXTENT): 1})
        if op is None or op.code not in opcodes.PURE | {"index"}:
            return None
        if op.code in POSITIONS:
            return Counter({self._position(op.code, op.axis): 1})
        factors = linear_operands(op, 0) or ((1,) if op.code in ("index", "bounded") else ())
        parts = [self._sum(operand, depth) for operand in op.operands[: len(factors) or 2]]
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        if op.code in ("mul", "floordiv", "mod") and not factors:
            left, right = known[::-1] if op.code == "mul" and known[0].keys() == {None} else known
            if right.keys() != {None}:
                return None
            if op.code != "mul":
                return _divided(op.code, left, right[None])
            known, factors = [left], (right[None],)
        total: Sum = Counter()
        for part, factor in zip(known, factors, strict=False):
            total.update({digit: own * factor for digit, own in part.items()})
        lowest, highest = _limits(total)
        fits = (0 if op.code == "index" else value.type.lowest) <= lowest and highest <= value.type.highest
        return total if factors and fits else None

    def _number(self, value: Value, depth: int) -> Const | None:
        if isinstance(value, Const):
            return value
        op = value.op
        if value not in self._numbers and op and depth and self.indices.is_uniform(value) and not value.type.is_float:
            if op.code in opcodes.ARGUMENTS:
                self.read.add(op.word)
                self._numbers[value] = Const(value.type, self.words[op.word])
                return self._numbers[value]
            operands = tuple(filter(None, (self._number(operand, depth - 1) for operand in op.operands)))
            self._numbers[value] = _fold(op, operands) if len(operands) == len(op.operands) else None
        return self._numbers.get(value)


def _fold(op: Op, operands: tuple[Const, ...]) -> Const | None:
    assert op.result
    if op.code == "select":
        return operands[1] if operands[0].number else operands[2]
    if op.code == "index":
        return Const(op.result.type, operands[0].number + operands[1].number * (operands[0].number < 0))
    return evaluate(op.code, operands, op.result.type)


def _divided(code: str, dividend: Sum, divisor: int) -> Sum | None:
    (digit, factor), *others = [term for term in dividend.items() if term[1]] or [(None, 0)]
    if digit is None or factor != 1 or others or divisor <= 0 or digit.base % divisor:
        return None
    quotient = digit._replace(unit=digit.unit * divisor, base=digit.base // divisor)
    return Counter({quotient if code == "floordiv" else digit._replace(base=divisor): 1})


def _limits(total: Sum) -> tuple[int, int]:
    reaches = [factor * digit.highest for digit, factor in total.items() if digit]
    return total[None] + sum(min(0, each) for each in reaches), total[None] + sum(max(0, each) for each in reaches)


def _span(sums: Iterable[Sum]) -> int:
    limits = [limit for each in sums for limit in _limits(each)]
    return max(limits) - min(limits)


def _is_told(digit: Digit, sums: Sequence[Sum]) -> bool:
    """Whether equal indices have equal digits: the lesser terms stay within one step, and the greater ones leap it."""
    step, origin = sums[0][digit], sums[0][None]
    if not step or any(each[digit] != step for each in sums):
        return False
    lesser: list[Sum] = []
    leap, reach = 0, abs(step) * digit.highest
    for each in sums:
        terms = {**each, digit: 0, None: each[None] - origin}
        lesser.append(Counter({other: factor for other, factor in terms.items() if abs(factor) < abs(step)}))
        leap = math.gcd(
            leap, *(f for other, f in terms.items() if abs(f) >= abs(step) and (not other or other.highest))
        )
    return _span(lesser) < abs(step) and (leap == 0 or reach + _span(lesser) < leap)


def _is_whole(variable: Digit, told: Iterable[Digit]) -> bool:
    """Whether the digits that are told make up the variable."""
    known = 1
    for digit in sorted((each for each in told if each.variable == variable.variable), key=lambda each: each.unit):
        if digit.unit == known:
            known = digit.unit * digit.base or variable.extent
    return known >= variable.extent
