"""Moves what is the same in every iteration out of its loop, loads and checks included. It works in place."""

from __future__ import annotations

from collections.abc import Mapping

from manycore.compiler import ir
from manycore.compiler.analysis.assumptions import known_extent
from manycore.compiler.analysis.uses import defined_in, regions_in
from manycore.compiler.ir import BOOL, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.signature import DISJOINT_WORD

_MAX_HELD = 24  # operations, since what is loaded early takes registers


def hoist_invariants(program: ir.Program) -> ir.Program:
    hoist_within(program.body.body, program.known_words)
    return program


def hoist_in_phases(program: ir.Program) -> ir.Program:
    for phase in [node for node in ir.walk(program.body) if isinstance(node, ir.Block) and node.is_phase]:
        hoist_within(phase.body)
    return program


def hoist_within(region: Region, words: Mapping[int, int] | None = None) -> None:
    """`words` are those of the argument block that are known."""
    nodes: list[ir.Node] = []
    for node in region.nodes:
        if not isinstance(node, Op):
            for inner in node.regions:
                hoist_within(inner, words)
        nodes += _hoist(node, words or {}) if isinstance(node, Loop) else [node]
    region.nodes = nodes


def _hoist(loop: Loop, words: Mapping[int, int]) -> list[ir.Node]:
    changing = defined_in(loop)
    before = _take_pure(loop.body, changing)
    is_disjoint = bool(words.get(DISJOINT_WORD))
    first_iteration = _take_first_iteration(loop, changing, is_disjoint)
    if is_disjoint:  # these come last, since a clamp hides an offset's stride
        first_iteration += [*_take_pure(loop.body, changing), *_take_loads(loop, changing, words)]
    if not first_iteration:
        return [*before, loop]
    first_iteration += _take_pure(loop.body, changing)
    if loop.count is None or isinstance(loop.count, Const):
        return [*before, *first_iteration, loop]
    runs = Op("lt", (Const(loop.count.type, 0), loop.count), Value(BOOL))
    assert runs.result
    entered = If(runs.result, results=loop.results, position=loop.position)
    loop.results = tuple(Value(result.type) for result in loop.results)
    entered.then = Region([*first_iteration, loop], Exit(entered, loop.results))
    entered.otherwise = Region([], Exit(entered, loop.initial))
    return [*before, runs, entered]


def _take_pure(region: Region, changing: set[Value | None]) -> list[ir.Node]:
    taken: list[ir.Node] = []
    staying = []
    for node in region.nodes:
        if isinstance(node, Op) and is_movable(node) and changing.isdisjoint(node.operands):
            changing.discard(node.result)
            taken.append(node)
            continue
        staying.append(node)
        if isinstance(node, ir.Block | If):
            for inner in node.regions:
                taken += _take_pure(inner, changing)
    region.nodes = staying
    return taken


def _take_loads(loop: Loop, changing: set[Value | None], words: Mapping[int, int]) -> list[ir.Node]:
    """Takes loads from the arrays that it doesn't write. One that might not have run is kept within its array."""
    ops, build = list(ir.operations(loop)), ir.Builder(Region())
    if any(op.code == "barrier" for op in ops):
        return []
    written = {op.buffer for op in ops if op.code in opcodes.WRITES}
    for op in (op for op in ops if op.code == "load" and op.buffer.space == "global" and op.buffer not in written):
        (offset,), length = op.operands, known_extent(op.buffer, words)
        if offset not in changing and 0 < length <= offset.type.highest and len(build.region.nodes) < _MAX_HELD:
            inside = build.op("min", build.op("max", offset, Const(offset.type, 0)), Const(offset.type, length - 1))
            op.operands = (inside,)
            build.append(op)
            changing.discard(op.result)
    gone = set(build.region.nodes)
    for region in regions_in(loop) if gone else ():
        region.nodes = [node for node in region.nodes if node not in gone]
    return build.region.nodes


def _take_first_iteration(loop: Loop, changing: set[Value | None], is_disjoint: bool) -> list[ir.Node]:
    """Takes what the first iteration is sure to run, and no later iteration could see differently."""
    ops = list(ir.operations(loop))
    apart = ("local", "global") if is_disjoint else ("local",)
    written = {op.buffer if op.buffer.space in apart else op.buffer.space for op in ops if op.code in opcodes.WRITES}
    if any(op.code == "barrier" for op in ops):
        written |= {"global", "shared"}
    taken: list[ir.Node] = []
    observable = False  # whether something stays behind that a fault must not overtake
    for node in loop.body.nodes:
        if not isinstance(node, Op) or ir.never_ends(node):  # a failing check stands for the body's exit
            break
        if node.code == "load":
            movable = node.attribute not in written and node.buffer.space not in written
        else:
            movable = node.code in opcodes.PURE or (
                (node.code == "index" or node.code in opcodes.CHECKS) and not observable
            )
        if movable and changing.isdisjoint(node.operands):
            changing.discard(node.result)
            taken.append(node)
        elif node.code in opcodes.CHECKS:  # what follows may have lost its own check on the strength of this one
            break
        elif node.code != "load" and node.code not in opcodes.PURE:
            observable = True
    gone = set(taken)
    loop.body.nodes = [node for node in loop.body.nodes if node not in gone]
    return taken
