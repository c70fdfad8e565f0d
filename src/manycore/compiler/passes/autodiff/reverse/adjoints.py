"""Walks the nested form backwards, and emits the adjoint of each node.

The adjoint of a region first computes the region's values again. So a loop keeps at most its parameters, and only
while the iteration around it is being reversed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from manycore.compiler.analysis.induction import step_of
from manycore.compiler.analysis.repeatability import is_relaxed
from manycore.compiler.analysis.uses import defined_in
from manycore.compiler.ir import F32, I64, Block, Buffer, Const, Exit, If, Loop, Op, Region, Type, Value, opcodes
from manycore.compiler.passes.autodiff.linearisation import Linearisation, reads
from manycore.compiler.passes.autodiff.reverse.nesting import Until, carried_by, yielded_by
from manycore.compiler.passes.autodiff.reverse.replay import Replay, Scope
from manycore.compiler.passes.autodiff.reverse.tables import recall
from manycore.compiler.passes.autodiff.reverse.zeros import sink_zeros
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import values_like

Adjoints = dict[Value, Value]  # by the kernel's own values. One that is missing is zero


def transpose(replay: Replay, shadows: Mapping[Buffer, Buffer]) -> Block:
    """The body of the backward launch, in the nested form and not yet pruned."""
    survey, build = replay.survey, ControlBuilder(Region())
    for shadow in shadows.values():
        if shadow.space == "local":
            build.effect("clear", attribute=shadow)
        elif shadow.space == "shared":
            with replay.each_own(build, shadow) as (_, offset):
                build.effect("store", offset, Const(shadow.type, 0), attribute=shadow)
    if any(shadow.space == "shared" for shadow in shadows.values()):
        build.effect("barrier")
    scope = Scope(replay, survey.body.body, is_reversed=True)
    if survey.body in survey.owned:
        scope.run()
    transposer = _Transposer(replay, shadows)
    backwards, _ = transposer.region(scope, [])
    sink_zeros(backwards, transposer.merged)
    return replay.finish(build.region, scope.build.region, backwards)


def widened(type: Type) -> Type:
    """The type of a value's adjoint."""
    return F32 if type.is_half else type


def _zero(of: Value) -> Value:
    return Const(widened(of.type), 0)


