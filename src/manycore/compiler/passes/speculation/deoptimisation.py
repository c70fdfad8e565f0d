"""Until a work-item has had an effect, the fast version can give it up and let the general version start it afresh.

`speculate` does that. It needs no code for a message, a negative index or a rare argument.
"""

from __future__ import annotations

from collections.abc import Callable

from manycore.compiler import ir
from manycore.compiler.analysis.uses import regions_in
from manycore.compiler.ir import BOOL, Block, If, Loop, Op, Value, opcodes


def _has_effect(op: Op) -> bool:
    return op.code == "print" or (op.code in opcodes.WRITES and op.buffer.space != "local")


def before_any_effect(root: ir.Node, has_effect: Callable[[Op], bool] = _has_effect) -> set[ir.Node]:
    """The nodes ahead of the first effect. A gang may run both arms of a branch, so the first's effects count."""
    nodes: set[ir.Node] = set()
    for node in ir.walk(root):
        if isinstance(node, Op | Loop) and any(map(has_effect, ir.operations(node))):
            break
        nodes.add(node)
    return nodes


def deoptimise_rare_branches(program: ir.Program) -> ir.Program:
    """Replaces a rare branch that calls the maths library, or fills a temporary array, by `speculate`.

    What comes from such an array would count as differing from lane to lane. It works in place.
    """
    early = before_any_effect(program.body)
    for region in regions_in(program.body):
        pieces = (_without_rare_branch(node) if node in early else [node] for node in region.nodes)
        region.nodes = [node for piece in pieces for node in piece]
    return program


def _without_rare_branch(node: ir.Node) -> list[ir.Node]:
    if not isinstance(node, If) or node.rarely is None:
        return [node]
    rare, usual = node.regions if node.rarely else node.regions[::-1]
    ops = (inner for inner in rare.nodes if isinstance(inner, Op))
    if not any(op.code == "math" or (op.code == "store" and op.buffer.is_temporary) for op in ops):
        return [node]
    block = Block(usual, node.results)
    for exit in ir.exits(block):
        exit.target = block if exit.target is node else exit.target
    negation = Op("not", (node.condition,), Value(BOOL))
    assert negation.result
    return [negation, Op("speculate", (negation.result if node.rarely else node.condition,)), block]
