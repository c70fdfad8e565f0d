"""Checks that a program keeps the IR's rules. A failure is a fault in manycore, never in the user's kernel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from types import NoneType, UnionType

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.nodes import (
    ArrayAxis,
    Buffer,
    Callee,
    Const,
    Construct,
    If,
    Loop,
    Node,
    Op,
    Program,
    Region,
    Value,
    exits,
)
from manycore.compiler.ir.sites import Site
from manycore.compiler.ir.types import BOOL, I32, I64, LOW_TYPES, Type

_ATTRIBUTES: dict[str | None, type | UnionType] = {
    None: NoneType,
    "buffer": Buffer,
    "site": Site,
    "optional site": Site | None,
    "axis": int,
    "word": int,
    "number": int,
    "array axis": ArrayAxis,
    "callee": Callee,
    "function": str,
    "optional mark": str | None,
    "copies": tuple,
    "numbers": tuple,
}


class InvalidProgram(AssertionError):
    pass


def verify(program: Program) -> None:
    """Raises `InvalidProgram` if a rule is broken. Only if `program.is_high` may it use the high level."""
    verifier = _Verifier(program)
    verifier.allow(buffer.type for buffer in program.buffers)
    verifier.node(program.body)


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise InvalidProgram(rule)


def _same_types(given: Sequence[Value], wanted: Sequence[Value]) -> bool:
    return [value.type for value in given] == [value.type for value in wanted] and all(
        isinstance(value, Const) or value.lanes == other.lanes for value, other in zip(given, wanted, strict=True)
    )


class _Verifier:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.types = frozenset(Type if program.is_high else LOW_TYPES)
        self.declared = {*program.buffers, *program.sites}
        self.visible: dict[Value, None] = {}
        self.enclosing: list[Construct] = []

    def allow(self, types: Iterable[Type]) -> None:
        for type in types:
            if type not in self.types:
                raise InvalidProgram(f"{type.value} belongs to the high level")

    def use(self, values: Sequence[Value], user: str) -> None:
        for value in values:
            if isinstance(value, Const):
                self.allow([value.type])
            elif value not in self.visible:
                raise InvalidProgram(f"{user} uses a value that is not visible")

    def define(self, values: Sequence[Value]) -> None:
        self.allow(value.type for value in values)
        for value in values:
            _require(not isinstance(value, Const) and value not in self.visible, "a value is defined twice")
            _require(not value.lanes or self.program.is_vectorised, "lanes belong to the vector level")
            self.visible[value] = None

    def node(self, node: Node) -> None:
        if isinstance(node, Op):
            self.use(node.operands, node.code)
            self.op(node)
            self.define([node.result] if node.result else [])
            return
        entering: tuple[Value, ...] = ()
        if isinstance(node, If):
            self.use([node.condition], "an if")
            _require(node.condition.type is BOOL and not node.condition.lanes, "an if needs a bool")
        elif isinstance(node, Loop):
            self.use(node.initial, "a loop")
            _require(_same_types(node.initial, node.parameters), "a loop's initial values must fit its parameters")
            _require(_same_types(node.results, node.parameters if node.count else ()), "a loop has the wrong results")
            entering = node.parameters
            if node.count and node.counter:
                self.use([node.count], "a loop")
                _require(node.count.type is node.counter.type in (I32, I64), "a loop must count in I32 or I64")
                entering += (node.counter,)
        self.enclosing.append(node)
        for region in node.regions:
            self.region(region, entering)
        self.enclosing.pop()
        self.define(node.results)

    def region(self, region: Region, entering: Sequence[Value]) -> None:
        outer = len(self.visible)
        self.define(entering)
        for node in region.nodes:
            self.node(node)
        if region.exit is None:
            _require(bool(region.nodes) and never_ends(region.nodes[-1]), "a region that can end needs an exit")
        else:
            target = region.exit.target
            self.use(region.exit.values, "an exit")
            _require(target in self.enclosing, "an exit must name an enclosing construct")
            _require(not isinstance(target, Loop) or target.body is region, "only a loop's body may exit to it")
            wanted = target.parameters if isinstance(target, Loop) else target.results
            _require(_same_types(region.exit.values, wanted), "an exit's values must fit its target")
        while len(self.visible) > outer:
            self.visible.popitem()

    def op(self, op: Op) -> None:
        code, attribute = op.code, op.attribute
        if code not in opcodes.TABLE:
            raise InvalidProgram(f"{code} is no operation")
        if not isinstance(attribute, _ATTRIBUTES[op.opcode.attribute]):
            raise InvalidProgram(f"{code} needs {op.opcode.attribute or 'nothing'} as its attribute")
        named = attribute.buffer if isinstance(attribute, ArrayAxis) else attribute
        if isinstance(named, Buffer | Site) and named not in self.declared:
            raise InvalidProgram(f"{code} needs a {op.opcode.attribute} of the program")
        element = attribute.type if isinstance(attribute, Buffer) else None
        _check_signature(code, tuple([value.type for value in op.operands]), op.result and op.result.type, element)
        if op.opcode.level is opcodes.Level.VECTOR:
            _require(self.program.is_vectorised, f"{code} belongs to the vector level")
        elif self.program.is_vectorised:
            lanes = op.result.lanes if op.result else 0
            _require(all(isinstance(x, Const) or x.lanes == lanes for x in op.operands), f"{code} mixes lanes")
        if self.program.is_high:
            self.high_op(op)
        elif op.opcode.level is opcodes.Level.HIGH or op.unbounded:
            raise InvalidProgram(f"{'unbounded ' * op.unbounded}{code} belongs to the high level")

    def high_op(self, op: Op) -> None:
        source = op.operands[0].op if op.operands else None
        if op.code in opcodes.MEMORY and op.buffer.space == "global":
            is_indexed = source is not None and source.code == "element" and source.attribute is op.attribute
            _require(is_indexed, "a global access needs an `element` of its buffer")
        elif op.code == "element":
            wanted = [I64] * (op.buffer.ndim + op.buffer.is_complex)
            _require([index.type for index in op.operands] == wanted, "`element` needs an int64 for each axis")
        elif op.code == "result":
            results = source.callee.body.results if source and source.code == "call" else ()
            _require(_same_types(results[op.axis : op.axis + 1], [op.result or op.operands[0]]), "no such result")
        elif op.code == "call":
            callee, inner = op.callee, _Verifier(self.program)
            given, wanted_values = (
                (*op.operands, *filter(None, [op.result])),
                (*callee.parameters, *callee.body.results[:1]),
            )
            _require(_same_types(given, wanted_values), f"a call must fit {callee.name}")
            _require(callee.codes <= opcodes.IN_FUNCTIONS, f"{callee.name} must be pure")
            inner.define(callee.parameters)
            inner.node(callee.body)


@cache
def _check_signature(code: str, operands: tuple[Type, ...], result: Type | None, element: Type | None) -> None:
    opcode = opcodes.TABLE[code]
    given = " ".join([*(type.value for type in operands), *(["->", result.value] if result else [])])
    rule = f"{code} must be `{opcode.signature}`, not `{given}`"
    wanted = [name for name in opcode.operands if name != "..."]
    _require(len(operands) == len(wanted) or ("..." in opcode.operands and len(operands) > len(wanted)), rule)
    _require(bool(result) == bool(opcode.result), rule)
    whole = next((type for type in (*operands, result) if type and type.is_complex), None)
    chosen = {"element": element, "part": whole and whole.part}
    for name, type in [*zip(wanted, operands, strict=False), *([(opcode.result, result)] if result else [])]:
        _require(chosen.setdefault(name, type) is type, rule)
        _require(name in ("element", "part") or type in opcodes.TYPE_CLASSES[name.removesuffix("?")], rule)
    _require(code != "bitcast" or (result is not None and result.size == operands[0].size), "bitcast keeps the size")
    _require(code != "cast" or not whole or all(type and type.is_complex for type in (*operands, result)), rule)


def never_ends(node: Node) -> bool:
    """Whether control can't go on to what follows `node`."""
    if isinstance(node, Op):
        return node.code in opcodes.CHECKS and node.operands[0] == Const(BOOL, False)
    if isinstance(node, Loop):
        return node.count is None
    return all(exit.target is not node for exit in exits(node))
