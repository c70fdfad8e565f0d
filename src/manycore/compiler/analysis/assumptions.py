"""Guesses, from how a kernel is written, at what its launches will be like. The guard tests those that get used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.analysis.cost import weighted_operations
from manycore.compiler.analysis.uses import loops_in
from manycore.compiler.ir import Const, If, Op, Value
from manycore.compiler.ir.constants import made_by

_MAX_PACKED_LENGTH = 4
_MAX_PACKED_BLOCK = 16


def likely_conditions(program: ir.Program, of_branches: bool) -> dict[Value, bool]:
    """The likely values of conditions: checks pass, and with `of_branches`, one around most of the work holds."""
    likely: dict[Value, bool] = {}

    def assume(condition: Value, holds: bool) -> None:
        pending = [(condition, holds)]
        while pending:
            condition, holds = pending.pop()
            if condition not in likely:
                likely[condition] = holds
                pending += [(operand, not holds) for operand in made_by(condition, "not")]
                pending += [(operand, holds) for operand in made_by(condition, "and" if holds else "or")]

    for op in ir.operations(program.body):
        if op.code in ir.opcodes.CHECKS or op.code in ("likely", "usual"):
            assume(op.operands[0], True)
    region: ir.Region | None = program.body.body if of_branches else None
    while region:
        nodes, region = region.nodes, None
        total = _work(nodes)
        for branch in (node for node in nodes if isinstance(node, If)):
            for arm in branch.regions:
                if 4 * _work(arm.nodes) > 3 * total:
                    assume(branch.condition, arm is branch.then)
                    region = arm
    return likely


def _work(nodes: list[ir.Node]) -> int:
    pairs = (pair for node in nodes for pair in weighted_operations(node))
    return sum(weight for op, weight in pairs if op.code in ir.opcodes.MEMORY)


def packed_strides(program: ir.Program, is_gathered: set[Op]) -> dict[int, int]:
    """Gives the likely values of stride words, for the arrays whose gathers are much of the work.

    An array that is only ever indexed `[..., 0]` to `[..., 2]` is likely packed in threes, like pixels or points.
    """
    counts = {loop.counter: loop.count.number for loop in loops_in(program.body) if isinstance(loop.count, Const)}
    ops = list(ir.operations(program.body))
    lengths = {op.attribute: op.result for op in ops if op.code == "length"}
    gathers, total = Counter[ir.Buffer](), 0
    for op, weight in weighted_operations(program.body):
        total += weight
        if op in is_gathered:
            gathers[op.buffer] += weight
    strides: dict[int, int] = {}
    for buffer in gathers:
        if buffer.ndim < 2 or not buffer.is_dense or 64 * gathers[buffer] < total:
            continue
        if buffer.ndim - 1 in buffer.likely_shape:
            strides |= _of_fixed_axes(buffer)
            continue
        last = [op for op in ops if op.code == "index" and op.operands[1] is lengths.get(buffer.axes[-1])]
        ends = [
            op.operands[0].number + 1 if isinstance(op.operands[0], Const) else counts.get(op.operands[0], 0)
            for op in last
        ]
        if not last and buffer.ndim == 2:  # as in x[i, :3]
            forms = [affine_form(op.operands[0]) for op in is_gathered if op.buffer is buffer]
            positions = (op.result for op in ops if op.result and op.code in ("global_id", "load"))
            moving = ir.reached(program.body, positions, lambda _: True)
            slides = any(len(moving.intersection(form.terms)) > 1 for form in forms)  # as in x[i, j : j + 3]
            ends = [] if slides else [form.constant + 1 for form in forms]
        if ends and min(ends) > 0 and 2 <= max(ends) <= _MAX_PACKED_LENGTH and not (last and buffer.is_complex):
            strides[buffer.axes[-2].stride_word] = max(ends)
    return strides


def known_extent(buffer: ir.Buffer, words: Mapping[int, int]) -> int:
    """One more than a global buffer's highest offset, if these words tell it and its lowest is 0. Else 0."""
    axes = [(words.get(axis.length_word, 0), words.get(axis.stride_word, -1)) for axis in buffer.axes]
    if buffer.is_complex or buffer.unit != buffer.type.size or any(length < 1 or stride < 0 for length, stride in axes):
        return 0
    return 1 + sum((length - 1) * stride for length, stride in axes)


def _of_fixed_axes(buffer: ir.Buffer) -> dict[int, int]:
    """The strides of the axes before those whose lengths are fixed, if these make small blocks."""
    strides, size = {}, 1
    for axis in range(buffer.ndim - 1, 0, -1):
        size *= buffer.likely_shape.get(axis, 0)
        if 2 <= size <= _MAX_PACKED_BLOCK:
            strides[buffer.axes[axis - 1].stride_word] = size
    return strides
