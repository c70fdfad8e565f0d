"""Tells users which of their lines can't use whole-register loads and stores."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.passes.vectorize.memory.accesses import MAX_SHUFFLED_STRIDE


def gathering_lines(program: ir.Program) -> list[str]:
    divergence, notes = analyse_divergence(program.body), []
    for op in ir.operations(program.body):
        if op.code in ("load", "store") and op.position and not _moves_whole_registers(op, divergence):
            verb = "gathers from" if op.code == "load" else "scatters to"
            notes.append(f"{op.position.file}:{op.position.line}: {verb} `{op.buffer.name}`")
    return list(dict.fromkeys(notes))


def _moves_whole_registers(op: ir.Op, divergence: Divergence) -> bool:
    stride = divergence[op.operands[0]].stride
    return stride in (0, 1) or (op.code == "load" and stride is not None and abs(stride) <= MAX_SHUFFLED_STRIDE)
