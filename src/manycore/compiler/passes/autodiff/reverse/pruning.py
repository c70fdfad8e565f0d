"""Keeps only what some chosen operations depend on, in the nested form.

Unlike `dce`, it also drops stores that nothing loads, collectives, and loops of unknown length.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from manycore.compiler import ir
from manycore.compiler.analysis.uses import inputs_of
from manycore.compiler.ir import Block, Buffer, Exit, Loop, Op, Value, opcodes
from manycore.compiler.passes.autodiff.reverse.nesting import Until, yielded_by

Part = ir.Node | Value | Buffer
Aliases = Mapping[Buffer, Sequence[Buffer]]  # for a global buffer, the others that it overlaps


def writers_in(body: Block, aliases: Aliases) -> defaultdict[Buffer, list[Op]]:
    """For each buffer, the operations that decide what it holds."""
    writers: defaultdict[Buffer, list[Op]] = defaultdict(list)
    for op in ir.operations(body):
        if op.code in opcodes.WRITES:
            for buffer in (op.buffer, *aliases.get(op.buffer, ())):
                writers[buffer].append(op)
    return writers


def dependences(body: Block, roots: Iterable[Part], writers: Mapping[Buffer, Sequence[Op]]) -> set[Part]:
    """The roots, and all that they depend on through values, control and memory."""
    sources: defaultdict[Part, list[Part]] = defaultdict(list)
    sources.update((value, list(values)) for value, values in ir.inflows(body).items())
    for node in ir.constructs(body):
        inner = [each for region in node.regions for each in region.nodes]
        for own in (*inner, *node.results, *(node.parameters if isinstance(node, Loop) else ())):
            sources[own].append(node)
    found, pending = set[Part](), list(roots)
    while pending:
        if (part := pending.pop()) in found:
            continue
        found.add(part)
        pending += sources.get(part, ())
        if isinstance(part, Buffer):
            pending += writers.get(part, ())
        elif isinstance(part, Value):
            pending += [part.op] if part.op else []
            pending += [part.op.buffer] if part.op and part.op.code in opcodes.MEMORY else []
        elif isinstance(part, Loop):
            pending += filter(None, [part.count, part.parameters[-1] if isinstance(part, Until) else None])
        else:
            pending += inputs_of(part)
    return found


def prune(body: Block, roots: Iterable[Part], writers: Mapping[Buffer, Sequence[Op]]) -> None:
    """It works in place. An `Until` may lose any parameter but its last."""
    live = dependences(body, roots, writers)
    for node in ir.constructs(body):
        kept = [value in live for value in (node.parameters if isinstance(node, Loop) else node.results)]
        node.results = _chosen(node.results, kept)
        if isinstance(node, Loop):
            node.initial, node.parameters = _chosen(node.initial, kept), _chosen(node.parameters, kept)
        for region in node.regions:
            region.nodes = [inner for inner in region.nodes if inner in live]
            region.exit = Exit(node, _chosen(yielded_by(region), kept))


def _chosen(values: Sequence[Value], kept: Sequence[bool]) -> tuple[Value, ...]:
    return tuple([value for value, is_kept in zip(values, kept, strict=True) if is_kept])
