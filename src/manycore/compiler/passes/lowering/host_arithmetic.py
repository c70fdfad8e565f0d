"""Moves float64 arithmetic on arguments, shapes and constants to the host, which does it once for each launch.

Python's floats make such arithmetic common, as in `3.0 / out.shape[1]`, and most GPUs are very slow at it. Each result
becomes one more word of the argument block. native/include/evaluator.h runs the steps.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, replace

from manycore.compiler import ir
from manycore.compiler.ir import F32, F64, I64, Const, Op, Value
from manycore.compiler.passes.rewriter import Rewriter
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.passes.steps import Steps, encode
from manycore.compiler.passes.target_info import TargetInfo

_OPERATORS = ("add", "sub", "mul", "div", "neg", "sqrt")
_MOST_WORDS = 256
_MOST_STEPS = 2 * _MOST_WORDS  # each word takes at least two
_LARGEST_TREE = 64


@dataclass(frozen=True)
class _Expression:
    code: str
    operands: tuple[_Expression, ...] = ()
    number: int = 0  # a word, or a constant's bits


def move_to_host(program: ir.Program, target: TargetInfo, host_steps: bytearray) -> ir.Program:
    """Gives the program more words, and adds the steps that fill them to `host_steps`."""
    if program.words + _MOST_WORDS > target.host_words:
        return program
    extractor = _Extractor(program.words)
    shorter = remove_dead_code(extractor.rewrite(program))
    steps = Steps()
    trees = {word: tree for tree, word in extractor.words.items()}
    words: dict[int, int] = {}  # those that are still used, renumbered
    for op in ir.operations(shorter.body):
        if op.code == "argument" and op.word >= program.words:
            if op.word not in words:
                words[op.word] = program.words + len(words)
                _emit(steps, replace(trees[op.word], number=words[op.word]))
            op.attribute = words[op.word]
    if not words or len(steps) > _MOST_STEPS:
        return program
    host_steps += encode(steps)
    return replace(shorter, words=program.words + len(words))


class _Extractor(Rewriter):
    def __init__(self, first_word: int) -> None:
        super().__init__()
        self.first_word = first_word
        self.trees: dict[Value, _Expression] = {}
        self.sizes: dict[Value, int] = {}
        self.words: dict[_Expression, int] = {}

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        type = op.result.type if op.result else None
        if op.code == "argument" and type is F64:
            return self.note(super().op(op, operands), _Expression("word", number=op.word), 1)
        if op.code == "cast" and type is F64 and (word := _integer_word(operands[0])) is not None:
            converted = _Expression("float", (_Expression("word", number=word),))
            return self.note(self.argument(F64, converted), converted, 1)
        known = tuple(tree for value in operands if (tree := self.tree(value)))
        size = 1 + sum(self.sizes.get(value, 1) for value in operands)
        is_constant = all(isinstance(value, Const) for value in operands)
        if len(known) < len(operands) or is_constant or size > _LARGEST_TREE:
            return super().op(op, operands)
        if op.code == "cast" and type is F32:
            return self.argument(F32, _Expression("narrow", known))
        if op.code in _OPERATORS:
            result = _Expression(f"f{op.code}", known)
            return self.note(self.argument(F64, result), result, size)
        return super().op(op, operands)

    def tree(self, value: Value) -> _Expression | None:
        if isinstance(value, Const) and value.type is F64:
            return _Expression("constant", number=struct.unpack("q", struct.pack("d", value.number))[0])
        return self.trees.get(value)

    def note(self, value: Value | None, tree: _Expression, size: int) -> Value:
        assert value is not None
        self.trees[value], self.sizes[value] = tree, size
        return value

    def argument(self, type: ir.Type, tree: _Expression) -> Value:
        word = self.words.setdefault(_Expression("store", (tree,)), self.first_word + len(self.words))
        return self.build.op("argument", type=type, attribute=word)


def _integer_word(value: Value) -> int | None:
    while value.op and value.op.code == "bounded":
        value = value.op.operands[0]
    return value.op.word if value.op and value.op.code in ir.opcodes.ARGUMENTS and value.type is I64 else None


def _emit(steps: Steps, tree: _Expression) -> int:
    """Gives the slot of its value. A word is read whole, and other steps ignore what they have no use for."""
    a, b, *_ = [*(_emit(steps, operand) for operand in tree.operands), tree.number, 64]
    return steps.add(tree.code, a, b)
