"""Makes each group of a kernel that is split at its barriers one work-item, so that the lanes can run several groups.

Its phases become loops, and its shared memory local. What depends on `local_id` alone is then uniform, so it needs no
masks and no gathers. It works in place.
"""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.ir import I64, Block, Const, Exit, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.lowering.updates import combine

_MAX_BYTES = 32 * 2**10  # of one group


def can_run_across_groups(program: ir.Program) -> bool:
    """A report would have to name its work-item, which is only a loop's counter there."""
    size = sum(buffer.length * buffer.type.size for buffer in program.buffers if buffer.space == "shared")
    reports = (op for op in ir.operations(program.body) if isinstance(op.attribute, ir.Site))
    return size <= _MAX_BYTES and not any(reports)


def groups_as_items(program: ir.Program) -> ir.Program:
    local = {
        buffer: replace(buffer, space="local", is_cell=False) for buffer in program.buffers if buffer.space == "shared"
    }

    def visit(region: Region, counters: list[Value]) -> None:
        nodes, build = region.nodes, ir.Builder(region)
        region.nodes = []
        for node in nodes:
            if isinstance(node, Op):
                _rewrite(build, node, counters, program.group, local)
            elif isinstance(node, Block) and node.is_phase:
                own = [Value(I64) if size > 1 else Const(I64, 0) for size in program.group]
                visit(node.body, own)
                build.append(_in_loops(node, own, program.group))
            else:
                for inner in node.regions:
                    visit(inner, counters)
                build.append(node)

    visit(program.body.body, [])
    return replace(program, buffers=tuple(local.get(buffer, buffer) for buffer in program.buffers))


def _in_loops(phase: Block, counters: list[Value], group: tuple[int, int, int]) -> ir.Construct:
    node: ir.Construct = phase
    phase.is_phase = False
    for counter, size in zip(counters[::-1], group[::-1], strict=True):
        if size > 1:
            node = Loop(count=Const(I64, size), counter=counter, body=Region([node]))
            node.body.exit = None if ir.never_ends(node.body.nodes[0]) else Exit(node)
    return node


def _rewrite(
    build: ir.Builder, op: Op, counters: list[Value], group: tuple[int, int, int], local: dict[ir.Buffer, ir.Buffer]
) -> None:
    if op.code == "group_id":
        op.code = "global_id"
    elif op.code in ("global_id", "local_id"):
        size = Const(I64, group[op.axis] * (op.code == "global_id"))
        first = build.op("mul", build.op("global_id", attribute=op.axis), size)
        op.code, op.operands, op.attribute = "add", (first, counters[op.axis]), None
    elif op.code in opcodes.MEMORY and op.buffer in local:
        op.attribute = local[op.buffer]
        if op.code in opcodes.ATOMICS and op.result:
            kind, (offset, *operands) = op.code.removeprefix("atomic_"), op.operands
            op.code, op.operands = "load", (offset,)
            build.append(op)
            build.effect("store", offset, combine(build, kind, op.result, operands), attribute=op.attribute)
            return
    build.append(op)
