"""What a node uses, defines and contains, and where it may exit to."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.ir import Const, If, Loop, Op, Value, opcodes


def is_movable(node: ir.Node) -> bool:
    """Whether `node` may run where it would not have, to no effect."""
    if not isinstance(node, Op) or node.code not in opcodes.PURE:
        return False
    if node.code in ("quot", "rem"):
        return isinstance(node.operands[1], Const) and node.operands[1].number > 0
    return node.code not in opcodes.PINNED


def inputs_of(node: ir.Node) -> tuple[Value, ...]:
    """The values that it uses itself, leaving out those of its regions."""
    if isinstance(node, Loop):
        return (*node.initial, *([node.count] if node.count else []))
    return node.operands if isinstance(node, Op) else (node.condition,) if isinstance(node, If) else ()


def defined_in(root: ir.Node) -> set[Value | None]:
    values: set[Value | None] = set()
    for node in ir.walk(root):
        if isinstance(node, Op):
            values.add(node.result)
        else:
            values.update(node.results, [*node.parameters, node.counter] if isinstance(node, Loop) else ())
    return values


def used_values(root: ir.Node) -> dict[Value, None]:
    """The values that it uses, in order of first use."""
    used = [value for node in ir.walk(root) for value in inputs_of(node)]
    return dict.fromkeys([*used, *(value for exit in ir.exits(root) for value in exit.values)])


def free_values(root: ir.Node) -> list[Value]:
    """Those that it uses and does not define."""
    inside = defined_in(root)
    return [value for value in used_values(root) if value not in inside and not isinstance(value, Const)]


def regions_in(root: ir.Node) -> list[ir.Region]:
    return [region for node in ir.constructs(root) for region in node.regions]


def loops_in(root: ir.Node) -> list[Loop]:
    """The loops inside it, and itself if it is one."""
    return [node for node in ir.constructs(root) if isinstance(node, Loop)]


def outer_targets(*nodes: ir.Node) -> set[ir.Construct]:
    """The constructs around the nodes that their exits lead to."""
    inside = {inner for node in nodes for inner in ir.constructs(node)}
    return {exit.target for node in nodes for exit in ir.exits(node) if exit.target not in inside}


def backward_slice(value: Value, ops: Sequence[Op]) -> list[Op]:
    """Those of `ops` that `value` is computed by, in their order."""
    needed, found = {value}, []
    for op in reversed(ops):
        if op.result in needed:
            needed.update(op.operands)
            found.append(op)
    return found[::-1]
