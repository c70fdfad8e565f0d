"""Replaces each float16 and bfloat16 by a float32 of the same value, and by its 16 bits.

Arithmetic uses the float32 and memory the bits, so a number that is only moved keeps the payload of a NaN. Whichever
goes unused is then removed as dead code. An atomic becomes a loop around `atomic_cas`, the only one that targets have
for 16 bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.magnitudes import magnitude
from manycore.compiler.expansion.expander import Expander, Values, types_in
from manycore.compiler.frontend.prelude import rounding
from manycore.compiler.frontend.syntax.inlining import prelude_function
from manycore.compiler.ir import F32, F64, U16, U32, Block, Const, Exit, Loop, Op, Type, Value
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.lowering.updates import as_bits, combine
from manycore.compiler.passes.scalar.dead_code import remove_dead_code

# These give one of the 16-bit floats without rounding.
_EXACT = frozenset(
    {"neg", "abs", "copysign", "floor", "ceil", "trunc", "rint", "group_min", "group_max", "group_broadcast"}
)


def lower_halves(program: ir.Program) -> ir.Program:
    if not any(type.is_half for type in types_in(program)):
        return program
    buffers = {buffer: replace(buffer, type=U16) if buffer.type.is_half else buffer for buffer in program.buffers}
    if any(map(_needs_swaps, ir.operations(program.body))):
        program = _Swaps().rewrite(program)
    program = replace(_Halves().rewrite(program), buffers=tuple(buffers.values()))
    for op in ir.operations(program.body):
        if isinstance(op.attribute, ir.Buffer):
            op.attribute = buffers[op.attribute]
        elif isinstance(op.attribute, ir.ArrayAxis):
            op.attribute = replace(op.attribute, buffer=buffers[op.attribute.buffer])
    return remove_dead_code(program)


def _needs_swaps(op: Op) -> bool:
    return op.code in ir.opcodes.ATOMICS and op.code != "atomic_cas" and op.buffer.type.is_half


class _Swaps(Expander):
    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if not _needs_swaps(op):
            return super().expand(op, operands)
        ((offset,), (value,)), buffer = operands, op.buffer
        build = ControlBuilder(self.build.region)
        build.position = self.build.position
        done, guess = Block(results=(Value(buffer.type),)), Value(buffer.type)
        loop = Loop((build.op("load", offset, attribute=buffer),), (guess,), position=build.position)
        with build.inside(loop.body):
            wanted = combine(build, op.code.removeprefix("atomic_"), guess, [value])
            found = build.op("atomic_cas", offset, guess, wanted, attribute=buffer)
            with build.when(build.op("eq", as_bits(build, found), as_bits(build, guess))) as swapped:
                swapped.then.exit = Exit(done, (found,))
            loop.body.exit = Exit(loop, (found,))
        done.body.nodes.append(loop)
        build.append(done)
        return done.results


class _Halves(Expander):
    def types(self, type: Type) -> tuple[Type, ...]:
        return (F32, U16) if type.is_half else (type,)

    def constant(self, constant: Const) -> Values:
        if not constant.type.is_half:
            return (constant,)
        return Const(F32, constant.number), Const(U16, constant.type.dtype.type(constant.number).view(np.uint16))

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        emit, code = self.build.op, op.code
        numbers, bits = [values[0] for values in operands], [values[-1] for values in operands]
        if code == "store":
            return self.copy(op, bits)
        if op.result is None or not op.result.type.is_half:
            is_widening = code == "cast" and op.result is not None and op.result.type is F32 is numbers[0].type
            return (numbers[0],) if is_widening else self.copy(op, bits if code == "bitcast" else numbers)
        type = op.result.type
        if code in ("argument", "load", "bitcast", "atomic_cas"):
            return self._from_bits(emit(code, *bits, type=U16, attribute=op.attribute), type)
        if code == "select":
            return emit(code, *numbers), emit(code, *bits)
        (number,) = (
            self._before_rounding(op.operands[0], numbers[0], type) if code == "cast" else self.copy(op, numbers)
        )
        self.build.relaxed = False
        if code in _EXACT:
            return number, self._bits(number, type)
        if type is ir.F16:
            return self._from_bits(self._bits(number, type), type)
        number = emit("round_bfloat", number)
        return number, self._bits(number, type)

    def _from_bits(self, bits: Value, type: Type) -> Values:
        emit = self.build.op
        if type is ir.F16:
            return emit("unpack_half", bits), bits
        return emit("bitcast", emit("shl", emit("cast", bits, type=U32), Const(U32, 16)), type=F32), bits

    def _bits(self, number: Value, type: Type) -> Value:
        emit = self.build.op
        if type is ir.F16:
            return emit("pack_half", number)
        return emit("cast", emit("shr", emit("bitcast", number, type=U32), Const(U32, 16)), type=U16)

    def _before_rounding(self, old: Value, number: Value, type: Type) -> Values:
        """A float32 that rounds to the same 16-bit float as `number` itself."""
        if number.type is F64:
            return self.inline(prelude_function(rounding.double_to_odd, F64), (number,))[0]
        if type is ir.BF16 and number.type.is_integer and magnitude(old) > 2**24:
            return self.inline(prelude_function(rounding.integer_to_odd, number.type), (number,))[0]
        return (number if number.type is F32 else self.build.op("cast", number, type=F32),)
