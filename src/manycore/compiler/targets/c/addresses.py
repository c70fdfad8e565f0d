"""Takes the constant and the loop's counter out of a 32-bit offset, so that a compiler can fold them into the address.

It can't do so itself, since our integers wrap. The rest of the offset is then shared by neighbouring accesses. That
rest must not wrap, which it can't if it lies within `OFFSET_MARGIN` of an offset that is used.
"""

from __future__ import annotations

from collections.abc import Callable

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.analysis.induction import most_iterations
from manycore.compiler.analysis.uses import defined_in
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.speculation.proving import OFFSET_MARGIN
from manycore.compiler.targets.c.dialect import Dialect


def widened(access: ir.Op, loop: ir.Loop | None, use: Callable[[ir.Value], str], dialect: Dialect) -> str:
    """The access's offset, as an expression. `loop` is the innermost one around it."""
    offset = access.operands[0]
    if offset.type is not ir.I32 or isinstance(offset, ir.Const) or access.buffer.space != "global":
        return use(offset)
    if made_by(offset, "select"):
        return dialect.operations.get(("chosen_offset", ir.I32), "{0}").format(use(offset))
    terms, constant = affine_form(offset)
    constant = ir.I32.wrap(constant)
    room, parts = OFFSET_MARGIN - abs(constant), [str(constant)] * bool(constant)
    if room < 0:
        return use(offset)
    if loop and loop.counter in terms and loop.counter and _steps_exactly(access, loop, terms, room):
        parts.insert(0, f"(i64){use(loop.counter)} * {terms.pop(loop.counter)}")
    if not parts:
        return use(offset)
    rest = [f"(u32){use(value)}" + f" * {factor % 2**32}U" * (factor != 1) for value, factor in terms.items()]
    return " + ".join([f"(i64)(i32)({' + '.join(rest) or 0})", *parts])


def place_in_run(access: ir.Op) -> tuple[ir.Value, int] | None:
    """The start of the aligned run that holds the element, if it has one, and the element's number there."""
    start, step = made_by(access.operands[0], "add") or (access.operands[0], ir.Const(ir.I32, 0))
    is_start = start.op is not None and start.op.code == "run_start" and start.op.buffer is access.buffer
    return (
        (start, step.number) if is_start and isinstance(step, ir.Const) and 0 <= step.number < ir.opcodes.RUN else None
    )


def _steps_exactly(access: ir.Op, loop: ir.Loop, terms: dict[ir.Value, int], room: int) -> bool:
    """Whether the counter's term is small, or else the access runs in every iteration and moves by that term alone."""
    assert loop.counter
    step, most = abs(terms[loop.counter]), most_iterations(loop)
    if most is not None and most * step <= room:
        return True
    if step > room or access not in loop.body.nodes:
        return False
    earlier = loop.body.nodes[: loop.body.nodes.index(access)]
    is_skipped = any(exit.target is loop for node in earlier for exit in ir.exits(node))
    return not is_skipped and defined_in(loop).intersection(terms) == {loop.counter}
