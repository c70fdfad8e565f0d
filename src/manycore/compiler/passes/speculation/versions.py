"""Makes a kernel's general version, which relies on proofs alone, and its fast one, which also assumes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.assumptions import likely_conditions, packed_strides
from manycore.compiler.analysis.divergence import GROUPS, Divergence, analyse_divergence, iteration_scope
from manycore.compiler.analysis.uses import loops_in, outer_targets
from manycore.compiler.passes.scalar.unrolling import Limits, unroll_short_loops
from manycore.compiler.passes.speculation.attempts import add_attempts, within_attempts
from manycore.compiler.passes.speculation.deoptimisation import before_any_effect
from manycore.compiler.passes.speculation.guard import Guard
from manycore.compiler.passes.speculation.proving import Assumptions, remove_checks
from manycore.compiler.passes.target_info import TargetInfo

_SLOW_IN_64_BITS = ("floordiv", "mod")


def prove(program: ir.Program, target: TargetInfo) -> ir.Program:
    return remove_checks(program, _narrowing_test(program, target))


def speculate(program: ir.Program, target: TargetInfo, guard: Guard) -> ir.Program:
    narrows = _narrowing_test(program, target)
    accesses = () if target.narrow_offsets else ir.operations(program.body)
    gathers = {op for op in accesses if op.code in ("load", "store") and narrows(op)}
    conditions = likely_conditions(program, of_branches=target.splits_grid)
    early = before_any_effect(program.body) if target.deoptimises else within_attempts(program)
    assumptions = Assumptions(guard, target.splits_grid, conditions, packed_strides(program, gathers), early)
    return remove_checks(program, narrows, assumptions)


def attempt(program: ir.Program, target: TargetInfo) -> ir.Program:
    return add_attempts(program, partial(speculate, target=target, guard=Guard())) if target.attempts else program


def unroll(program: ir.Program, target: TargetInfo, guard: Guard, limits: Limits) -> ir.Program:
    unrolled = unroll_short_loops(program, limits)
    if len(loops_in(unrolled.body)) == len(loops_in(program.body)):
        return unrolled
    # What a loop computed has a range now, and may fit in 32 bits.
    return remove_checks(unrolled, _narrowing_test(unrolled, target), Assumptions(guard, target.splits_grid))


def _narrowing_test(program: ir.Program, target: TargetInfo) -> Callable[[ir.Op | ir.Loop], bool]:
    """Tells what gains from 32 bits: everything on some targets, else only integers that are held in vectors."""
    if target.narrow_offsets:
        return lambda node: True
    if target.lanes_run == "items":
        return partial(_is_in_vectors, analyse_divergence(program.body))
    if target.lanes_run == "groups":
        return partial(_is_in_vectors, analyse_divergence(program.body, GROUPS))
    innermost = [loop for loop in loops_in(program.body) if len(loops_in(loop)) == 1]
    loops = {loop for loop in innermost if target.lanes_run == "iterations" and loop.count and not outer_targets(loop)}
    divergence = analyse_divergence(program.body, iteration_scope(loops))
    return lambda node: _is_in_vectors(divergence, node) or (isinstance(node, ir.Op) and node.code in _SLOW_IN_64_BITS)


def _is_in_vectors(divergence: Divergence, node: ir.Op | ir.Loop) -> bool:
    if isinstance(node, ir.Loop):
        return divergence.splits(node)
    if node.code in ir.opcodes.MEMORY or node.code == "index":
        return divergence[node.operands[0]].is_scattered
    return any(map(divergence.varies, node.operands))
