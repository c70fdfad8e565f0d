"""Checks that a program keeps the IR's rules. A failure is a fault in manycore, never in the user's kernel."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.builder import result_type
from manycore.compiler.ir.nodes import Const, Construct, If, Loop, Node, Op, Program, Region, Value, exits
from manycore.compiler.ir.types import BOOL, I32, I64

_OF_FLOATS = {"div", "abs", "copysign", "sqrt", "floor", "ceil", "trunc", "rint", "fma", "muladd", "math", "saturate"}
_OF_INTEGERS = {"quot", "rem", "min", "max", "shl", "shr", "popcount", "floordiv", "mod", "sub_sat", "bounded"}
_OF_BOOLS = {"and", "or", "xor", "not", "eq", "ne", "select", "cast"}


class InvalidProgram(AssertionError):
    pass


def verify(program: Program) -> None:
    _Verifier(program).node(program.body)


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise InvalidProgram(rule)


def _same_types(given: Sequence[Value], wanted: Sequence[Value]) -> bool:
    return [value.type for value in given] == [value.type for value in wanted]


class _Verifier:
    def __init__(self, program: Program) -> None:
        self.declared = {*program.buffers, *program.sites}
        self.visible: dict[Value, None] = {}
        self.enclosing: list[Construct] = []

    def use(self, values: Sequence[Value], user: str) -> None:
        for value in values:
            _require(isinstance(value, Const) or value in self.visible, f"{user} uses a value that is not visible")

    def define(self, values: Sequence[Value]) -> None:
        for value in values:
            _require(not isinstance(value, Const) and value not in self.visible, "a value is defined twice")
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
            _require(node.condition.type is BOOL, "an if needs a bool")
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
        code, types = op.code, [value.type for value in op.operands]
        _require(code in opcodes.ALL, f"{code} is no operation")
        if code in opcodes.MEMORY:
            _require(op.detail in self.declared, f"{code} needs a buffer of the program")
            _require(code == "clear" or types[0] in (I32, I64), f"{code} needs an offset")
            _require(all(type is op.detail.type for type in types[1:]), f"{code} needs the buffer's type")
        elif code in opcodes.REPORTS:
            _require(op.detail in self.declared or (code != "print" and op.detail is None), f"{code} needs a site")
            _require(code != "check" or types[0] is BOOL, "check needs a bool")
            _require(code != "index" or types[0] is types[1] in (I32, I64), "index needs two positions")
        elif code in opcodes.PURE and types:
            _require(code != "select" or types.pop(0) is BOOL, "select needs a bool")
            _require(len(set(types)) == 1, f"{code} mixes {types}")
            _require(code not in _OF_FLOATS or types[0].is_float, f"{code} needs floats")
            _require(code not in _OF_INTEGERS or types[0].is_integer, f"{code} needs integers")
            _require(code in _OF_BOOLS or types[0] is not BOOL, f"{code} takes no bools")
        if op.result is None or code == "argument":
            return
        if code in ("cast", "bitcast", "saturate"):
            _require(op.result.type is not BOOL, f"{code} gives no bool: compare with zero")
            _require(code != "bitcast" or op.result.type.size == types[0].size, "bitcast keeps the size")
        elif code not in opcodes.INPUTS:
            _require(op.result.type is result_type(code, op.operands, op.detail), f"{code} has the wrong type")


def never_ends(node: Node) -> bool:
    """Whether control can't go on to what follows `node`."""
    if isinstance(node, Op):
        return node.code == "check" and node.operands[0] == Const(BOOL, False)
    if isinstance(node, Loop):
        return node.count is None
    return all(exit.target is not node for exit in exits(node))
