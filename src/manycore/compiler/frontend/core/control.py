"""Builds the IR's branches and blocks, and joins the paths that leave them."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import NoReturn

from manycore.compiler import ir
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.joins import Join, leaves
from manycore.compiler.frontend.core.tracer import Diverted
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.objects import List, cell_name, is_cell
from manycore.compiler.frontend.types.symbolic import NONE, UNSET, Number, Static, Symbolic, Unusable
from manycore.compiler.merge_types import VALUE, MergeKey

Action = Callable[[], Symbolic | None]
Live = Container[str] | None  # the variables that may be read afterwards; None for all


@dataclass(slots=True)
class Arrival:
    region: ir.Region
    variables: dict[str, Symbolic]
    symbolic: Symbolic
    position: ir.Position | None


class MergePoint:
    """The point after an `If` or a `Block`, with the paths that reach it."""

    def __init__(self, context: Tracing, target: ir.If | ir.Block, key: MergeKey | None) -> None:
        self.context = context
        self.key = key
        self.target = target
        self.start = len(context.births)
        self.before = dict(context.variables)
        self.position = context.position
        self.arrivals: list[Arrival] = []

    def arrive(self, symbolic: Symbolic | None = None) -> NoReturn:
        context = self.context
        self.arrivals.append(Arrival(context.region, context.variables, symbolic or NONE, context.position))
        raise Diverted

    def close(self, live: Live, what: str = "the value") -> Symbolic:
        """Emits the construct, sets the variables that hold after it, and gives the value that the paths bring."""
        context, target, arrivals = self.context, self.target, self.arrivals
        context.position = self.position
        for arrival in arrivals:
            while arrival.region in context.dissolved:
                arrival.region = context.dissolved[arrival.region]
        if isinstance(target, ir.Block) and all(arrival.region is target.body for arrival in arrivals):
            context.region.nodes += target.body.nodes  # nothing leaves it early, so it needn't be a block
            context.dissolved[target.body] = context.region
            if not arrivals:
                raise Diverted
            context.variables = arrivals[0].variables
            return arrivals[0].symbolic
        context.region.nodes.append(target)
        if not arrivals:
            raise Diverted

        join = Join(context, self.start)
        symbolic = join.merge([arrival.symbolic for arrival in arrivals])
        if isinstance(symbolic, Unusable) and symbolic.refusal:
            raise Refusal(f"{what} has no single type: {symbolic.refusal.problem}", symbolic.refusal.hint)
        variables, joined = self._variables(join, live)
        if context.cells:
            self._new_lists(join, symbolic, variables, joined)

        target.results = tuple(join.slots)
        for arrival in arrivals:
            with context.inside(arrival.region, nests=False):
                context.position = arrival.position
                values = list(join.fill(symbolic, arrival.symbolic))
                context.position = self.position  # the path's last line may have nothing to do with a variable
                for name in joined:
                    values += join.fill(variables[name], arrival.variables.get(name))
                    context.notes.merge(self.key, name, variables[name], arrival.variables.get(name))
                context.notes.merge(self.key, VALUE, symbolic, arrival.symbolic)
                join.finish()
                arrival.region.exit = ir.Exit(target, tuple(values))
        context.variables, context.position = variables, self.position
        return symbolic

    def _variables(self, join: Join, live: Live) -> tuple[dict[str, Symbolic], list[str]]:
        """All variables after the merge point, and the names of those that were joined."""
        variables, joined = {}, []
        for name in dict.fromkeys(name for arrival in self.arrivals for name in arrival.variables):
            symbolics = [arrival.variables.get(name, UNSET) for arrival in self.arrivals]
            old = self.before.get(name)
            if old is not None and all(symbolic is old for symbolic in symbolics):
                variables[name] = old
            elif old is not None if is_cell(name) else live is None or name in live:
                variables[name] = join.merge(symbolics, name)
                joined.append(name)
        return variables, joined

    def _new_lists(self, join: Join, value: Symbolic, variables: dict[str, Symbolic], joined: list[str]) -> None:
        """Joins the lists that some paths have made, if they can still be reached."""
        pending = [value, *(variables[name] for name in joined)]
        while pending:
            cells = (cell for leaf in leaves(pending.pop()) if isinstance(leaf, List) for cell in leaf.cells)
            for name in map(cell_name, cells):
                if name not in variables:
                    held = [arrival.variables[name] for arrival in self.arrivals if name in arrival.variables]
                    variables[name] = join.merge(held, name)
                    joined.append(name)
                    pending.append(variables[name])


def branch(
    context: Tracing,
    condition: Symbolic,
    then: Action,
    otherwise: Action,
    live: Live = None,
    key: MergeKey | None = None,
) -> Symbolic:
    """Runs one action or the other, by the bool `condition`. A constant one leaves the other untyped."""
    if isinstance(condition, Static):
        return (then if condition.value else otherwise)() or NONE
    assert isinstance(condition, Number)
    node = ir.If(condition.value, position=context.position)
    merge = MergePoint(context, node, key)
    for region, action in zip(node.regions, (then, otherwise), strict=True):
        context.variables = dict(merge.before)
        with context.inside(region):
            merge.arrive(action())
    return merge.close(live)


def block(
    context: Tracing,
    action: Callable[[MergePoint], Symbolic | None],
    live: Live,
    what: str = "the value",
    key: MergeKey | None = None,
) -> Symbolic:
    """Runs `action`, which may leave early by arriving at the merge point that it is given."""
    node = ir.Block()
    merge = MergePoint(context, node, key)
    with context.inside(node.body, nests=False):
        merge.arrive(action(merge))
    return merge.close(live, what)


def first_of(
    context: Tracing,
    cases: Sequence[tuple[Callable[[], Symbolic], Action]],
    last: Action,
    live: Live,
    key: MergeKey | None = None,
) -> Symbolic:
    """The action of the first case whose condition holds, or else `last`. The cases don't nest, however many."""

    def try_each(merge: MergePoint) -> Symbolic | None:
        for condition, action in cases:
            branch(context, condition(), lambda action=action: merge.arrive(action()), nothing)  # type: ignore[misc]
        return last()

    return block(context, try_each, live, key=key)


def nothing() -> None:
    """The action of an empty branch."""
