"""Activity analysis: finds the values and the memory that carry a derivative, and refuses what has none.

A value is *varied* if it depends on tracked memory, *useful* if global memory depends on it, and *active* if both.
Only dependences with a derivative count, so comparisons and rounding end them. A buffer counts as one value.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from manycore.compiler import ir
from manycore.compiler.expansion.complexes import Scalariser
from manycore.compiler.expansion.expander import Values
from manycore.compiler.ir import Buffer, Const, Op, Value, opcodes
from manycore.compiler.passes.autodiff.linearisation import formulas
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.stack import deep_stack
from manycore.errors import CompileError

Holder = Value | Buffer

_STOP = "If the gradient should ignore this, wrap the value in mc.stop_gradient(...)"


@dataclass(frozen=True, eq=False)
class Activity:
    program: ir.Program  # a copy, with real floats only, and no calls but those with the user's own rule
    values: frozenset[Value]
    buffers: frozenset[Buffer]  # those that need a shadow
    further_results: Mapping[Value | None, Mapping[int, Value]]  # of each call, by their number

    def results(self, op: Op) -> tuple[Value, ...]:
        """The operation's result, or all those of a call. A new value stands for one that is unused."""
        assert op.result
        if op.code != "call":
            return (op.result,)
        further, own = self.further_results.get(op.result, {}), op.callee.body.results
        return op.result, *(further.get(n) or Value(own[n].type) for n in range(1, len(own)))


def refusal(program: ir.Program, position: ir.Position | None, problem: str, hint: str) -> CompileError:
    where = f"\n{position.traceback()}" if position and position.text else ""
    return CompileError(f"{problem}\n  in the derivative of kernel {program.name}{where}\n  {hint}.")


@deep_stack()
def analyse(program: ir.Program, tracked: Sequence[bool]) -> Activity:
    """`tracked` has a bool for each global buffer. One of integers is tracked if it views tracked floats."""
    program = remove_dead_code(_Reals().rewrite(program))
    operations, graph = list(ir.operations(program.body)), _Dependences(program)
    arrays = [buffer for buffer in program.buffers if buffer.space == "global"]
    sources = [buffer for buffer, is_tracked in zip(arrays, tracked, strict=True) if is_tracked]
    active = _reached(sources, graph.users) & _reached(arrays, graph.sources)
    for loop in ir.constructs(program.body):
        if isinstance(loop, ir.Loop):  # a parameter may be useful in the loop alone, and it is one with its result
            active.update(result for result, own in zip(loop.results, loop.parameters, strict=False) if own in active)
    accessed = {op.buffer for op in operations if op.code in opcodes.MEMORY}
    for op in operations:
        _check(program, op, active, sources)
        if op.code == "active":
            op.code, op.operands = "not", (Const(ir.BOOL, op.operands[0] not in active),)
    values = frozenset(holder for holder in active if isinstance(holder, Value))
    return Activity(program, values, frozenset(accessed & active), further_results(operations))


def further_results(operations: Iterable[Op]) -> dict[Value | None, dict[int, Value]]:
    """For the first result of each call, the others that are used, by their number."""
    further: dict[Value | None, dict[int, Value]] = {}
    for op in operations:
        if op.code == "result" and op.result:
            further.setdefault(op.operands[0], {})[op.axis] = op.result
    return further


class _Reals(Scalariser):
    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if op.code == "differentiated":
            return (Const(ir.BOOL, True),)
        if op.code == "active":
            return self.copy(op, operands[0])
        if op.attribute == opcodes.EXTREME:
            (is_first,), (a,), (b,) = operands
            return (self._sharing_ties(is_first, a, b, op.relaxed),)
        call = op.operands[0].op if op.code == "result" else op
        if op.code in ("surrogate", "scale") or (call and call.code == "call" and call.callee.backward):
            parts = range(len(operands[0]))
            return tuple(self.copy(op, [values[part] for values in operands])[0] for part in parts)
        return super().expand(op, operands)

    def _sharing_ties(self, is_first: Value, a: Value, b: Value, relaxed: bool) -> Value:
        """At a tie its slope is the mean of those on both sides, as that of `abs` is. So kinks that cancel still do."""
        emit, outer, self.build.relaxed = self.build.op, self.build.relaxed, relaxed
        found, mean = emit("select", is_first, a, b), emit("mul", emit("add", a, b), Const(a.type, 0.5))
        found = emit("surrogate", found, emit("select", emit("eq", a, b), mean, found))
        self.build.relaxed = outer
        return found


class _Dependences:
    """The graph along which derivatives flow. The bits of a float flow along it too, so that they can be refused."""

    def __init__(self, program: ir.Program) -> None:
        self.users: defaultdict[Holder, list[Holder]] = defaultdict(list)
        self.sources: defaultdict[Holder, list[Holder]] = defaultdict(list)
        edges: list[tuple[Holder, Holder]] = [edge for op in ir.operations(program.body) for edge in _edges(op)]
        edges += [(value, user) for user, values in ir.inflows(program.body).items() for value in values]
        for source, user in edges:
            if not isinstance(source, Const):
                self.users[source].append(user)
                self.sources[user].append(source)


def _edges(op: Op) -> Iterator[tuple[Holder, Holder]]:
    if op.code in opcodes.MEMORY:
        yield from ((value, op.buffer) for value in op.operands[1:])
        if op.result:
            yield op.buffer, op.result
    elif op.result and op.result.type is not ir.BOOL:
        for operand, formula in zip(op.operands, formulas(op), strict=True):
            if _carries(op, operand, op.result, bool(formula)):
                yield operand, op.result


def _carries(op: Op, operand: Value, result: Value, has_formula: bool) -> bool:
    if op.code in ("bitcast", "result") or op.code == "call":
        return True
    if operand.type.is_float:
        return has_formula and result.type.is_float
    return has_formula or (not result.type.is_float and op.code != "surrogate")


def _reached(start: Iterable[Holder], neighbours: Mapping[Holder, list[Holder]]) -> set[Holder]:
    found = set(start)
    pending = list(found)
    while pending:
        fresh = set(neighbours.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def _check(program: ir.Program, op: Op, active: set[Holder], tracked: Sequence[Buffer]) -> None:
    """Refuses an operation on active values that has no derivative."""
    is_active = op.result in active
    if op.code == "bitcast" and is_active:
        problem, hint = "the bits of a tracked number have no derivative, and a result depends on them", _STOP
    elif op.code == "call" and is_active and isinstance(op.callee.backward, str):
        problem, hint = op.callee.backward, "See mc.custom_vjp in the manual"
    elif op.code not in opcodes.MEMORY or op.buffer not in active:
        return
    elif not op.buffer.type.is_float:
        if op.buffer not in tracked or not (is_active or op.code in opcodes.WRITES):
            return  # the operation that takes the bits is refused
        problem = f"`{op.buffer.name}` views tracked floats as integers, which have no derivative"
        hint = "Work on the floats, or on mc.stop_gradient(...) of them"
    elif op.code == "atomic_add" and is_active:
        problem = "what mc.atomic_add returns from a tracked array depends on the order of the work-items"
        problem, hint = f"{problem}, so it has no derivative", _STOP
    elif op.code in opcodes.ATOMICS and op.code != "atomic_add" and not op.relaxed:  # an adjoint's exchange is
        problem = f"mc.{op.code} has no derivative, and `{op.buffer.name}` or the value is tracked"
        hint = f"Use mc.atomic_add, a group function or a reduction. {_STOP}"
    else:
        return
    raise refusal(program, op.position, problem, hint)
