"""Makes constants of the shapes, strides and integers that a kernel's launches keep the same."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.passes.rewriter import Rewriter
from manycore.compiler.passes.scalar.dead_code import remove_dead_code


def specialise(program: ir.Program, known: Mapping[int, int], likely: Mapping[int, int]) -> ir.Program:
    """A program for only those launches whose argument blocks have the `known` words. The caller must test them.

    `likely` are the words of a typical launch, from which the passes guess what to assume.
    """

    class Constants(Rewriter):
        def op(self, op: ir.Op, operands: tuple[ir.Value, ...]) -> ir.Value | None:
            if op.code in ir.opcodes.ARGUMENTS and op.word in known and op.result and not op.result.type.is_float:
                return ir.Const(op.result.type, known[op.word])
            return super().op(op, operands)

    program = remove_dead_code(Constants().rewrite(program))
    return replace(program, known_words=dict(known), likely_words={**likely, **known})
