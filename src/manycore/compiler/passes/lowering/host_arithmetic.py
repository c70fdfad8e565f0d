"""Moves float64 arithmetic on arguments, shapes and constants to the host, which does it once for each launch.

Python's floats make such arithmetic common, as in `3.0 / out.shape[1]`, and most GPUs are very slow at it. Each result
becomes one more word of the argument block. native/cudalike/arithmetic.h runs the steps.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, replace

from manycore._native.cudalike import MOST_HOST_STEPS
from manycore.compiler import ir
from manycore.compiler.ir import F32, F64, I64, Const, Op, Value
from manycore.compiler.passes.rewriter import Rewriter
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.passes.target_info import TargetInfo

_CODES = ("constant", "float", "integer", "add", "sub", "mul", "div", "neg", "sqrt", "pass64", "pass32")
_OPERATORS = _CODES[3:9]


@dataclass(frozen=True)
class _Term:
    code: str
    operands: tuple[_Term, ...] = ()
    number: int = 0  # a word, or a constant's bits


def move_to_host(program: ir.Program, target: TargetInfo, host_steps: bytearray) -> ir.Program:
    """Gives the program more words, and adds the steps that fill them to `host_steps`."""
    if program.words + MOST_HOST_STEPS > target.host_words:
        return program
    extractor = _Extractor(program.words)
    shorter = remove_dead_code(extractor.rewrite(program))
    steps = _Steps()
    terms = {word: term for term, word in extractor.words.items()}
    words: dict[int, int] = {}  # those that are still used, renumbered
    for op in ir.operations(shorter.body):
        if op.code == "argument" and op.word >= program.words:
            if op.word not in words:
                words[op.word] = program.words + len(words)
                steps.add(replace(terms[op.word], number=words[op.word]))
            op.attribute = words[op.word]
    if not words or len(steps.encoded) > MOST_HOST_STEPS:
        return program
    host_steps += b"".join(steps.encoded)
    return replace(shorter, words=program.words + len(words))


class _Extractor(Rewriter):
    def __init__(self, first_word: int) -> None:
        super().__init__()
        self.first_word = first_word
        self.terms: dict[Value, _Term] = {}
        self.sizes: dict[Value, int] = {}
        self.words: dict[_Term, int] = {}

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        type = op.result.type if op.result else None
        if op.code == "argument" and type is F64:
            return self.note(super().op(op, operands), _Term("float", number=op.word), 1)
        if op.code == "cast" and type is F64 and (word := _integer_word(operands[0])) is not None:
            return self.note(self.argument(F64, _Term("integer", number=word)), _Term("integer", number=word), 1)
        known = tuple(term for value in operands if (term := self.term(value)))
        size = 1 + sum(self.sizes.get(value, 1) for value in operands)
        is_constant = all(isinstance(value, Const) for value in operands)
        if len(known) < len(operands) or is_constant or size > MOST_HOST_STEPS // 4:
            return super().op(op, operands)
        if op.code == "cast" and type is F32:
            return self.argument(F32, known[0])
        if op.code in _OPERATORS:
            return self.note(self.argument(F64, _Term(op.code, known)), _Term(op.code, known), size)
        return super().op(op, operands)

    def term(self, value: Value) -> _Term | None:
        if isinstance(value, Const) and value.type is F64:
            return _Term("constant", number=struct.unpack("q", struct.pack("d", value.number))[0])
        return self.terms.get(value)

    def note(self, value: Value | None, term: _Term, size: int) -> Value:
        assert value is not None
        self.terms[value], self.sizes[value] = term, size
        return value

    def argument(self, type: ir.Type, term: _Term) -> Value:
        word = self.words.setdefault(_Term(f"pass{type.bits}", (term,)), self.first_word + len(self.words))
        return self.build.op("argument", type=type, attribute=word)


def _integer_word(value: Value) -> int | None:
    while value.op and value.op.code == "bounded":
        value = value.op.operands[0]
    return value.op.word if value.op and value.op.code == "argument" and value.type is I64 else None


class _Steps:
    def __init__(self) -> None:
        self.slots: dict[_Term, int] = {}
        self.encoded: list[bytes] = []

    def add(self, term: _Term) -> int:
        if term not in self.slots:
            a, b, *_ = [*map(self.add, term.operands), term.number, 0]
            self.slots[term] = len(self.encoded)
            self.encoded.append(struct.pack("3q", _CODES.index(term.code), a, b))
        return self.slots[term]
