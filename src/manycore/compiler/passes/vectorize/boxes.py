"""The vectoriser's pass. It turns what one work-item does into a function that runs a box of them, gang by gang."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence, function_scope
from manycore.compiler.analysis.invariance import grid_depths
from manycore.compiler.ir import I64, Const, Exit, Value
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.passes.vectorize.control import Control
from manycore.compiler.passes.vectorize.plan import Gang, GangPlan
from manycore.compiler.passes.vectorize.state import GangState
from manycore.compiler.passes.vectorize.teams import is_worthwhile
from manycore.compiler.passes.vectorize.values import compute_early


def vectorize(program: ir.Program, target: TargetInfo, plan: GangPlan) -> ir.Program:
    gang, in_groups = plan.gang, any(isinstance(node, ir.Block) and node.is_phase for node in ir.walk(program.body))
    divergence = Divergence() if gang.width == 1 else plan.divergence or analyse_divergence(program.body)
    depths = grid_depths(program.body, plan.is_disjoint)
    early = {node: depth for node, depth in depths.items() if not (in_groups and depth)}
    state = GangState(program, target, plan, divergence)
    body = ir.Block(state.build.region)
    with state.build.block() as state.finish:
        _walk_box(Control(state), program.group if in_groups else (1, gang.rows, gang.columns * gang.width), early)
    state.build.region.exit = Exit(body)
    buffers = (*(buffer for buffer in program.buffers if buffer.space != "local"), *state.build.buffers)
    return replace(program, body=body, buffers=buffers, is_vectorised=True)


def vectorize_function(function: ir.Program, arity: int, target: TargetInfo, width: int) -> ir.Program:
    """A function of the maths library for vectors."""
    state = GangState(function, target, GangPlan(Gang(width)), Divergence())
    if state.lanes:
        state.divergence = analyse_divergence(function.body, function_scope(arity))
    build, control, (result,) = state.build, Control(state), function.body.results
    control.polls = False  # the caller needs the result
    state.arguments = [build.make("argument", (), result.type, state.lanes, word) for word in range(arity)]
    body = ir.Block(build.region, (Value(result.type, state.lanes),))
    build.variables[body] = Const(result.type, 0)
    with build.block() as state.finish:
        control.root(function.body, state.finish)
        build.variables[body] = state.vector(state[result][0])
    build.region.exit = Exit(body, (build.fit(build.variables[body], state.lanes),))
    return replace(function, body=body, buffers=tuple(build.buffers), is_vectorised=True)


def _walk_box(control: Control, steps: Sequence[int], early: Mapping[ir.Node, int]) -> None:
    """`early` are the nodes that run outside some of the three loops, each with the number of those around it."""
    state, build, axes = control.state, control.build, control.state.program.axes
    padded = 3 - state.program.rank

    def bound(code: str, axis: int) -> Value:
        if axis < padded:
            return Const(I64, code == "box_stop")
        return build.by("quot", build.make(code, (), I64, 0, axis), state.plan.unit[axis])

    start, stop = ([bound(code, axis) for axis in axes] for code in ("box_start", "box_stop"))
    for other in state.plan.handed_over:
        if other.count and (count := compute_early(state, other.count)):
            with build.when(is_worthwhile(state, other, count)):
                build.do("run_box", *state.in_grid(start), *state.in_grid(stop), attribute="edge")
                build.leave(state.finish)

    def level(position: list[Value]) -> None:
        depth = len(position)
        with build.block() as after:
            state.item = state.group = item = [*position, *start[depth:]]
            with build.block() as deoptimise:
                state.deoptimise = deoptimise
                if depth < 3:
                    control.ahead([node for node in early if early[node] == depth], after)
                    with build.count(start[depth], stop[depth], steps[depth]) as following:
                        level([*position, following])
                else:
                    if state.plan.is_ragged and state.lanes:
                        state.mask_beyond(build.op("sub", stop[2], position[2]))
                    control.root(state.program.body, after)
                build.leave(after)
            ends = [build.op("min", build.by("add", item[n], steps[n]), stop[n]) for n in range(depth)]
            build.do("run_box", *state.in_grid(item), *state.in_grid([*ends, *stop[depth:]]), attribute="general")
            control.reports.poll()

    level([])
