"""Dependence analysis: whether a loop's iterations may run side by side, each operation for all of them in turn."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form, along_loop
from manycore.compiler.analysis.reductions import reduction_of, turns_of
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets, used_values
from manycore.compiler.ir import If, Loop, Op, opcodes

_MAX_PAIRS = 64
_MAX_STEP = 64


class Pair(NamedTuple):
    """Two accesses of one array in program order, of which one writes, and how their offsets rise in an iteration."""

    earlier: Op
    later: Op
    steps: tuple[int, int]


def way_out(node: ir.Node) -> bool:
    """Whether this node of a loop's body is a check, or a branch that either leaves the loop or does nothing."""
    if isinstance(node, Op):
        return node.code == "check" or (node.code == "index" and node.attribute is not None)
    if not isinstance(node, If):
        return False
    arrivals = [exit for exit in ir.exits(node) if exit.target is node]
    return len(arrivals) == 1 and any(arm.exit is arrivals[0] and not arm.nodes for arm in node.regions)


def _staying(node: ir.Node) -> Iterable[Op]:
    return () if way_out(node) else ir.operations(node)


def obstacle(program: ir.Program, loop: Loop, lanes: int) -> str | list[Pair]:
    """What keeps so many iterations from running side by side, or else the pairs that need a test at run time.

    It takes different arrays to be disjoint.
    """
    ops = [op for node in loop.body.nodes for op in _staying(node)]
    if not loop.count or not loop.body.exit or loop.body.exit.target is not loop:
        return "has no count"
    ways = [place for place, node in enumerate(loop.body.nodes) if way_out(node)]
    before = [op for node in loop.body.nodes[: max(ways, default=0)] for op in _staying(node)]
    if ways and not program.is_checked:
        return "may end early, and without checks the iterations after that may read past an array"
    if any(op.code in opcodes.WRITES for op in before):
        return "may fault or end early after a write"
    if outer_targets(*(node for node in loop.body.nodes if not way_out(node))):
        return "may end early within a branch"
    inner = loops_in(loop)[1:]
    if inner and (ways or any(op.code in opcodes.WRITES for each in inner for op in ir.operations(each))):
        return "holds another loop"
    if any(isinstance(op.attribute, ir.Site) or op.code in opcodes.GROUP or op.code == "clear" for op in ops):
        return "may fault within a branch, or prints or waits"
    takes_turns = not ways and lanes <= turns_of(loop)
    if not takes_turns and not all(reduction_of(loop, number) for number in range(len(loop.parameters))):
        return "carries a value that is no sum or extreme, or one of floats without fastmath"
    inside, used, pairs = defined_in(loop), used_values(loop), list[Pair]()
    accesses = [op for op in ops if op.code in opcodes.MEMORY]
    steps = {op: along_loop(op.operands[0], loop, inside) for op in accesses}
    for op in (op for op in accesses if op.code in opcodes.WRITES):
        is_in_any_order = op.code in opcodes.ATOMICS and op.result not in used and commutes(op)
        if op.buffer.unit != op.buffer.type.size or not (is_in_any_order or (op.code == "store" and steps[op])):
            return f"writes `{op.buffer.name}` at places that it can't tell apart"
    written = {op.buffer for op in accesses if op.code in opcodes.WRITES}
    for earlier, later in combinations([op for op in accesses if op.buffer in written], 2):
        if earlier.buffer is not later.buffer or earlier.code == later.code != "store":
            continue
        a, b, forms = steps[earlier], steps[later], [affine_form(op.operands[0]) for op in (earlier, later)]
        if isinstance(a, int) and isinstance(b, int) and max(abs(a), abs(b)) <= _MAX_STEP and (a or b):
            if a != b or forms[0].terms != forms[1].terms:
                pairs.append(Pair(earlier, later, (a, b)))
                continue
            iterations, rest = divmod(earlier.operands[0].type.wrap(forms[1].constant - forms[0].constant), a)
            if rest or not 0 < iterations < lanes:
                continue
        return f"may use an element of `{later.buffer.name}` that a nearby iteration writes"
    return pairs if len(pairs) <= _MAX_PAIRS else "has too many accesses that may meet"


def commutes(op: Op) -> bool:
    """Whether atomics like this one leave the same bits in any order."""
    return op.code not in ("atomic_exchange", "atomic_cas") and (op.relaxed or not op.buffer.type.is_float)
