"""What can be told of a loop's counter and parameters from how each iteration changes them."""

from __future__ import annotations

from collections.abc import Iterator

from manycore.compiler import ir
from manycore.compiler.ir import I64, Const, If, Loop, Op, Value
from manycore.compiler.ir.constants import evaluate, made_by, number_of

# A loop is short if it has `FEW` iterations, or `SHORT_RUN` with those of the loops inside it.
FEW, SHORT_RUN = 16, 1024
_MAX_SIMULATED_ITERATIONS = 64
# A Python int that moves by no more than this in an iteration would take years to wrap.
_MAX_CREEP = 16
_SIZES = ("global_id", "local_id", "group_id", "length")
_MAX_TERMS = 8  # no loop lives to count to 2**60


def constant_sequences(loop: Loop) -> dict[Value, list[int]]:
    """All values of the parameters that follow from constants alone, such as a stride that halves until it is 0."""
    exit = loop.body.exit
    if exit is None or exit.target is not loop:
        return {}
    if loop.count and not (isinstance(loop.count, Const) and loop.count.number <= _MAX_SIMULATED_ITERATIONS):
        return {}
    known = {p: first for p, first in zip(loop.parameters, loop.initial, strict=True) if isinstance(first, Const)}
    sequences: dict[Value, list[int]] = {parameter: [] for parameter in known if parameter.type.is_integer}
    for number in range(_MAX_SIMULATED_ITERATIONS if sequences else 0):
        sequences = {p: [*numbers, known[p].number] for p, numbers in sequences.items() if p in known}
        if loop.counter:
            known[loop.counter] = Const(loop.counter.type, number)
        # A team runs a counted loop's iterations ahead of an exit, so their ranges may not rest on one.
        ends = any(list(_ends(loop, known))) and not loop.count
        if not sequences or ends or loop.count == Const(I64, number + 1):
            return sequences
        following = (value if isinstance(value, Const) else known.get(value) for value in exit.values)
        known = {p: value for p, value in zip(loop.parameters, following, strict=True) if value is not None}
    return {}


def _ends(loop: Loop, known: dict[Value, Const]) -> Iterator[bool]:
    """Works out one iteration's constants into `known`, telling at each branch on one whether it leaves the loop."""
    for node in loop.body.nodes:
        if isinstance(node, Op) and node.result and node.code in ir.opcodes.PURE and not _is_approximate(node):
            result = evaluate(node.code, tuple(known.get(x, x) for x in node.operands), node.result.type)
            if result is not None:
                known[node.result] = result
        elif isinstance(node, If) and node.condition in known:
            arm = node.then if known[node.condition].number else node.otherwise
            stays = any(exit.target is node for inner in arm.nodes for exit in ir.exits(inner))
            yield not stays and (arm.exit is None or arm.exit.target is not node)


def _is_approximate(op: Op) -> bool:
    return op.relaxed and op.result is not None and op.result.type.is_float


def never_negative(root: ir.Node) -> set[Value]:
    """The positions, lengths and counters, and short sums of these and of small constants, which can't wrap."""
    terms = {loop.counter: 1 for loop in ir.constructs(root) if isinstance(loop, Loop) and loop.counter}
    for op in (op for op in ir.operations(root) if op.code in _SIZES or op.code == "add"):
        own = [int(0 <= x.number < 2**32) if isinstance(x, Const) else terms.get(x, 0) for x in op.operands]
        if op.result and op.result.type is I64 and all(own) and sum(own) <= _MAX_TERMS:
            terms[op.result] = max(1, sum(own))
    return set(terms)


def step_of(loop: Loop, number: int) -> tuple[Value, bool] | None:
    """What each iteration adds to that integer parameter, and whether it is subtracted instead."""
    parameter, exit = loop.parameters[number], loop.body.exit
    op = exit.values[number].op if exit and exit.target is loop and parameter.type.is_integer else None
    if op is None or op.code not in ("add", "sub") or parameter not in op.operands[: 1 + (op.code == "add")]:
        return None
    return op.operands[op.operands[0] is parameter], op.code == "sub"


def direction(loop: Loop, number: int) -> int:
    """1 if that parameter only creeps upwards, -1 if only downwards, else 0."""
    step, is_subtracted = step_of(loop, number) or (None, False)
    if not isinstance(step, Const) or step.type is not I64 or abs(step.number) > _MAX_CREEP:
        return 0
    return 1 if (step.number > 0) != is_subtracted else -1


def only_shrinks(loop: Loop, number: int) -> bool:
    """Whether that parameter is divided by a constant in each iteration, so that it moves towards zero."""
    exit = loop.body.exit
    op = exit.values[number].op if exit and exit.target is loop else None
    if op is None or op.code not in ("floordiv", "shr") or op.operands[0] is not loop.parameters[number]:
        return False
    return isinstance(op.operands[1], Const) and 0 < op.operands[1].number < op.operands[1].type.bits


def most_iterations(loop: Loop) -> int | None:
    """A bound on its count, if that is a constant or has been cut to one."""
    if loop.count is None:
        return None
    sides = made_by(loop.count, "min")
    number = number_of(sides[1] if sides else loop.count)
    return None if number is None else max(0, int(number))


def inner_iterations(loop: Loop) -> int:
    """At most how often the body of a loop inside it runs in one iteration, held at just over `SHORT_RUN`."""
    counts = [(most_iterations(inner), inner) for inner in _outermost(loop)]
    runs = (SHORT_RUN + 1 if most is None else most * inner_iterations(inner) for most, inner in counts)
    return min(max([1, *runs]), SHORT_RUN + 1)


def is_short(loop: Loop) -> bool:
    most = most_iterations(loop)
    return most is not None and (most <= FEW or most * inner_iterations(loop) <= SHORT_RUN)


def _outermost(root: ir.Construct) -> list[Loop]:
    inside = (node for region in root.regions for node in region.nodes if not isinstance(node, ir.Op))
    return [loop for node in inside for loop in ([node] if isinstance(node, Loop) else _outermost(node))]
