"""Rewrites a kernel for a device that lacks float64.

Python's arithmetic on arguments, shapes and constants is done on the bits instead, with the same results. Any other
float64 is refused, since it would be far too slow that way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.core import conversions
from manycore.compiler.frontend.core.context import Context
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import doubles
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic

_SAME_NAME = ("add", "sub", "mul", "div", "neg", "sqrt", "copysign", "eq", "ne", "lt", "le")
_ON_BITS: dict[str, Callable[..., object]] = {
    **{code: getattr(doubles, code) for code in (*_SAME_NAME, "rint", "trunc", "floor", "ceil", "saturate")},
    "abs": doubles.size,
}
_ONLY_MOVES = frozenset({"argument", "select", "bitcast", "check", "print"})
_OF_MEMORY = ir.opcodes.MEMORY | ir.opcodes.GROUP


def rewrite(context: Context, body: ir.Block) -> None:
    of_items = _of_items(body)
    chosen = [op for op in ir.operations(body) if any(value.type is ir.F64 for value in _values(op))]
    for op in chosen:
        is_known = op.code in _ON_BITS or op.code in _ONLY_MOVES or op.code == "cast"
        if not is_known or any(value.type is ir.F64 and value in of_items for value in _values(op)):
            raise Refusal(
                "this computes in float64, which the device lacks",
                "Use float32 arrays and @mc.kernel(float32=True), or cast with np.float32(...)",
                op.position,
            )
    computing = {op: _step(op) for op in chosen if op.code not in _ONLY_MOVES}
    nodes = list(ir.walk(body))
    for node in nodes:
        _retype(node)
    for region in (region for node in nodes if not isinstance(node, ir.Op) for region in node.regions):
        old, region.nodes = region.nodes, []
        with context.inside(region, nests=False):
            for node in old:
                if isinstance(node, ir.Op) and node in computing:
                    _expand(context, node, computing[node])
                else:
                    region.nodes.append(node)


def _values(op: ir.Op) -> Sequence[ir.Value]:
    return (*op.operands, op.result) if op.result else op.operands


def _of_items(body: ir.Block) -> set[ir.Value]:
    """The values that are computed from positions, memory or loop counters."""
    sources: list[ir.Value | None] = []
    for node in ir.walk(body):
        if isinstance(node, ir.Loop):
            sources.append(node.counter)
        elif isinstance(node, ir.Op) and (node.code.endswith("_id") or node.code in _OF_MEMORY):
            sources.append(node.result)
    return ir.reached(body, filter(None, sources), lambda op: True)


def _step(op: ir.Op) -> Callable[..., object]:
    if op.code != "cast":
        return _ON_BITS[op.code]
    if op.operands[0].type is not ir.F64:
        return doubles.from_number
    return doubles.to_single if op.result and op.result.type.is_float else doubles.saturate


def _as_bits(values: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
    retyped = []
    for value in values:
        if value.type is ir.F64 and isinstance(value, ir.Const):
            value = ir.Const(ir.U64, int(np.float64(value.number).view(np.uint64)))
        elif value.type is ir.F64:
            value.type = ir.U64
        retyped.append(value)
    return tuple(retyped)


def _retype(node: ir.Node) -> None:
    if isinstance(node, ir.Op):
        node.operands = _as_bits(node.operands)
        _as_bits(_values(node))
        if node.code == "bitcast" and node.result and node.result.type is node.operands[0].type:
            node.code, node.operands = "or", node.operands * 2
        return
    _as_bits(node.results)
    if isinstance(node, ir.Loop):
        node.initial, node.parameters = _as_bits(node.initial), _as_bits(node.parameters)
    for region in node.regions:
        if region.exit:
            region.exit.values = _as_bits(region.exit.values)


def _expand(context: Context, op: ir.Op, step: Callable[..., object]) -> None:
    assert op.result is not None
    context.position = op.position
    terms: list[Symbolic] = [Number(scalars.kind_of(value.type.dtype), (value,)) for value in op.operands]
    if step is doubles.saturate:
        terms.append(Static(op.result.type.dtype.type))
    value = conversions.materialize(context, context.expand(step, *terms)).value
    # A copy, since later operations name `op.result`.
    context.region.nodes.append(
        ir.Op("select", (ir.Const(ir.BOOL, True), value, value), op.result, position=op.position)
    )
