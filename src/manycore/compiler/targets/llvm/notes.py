"""Tells users which of their lines can't use whole-register loads and stores."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.passes.lanes import analyse_lanes


def gathering_lines(program: ir.Program) -> list[str]:
    lanes, notes = analyse_lanes(program.body), []
    for op in ir.operations(program.body):
        if op.code in ("load", "store") and op.position and lanes[op.operands[0]].stride not in (0, 1):
            verb = "gathers from" if op.code == "load" else "scatters to"
            notes.append(f"{op.position.file}:{op.position.line}: {verb} `{op.detail.name}`")
    return list(dict.fromkeys(notes))
