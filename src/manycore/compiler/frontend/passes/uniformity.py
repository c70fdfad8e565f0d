"""Checks that every item of a group reaches each barrier and collective."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import analyse_divergence, group_scope
from manycore.compiler.expansion.calls import inline_calls
from manycore.compiler.expansion.complexes import lower_complex
from manycore.compiler.frontend.limits import Refusal

_UNIFORM = "Uniform are constants, scalar arguments, shapes, mc.group_id and collectives such as mc.group_any"


def check(program: ir.Program) -> None:
    program = lower_complex(inline_calls(program))  # one part or result may be uniform where another is not
    divergence = analyse_divergence(program.body, group_scope(program))
    for op in (op for op in ir.operations(program.body) if op.code in ir.opcodes.GROUP):
        if splits := divergence.waiting[op]:
            *_, innermost = (node for node in ir.walk(program.body) if not isinstance(node, ir.Op) and node in splits)
            raise _not_reached(op, innermost, splits[innermost])
        if op.code == "group_broadcast" and divergence.varies(op.operands[1]):
            raise Refusal("mc.group_broadcast needs the same index in every item of a group", _UNIFORM, op.position)


def _not_reached(op: ir.Op, holder: ir.Construct, cause: ir.If | ir.Loop) -> Refusal:
    assert op.position is not None
    what = f"the mc.{op.code} on line {op.position.line}"
    if op.position.caller:
        what += f" (in {op.position.function})"
    if isinstance(cause, ir.Loop):
        problem = (
            f"this loop may run more iterations for some items of a group than for others, so not all reach {what}"
        )
        hint = "Give every item the same iterations and guard the access instead, or loop while mc.group_any(...)"
    else:
        problem = f"this condition may differ between the items of a group, so not all of them reach {what}"
        hint = "Let every item reach it, and guard the access instead"
        if holder is not cause:
            hint = "Don't leave early: guard the access instead, or decide for the whole group with mc.group_any(...)"
    return Refusal(problem, f"{hint}. {_UNIFORM}", cause.position)
