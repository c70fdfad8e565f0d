"""A builder that folds constants, applies exact identities and merges equal operations."""

from __future__ import annotations

import math
from collections.abc import Callable

from manycore.compiler import ir
from manycore.compiler.ir import BOOL, Const, Type, Value, opcodes
from manycore.compiler.ir.builder import result_type
from manycore.compiler.ir.constants import evaluate, made_by, number_of

TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)


class Folder(ir.Builder):
    def __init__(self, region: ir.Region) -> None:
        super().__init__(region)
        self.known: dict[object, Value] = {}  # in order of definition, so that leaving a region can drop its own
        self.observer: Callable[[ir.Node], None] | None = None  # sees each node as it is added
        self._versions: dict[object, int] = {}

    def append(self, node: ir.Node) -> None:
        self.region.nodes.append(node)
        if self.observer:
            self.observer(node)

    def forget(self, keep: int) -> None:
        while len(self.known) > keep:
            self.known.popitem()

    def clobber(self, op: ir.Op) -> None:
        """Notes that `op` may have changed memory."""
        regions = ("global", "shared") if op.code == "barrier" else (_alias_class(op.buffer),)
        for region in regions:
            self._versions[region] = self._versions.get(region, 0) + 1

    def op(self, code: str, *operands: Value, type: Type | None = None, attribute: ir.Attribute = None) -> Value:
        type = type or result_type(code, operands, attribute)
        key: object
        if code in opcodes.PURE:
            if operands and isinstance(operands[0], Const):
                operands = operands[::-1] if opcodes.TABLE[code].is_commutative else operands
                if folded := evaluate(code, operands, type):
                    return folded
            if operands and (simpler := self._simplify(code, operands, type)):
                return simpler
            key = (code, operands, type, attribute, self.relaxed and type.is_float)
        elif code == "load":
            key = self._contents(attribute, operands[0])
        elif code == "index":
            position, length = number_of(operands[0]), number_of(operands[1])
            if position is not None and length is not None and -length <= position < length:
                return Const(type, position % length)
            key = (code, operands[:2], attribute is None)
        else:
            result = super().op(code, *operands, type=type, attribute=attribute)
            if code in opcodes.WRITES:
                assert result.op
                self.clobber(result.op)
            return result
        if (known := self.known.get(key)) is None:
            self.append(ir.Op(code, operands, known := Value(type), attribute, self.relaxed, self.position))
            self.known[key] = known
        return known

    def effect(self, code: str, *operands: Value, attribute: ir.Attribute = None) -> None:
        if code in opcodes.CHECKS:
            if operands[0] == TRUE or ("check", operands[0]) in self.known:
                return
            if operands[0] != FALSE:
                self.known["check", operands[0]] = TRUE
        op = ir.Op(code, operands, None, attribute, False, self.position)
        self.append(op)
        if code in opcodes.WRITES or code == "barrier":
            self.clobber(op)
        if code == "store":
            self.known[self._contents(attribute, operands[0])] = operands[1]

    def _contents(self, buffer: ir.Attribute, offset: Value) -> object:
        assert isinstance(buffer, ir.Buffer)
        return ("load", buffer, offset, self._versions.get(_alias_class(buffer), 0))

    def _simplify(self, code: str, operands: tuple[Value, ...], type: Type) -> Value | None:
        if code == "select":
            return self._simplify_select(*operands)
        if code in opcodes.CONVERSIONS:
            return self._simplify_conversion(code, operands[0], type)
        if code in ("not", "neg") and (inner := made_by(operands[0], code)):
            return inner[0]
        if len(operands) != 2:
            return None
        if operands[0].type.is_float:
            return self._simplify_float(code, *operands)
        return self._simplify_integer(code, *operands)

    def _simplify_select(self, condition: Value, yes: Value, no: Value) -> Value | None:
        if isinstance(condition, Const):
            return yes if condition.number else no
        if yes == no:
            return yes
        if inner := made_by(condition, "not"):
            return self.op("select", inner[0], no, yes)
        if no == FALSE or (no is condition):
            return self.op("and", condition, yes)
        if yes == TRUE or (yes is condition):
            return self.op("or", condition, no)
        if yes == FALSE:
            return self.op("and", self.op("not", condition), no)
        if no == TRUE:
            return self.op("or", self.op("not", condition), yes)
        return None

    def _simplify_conversion(self, code: str, value: Value, type: Type) -> Value | None:
        if code == "pack_half":
            return next(iter(made_by(value, "unpack_half")), None)
        if value.type is type:
            return value
        inner = made_by(value, code)
        if not inner:
            return None
        source, middle = inner[0].type, value.type
        if code == "bitcast":
            return self.op(code, inner[0], type=type)
        if middle.is_integer and not source.is_float:
            keeps_value = middle.lowest <= source.lowest and source.highest <= middle.highest
            if keeps_value or (type.is_integer and type.bits <= middle.bits):
                return self.op(code, inner[0], type=type)
        return None

    def _simplify_float(self, code: str, left: Value, right: Value) -> Value | None:
        number = number_of(right)
        if code == "div" and number and abs(math.frexp(number)[0]) == 0.5 and 2.0**-100 < abs(number) < 2.0**100:
            return self.op("mul", left, Const(left.type, 1 / number))
        if self.relaxed and ((code == "mul" and number == 1) or (code in ("add", "sub") and number == 0)):
            return left
        return None

    def _simplify_integer(self, code: str, left: Value, right: Value) -> Value | None:
        type, number = left.type, number_of(right)
        if left is right and code in ("and", "or", "min", "max"):
            return left
        if left is right and code in opcodes.COMPARISONS:
            return Const(BOOL, code in ("eq", "le"))
        if code == "sub" and (terms := made_by(left, "add")) and right in terms:
            return terms[1 - terms.index(right)]
        if number is None:
            return None
        if number == 0 and code in ("add", "sub", "sub_sat", "or", "xor", "shl", "shr"):
            return left
        if number == 0 and code in ("mul", "and"):
            return right
        if number == 1 and code in ("mul", "floordiv", "quot"):
            return left
        if (code, number) in (("min", type.highest), ("max", type.lowest)):
            return left
        if type is BOOL and number and code in ("and", "or"):
            return left if code == "and" else right
        if code == "sub":
            return self.op("add", left, Const(type, -number))
        if code == "add" and (terms := made_by(left, "add")) and isinstance(terms[1], Const):
            return self.op("add", terms[0], Const(type, terms[1].number + number))
        return None


def _alias_class(buffer: ir.Buffer) -> object:
    return buffer if buffer.space == "local" else buffer.space