class _Transposer:
    def __init__(self, replay: Replay, shadows: Mapping[Buffer, Buffer]) -> None:
        self.replay, self.survey, self.shadows = replay, replay.survey, shadows
        self.build = ControlBuilder(Region())
        self.merged: set[Value] = set()  # the results of the adjoints of branches
        self.build.relaxed = is_relaxed(self.survey.program)
        self.linearisation = Linearisation(self.build, self.survey.program.group, is_wide=True)

    def region(self, scope: Scope, seeds: Sequence[Value | None]) -> tuple[Region, Adjoints]:
        """The region's adjoint, given those of its exit's values, and what that adds to the values from outside."""
        backwards, adjoints = Region(), Adjoints()
        with self.build.inside(backwards):
            self.add(adjoints, yielded_by(scope.region), seeds)
            for count, node in reversed(list(enumerate(scope.region.nodes, 1))):
                self.build.position = getattr(node, "position", None) or self.build.position
                if isinstance(node, Op):
                    self.op(node, scope, adjoints)
                    continue
                after = [adjoints.pop(result, None) for result in node.results]
                if isinstance(node, If) and (any(after) or node in self.survey.effectful):
                    self.branch(node, scope, after, adjoints)
                elif isinstance(node, Loop) and (any(after) or node in self.survey.effectful):
                    self.loop(node, count, scope, after, adjoints)
        return backwards, adjoints

    def add(self, adjoints: Adjoints, values: Sequence[Value], terms: Sequence[Value | None]) -> None:
        for value, term in zip(values, terms, strict=True):
            if term and value in self.survey.active:
                adjoints[value] = self.build.op("add", adjoints[value], term) if value in adjoints else term

    def op(self, op: Op, scope: Scope, adjoints: Adjoints) -> None:
        if op.code == "barrier":
            self.build.effect("barrier")
        elif op.code in opcodes.MEMORY:
            if op.buffer in self.shadows and (op.code != "load" or op.result in adjoints):
                self.access(op, scope, adjoints)
        elif op.result and op.code != "result":
            further = self.survey.further.get(op.result, {})
            others = range(1, len(op.callee.body.results) if op.code == "call" else 1)
            after = [adjoints.pop(x, None) if x else None for x in (op.result, *map(further.get, others))]
            if any(after):
                wanted = [operand in self.survey.active for operand in op.operands]
                known = {value: scope.value(value) for value in reads(op, wanted)}
                operands, result = [known.get(operand) for operand in op.operands], known.get(op.result)
                self.add(adjoints, op.operands, self.linearisation.cotangents(op, operands, result, after, wanted))

    def access(self, op: Op, scope: Scope, adjoints: Adjoints) -> None:
        """A load adds to the shadow, a store takes what is there, and an addition reads it."""
        build, shadow = self.build, self.shadows[op.buffer]
        if op.code == "clear":
            build.effect("clear", attribute=shadow)
            return
        (at, *given), zero = op.operands, Const(shadow.type, 0)
        if shadow.space == "global":
            assert at.op
            at = build.op("element", *scope.mapped(at.op.operands), attribute=shadow)
        else:
            at = scope.value(at)
        if op.code == "load":
            assert op.result
            term = self.cast(adjoints.pop(op.result), shadow.type)
            if shadow.space == "local":
                total = build.op("add", build.op("load", at, attribute=shadow), term)
                build.effect("store", at, total, attribute=shadow)
            else:
                build.append(Op("atomic_add", (at, term), Value(shadow.type), shadow, build.relaxed, build.position))
            return
        is_wanted = given[0] in self.survey.active
        if op.code == "store" and is_wanted and shadow.space != "local":
            # Several work-items may store one value to one element, and only one of them may take its adjoint.
            build.append(Op("atomic_exchange", (at, zero), taken := Value(shadow.type), shadow, True, build.position))
        else:
            taken = build.op("load", at, attribute=shadow)
            if op.code == "store":
                build.effect("store", at, zero, attribute=shadow)
        self.add(adjoints, given, [self.cast(taken, widened(op.buffer.type))])

    def cast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.build.op("cast", value, type=type)

    def branch(self, old: If, scope: Scope, after: Sequence[Value | None], adjoints: Adjoints) -> None:
        twins, sides = scope.restore(old, self.build), []
        new = If(scope.value(old.condition), position=old.position, rarely=old.rarely)
        for source, region in zip(old.regions, new.regions, strict=True):
            arm = scope.inner(source, twins, is_reversed=True)
            backwards, terms = self.region(arm, after)
            region.nodes = arm.build.region.nodes + backwards.nodes
            sides.append(terms)
        merged = {value: term for value, term in sides[0].items() if sides[1].get(value) is term}
        differing = [value for value in sides[0] | sides[1] if value not in merged]
        new.results = tuple(Value(widened(value.type)) for value in differing)
        for region, terms in zip(new.regions, sides, strict=True):
            region.exit = Exit(new, tuple(terms.get(value) or _zero(value) for value in differing))
        self.build.append(new)
        self.merged.update(new.results)
        self.add(adjoints, [*merged, *differing], [*merged.values(), *new.results])

    def loop(self, old: Loop, place: int, scope: Scope, after: Sequence[Value | None], adjoints: Adjoints) -> None:
        """`place` is the number of the scope's nodes up to the loop's end."""
        build, counter = self.build, Value(I64)
        body = scope.inner(old.body, scope.restore(old, build), is_reversed=True)
        parameters = body.enter(old, counter, scope.first_rows(old))
        if old in self.survey.owned:
            body.run()
        carried = {n: p for n, p in enumerate(carried_by(old)) if p in self.survey.active}
        incoming = {n: Value(widened(parameter.type)) for n, parameter in carried.items()}
        # An output of an `Until` is a constant but in the last iteration, so each may be given its adjoint.
        backwards, terms = self.region(body, [incoming.get(n, adjoint) for n, adjoint in enumerate(after)])
        outgoing = {n: terms.pop(parameter, None) for n, parameter in carried.items()}
        sums = values_like(terms.values())
        with build.inside(backwards):
            values = [outgoing[n] or _zero(parameter) for n, parameter in carried.items()]
            values += [build.op("add", total, term) for total, term in zip(sums, terms.values(), strict=True)]
        initial = (*(after[n] or _zero(parameter) for n, parameter in carried.items()), *map(_zero, sums))
        is_steady = all(outgoing[n] is incoming[n] or not (outgoing[n] or after[n]) for n in carried)
        if runs_forwards := is_steady and self.commutes(old):
            new = type(old)(initial + scope.mapped(old.initial), (*incoming.values(), *sums, *parameters))
            new.count, new.counter = old.count and scope.value(old.count), counter
            values += body.run()
        else:
            scope.advance(place)
            new = Loop(initial, (*incoming.values(), *sums))
        new.position, new.results = old.position, values_like(new.parameters)
        new.body = Region(body.build.region.nodes + backwards.nodes, Exit(new, tuple(values)))
        if not runs_forwards:
            self.count_down(old, new, scope, body)
        build.append(new)
        # The adjoint of a sum passes through unchanged, which keeps the loop around this one steady too.
        before = [after[n] if outgoing[n] is incoming[n] else x for n, x in zip(carried, new.results, strict=False)]
        self.add(adjoints, [old.initial[n] for n in carried], before)
        self.add(adjoints, list(terms), new.results[len(carried) : len(carried) + len(sums)])

    def commutes(self, loop: Loop) -> bool:
        """Whether what the iterations' adjoints do to the shadows may come in any order."""
        accesses = [op for op in self.survey.outlasting(loop) if op.buffer in self.shadows]
        loaded = {op.buffer for op in accesses if op.code == "load" and op.result in self.survey.active}
        return all(
            op.code == "atomic_add" and loaded.isdisjoint([op.buffer, *self.survey.aliases.get(op.buffer, ())])
            for op in accesses
            if op.code != "load"
        )

    def count_down(self, old: Loop, new: Loop, scope: Scope, body: Scope) -> None:
        """Makes `new` take the iterations from the last to the first, and begins each by finding its parameters.

        Where neighbours differ in their counts, all start from the greatest and wait for their turn. Then they stay at
        one iteration, so that vector code has no need to gather.
        """
        last = old.results[-2] if isinstance(old, Until) else old.count
        assert last and old.counter
        count, is_uneven = scope.value(last), self.survey.is_uneven(old)
        new.count, new.counter = self.build.op("gang_max", count) if is_uneven else count, Value(I64)
        outer, head, counter = ControlBuilder(Region()), ControlBuilder(Region()), body.value(old.counter)
        outer.position = head.position = old.position
        number = outer.op("sub", outer.add(new.count, Const(I64, -1)), new.counter)
        highest = head.add(scope.value(old.count) if old.count else count, Const(I64, -1))
        head.append(Op("bounded", (number, Const(I64, 0), highest), counter))
        inside = defined_in(old)
        for place, parameter in enumerate(carried_by(old)):
            step, is_subtracted = step_of(old, place) or (None, False)
            if step and step not in inside:
                moved = head.op("mul", head.op("cast", counter, type=step.type), scope.value(step))
                start = scope.value(old.initial[place])
                head.append(Op("sub" if is_subtracted else "add", (start, moved), body.value(parameter)))
            else:
                recall(head, self.replay.checkpoint(old, parameter), counter, result=body.value(parameter))
        new.body.nodes[:0] = head.region.nodes
        if is_uneven:
            turn = If(
                outer.op("lt", number, count), new.body, results=values_like(new.parameters), position=old.position
            )
            turn.then.exit, turn.otherwise.exit = Exit(turn, yielded_by(new.body)), Exit(turn, new.parameters)
            new.body = Region([turn], Exit(new, turn.results))
        new.body.nodes[:0] = outer.region.nodes
