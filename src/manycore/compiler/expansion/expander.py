"""Copies a program, with each value replaced by one or more others. It folds nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.ir import Const, Op, Type, Value

Values = tuple[Value, ...]


class Expander:
    """Copies a program. A subclass says how it represents the types that it lowers, and emits their operations."""

    def __init__(self) -> None:
        self.build = ir.Builder(ir.Region())
        self.values: dict[Value, Values] = {}
        self.targets: dict[ir.Construct, ir.Construct] = {}
        self._is_inlining = False

    def types(self, type: Type) -> tuple[Type, ...]:
        return (type,)

    def constant(self, constant: Const) -> Values:
        return (constant,)

    def like(self, value: Value) -> Values:
        """New values, to stand for one that a construct defines."""
        return tuple(map(Value, self.types(value.type)))

    def passed(self, values: Iterable[Value], receivers: Iterable[Value]) -> Values:
        """What stands for values that become a construct's parameters or results."""
        return self._flat(values)

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        """Emits what stands for `op`, and gives what stands for its result."""
        return self.copy(op, [value for values in operands for value in values])

    def copy(self, op: Op, operands: Iterable[Value]) -> Values:
        """Emits `op` with other operands."""
        result = op.result and Value(self.types(op.result.type)[0])
        self.build.append(Op(op.code, tuple(operands), result, op.attribute, op.relaxed, self.build.position))
        return (result,) if result else ()

    def inline(self, function: ir.Callee, *arguments: Values) -> list[Values]:
        """Emits the body of `function` at the current position in the source, and gives its results."""
        self.values.update(zip(function.parameters, arguments, strict=True))
        outer, self._is_inlining = self._is_inlining, True
        self._nodes(function.body.body)
        self._is_inlining = outer
        assert function.body.body.exit
        return list(map(self._of, function.body.body.exit.values))

    def rewrite(self, program: ir.Program) -> ir.Program:
        body = self._construct(program.body)
        assert isinstance(body, ir.Block)
        return replace(program, body=body)

    def _of(self, value: Value) -> Values:
        return self.constant(value) if isinstance(value, Const) else self.values[value]

    def _flat(self, values: Iterable[Value]) -> Values:
        return tuple([new for value in values for new in self._of(value)])

    def _define(self, values: Values) -> Values:
        self.values.update((value, self.like(value)) for value in values)
        return self._flat(values)

    def _nodes(self, region: ir.Region) -> None:
        build = self.build
        for node in region.nodes:
            if not self._is_inlining:
                build.position = getattr(node, "position", None) or build.position
            if isinstance(node, Op):
                build.relaxed = node.relaxed
                values = self.expand(node, [self._of(operand) for operand in node.operands])
                if node.result:
                    self.values[node.result] = values
            else:
                build.append(self._construct(node))

    def _construct(self, old: ir.Construct) -> ir.Construct:
        new: ir.Construct = ir.Block()
        if isinstance(old, ir.If):
            new = ir.If(self._of(old.condition)[0], position=self.build.position, rarely=old.rarely)
        elif isinstance(old, ir.Loop):
            initial = self.passed(old.initial, old.parameters)
            new = ir.Loop(initial, self._define(old.parameters), position=self.build.position)
            if old.count and old.counter:
                (new.count,), (new.counter,) = self._of(old.count), self._define((old.counter,))
        self.targets[old], new.results = new, self._define(old.results)
        for source, region in zip(old.regions, new.regions, strict=True):
            with self.build.inside(region):
                self._nodes(source)
            if exit := source.exit:
                region.exit = ir.Exit(self.targets[exit.target], self.passed(exit.values, exit.receivers))
        return new


def types_in(program: ir.Program) -> set[Type]:
    types = {buffer.type for buffer in program.buffers}
    for node in ir.walk(program.body):
        if isinstance(node, Op):
            types.update([value.type for value in (*node.operands, node.result) if value])
        else:
            types.update([value.type for value in (*node.results, *getattr(node, "parameters", ()))])
    return types
