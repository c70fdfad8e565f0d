"""Turns early exits into if and else, which become selects or plainer code. It works in place."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.ir import Block, Exit, If, Loop, Op, Region, Value

# Each early exit nests what follows it one deeper, so a long run of them is left alone.
_MAX_DEPTH = 24


def nest_early_exits(program: ir.Program) -> ir.Program:
    _visit(program.body.body, 0)
    return program


def _visit(region: Region, depth: int) -> None:
    for place, node in enumerate(region.nodes):
        if isinstance(node, Op):
            continue
        nested = isinstance(node, If) and depth < _MAX_DEPTH and _nest(region, place, node)
        for inner in node.regions:
            _visit(inner, depth + 1)
        if nested:
            return


def _nest(region: Region, place: int, branch: If) -> bool:
    """`if c: exit T` then `rest; exit T` becomes `if c: ... else: rest`, then one `exit T`."""
    targets = [arm.exit.target if arm.exit else None for arm in branch.regions]
    target = region.exit.target if region.exit else targets[0]
    if target is None or target is branch or isinstance(target, Loop) or target not in targets:
        return False
    leaving = branch.regions[targets.index(target)]
    staying = branch.otherwise if leaving is branch.then else branch.then
    arrivals = [exit for exit in ir.exits(branch) if exit.target is branch]
    if arrivals != ([staying.exit] if region.exit else []) or (not arrivals and targets[1] is not target):
        return False
    assert leaving.exit and staying.exit
    if region.exit:
        head = Block(Region(staying.nodes, staying.exit), branch.results)
        staying.exit.target = head
        staying.nodes, staying.exit = [head, *region.nodes[place + 1 :]], region.exit
        del region.nodes[place + 1 :]
    leaving.exit.target = staying.exit.target = branch
    branch.results = tuple(Value(result.type) for result in target.results)
    region.exit = Exit(target, branch.results)
    return True
