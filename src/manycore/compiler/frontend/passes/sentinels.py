"""Makes a fault of each use of an integer constant that was rounded where it merged with a float.

A constant such as `best = sys.maxsize` is mostly replaced before it is used, so only its uses are checked. Comparing it
and storing it as the float that it has become need no check, since NumPy would round it for those.
"""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.ir.constants import number_of

_MOVES = frozenset({"select", "complex", "real", "imag", "surrogate"})
_HARMLESS = _MOVES | {"store", "check", *ir.opcodes.COMPARISONS}


def _moves(op: ir.Op) -> bool:
    is_widening = (
        op.code == "cast" and op.operands[0].type.is_half and op.result is not None and op.result.type is ir.F32
    )
    return is_widening or op.code in _MOVES


def _is_harmless(op: ir.Op) -> bool:
    return op.callee.codes <= _HARMLESS if op.code == "call" else op.code in _HARMLESS or _moves(op)


def check_sentinels(program: ir.Program) -> None:
    sentinels: dict[float, tuple[ir.Site, list[ir.Value]]] = {}
    for op in ir.operations(program.body):
        if op.code == "sentinel" and op.result:
            sentinels.setdefault(number_of(op.operands[0]), (op.site, []))[1].append(op.result)
            op.code, op.operands, op.attribute = "select", (ir.Const(ir.BOOL, True), *op.operands * 2), None
    holders = [(number, site, ir.reached(program.body, values, _moves)) for number, (site, values) in sentinels.items()]
    constructs = [node for node in ir.walk(program.body) if not isinstance(node, ir.Op)] if holders else []
    for region in (region for construct in constructs for region in construct.regions):
        nodes, region.nodes, build = region.nodes, [], ir.Builder(region)
        for node in nodes:
            if isinstance(node, ir.Op) and not _is_harmless(node):
                build.position = node.position
                for number, site, values in holders:
                    for part in (part for value in node.operands if value in values for part in build.parts(value)):
                        is_replaced = build.op("ne", part, ir.Const(part.type, number))
                        build.effect(
                            "check", is_replaced, attribute=replace(site, position=node.position or site.position)
                        )
            build.append(node)
