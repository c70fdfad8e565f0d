"""Every pass, by the name that pipelines, dumps and snapshot tests use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from manycore.compiler import ir
from manycore.compiler.expansion.calls import inline_calls
from manycore.compiler.expansion.complexes import lower_complex
from manycore.compiler.passes.high.float64 import lower_float64
from manycore.compiler.passes.high.halves import lower_halves
from manycore.compiler.passes.high.indices import lower_indices
from manycore.compiler.passes.loops.counting import count_loops
from manycore.compiler.passes.loops.interchange import CHEAPEST, interchange, other_orders
from manycore.compiler.passes.loops.row_sharing import share_rows
from manycore.compiler.passes.loops.selection import vectorize_loops
from manycore.compiler.passes.loops.strips import cut_into_strips
from manycore.compiler.passes.loops.tightening import tighten_loops
from manycore.compiler.passes.loops.unroll_and_jam import jam
from manycore.compiler.passes.loops.versioning import version_loops
from manycore.compiler.passes.lowering.across_groups import groups_as_items
from manycore.compiler.passes.lowering.barrier_fission import split_at_barriers
from manycore.compiler.passes.lowering.collectives import lower_collectives
from manycore.compiler.passes.lowering.composites import lower, lower_group_ids
from manycore.compiler.passes.lowering.faults import deactivate_at_faults, poll_for_faults
from manycore.compiler.passes.lowering.group_memory import share_memory
from manycore.compiler.passes.lowering.host_arithmetic import move_to_host
from manycore.compiler.passes.lowering.lockstep import stride_in_lockstep
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.passes.scalar.hoisting import hoist_in_phases, hoist_invariants
from manycore.compiler.passes.scalar.narrowing import narrow_integers
from manycore.compiler.passes.scalar.short_integers import shorten_integers
from manycore.compiler.passes.scalar.sinking import delay_stores, sink_stores
from manycore.compiler.passes.scalar.structure import nest_early_exits
from manycore.compiler.passes.scalar.unrolling import FAR, SHORT, unrolls_further
from manycore.compiler.passes.speculation import versions
from manycore.compiler.passes.speculation.attempts import after_attempts, lower_attempts
from manycore.compiler.passes.speculation.deoptimisation import deoptimise_rare_branches
from manycore.compiler.passes.speculation.guard import Guard
from manycore.compiler.passes.speculation.loop_checks import check_ahead_of_loops
from manycore.compiler.passes.speculation.small_integers import assume_small_integers, carried_integers
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.passes.vectorize.boxes import vectorize
from manycore.compiler.passes.vectorize.invariants import hoist_vectors
from manycore.compiler.passes.vectorize.plan import GangPlan


@dataclass(frozen=True)
class PassContext:
    """What the passes of one compilation share."""

    target: TargetInfo
    guard: Guard = field(default_factory=Guard)  # collects what they assume
    host_steps: bytearray = field(default_factory=bytearray)  # collects the arithmetic that they leave to the host
    options: dict[str, int] = field(default_factory=dict)  # the setting of each optional pass that has had its turn
    plan: GangPlan = field(default_factory=GangPlan)


# The settings, all above 0, with which an optional pass would change a program, and the speed-up that each promises.
Offers = dict[int, float]


@dataclass(frozen=True)
class Pass:
    run: Callable[[ir.Program, PassContext], ir.Program]
    is_in_place: bool = False  # it changes the program that it is given, where the others build a new one
    is_required: bool = False  # the emitters can't do without it
    offers: Callable[[ir.Program, PassContext], Offers] | None = None  # if given, the schedule says whether it runs


def _plain(function: Callable[[ir.Program], ir.Program], **traits: Any) -> Pass:
    return Pass(lambda program, context: function(program), **traits)


def _for_target(function: Callable[[ir.Program, TargetInfo], ir.Program], **traits: Any) -> Pass:
    return Pass(lambda program, context: function(program, context.target), **traits)


_in_place = partial(_plain, is_in_place=True)

PASSES: dict[str, Pass] = {
    "inline-calls": _plain(inline_calls, is_required=True),
    "lower-complex": _plain(lower_complex, is_required=True),
    "lower-halves": _plain(lower_halves, is_required=True),
    "lower-float64": _plain(lower_float64, is_required=True),
    "lower-indices": _plain(lower_indices, is_required=True),
    "simplify": _plain(simplify),
    "dce": _in_place(remove_dead_code),
    "nest-exits": _in_place(nest_early_exits),
    "count-loops": _in_place(count_loops),
    "hoist": _in_place(hoist_invariants),
    "hoist-in-phases": _in_place(hoist_in_phases),
    "narrow": _plain(narrow_integers),
    "shorten": Pass(
        lambda program, context: program if context.target.lanes_run == "nothing" else shorten_integers(program)
    ),
    "sink-stores": _in_place(sink_stores),
    "delay-stores": _in_place(delay_stores),
    "prove": _for_target(versions.prove),
    "small-integers": Pass(
        lambda program, context: assume_small_integers(program),
        is_in_place=True,
        offers=lambda program, context: {1: 0.9} if carried_integers(program) else {},
    ),
    "speculate": Pass(lambda program, context: versions.speculate(program, context.target, context.guard)),
    "unroll": Pass(lambda program, context: versions.unroll(program, context.target, context.guard, SHORT)),
    "unroll-far": Pass(
        lambda program, context: versions.unroll(program, context.target, context.guard, FAR),
        offers=lambda program, context: {1: 0.9} if unrolls_further(program) else {},
    ),
    "interchange": Pass(
        lambda program, context: interchange(
            program, context.target, context.guard, context.options.get("interchange", CHEAPEST)
        ),
        is_in_place=True,
        offers=lambda program, context: other_orders(program, context.target),
    ),
    "deoptimise-rare-branches": _in_place(deoptimise_rare_branches),
    "check-ahead-of-loops": _in_place(check_ahead_of_loops),
    "lower-group-ids": _plain(lower_group_ids, is_required=True),
    "lower": Pass(lambda program, context: lower(program, context.target, is_hot=True), is_required=True),
    "lower-cold": Pass(lambda program, context: lower(program, context.target, is_hot=False), is_required=True),
    "lockstep": _in_place(stride_in_lockstep),
    "share-memory": _plain(share_memory, is_required=True),
    "barrier-fission": _plain(split_at_barriers, is_required=True),
    "host-arithmetic": Pass(lambda program, context: move_to_host(program, context.target, context.host_steps)),
    "add-attempts": _for_target(versions.attempt, is_in_place=True),
    "lower-attempts": _in_place(lower_attempts, is_required=True),
    "strip-loops": _in_place(lambda program: cut_into_strips(program, after_attempts(program))),
    "poll-faults": _in_place(poll_for_faults, is_required=True),
    "barrier-safe-faults": _for_target(deactivate_at_faults, is_in_place=True, is_required=True),
    "lower-collectives": _for_target(lower_collectives, is_in_place=True, is_required=True),
    "jam": _plain(jam, is_required=True),
    "share-rows": _for_target(lambda program, target: share_rows(program, target.sub_group), is_required=True),
    "groups-as-items": _in_place(groups_as_items, is_required=True),
    "tighten-loops": _in_place(tighten_loops),
    "version-loops": _in_place(version_loops),
    "vectorize-loops": Pass(
        lambda program, context: vectorize_loops(program, context.target, context.plan.team_columns), is_in_place=True
    ),
    "vectorize": Pass(lambda program, context: vectorize(program, context.target, context.plan), is_required=True),
    "hoist-vectors": _in_place(hoist_vectors),
}
