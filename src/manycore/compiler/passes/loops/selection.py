"""Picks the loops whose iterations the lanes should share out."""

from __future__ import annotations

from collections.abc import Mapping

from manycore.compiler import ir
from manycore.compiler.analysis.cost import lane_bits
from manycore.compiler.analysis.dependences import obstacle
from manycore.compiler.analysis.divergence import Divergence, along_iterations, analyse_divergence, iteration_scope
from manycore.compiler.analysis.reductions import turns_of
from manycore.compiler.analysis.row_walks import TILE_ITERATIONS, Walk
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets, regions_in
from manycore.compiler.ir import BOOL, Const, Loop, Op, opcodes
from manycore.compiler.passes.loops.teams import as_team_if_safe, team_of
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.passes.vectorize.plan import TeamLoop

# A loop around it that has no more vector work than this of its own is run one work-item at a time too.
_MAX_OUTER_WORK = 32
_LEAST_ITERATIONS = 5
_MAX_TEAMS = 24
_MAX_UNROLLED_WORK = 160  # operations, over all of a team's vectors


def sharable_loops(program: ir.Program, lanes: int) -> list[Loop]:
    """The loops of scalar code that can become teams."""
    long = (loop for loop in loops_in(program.body) if not _is_shorter(loop, _LEAST_ITERATIONS))
    legal = (loop for loop in long if not isinstance(obstacle(program, loop, lanes), str))
    return [loop for loop in legal if len(loops_in(loop)) == 1 or _walks_columns(loop)][:_MAX_TEAMS]


def _walks_columns(outer: Loop) -> bool:
    """Whether the loops inside it walk down columns, of which its own iterations take neighbours, as in `v @ m`."""
    inner, across = loops_in(outer)[1:], along_iterations(outer)
    strides = {across[op.operands[0]].stride for loop in inner for op in _accesses(loop)}
    if not {1} <= strides <= {0, 1} or any(loop in across.masked or not loop.count for loop in inner):
        return False
    return all(_gathers(loop, along_iterations(loop)) for loop in inner if len(loops_in(loop)) == 1)


def vectorize_loops(program: ir.Program, target: TargetInfo, most_columns: int) -> ir.Program:
    """Makes a team of each loop of scalar code that can be one. It works in place, and needs disjoint arrays."""
    loops = sharable_loops(program, 2)
    divergence = analyse_divergence(program.body, iteration_scope(loops))

    def rewritten(loop: ir.Node) -> list[ir.Node]:
        if not isinstance(loop, Loop) or loop not in loops:
            return [loop]
        width = min(target.vector_bits // lane_bits(loop, divergence), 32)
        # More vectors hide the latency of the sums inside it.
        most = most_columns * min(len(loops_in(loop)), 2)
        columns = max(1, min(most, _MAX_UNROLLED_WORK // len(defined_in(loop))))
        columns = 1 << columns.bit_length() - 1
        while columns > 1 and _is_shorter(loop, width * columns):
            columns //= 2
        while width > 4 and _is_shorter(loop, width // 2 + 1):
            width //= 2
        if turns := turns_of(loop):
            width, columns = min(width, turns), max(turns // width, 1)
        if isinstance(pairs := obstacle(program, loop, width * columns), str):
            return [loop]
        if columns <= most_columns or isinstance(loop.count, Const) or turns:
            return as_team_if_safe(program, loop, width, columns, pairs, _LEAST_ITERATIONS)
        # So wide a team would idle at a few iterations, which the usual one takes.
        *before, branch = as_team_if_safe(program, loop, width, columns, pairs, width * columns // 2 + 1)
        assert isinstance(branch, ir.If)
        branch.otherwise.nodes = as_team_if_safe(program, loop, width, columns // 2, pairs, _LEAST_ITERATIONS)
        return [*before, branch]

    for region in regions_in(program.body):
        region.nodes = [new for node in region.nodes for new in rewritten(node)]
    return program


def _is_shorter(loop: Loop, iterations: int) -> bool:
    return isinstance(loop.count, Const) and loop.count.number < iterations


def find_teams(
    program: ir.Program, root: ir.Block, divergence: Divergence, width: int, walks: Mapping[Loop, list[Walk]]
) -> dict[Loop, TeamLoop]:
    """Finds the loops at which a gang's work-items had better take turns, since they would gather less.

    One that also writes global memory counts on its arrays being disjoint.
    """

    def least_iterations(loop: Loop) -> int:
        is_held = loop in walks and all(walk.repeated_in for walk in walks[loop])
        return TILE_ITERATIONS + 1 if is_held else 2 * width if loop in walks else width

    def gains(loop: Loop) -> bool:
        if _is_shorter(loop, least_iterations(loop)) or not (gathers := _gathers(loop, divergence)):
            return False
        if len(loops_in(loop)) > 1 or turns_of(loop):
            return False
        if not _is_self_contained(loop) or obstacle(program, loop, 2 * width) != []:
            return False
        return _gathers(loop, along_iterations(loop)) < gathers

    found: dict[Loop, TeamLoop] = {}
    chosen = set(filter(gains, loops_in(root)))
    taken: set[ir.Node] = set()
    for outer in (node for node in ir.walk(root) if chosen and isinstance(node, Loop) and node not in taken):
        loops = [loop for loop in loops_in(outer) if loop in chosen]
        if not loops or (outer not in chosen and not _is_thin(outer, loops, divergence)):
            continue
        if any(result.type is BOOL or divergence[result].stride is not None for result in outer.results):
            continue
        taken.update(ir.walk(outer))
        count, is_uneven = loops[0].count, any(map(divergence.splits, loops))
        columns = 1 if is_uneven or _is_shorter(loops[0], 2 * width) else 2
        is_asked = not is_uneven and not isinstance(count, Const) and count not in defined_in(outer)
        team = team_of(program, outer, loops, width, columns, masks_all=is_uneven)
        found[outer] = TeamLoop(team, count if is_asked else None, least_iterations(loops[0]))
    return found


def _is_self_contained(loop: Loop) -> bool:
    """Whether it runs to its end, and neither reports nor uses anything that belongs to a lane."""
    for op in ir.operations(loop):
        if op.code in opcodes.ATOMICS or op.code in opcodes.GROUP or op.code.endswith("_id"):
            return False
        if isinstance(op.attribute, ir.Site) or (op.code in opcodes.MEMORY and op.buffer.space == "local"):
            return False
    return not outer_targets(loop)


def _accesses(root: ir.Node) -> list[Op]:
    return [op for op in ir.operations(root) if op.code in ("load", "store")]


def _gathers(root: ir.Node, divergence: Divergence) -> int:
    return sum(divergence[op.operands[0]].stride not in (0, 1, -1) for op in _accesses(root))


def _is_thin(outer: Loop, loops: list[Loop], divergence: Divergence) -> bool:
    inside = {node for loop in loops for node in ir.walk(loop)}
    own = [op for op in ir.operations(outer) if op not in inside and op.result and divergence[op.result].stride is None]
    stores = [op for op in _accesses(outer) if op not in inside and op.code == "store"]
    return outer.count is not None and len(own) + len(stores) <= _MAX_OUTER_WORK and _is_self_contained(outer)
