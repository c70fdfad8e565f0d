"""Functions of the maths library, compiled once for a module, for the places where speed matters less than size."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import analyse_divergence, function_scope
from manycore.compiler.ir import Op
from manycore.compiler.passes.lowering.composites import whole_function
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.state import FINISH, GangState
from manycore.compiler.targets.llvm.vectors import Gang, Part, Parts


def call(state: GangState, op: Op, emit_body: Callable[[GangState], None]) -> Parts:
    """Emits a call. A uniform one goes through the same function, in every lane."""
    assert op.result
    code, vectors, type, width = state.code, state.vectors, op.result.type, state.gang.width
    name, definition = _define(op.function, type, len(op.operands), op.relaxed, state.machine, width, emit_body)
    code.declarations.update(dict.fromkeys(definition))
    vector, is_uniform = vectors.type(type), state.divergence[op.result].is_uniform

    def call_for(*parts: Part) -> Part:
        slot = code.slot(f"[{len(parts)} x {vector}]")
        for number, part in enumerate(parts):
            code.set(state.offset(slot, number * width * type.size), vector, vectors.vector(part))
        code.do(f"call void {name}(ptr {slot})")
        result = Part(type, lanes=code.get(slot, vector))
        return Part(type, vectors.lane(result, "0")) if is_uniform else result

    return state.per_part(call_for, *(state[value] for value in op.operands))


@cache
def _define(
    function: str,
    type: ir.Type,
    arity: int,
    fast: bool,
    machine: Machine,
    width: int,
    emit_body: Callable[[GangState], None],
) -> tuple[str, tuple[str, ...]]:
    """Gives the function's name, and its text with its declarations. Its result replaces its first argument."""
    program = whole_function(function, type, arity, fast, TargetInfo(fused=machine.has("fma")))
    state = GangState(program, analyse_divergence(program.body, function_scope(arity)), machine, Gang(width))
    code, vector = state.code, state.vectors.type(type)
    for op in (op for op in ir.operations(program.body) if op.code == "argument"):
        assert op.result
        lanes = code.get(state.offset("%words", op.word * width * type.size), vector)
        state.values[op.result] = [Part(type, lanes=lanes)]
    emit_body(state)
    code.set("%words", vector, state.vectors.vector(state[program.body.results[0]][0]))
    code.place(FINISH)
    name = f"@{function}_{type.value}_{width}{'_fast' * fast}"
    return name, (code.function(f"internal void {name}(ptr %words) noinline", machine.vector_bits), *code.declarations)
