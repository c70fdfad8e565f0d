"""Interleaved accesses: those to an item's adjacent elements, such as the channels of a pixel.

One by one, each would be a gather or a scatter. Together they take one short vector a lane, and a transposition.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.ir import I64, U32, Buffer, Op, opcodes
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.targets.llvm.memory.accesses import MAX_SHUFFLED_STRIDE, GangMemory
from manycore.compiler.targets.llvm.memory.atomics import update_lanes
from manycore.compiler.targets.llvm.memory.gather_to_permute import load_by_permute, registers_to_try
from manycore.compiler.targets.llvm.memory.shuffles import SEGMENT_BYTES, by_element, by_lane, woven
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.vectors import Part, scalar_type

_WIDTHS = (4, 8, 16)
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
    if state.gang.width not in _WIDTHS:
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
    start, offsets = memory.starts(op.buffer)[0], state[first.operands[0]]
    if op.code == "load" and op is first:
        loaded = state.per_part(partial(_load, state, memory, group, start), offsets, state.masks)
        for load, place in group.places.items():
            assert load.result
            state.values[load.result] = state.per_part(
                lambda lanes: Part(op.buffer.type, lanes=lanes), [elements[place] for elements in loaded]
            )
    elif op.code != "load" and op is last:
        stores = list(group.places)

        def together() -> None:
            values = (state[store.operands[1]] for store in stores)
            for offset, mask, *parts in zip(offsets, state.masks, *values, strict=True):
                _store(state, memory, stores, start, offset, mask, [*map(state.vectors.vector, parts)])

        def atomically() -> None:
            for store in stores:
                update_lanes(state, memory, store, is_own=False)

        if op.attribute in state.summed:
            state.code.either(state.has_own_copy(op.buffer), together, atomically, None)
        else:
            together()


def _load(
    state: GangState, memory: GangMemory, group: InterleaveGroup, start: str, offset: Part, mask: str | None
) -> dict[int, str]:
    code, vectors, (first, *_) = state.code, state.vectors, group.places
    buffer, places, behind = first.buffer, sorted(set(group.places.values())), group.places[first]
    size = max(4, 1 << (group.length * buffer.type.size - 1).bit_length())
    length, vector = size // buffer.type.size, vectors.type(buffer.type)
    distances = [place - behind for place in places]

    def by_segments() -> Sequence[str]:
        at = offset
        if mask:  # an item that is on has an element, so the array has a first one
            first_element = state.wide.number(at.type, behind)
            at = Part(at.type, lanes=vectors.blend(at.type, mask, vectors.vector(at), first_element))

        def whole() -> list[str]:
            elements = _load_segments(state, memory, buffer, state.offset(start, -behind * buffer.unit), at, size)
            return [elements[place] for place in places]

        def one_by_one() -> list[str]:
            moved = (state.wide("add", at.type, vectors.vector(at), state.wide.number(at.type, d)) for d in distances)
            parts = [Part(at.type, lanes=lanes) for lanes in moved]
            return [memory.gather(buffer, start, x, memory.lanes_inside(buffer, x, 0, 0), is_rare=True) for x in parts]

        if buffer.space == "shared" or (group.is_sure and length == group.length):
            return whole()
        fits = vectors.all([memory.lanes_inside(buffer, at, -behind, length - 1 - behind)])
        return code.choose_all(fits, vector, len(places), whole, one_by_one)

    def packed() -> list[str]:
        address = state.offset(memory.address(buffer, start, offset), -behind * buffer.unit)
        count = group.length * vectors.width
        whole = code.value(f"load <{count} x {scalar_type(buffer.type)}>, ptr {address}, align 1")
        return [vectors.shuffle(buffer.type, whole, "poison", range(n, count, group.length), count) for n in places]

    loaded: Sequence[str]
    if _fills_its_stride(state, group):
        loaded = code.choose_all(vectors.all([mask]), vector, len(places), packed, by_segments) if mask else packed()
    elif registers := registers_to_try(memory, first):
        loaded = load_by_permute(memory, buffer, offset, mask, registers, distances, by_segments)
    else:
        loaded = by_segments()
    return dict(zip(places, loaded, strict=True))


def _load_segments(
    state: GangState, memory: GangMemory, buffer: Buffer, start: str, offset: Part, size: int
) -> list[str]:
    """A register for each element in `size` bytes. Narrow ones are cut from words."""
    type, word = buffer.type, buffer.type if buffer.type.size >= 4 else U32
    side = size // word.size
    segments = [
        state.code.value(f"load <{side} x {scalar_type(word)}>, ptr {address}, align 1")
        for address in memory.addresses(buffer, start, offset)
    ]
    words = by_element(state.vectors, word, segments, side)
    if word is type:
        return words
    shifts = [state.wide.number(U32, shift) for shift in range(0, 32, type.bits)]
    return [state.wide("cast", U32, state.wide("shr", U32, lanes, by), to=type) for lanes in words for by in shifts]


def _store(
    state: GangState,
    memory: GangMemory,
    stores: list[Op],
    start: str,
    offset: Part,
    mask: str | None,
    elements: list[str],
) -> None:
    code, vectors, buffer, count = state.code, state.vectors, stores[0].buffer, len(stores)
    type, element = buffer.type, scalar_type(buffer.type)
    if not _is_packed(state, stores):
        _store_by_lane(state, memory, stores, start, offset, mask, elements)
        return

    def whole() -> None:
        lanes, address = woven(vectors, type, elements), memory.address(buffer, start, offset)
        code.do(f"store <{count * vectors.width} x {element}> {lanes}, ptr {address}, align 1")

    if mask:
        some = partial(_store_by_lane, state, memory, stores, start, offset, mask, elements)
        code.either(vectors.all([mask]), whole, some, True)
    else:
        whole()


def _store_by_lane(
    state: GangState,
    memory: GangMemory,
    stores: list[Op],
    start: str,
    offset: Part,
    mask: str | None,
    elements: list[str],
) -> None:
    code, vectors, buffer, count = state.code, state.vectors, stores[0].buffer, len(stores)
    type, element = buffer.type, scalar_type(buffer.type)
    side = 1 << (count - 1).bit_length()
    padded, segment = [*elements, *["poison"] * (side - count)], f"<{count} x {element}>"

    def put(address: str, value: str) -> None:
        if stores[0].code == "atomic_add":
            old = code.value(f"load {segment}, ptr {address}, align 1")
            value = code.value(f"{'fadd' if type.is_float else 'add'} {segment} {old}, {value}")
        code.do(f"store {segment} {value}, ptr {address}, align 1")

    if mask is None:
        for address, own in zip(memory.addresses(buffer, start, offset), by_lane(vectors, type, padded), strict=True):
            put(address, vectors.shuffle(type, own, "poison", range(count), side))
        return
    everything, offsets = f"<{side * vectors.width} x {element}>", vectors.spilled(offset)
    slot = code.slot(everything, align=64)
    code.set(slot, everything, woven(vectors, type, padded))
    with vectors.each_lane(mask) as lane:
        own = code.pure(f"getelementptr {element}, ptr {slot}, i64 {state.scalar('mul', I64, lane, str(side))}")
        put(memory.address(buffer, start, offsets(lane)), code.value(f"load {segment}, ptr {own}, align 1"))
