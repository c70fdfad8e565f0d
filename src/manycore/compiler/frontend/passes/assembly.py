"""Makes a program of the finished IR, and checks what only the whole shows."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core import merged_ints
from manycore.compiler.frontend.core.context import Context
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.passes import aliases, overflow, registers
from manycore.compiler.frontend.passes.lifetimes import Lifetimes


def assemble(context: Context, name: str, body: ir.Block) -> ir.Program:
    captures = context.captures
    body.body.nodes[:0] = captures.prologue.nodes
    _check_depth(context, body, 1)
    with context.exactly():
        merged_ints.check_sentinels(context, body)
        overflow.check(context, body)
    if any(buffer.space == "local" for buffer in captures.buffers):
        lifetimes = Lifetimes(body)
        if lifetimes.copies:
            aliases.check(body, lifetimes, context.by_reference)
        registers.promote(context, body, lifetimes)
    if not captures.has("float64"):
        from manycore.compiler.frontend.passes import without_float64  # rarely needed

        without_float64.rewrite(context, body)
        _check_depth(context, body, 1)
    used: dict[ir.Buffer, ir.Position | None] = {}
    sites: dict[ir.Site, None] = {}
    for op in ir.operations(body):
        if isinstance(op.attribute, ir.Buffer):
            used.setdefault(op.buffer, op.position)
        elif isinstance(op.attribute, ir.Site):
            sites[op.site] = None
    _check_memory(used, "local")
    _check_memory(used, "shared")
    if captures.features is not None:
        _check_features(context, body)
    buffers = [buffer for buffer in captures.buffers if buffer.space == "global"]
    buffers += [buffer for buffer in used if buffer.space != "global"]
    return ir.Program(name, body, tuple(buffers), tuple(sites), captures.words, context.rank, context.group)


def _check_depth(context: Context, node: ir.Construct, depth: int) -> None:
    context.position = getattr(node, "position", None) or context.position
    if depth > limits.MAX_LEVELS:
        raise Refusal(
            f"the kernel is nested over {limits.MAX_LEVELS} levels deep, counting one for each branch and loop, and "
            "one more for each `while`, loop with `break`, loop with `continue` and function that returns early",
            "Move the inner loops to a kernel of their own, or merge some conditions",
        )
    for region in node.regions:
        for inner in region.nodes:
            if not isinstance(inner, ir.Op):
                _check_depth(context, inner, depth + 1)


def _check_memory(used: dict[ir.Buffer, ir.Position | None], space: str) -> None:
    total = 0
    for buffer, position in used.items():
        total += buffer.length * buffer.type.size if buffer.space == space else 0
        limits.check_memory(space, total, position)


def _check_features(context: Context, body: ir.Block) -> None:
    has = context.captures.has
    for node in ir.operations(body):
        if not isinstance(node.attribute, ir.Buffer):
            continue
        buffer = node.buffer
        if node.code in ir.opcodes.ATOMICS and buffer.type.size == 8 and not has("atomics64"):
            raise Refusal("the device lacks atomics on 64-bit numbers", "Use a 32-bit array", node.position)
        if buffer.type in (ir.I64, ir.U64) and not has("int64"):
            raise Refusal("the device lacks arrays of 64-bit integers", "Use int32 or uint32", node.position)
        if buffer in context.captures.half_buffers and not has("float16"):
            raise Refusal("the device lacks arrays of 16-bit floats", "Use float32", node.position)
