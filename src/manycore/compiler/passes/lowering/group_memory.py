"""Turns collectives and local arrays into shared memory, for a target on which one thread runs a whole group.

There the items of a phase run in C order and nothing runs beside them, so a collective is an atomic on one cell.
"""

from __future__ import annotations

import math
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.reductions import identity
from manycore.compiler.ir import BOOL, I32, I64, Buffer, Const, Exit, If, Loop, Op, Value, opcodes
from manycore.compiler.passes.lowering.barrier_fission import item_number
from manycore.compiler.passes.rewriter import Rewriter

ATOMIC_OF = {"sum": "add", "scan": "add", "min": "min", "max": "max", "any": "or", "all": "and"}


def share_memory(program: ir.Program) -> ir.Program:
    rewriter = _Sharer(program)
    result = rewriter.rewrite(program)
    buffers = (*result.buffers, *rewriter.widened.values(), *rewriter.cells)
    return replace(result, buffers=buffers)


class _Sharer(Rewriter):
    def __init__(self, program: ir.Program) -> None:
        super().__init__()
        self.group, self.items = program.group, math.prod(program.group)
        self.cells: list[Buffer] = []
        local = (buffer for buffer in program.buffers if buffer.space == "local")
        self.widened = {buffer: replace(buffer, space="shared", length=buffer.length * self.items) for buffer in local}

    def loop(self, old: Loop) -> bool:
        # The old loop's stores name the old buffers, so they don't tell which of the new ones it changes.
        self.build.clobber(Op("barrier", ()))
        return super().loop(old)

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        if op.code in ("global_id", "local_id") and self.group[op.axis] == 1:
            # These are uniform, and may decide barriers. Written so, they are not taken to rise from lane to lane.
            return self.build.op("group_id", attribute=op.attribute) if op.code == "global_id" else Const(I64, 0)
        if op.code in opcodes.GROUP and op.code != "barrier":
            return self._collective(op.code.removeprefix("group_"), *operands)
        if op.code not in opcodes.MEMORY or op.attribute not in self.widened:
            return super().op(op, operands)
        buffer = self.widened[op.buffer]
        if op.code != "clear":
            return super().op(
                replace(op, attribute=buffer, result=op.result and Value(op.result.type)),
                (self._own(operands[0]), *operands[1:]),
            )
        loop = Loop(count=Const(I64, op.buffer.length), counter=Value(I64))
        assert loop.counter
        known = len(self.build.known)
        with self.build.inside(loop.body):
            self.build.effect("store", self._own(loop.counter), Const(buffer.type, 0), attribute=buffer)
        self.build.forget(known)
        loop.body.exit = Exit(loop)
        self.build.append(loop)
        return None

    def _own(self, offset: Value) -> Value:
        first = self.build.op("mul", offset, Const(offset.type, self.items))
        return self.build.op("add", first, self.build.op("cast", item_number(self.build, self.group), type=offset.type))

    def _collective(self, kind: str, value: Value, source: Value | None = None) -> Value:
        build, zero = self.build, Const(I64, 0)
        operand = build.op("cast", value, type=I32) if value.type is BOOL else value
        cell = Buffer("", operand.type, "shared", operand.type.size, length=1)
        cell.is_cell = True
        self.cells.append(cell)
        if source is None:
            build.effect("store", zero, identity(ATOMIC_OF[kind], operand.type), attribute=cell)
            before = build.op(f"atomic_{ATOMIC_OF[kind]}", zero, operand, attribute=cell)
        else:
            branch = If(build.op("eq", item_number(build, self.group), source))
            with build.inside(branch.then):
                build.op("atomic_exchange", zero, operand, attribute=cell)
            branch.then.exit, branch.otherwise.exit = Exit(branch), Exit(branch)
            build.append(branch)
        build.effect("barrier")
        result = build.op("add", before, operand) if kind == "scan" else build.op("load", zero, attribute=cell)
        return build.op("ne", result, Const(I32, 0)) if value.type is BOOL else result
