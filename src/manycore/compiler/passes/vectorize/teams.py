"""Runs a block that has lanes of its own, a team. The work-items of the gang around it take turns."""

from __future__ import annotations

from collections.abc import Callable

from manycore.compiler.analysis.divergence import TEAM, analyse_divergence
from manycore.compiler.ir import BOOL, I64, U8, Block, Const, Loop, Value
from manycore.compiler.passes.vectorize.builder import ZERO, Place
from manycore.compiler.passes.vectorize.plan import Gang, TeamLoop
from manycore.compiler.passes.vectorize.state import GangState, Part, Parts, Turn, varying
from manycore.compiler.passes.vectorize.variables import Variable

BuildRoot = Callable[[Block, Block], None]


def run_team(state: GangState, team: Block, root: BuildRoot) -> list[Parts]:
    """Gives the block's results."""
    build, gang = state.build, state.gang
    if not state.lanes and gang.parts == 1:
        return [state.uniform(value) for value in _take_turn(state, team, root, 0, ZERO)]
    results: list[list[Part]] = [[] for _ in team.results]
    for part, mask in enumerate(state.masks):
        types = [U8 if result.type is BOOL else result.type for result in team.results]
        slots = [build.spill(Const(type, 0), state.lanes) for type in types]
        with build.each_lane(mask, gang.width) as lane:
            for slot, value in zip(slots, _take_turn(state, team, root, part, lane), strict=True):
                build.write(Place(slot, lane), build.cast(value, slot.type))
        for parts, slot, result in zip(results, slots, team.results, strict=True):
            lanes = build.read(Place(slot), state.lanes)
            parts.append(varying(build.by("ne", lanes, 0) if result.type is BOOL else lanes))
    return list(results)


def _take_turn(state: GangState, team: Block, root: BuildRoot, part: int, lane: Value) -> list[Value]:
    build, gang, masks, last_lane = state.build, state.gang, state.masks, state.last_lane
    around = state.divergence, state.values, state.item, state.local
    row, column = divmod(part, gang.columns)
    moves = ZERO, Const(I64, row), build.by("add", lane, column * gang.width)
    state.item = [build.op("add", *pair) for pair in zip(state.item, moves, strict=True)]
    state.local = state.local[0], build.by("add", state.local[1], row), ZERO
    state.turn, state.values = Turn(gang, part, lane, state.values), {}
    state.divergence = analyse_divergence(team, TEAM)
    state.regroup(Gang(team.width, team.lanes // team.width))
    root(team, state.finish)  # only a path that faults runs out of lanes
    results = [state.lane(state[result][0], ZERO) for result in team.results]
    state.regroup(gang)
    state.divergence, state.values, state.item, state.local = around
    state.turn, state.masks, state.last_lane = None, masks, last_lane
    return results


def is_worthwhile(state: GangState, other: TeamLoop, count: Value) -> Value:
    return state.build.op("le", Const(count.type, other.least), count)


def run_either_form(state: GangState, loop: Loop, root: BuildRoot, as_usual: Callable[[], None]) -> None:
    """Builds the loop as a team, and as usual too if its count decides between them at run time."""
    other, entering = state.plan.teams[loop], state.masks
    results = [Variable(state, result) for result in loop.results]

    def hand_on(values: list[Parts]) -> None:
        for variable, parts in zip(results, values, strict=True):
            variable.set(parts)
        state.masks = entering

    def in_turns() -> None:
        hand_on(run_team(state, other.block, root))

    def together() -> None:
        as_usual()
        hand_on([state[result] for result in loop.results])

    if other.count:
        state.build.either(is_worthwhile(state, other, state.scalar(state[other.count][0])), in_turns, together, None)
    else:
        in_turns()
    state.values.update(zip(loop.results, [result.take() for result in results], strict=True))
