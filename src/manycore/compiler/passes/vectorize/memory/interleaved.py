"""Interleaved accesses: those to an item's adjacent elements, such as the channels of a pixel.

One by one, each would be a gather or a scatter. Together they take one short vector a lane, and a transposition.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.ir import U32, Op, Value, opcodes
from manycore.compiler.passes.folding import FALSE, TRUE
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.passes.vectorize.builder import Place
from manycore.compiler.passes.vectorize.memory.accesses import MAX_SHUFFLED_STRIDE, GangMemory
from manycore.compiler.passes.vectorize.memory.atomics import update_lanes
from manycore.compiler.passes.vectorize.memory.gather_to_permute import load_by_permute, registers_to_try
from manycore.compiler.passes.vectorize.memory.shuffles import SEGMENT_BYTES, by_lane, load_segments, padded, woven
from manycore.compiler.passes.vectorize.state import GangState, Part, varying

_WIDTHS = (4, 8, 16, 32)
_MAX_PACKED = 9


@dataclass(frozen=True)
class InterleaveGroup:
    """Accesses that are emitted as one: loads at the first of them, and stores at the last."""

    places: dict[Op, int]  # the accesses in the program's order, each with its element's number
    is_sure: bool = True  # whether an item that reaches the first is known to have all the elements

    @property
    def length(self) -> int:
        return max(self.places.values()) + 1


def find_interleave_groups(state: GangState, nodes: Sequence[ir.Node]) -> dict[Op, InterleaveGroup]:
    if state.width not in _WIDTHS:
        return {}
    effects = [node for node in nodes if not is_movable(node)]
    groups = [*_load_groups(state, effects), *_store_groups(state, effects)]
    return {op: group for group in groups for op in group.places}


def _is_scattered(state: GangState, node: ir.Node, code: str) -> bool:
    if not isinstance(node, Op) or node.code != code:
        return False
    buffer, pattern = node.buffer, state.divergence[node.operands[0]]
    if buffer.space == "local" or buffer.unit != buffer.type.size or pattern.guess_age or not pattern.is_scattered:
        return False
    return code != "load" or not pattern.stride or pattern.stride > 0 or -pattern.stride > MAX_SHUFFLED_STRIDE


def _load_groups(state: GangState, effects: list[ir.Node]) -> Iterator[InterleaveGroup]:
    by_base: dict[object, dict[Op, int]] = {}
    stretch: dict[Op, int] = {}  # how many things that may end a work-item come before each load
    writes = hurdles = 0
    for node in effects:
        if isinstance(node, Op) and node.code == "load":
            if _is_scattered(state, node, "load"):
                form = affine_form(node.operands[0])
                by_base.setdefault((node.buffer, form.base, writes), {})[node] = form.constant
                stretch[node] = hurdles
            continue
        hurdles += 1
        writes += any(op.code in opcodes.WRITES and op.buffer.space != "local" for op in ir.operations(node))
    for loads in by_base.values():
        room = SEGMENT_BYTES // next(iter(loads)).buffer.type.size
        while loads:
            first = min(loads.values())
            places = {op: distance - first for op, distance in loads.items() if distance < first + room}
            loads = {op: distance for op, distance in loads.items() if op not in places}
            group = InterleaveGroup(places, len({stretch[op] for op in places}) == 1)
            stride = state.divergence[next(iter(places)).operands[0]].stride or 0
            if group.length > 1 and (not 0 < stride <= MAX_SHUFFLED_STRIDE or _fills_its_stride(state, group)):
                yield group


def _fills_its_stride(state: GangState, group: InterleaveGroup) -> bool:
    """Narrow elements are quicker to pick out one field at a time."""
    first, *_ = group.places
    return group.is_sure and first.buffer.type.size >= 4 and state.divergence[first.operands[0]].stride == group.length


def _store_groups(state: GangState, effects: list[ir.Node]) -> Iterator[InterleaveGroup]:
    runs: list[list[Op]] = []
    expected = None
    for node in effects:
        code = node.code if isinstance(node, Op) and state.only_stores(node) else ""
        if not isinstance(node, Op) or not _is_scattered(state, node, code):
            expected = None
            continue
        terms, distance = affine_form(node.operands[0])
        if expected != (code, node.buffer, terms, distance):
            runs.append([])
        runs[-1].append(node)
        expected = (code, node.buffer, terms, distance + 1)
    for run in runs:
        room = len(run) if _is_packed(state, run) else min(4, SEGMENT_BYTES // run[0].buffer.type.size)
        for piece in (run[start : start + room] for start in range(0, len(run) - 1, room)):
            yield InterleaveGroup({op: place for place, op in enumerate(piece)})


def _is_packed(state: GangState, stores: Sequence[Op]) -> bool:
    """Whether the elements of neighbouring lanes make one run, which a few shuffles put in order."""
    stride = state.divergence[stores[0].operands[0]].stride
    return stores[0].code == "store" and stride == len(stores) <= _MAX_PACKED


def access_interleaved(state: GangState, memory: GangMemory, op: Op, group: InterleaveGroup) -> None:
    first, *_, last = group.places
    offsets = state[first.operands[0]]
    if op.code == "load" and op is first:
        loaded = state.per_part(partial(_load, state, memory, group), offsets, state.masks)
        for load, place in group.places.items():
            assert load.result
            state.values[load.result] = state.per_part(varying, [elements[place] for elements in loaded])
    elif op.code != "load" and op is last:
        stores = list(group.places)

        def together() -> None:
            values = (state[store.operands[1]] for store in stores)
            for offset, mask, *parts in zip(offsets, state.masks, *values, strict=True):
                elements = [state.build.vector(lanes, state.width) for lanes in state.vectors(parts)]
                _store(state, memory, stores, offset, mask, elements)

        def atomically() -> None:
            for store in stores:
                update_lanes(state, memory, store, is_own=False)

        is_own = state.has_own_copy(op.buffer) if op.attribute in state.plan.summed else TRUE
        state.build.either(is_own, together, atomically, None)


def _load(state: GangState, memory: GangMemory, group: InterleaveGroup, offset: Part, mask: Value) -> dict[int, Value]:
    build, (first, *_) = state.build, group.places
    buffer, places, behind = first.buffer, sorted(set(group.places.values())), group.places[first]
    size = max(4, 1 << (group.length * buffer.type.size - 1).bit_length())
    length, distances = size // buffer.type.size, [place - behind for place in places]

    def by_segments() -> Sequence[Value]:
        at = offset
        if mask != TRUE:  # an item that is on has such a segment, so one fits from the array's lowest element too
            spare = build.cast(build.by("add", memory.extent(buffer)[0], behind), at.type)
            at = varying(build.op("select", mask, state.vector(at), spare))

        def whole() -> list[Value]:
            starts = [start.plus(-behind * buffer.unit) for start in memory.addresses(buffer, at)]
            elements = _load_segments(state, starts, size)
            return [elements[place] for place in places]

        def one_by_one() -> list[Value]:
            moved = [build.by("add", state.vector(at), distance) for distance in distances]
            return [memory.gather(buffer, varying(x), memory.lanes_inside(buffer, x, 0, 0), True) for x in moved]

        if buffer.space == "shared" or (group.is_sure and length == group.length):
            return whole()
        fits = build.all(memory.lanes_inside(buffer, state.vector(at), -behind, length - 1 - behind))
        return build.choose(fits, whole, one_by_one)

    def packed() -> list[Value]:
        count = group.length * state.width
        whole = build.vector(build.read(memory.first(buffer, offset).plus(-behind * buffer.unit), count), count)
        return [build.shuffle(range(n, count, group.length), whole) for n in places]

    loaded: Sequence[Value]
    if _fills_its_stride(state, group):
        last = group.length * state.width - 1 - behind
        is_inside = mask if mask == TRUE else memory.is_readable(buffer, state.scalar(offset), -behind, last)
        loaded = build.choose(is_inside, packed, by_segments)
    elif registers := registers_to_try(memory, first):
        loaded = load_by_permute(memory, buffer, offset, mask, registers, distances, by_segments)
    else:
        loaded = by_segments()
    return dict(zip(places, loaded, strict=True))


def _load_segments(state: GangState, starts: list[Place], size: int) -> list[Value]:
    """A register for each element in `size` bytes. Narrow ones are cut from words."""
    build, type = state.build, starts[0].buffer.type
    word = type if type.size >= 4 else U32
    words = load_segments(build, starts, word, size // word.size)
    if word is type:
        return words
    return [build.cast(build.by("shr", lanes, shift), type) for lanes in words for shift in range(0, 32, type.bits)]


def _store(
    state: GangState, memory: GangMemory, stores: list[Op], offset: Part, mask: Value, elements: list[Value]
) -> None:
    build, buffer, count, width = state.build, stores[0].buffer, len(stores), state.width

    def whole() -> None:
        build.write(memory.first(buffer, offset), woven(build, elements), count * width)

    def put(at: Place, value: Value) -> None:
        build.write(at, build.op("add", build.read(at, count), value) if stores[0].result else value, count)

    def lane_by_lane() -> None:
        registers = padded(elements)
        if mask == TRUE:
            for at, own in zip(memory.addresses(buffer, offset), by_lane(build, registers), strict=True):
                put(at, build.shuffle(range(count), own))
            return
        offsets, slot = (
            build.lane_reader(state.vector(offset)),
            build.spill(woven(build, registers), len(registers) * width),
        )
        with build.each_lane(mask, width) as lane:
            put(Place(buffer, offsets(lane)), build.read(Place(slot, build.by("mul", lane, len(registers))), count))

    build.either(build.all(mask) if _is_packed(state, stores) else FALSE, whole, lane_by_lane, True)
