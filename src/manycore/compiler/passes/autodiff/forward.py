"""Forward mode: computes a tangent beside each active value, and keeps the tangents of memory in its shadows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from manycore.compiler import ir
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.frontend.passes.pipeline import declare
from manycore.compiler.ir import Const, Op, Value, opcodes
from manycore.compiler.passes.autodiff.activity import Activity, refusal
from manycore.compiler.passes.autodiff.linearisation import Linearisation
from manycore.compiler.passes.autodiff.shadows import add_shadows
from manycore.compiler.stack import deep_stack


@deep_stack()
def differentiate_forward(activity: Activity) -> ir.Program:
    """The program that also takes the arguments of `add_shadows`, and updates those as the original does its own."""
    program, shadows = add_shadows(activity)
    return declare(_Tangents(activity, shadows).rewrite(program))


class _Tangents(Expander):
    """An active value becomes a pair: itself, and its tangent."""

    def __init__(self, activity: Activity, shadows: dict[ir.Buffer, ir.Buffer]) -> None:
        super().__init__()
        self.activity, self.shadows = activity, shadows
        self.linearisation = Linearisation(self.build, activity.program.group)

    def like(self, value: Value) -> Values:
        return tuple(Value(value.type) for _ in range(1 + (value in self.activity.values)))

    def passed(self, values: Iterable[Value], receivers: Iterable[Value]) -> Values:
        pairs = zip(map(self._of, values), receivers, strict=True)
        return tuple(new for own, receiver in pairs for new in _paired(own)[: 1 + (receiver in self.activity.values)])

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        primals = [values[0] for values in operands]
        result = self.copy(op, primals)
        if op.code in opcodes.MEMORY and op.buffer in self.shadows:
            return result + self._in_shadow(op, primals[:1], [_paired(values)[1] for values in operands[1:]])
        if op.result not in self.activity.values:
            return result
        if op.code == "call":
            problem = "mc.custom_vjp gives a rule for reverse mode, so forward mode can't go through this call"
            raise refusal(self.activity.program, op.position, problem, "Use mc.grad or mc.vjp, or the plain function")
        tangents = [values[1] if len(values) > 1 else None for values in operands]
        tangent = self.linearisation.tangent(op, primals, result[0], tangents)
        return (*result, tangent) if tangent else _paired(result)

    def _in_shadow(self, op: Op, offsets: Sequence[Value], tangents: Sequence[Value]) -> Values:
        """Makes the same access to the shadow, and gives the tangent of its result."""
        build, shadow, is_active = self.build, self.shadows[op.buffer], op.result in self.activity.values
        if (op.code == "load" and not is_active) or (op.code == "atomic_add" and isinstance(tangents[0], Const)):
            return ()
        if shadow.space == "global":
            assert offsets[0].op
            offsets = [build.op("element", *offsets[0].op.operands, attribute=shadow)]
        if op.result is None:
            build.effect(op.code, *offsets, *tangents, attribute=shadow)
            return ()
        return (build.op(op.code, *offsets, *tangents, attribute=shadow),)[:is_active]


def _paired(values: Values) -> Values:
    return (*values, Const(values[0].type, 0))[:2]
