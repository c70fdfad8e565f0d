"""Deoptimisation within one kernel, for a GPU, where no runtime can start a work-item afresh. It works in place.

An *attempt* is a copy of a loop, or of the whole kernel, that runs ahead of the original. It is a block that opens with
`if attempt: exit`, which is never taken, but tells the other passes that the original can be reached. In the copy,
checks become `speculate`, whose failure leaves the block. So it needs no code for a message or a negative index.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from functools import partial, reduce
from itertools import dropwhile

from manycore.compiler import ir
from manycore.compiler.analysis.inactive_items import relies_on_checks
from manycore.compiler.analysis.induction import most_iterations
from manycore.compiler.analysis.uses import backward_slice, inputs_of, is_movable, loops_in, outer_targets, regions_in
from manycore.compiler.ir import Block, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.copying import Copier
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import values_like
from manycore.compiler.passes.speculation.deoptimisation import before_any_effect
from manycore.compiler.passes.speculation.small_integers import assume_small, unbounded_parameters

_MAX_COPIED = 1500  # operations in all


def add_attempts(program: ir.Program, prove: Callable[[ir.Program], ir.Program]) -> ir.Program:
    """Makes an attempt at the loops in which `prove` would leave a check."""
    if not any(any(_sites(loop)) for loop in loops_in(program.body)):
        return program
    left = {site for loop in loops_in(prove(program).body) for site in _sites(loop)}
    wanted = {loop for loop in loops_in(program.body) if not left.isdisjoint(_sites(loop))}
    body, room = program.body, _MAX_COPIED
    if wanted and not program.cooperative and wanted <= _repeatable(body, is_whole=True) and _size(body) <= room:
        copier = Copier()
        copier.targets[body] = body
        copier.fill(body.body)
        body.body.nodes.insert(0, _attempt(copier.build.region, is_whole=True))
        return program
    pending = [body.body]
    while pending:
        nodes = pending.pop().nodes
        for number, node in enumerate(nodes):
            if isinstance(node, Loop) and node in wanted and _size(node) <= room and node in _repeatable(node, False):
                room -= _size(node)
                nodes[number] = _with_attempt(node)
            elif not isinstance(node, Op):
                pending += node.regions
    return program


def within_attempts(program: ir.Program) -> set[ir.Node]:
    """The nodes at which an attempt may still be given up."""
    first = program.body.body.nodes[:1]
    return {node for block, _ in _attempts(program) for node in _repeatable(block, is_whole=block in first)}


def after_attempts(program: ir.Program) -> set[ir.Node]:
    """The nodes that run only once an attempt has failed."""
    blocks, found = {block for block, _ in _attempts(program)}, set[ir.Node]()
    for region in regions_in(program.body) if blocks else ():
        for node in dropwhile(lambda node: node not in blocks, region.nodes):
            found.update(() if node in blocks else ir.walk(node))
    return found


def lower_attempts(program: ir.Program) -> ir.Program:
    """Turns each `speculate` into an exit from its attempt."""
    for block, opening in list(_attempts(program)):
        block.body.nodes = [node for node in block.body.nodes if node is not opening and not _is_marker(node)]
        for region in regions_in(block):
            region.nodes = [new for node in region.nodes for new in _deferred(node)]
        for region in regions_in(block):
            _exit_on_failure(region, block)
    return program


def _sites(root: ir.Node) -> Iterator[ir.Site]:
    return (op.site for op in ir.operations(root) if op.code in ("check", "index") and op.attribute is not None)


def _size(root: ir.Node) -> int:
    return sum(1 for _ in ir.operations(root))


def _is_marker(node: ir.Node | None) -> bool:
    return isinstance(node, Op) and node.code == "attempt"


def _attempts(program: ir.Program) -> Iterator[tuple[Block, If]]:
    for node in ir.constructs(program.body):
        if isinstance(node, If) and _is_marker(node.condition.op):
            assert node.then.exit and isinstance(node.then.exit.target, Block)
            yield node.then.exit.target, node


def _memory(op: Op) -> object:
    """The fast version's arrays don't overlap, but one array may be several buffers."""
    return op.buffer.word if op.buffer.space == "global" else op.buffer


def _repeatable(root: ir.Construct, is_whole: bool) -> set[ir.Node]:
    """The nodes before which all that `root` has done would be done again alike. A whole kernel has fresh locals."""
    ops = list(ir.operations(root))
    read = {_memory(op) for op in ops if op.code == "load"}
    # Two copies may round differently under `fastmath`, and must still store to the same places.
    rounded = ir.reached(root, (op.result for op in ops if op.relaxed and op.result and op.result.type.is_float), bool)
    steering = [loop.count for loop in loops_in(root) if loop.count]
    steering += [node.condition for node in ir.constructs(root) if isinstance(node, If)]
    steering += [op.operands[0] for op in ops if op.code in ("load", "store")]
    steering += [op.operands[1] for op in ops if op.code == "store" and _memory(op) in read]
    takes_one_path = rounded.isdisjoint(steering)

    def is_final(op: Op) -> bool:
        if op.code not in opcodes.WRITES:
            return op.code == "print" or op.code in opcodes.GROUP
        if op.buffer.space == "local" and is_whole:
            return False
        return op.code != "store" or _memory(op) in read or not takes_one_path

    return before_any_effect(root, is_final)


def _with_attempt(loop: Loop) -> Block:
    done, copier = Block(results=loop.results), Copier()
    copier.targets.update((target, target) for target in outer_targets(loop))
    if copier.loop(loop):
        copier.leave(done, copier.mapped(loop.results))
    loop.results = values_like(loop.results)
    done.body = Region([_attempt(copier.build.region, False), loop], Exit(done, loop.results) if loop.count else None)
    return done


def _attempt(copy: Region, is_whole: bool) -> Block:
    block, build = Block(copy), ControlBuilder(Region())
    early, positions = _repeatable(block, is_whole), _positions(block)
    loops = [loop for loop in loops_in(block) if loop in early]
    assume_small(
        block, {loop: [n for n in unbounded_parameters(loop) if loop.parameters[n] in positions] for loop in loops}
    )
    with build.when(build.op("attempt")) as opening:
        opening.then.exit = Exit(block)
    copy.nodes[:0] = build.region.nodes
    return block


def _positions(root: ir.Node) -> Container[Value]:
    """The values that are added up to an index or to a side of `<`. Unlike sums and hashes, they are seldom large."""
    flows, found = ir.inflows(root), set[Value]()
    pending = [value for op in ir.operations(root) if op.code in ("index", "lt", "le") for value in op.operands[:2]]
    while pending:
        if (value := pending.pop()) not in found and value.type is ir.I64:
            found.add(value)
            if value.op is None:
                pending += flows.get(value, ())
            elif value.op.code in ("add", "sub", "mul", "neg", "select", "min", "max", "bounded"):
                pending += inputs_of(value.op)
    return found


def _deferred(loop: ir.Node) -> list[ir.Node]:
    """Has a short loop that only computes speculate once, after its end. Compilers unroll no loop with two exits."""
    if not isinstance(loop, Loop) or most_iterations(loop) is None or not loop.body.exit or outer_targets(loop):
        return [loop]
    ops = [node for node in loop.body.nodes if isinstance(node, Op)]
    others = {op.code for op in ops} - opcodes.PURE - {"load"}
    if len(ops) < len(loop.body.nodes) or others != {"speculate"}:
        return [loop]
    ahead, build, tainted = ir.Builder(Region()), ir.Builder(Region()), _resting_on_speculation(loop, ops)
    holds = before = Value(ir.BOOL)
    arrays: dict[ir.Buffer, None] = {}
    for op in ops:
        if op.code == "speculate":
            holds = build.op("and", holds, op.operands[0])
            continue
        if op in tainted:  # after a failure, it reads the first element or divides by 1
            *kept, risky = op.operands
            op.operands = (*kept, build.op("select", holds, risky, Const(risky.type, op.code != "load")))
            arrays |= {op.buffer: None} if op.code == "load" and op.buffer.space == "global" else {}
        build.append(op)
    for axis in (axis for array in arrays for axis in array.axes):
        ahead.effect("speculate", ahead.op("lt", Const(ir.I64, 0), ahead.op("length", attribute=axis)))
    loop.body.nodes = build.region.nodes
    loop.body.exit.values += (holds,)
    loop.initial, loop.parameters = (*loop.initial, TRUE), (*loop.parameters, before)
    loop.results += (Value(ir.BOOL),)
    return [*ahead.region.nodes, loop, Op("speculate", loop.results[-1:])]


def _resting_on_speculation(loop: Loop, ops: list[Op]) -> set[Op]:
    """The loads and divisions that may be unsafe once a speculation has failed, in this iteration or an earlier one."""
    found, doubted, doubts_all = set[Op](), set[Value | None](loop.parameters), False
    arithmetic = [op for op in ops if op.code != "load"]
    for op in ops:
        if op.code == "speculate":
            steps = (op, *backward_slice(op.operands[0], arithmetic))
            inputs = {x for step in steps for x in step.operands}
            loaded = [x for x in inputs if x.op in ops and x.op.code == "load"]
            doubted |= ir.reached(loop, loaded, bool)
            # One comparison of loaded numbers proves nothing about other values. Logic or a choice may.
            is_plain = sum(x.type is ir.BOOL for x in inputs) == 1
            doubts_all |= not loaded or not is_plain or loop.counter in inputs
        elif not doubted.isdisjoint(op.operands) or (doubts_all and relies_on_checks(op)):
            doubted.add(op.result)
            found.update([op] * relies_on_checks(op))
    return found


def _exit_on_failure(region: Region, block: Block) -> None:
    """Speculations share one branch, where only harmless arithmetic lies between them."""
    nodes, region.nodes = region.nodes, []
    build, pending = ir.Builder(region), list[Value]()

    def settle() -> None:
        if pending:
            branch = If(reduce(partial(build.op, "and"), pending), otherwise=Region([], Exit(block)))
            branch.then.exit = Exit(branch)
            build.append(branch)
            pending.clear()

    for node in nodes:
        if isinstance(node, Op) and node.code == "speculate":
            if ir.never_ends(node):
                region.exit = Exit(block)
                return
            pending.append(node.operands[0])
            continue
        if not is_movable(node):
            settle()
        build.append(node)
    settle()
