"""Builds structured control flow from jumps to the ends of blocks, and SSA values from variables."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from manycore.compiler.ir import I64, Attribute, Block, Const, Exit, If, Loop, Op, Region, Type, Value
from manycore.compiler.passes.folding import Folder

Variables = dict[Hashable, Value]
# The variables that a loop's iterations may change, each with its lanes.
Carried = Mapping[Hashable, int]


class _Arrival(NamedTuple):
    region: Region
    variables: Variables
    known: int


class FlowBuilder(Folder):
    """Where paths merge, the `variables` that differ become results. What is built where no path leads is dropped."""

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.variables: Variables = {}
        self.is_reached = True
        self.epoch = 0  # rises where any memory may have changed
        self._arrivals: dict[Block | If, list[_Arrival]] = {}

    def fit(self, value: Value, lanes: int) -> Value:
        """`value` in all lanes. A constant fits any number of them."""
        if value.lanes == lanes or isinstance(value, Const):
            return value
        return self.make("splat", (value,), value.type, lanes)

    def make(
        self, code: str, operands: tuple[Value, ...], type: Type, lanes: int, attribute: Attribute = None
    ) -> Value:
        """A pure operation whose lanes don't follow from its operands'."""
        key = (code, operands, type, lanes, attribute)
        if (result := self.known.get(key)) is None:
            result = self.known[key] = self.fresh(code, operands, type, lanes, attribute)
        return result

    def fresh(self, code: str, operands: tuple[Value, ...], type: Type, lanes: int, attribute: Attribute) -> Value:
        result = Value(type, lanes)
        self.region.nodes.append(Op(code, operands, result, attribute))
        return result

    def leave(self, target: Block | If) -> None:
        if self.is_reached:
            self._arrivals[target].append(_Arrival(self.region, self.variables, len(self.known)))
            self.region.exit = Exit(target)
        self._cut_off()

    def _cut_off(self) -> None:
        self.region, self.variables, self.is_reached = Region(), dict(self.variables), False

    def leave_unless(self, condition: Value, target: Block, likely: bool | None = None) -> None:
        with self.unless(condition, None if likely is None else not likely):
            self.leave(target)

    @contextmanager
    def block(self) -> Iterator[Block]:
        block, outer, known = Block(), self.region, len(self.known)
        entering, self.variables, self.region = self.variables, dict(self.variables), block.body
        arrivals = self._arrivals[block] = []
        yield block
        self.leave(block)
        if len(arrivals) == 1 and arrivals[0].region is block.body:
            outer.nodes += block.body.nodes
            self.forget(arrivals[0].known)
            self.region, self.variables, self.is_reached = outer, arrivals[0].variables, True
        else:
            self.forget(known)
            self._merge(block, outer, entering)

    @contextmanager
    def _branch(
        self, condition: Value, holds: bool, likely: bool | None, other: Callable[[], object]
    ) -> Iterator[None]:
        """Builds the arm in which `condition` is `holds`, and then the other. `likely` is said of the first."""
        branch = If(condition, rarely=None if likely is None else likely != holds)
        outer, entering, is_reached, known = self.region, self.variables, self.is_reached, len(self.known)
        is_fixed = isinstance(condition, Const)
        self._arrivals[branch] = []
        for value in (holds, not holds):
            self.region, self.variables = branch.then if value else branch.otherwise, dict(entering)
            self.is_reached = is_reached
            if isinstance(condition, Const) and condition.number != value:
                self._cut_off()
            if value == holds:
                yield
            else:
                other()
            self.leave(branch)
            self.forget(known)
        if is_fixed:  # only one arm is left
            assert isinstance(condition, Const)
            block = Block(branch.then if condition.number else branch.otherwise)
            self._arrivals[block] = self._arrivals.pop(branch)
            for arrival in self._arrivals[block]:
                arrival.region.exit = Exit(block)
            self._merge(block, outer, entering)
        else:
            self._merge(branch, outer, entering)

    def when(self, condition: Value, likely: bool | None = None) -> AbstractContextManager[None]:
        return self._branch(condition, True, likely, lambda: None)

    def unless(self, condition: Value, likely: bool | None = None) -> AbstractContextManager[None]:
        """Builds what runs if `condition` fails. `likely` says whether it does."""
        return self._branch(condition, False, likely, lambda: None)

    def either(self, test: Value, yes: Callable[[], object], no: Callable[[], object], likely: bool | None) -> None:
        if isinstance(test, Const):
            (yes if test.number else no)()
            return
        with self._branch(test, True, likely, no):
            yes()

    def choose(self, test: Value, *arms: Callable[[], Sequence[Value]], likely: bool | None = True) -> list[Value]:
        """A branch that gives values: those of the first arm if `test` holds, else those of the second."""
        keys: list[tuple[object, int]] = []
        dropped: list[Value] = []

        def take(arm: Callable[[], Sequence[Value]]) -> None:
            dropped[:] = arm()
            keys[:] = [(arms, number) for number in range(len(dropped))]
            self.variables.update(zip(keys, dropped, strict=True))

        self.either(test, lambda: take(arms[0]), lambda: take(arms[1]), likely)
        return [self.variables.pop(key, other) for key, other in zip(keys, dropped, strict=True)]

    def _merge(self, construct: Block | If, outer: Region, entering: Variables) -> None:
        arrivals = self._arrivals.pop(construct)
        self.variables, self.is_reached = dict(entering), True
        if arrivals:
            self.variables, first = {}, arrivals[0].variables
            for key, value in first.items():
                values = [arrival.variables.get(key) for arrival in arrivals]
                if all(other is value for other in values) and (entering.get(key) is value or isinstance(value, Const)):
                    self.variables[key] = value
                elif all(values):
                    self.variables[key] = self._result(construct, arrivals, list(filter(None, values)))
        self.region = outer
        outer.nodes.append(construct)
        if not arrivals:
            self._cut_off()

    @staticmethod
    def _result(construct: Block | If, arrivals: list[_Arrival], values: list[Value]) -> Value:
        result = Value(values[0].type, max(value.lanes for value in values))
        construct.results += (result,)
        for (region, _, _), value in zip(arrivals, values, strict=True):
            if value.lanes != result.lanes and not isinstance(value, Const):
                value, scalar = Value(result.type, result.lanes), value
                region.nodes.append(Op("splat", (scalar,), value))
            assert region.exit
            region.exit.values += (value,)
        return result

    @contextmanager
    def loop(self, carried: Carried, count: Value | None = None) -> Iterator[Value]:
        """Gives the counter. Without a count, only a jump ends the loop."""
        lanes = {key: number for key, number in carried.items() if key in self.variables}
        initial = tuple(self.fit(self.variables[key], number) for key, number in lanes.items())
        parameters = tuple(Value(first.type, number) for first, number in zip(initial, lanes.values(), strict=True))
        counter = Value(count.type if count else I64)
        loop = Loop(initial, parameters, count, count and counter)
        outer, entering, is_reached, known = self.region, self.variables, self.is_reached, len(self.known)
        self.region, self.variables = loop.body, entering | dict(zip(lanes, parameters, strict=True))
        self.epoch += 1
        yield counter
        if self.is_reached:
            assert all(key in lanes or self.variables[key] is value for key, value in entering.items())
            self.region.exit = Exit(loop, tuple(self.fit(self.variables[key], n) for key, n in lanes.items()))
        self.forget(known)
        outer.nodes.append(loop)
        loop.results = tuple(Value(value.type, value.lanes) for value in parameters if count)
        self.region, self.is_reached = outer, is_reached
        self.variables = entering | dict(zip(lanes, loop.results, strict=False))
        if count is None:
            self._cut_off()

    @contextmanager
    def count(
        self,
        start: Value,
        stop: Value,
        step: int = 1,
        carried: Carried | None = None,
        between: Callable[[], None] | None = None,
    ) -> Iterator[Value]:
        """A loop from `start` that runs at least once. `between` builds what comes between its iterations."""
        if isinstance(start, Const) and isinstance(stop, Const) and start.number + step >= stop.number:
            yield start
            return
        with self.block() as done:
            self.variables[done] = start
            with self.loop({**(carried or {}), done: 0}):
                position = self.variables[done]
                yield position
                self.variables.pop(done, None)
                following = self.op("add", position, Const(start.type, step))
                self.leave_unless(self.op("lt", following, stop), done)
                if between:
                    between()
                self.variables[done] = following
