"""The nested form, in which control can be walked backwards: each region ends in an exit to its own construct.

Its only block is the body. What follows an early exit moves into a branch, and a loop that may end early is an `Until`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.induction import constant_sequences
from manycore.compiler.analysis.uses import outer_targets, regions_in, used_values
from manycore.compiler.ir import BOOL, I64, Block, Const, Exit, If, Loop, Op, Region, Value
from manycore.compiler.passes.folding import FALSE, TRUE
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import values_like

_MAX_EXITS = 6  # of one region, that are nested in one another


@dataclass(eq=False, slots=True)
class Until(Loop):
    """A loop that also ends once its last parameter would be true. It has a counter and results even with no count.

    The body reads only the first `carried` parameters. The others are outputs, which stay zero until the iteration that
    ends the loop, except that the last but one counts the iterations.
    """

    carried: int = 0


def carried_by(loop: Loop) -> tuple[Value, ...]:
    return loop.parameters[: loop.carried] if isinstance(loop, Until) else loop.parameters


def results_of(node: ir.Node) -> tuple[Value, ...]:
    return tuple(filter(None, [node.result])) if isinstance(node, Op) else node.results


def yielded_by(region: Region) -> tuple[Value, ...]:
    assert region.exit
    return region.exit.values


def nest(body: Block) -> tuple[Block, list[tuple[Value, Value]]]:
    """The nested form, and the result of each of its operations with the one that it stands for."""
    nester, nested = _Nester(body), Block()
    with nester.build.inside(nested.body):
        nester.sequence(body.body)
    nested.body.exit = Exit(nested)
    return nested, nester.origins


def unnest(body: Block) -> None:
    """Turns each `Until` into a plain loop in a block, in place."""
    for region in regions_in(body):
        region.nodes = [_with_exit(node) if isinstance(node, Until) else node for node in region.nodes]


def _with_exit(until: Until) -> Block:
    assert until.counter
    values, build = yielded_by(until.body), ControlBuilder(until.body)
    loop = Loop(until.initial, until.parameters, body=until.body, position=until.position)
    block = Block(Region([loop]), until.results)
    with build.when(values[-1]) as ending:
        ending.then.exit = Exit(block, values)
    values = (*values[:-1], FALSE)
    if until.count:
        loop.count, loop.counter, loop.results = until.count, until.counter, values_like(until.results)
        block.body.exit = Exit(block, loop.results)
    else:
        loop.initial += (Const(I64, 0),)
        loop.parameters += (until.counter,)
        values += (build.add(until.counter, Const(I64, 1)),)
    loop.body.exit = Exit(loop, values)
    return block


class _Outcome(NamedTuple):
    """How a part of a region has ended. No flags mean that it never does."""

    flags: dict[ir.Construct, Value]  # for each construct that it may have left for. Exactly one is true
    slots: dict[Value, Value]  # the values that it hands on, by their variables


class _Variables:
    """Names the variable that each result and parameter holds, so that a `break` hands on a sum where the loop does.

    Only one exit is taken at a time, so any naming is right if one construct's names differ.
    """

    def __init__(self, body: Block) -> None:
        self.of: dict[ir.Construct, tuple[Value, ...]] = {}
        self._inflows, self._traced = ir.inflows(body), dict[Value, Value]()
        self._visit(body)

    def _visit(self, node: ir.Node) -> None:
        if isinstance(node, Op):
            if node.result and node.code in ("add", "sub") and (found := self._first(node.operands)):
                self._traced[node.result] = found
            return
        if isinstance(node, Loop):
            self._name(node, node.parameters, [[value] for value in node.initial])
            for values in (node.parameters, node.results):
                self._traced.update(zip(values, self.of[node], strict=False))
        for region in node.regions:
            for inner in region.nodes:
                self._visit(inner)
        if not isinstance(node, Loop):
            self._name(node, node.results, [self._inflows.get(result, ()) for result in node.results])
            self._traced.update(pair for pair in zip(node.results, self.of[node], strict=True) if pair[0] != pair[1])

    def _first(self, values: Sequence[Value]) -> Value | None:
        return next(filter(None, map(self._traced.get, values)), None)

    def _name(self, node: ir.Construct, receivers: Sequence[Value], sources: Sequence[Sequence[Value]]) -> None:
        names: dict[Value, None] = {}
        for receiver, values in zip(receivers, sources, strict=True):
            found = self._first(values)
            names[receiver if found is None or found in names else found] = None
        self.of[node] = tuple(names)


class _Nester:
    def __init__(self, body: Block) -> None:
        self.build, self.variables = ir.Builder(Region()), _Variables(body).of
        self.values: dict[Value, Value] = {}
        self.origins: list[tuple[Value, Value]] = []
        self.current: dict[Value, Value] = {}  # the innermost loop's parameters, by their variables

    def mapped(self, values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple([self.values.get(value, value) for value in values])

    def sequence(self, region: Region) -> _Outcome:
        region = self.balanced(region)
        for place, node in enumerate(region.nodes, 1):
            if isinstance(node, Op):
                self.copy(node)
                if ir.never_ends(node):
                    return _Outcome({}, {})
                continue
            rest = partial(self.sequence_from, region, place)
            if isinstance(node, If) and any(_only_leaves(arm, node) for arm in node.regions):
                arms = [partial(self.arm_with, arm, node, rest) for arm in node.regions]
                return self.either(self.mapped([node.condition])[0], arms, node)
            outcome = self.construct(node)
            if list(outcome.flags) != [node]:
                return self.proceed(outcome, node, rest)
            self.bind(node, outcome)
        if (exit := region.exit) is None:
            return _Outcome({}, {})
        slots = zip(self.variables[exit.target], self.mapped(exit.values), strict=True)
        return _Outcome({exit.target: TRUE}, dict(slots))

    def sequence_from(self, region: Region, start: int) -> _Outcome:
        return self.sequence(Region(region.nodes[start:], region.exit))

    def balanced(self, region: Region) -> Region:
        """Each early exit nests what follows it, so a long run of them is halved into blocks."""
        places = [n for n, node in enumerate(region.nodes, 1) if not isinstance(node, Op) and outer_targets(node)]
        if len(places) <= _MAX_EXITS:
            return region
        cut = places[len(places) // 2]
        first, rest = region.nodes[:cut], Region(region.nodes[cut:], region.exit)
        defined = {result for node in first for result in results_of(node)}
        wanted = [value for value in used_values(Block(rest)) if value in defined]
        # No merge may hand on an element's place or a call, so those are made again from their operands.
        again = [value.op for value in wanted if value.op and value.op.code in ("element", "call")]
        wanted += [operand for op in again for operand in op.operands if operand in defined]
        block = Block(Region(first), tuple(dict.fromkeys(x for x in wanted if x.op not in again)))
        block.body.exit, self.variables[block] = Exit(block, block.results), block.results
        return Region([block, *again, *rest.nodes], region.exit)

    def copy(self, op: Op) -> None:
        result = op.result and Value(op.result.type)
        self.build.append(Op(op.code, self.mapped(op.operands), result, op.attribute, op.relaxed, op.position))
        if op.result and result:
            self.values[op.result] = result
            self.origins.append((result, op.result))

    def construct(self, node: ir.Construct) -> _Outcome:
        if isinstance(node, If):
            arms = [partial(self.sequence, arm) for arm in node.regions]
            return self.either(self.mapped([node.condition])[0], arms, node)
        return self.loop(node) if isinstance(node, Loop) else self.sequence(node.body)

    def bind(self, node: ir.Construct, outcome: _Outcome) -> None:
        self.values.update(zip(node.results, map(outcome.slots.__getitem__, self.variables[node]), strict=True))

    def arm_with(self, arm: Region, branch: If, rest: Callable[[], _Outcome]) -> _Outcome:
        return self.proceed(self.sequence(arm), branch, rest)

    def proceed(self, outcome: _Outcome, node: ir.Construct, rest: Callable[[], _Outcome]) -> _Outcome:
        """Goes on with `rest` if control has come to the end of `node`."""
        if node not in outcome.flags:
            return outcome
        self.bind(node, outcome)
        if not (others := {target: flag for target, flag in outcome.flags.items() if target is not node}):
            return rest()
        names = {name for target in others for name in self.variables[target]}
        slots = {name: value for name, value in outcome.slots.items() if name in names or name in self.current}
        return self.either(outcome.flags[node], [rest, lambda: _Outcome(_sure(others), slots)])

    def either(self, condition: Value, arms: Sequence[Callable[[], _Outcome]], old: If | None = None) -> _Outcome:
        branch = If(condition, position=old.position, rarely=old.rarely) if old else If(condition)
        outcomes, pairs = list[_Outcome](), dict[tuple[Value, ...], Value]()
        for region, arm in zip(branch.regions, arms, strict=True):
            with self.build.inside(region):
                outcomes.append(arm())

        def merged(*pair: Value) -> Value:
            if pair == (FALSE, TRUE):
                return self.build.op("not", condition)
            is_plain = pair[0] == pair[1] or pair == (TRUE, FALSE)
            return (
                (pair[0] if pair[0] == pair[1] else condition)
                if is_plain
                else pairs.setdefault(pair, Value(pair[0].type))
            )

        flags = {
            target: merged(*(each.flags.get(target, FALSE) for each in outcomes))
            for target in outcomes[0].flags | outcomes[1].flags
        }
        slots = {
            name: merged(*(self.slot(each, name) for each in outcomes))
            for name in outcomes[0].slots | outcomes[1].slots
        }
        branch.results = tuple(pairs.values())
        for side, region in enumerate(branch.regions):
            region.exit = Exit(branch, tuple(pair[side] for pair in pairs))
        self.build.append(branch)
        return _Outcome(_sure(flags), slots)

    def slot(self, outcome: _Outcome, name: Value) -> Value:
        """A variable that an exit leaves out keeps its value, so that a sum stays a sum."""
        return outcome.slots.get(name) or self.current.get(name) or Const(name.type, 0)

    def loop(self, old: Loop) -> _Outcome:
        build, names, outside = self.build, self.variables[old], outer_targets(old)
        targets = list(dict.fromkeys(exit.target for exit in ir.exits(old) if exit.target in outside))
        new = Until(carried=len(names)) if targets or not old.count else Loop()
        new.initial, new.parameters = self.mapped(old.initial), values_like(old.parameters)
        new.count, new.counter = self.mapped([old.count])[0] if old.count else _most_iterations(old), Value(I64)
        new.position = old.position
        self.values.update(
            zip((*old.parameters, *filter(None, [old.counter])), (*new.parameters, new.counter), strict=False)
        )
        outer, self.current = self.current, dict(zip(names, new.parameters, strict=True))
        names = tuple(dict.fromkeys([*names, *(name for target in targets for name in self.variables[target])]))
        with build.inside(new.body):
            outcome = self.sequence(old.body)
            values = [self.slot(outcome, name) for name in names]
            if isinstance(new, Until):
                values += [outcome.flags.get(target, FALSE) for target in targets]
                values += [build.add(new.counter, Const(I64, 1)), build.op("not", outcome.flags.get(old, FALSE))]
        self.current, outputs = outer, values[len(new.parameters) :]
        new.initial += tuple(Const(value.type, 0) for value in outputs)
        new.parameters += values_like(outputs)
        new.body.exit, new.results = Exit(new, tuple(values)), values_like(values)
        build.append(new)
        flags = dict(zip(targets, new.results[len(names) :] if len(targets) > 1 else new.results[-1:], strict=False))
        if old.count:
            flags[old] = build.op("not", new.results[-1]) if targets else TRUE
        needed = {name for target in flags for name in self.variables[target]}
        return _Outcome(_sure(flags), {name: x for name, x in zip(names, new.results, strict=False) if name in needed})


def _sure(flags: dict[ir.Construct, Value]) -> dict[ir.Construct, Value]:
    return dict.fromkeys(flags, Const(BOOL, True)) if len(flags) == 1 else flags


def _only_leaves(arm: Region, branch: If) -> bool:
    """Whether the arm never comes to the branch's end, and not merely because it faults."""
    if arm.exit and arm.exit.target is branch:
        return False
    targets = outer_targets(*arm.nodes) | ({arm.exit.target} if arm.exit else set())
    return bool(targets) and branch not in targets


def _most_iterations(loop: Loop) -> Value | None:
    """Of a `while` that constants end, such as that of a tree reduction."""
    return next((Const(I64, len(numbers)) for numbers in constant_sequences(loop).values()), None)
