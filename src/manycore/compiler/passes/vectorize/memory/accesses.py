"""Loads and stores: whole registers where lanes are neighbours, else gathers and scatters."""

from __future__ import annotations

from functools import partial

from manycore.compiler.analysis.affine import is_column
from manycore.compiler.ir import BOOL, I32, I64, Buffer, Const, Op, Value
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.folding import FALSE, TRUE
from manycore.compiler.passes.vectorize.builder import ZERO, Place, place_of
from manycore.compiler.passes.vectorize.memory.addresses import MAX_REGISTER_LENGTH, Addresses
from manycore.compiler.passes.vectorize.memory.gather_to_permute import load_by_permute, registers_to_try
from manycore.compiler.passes.vectorize.memory.shuffles import permute, reversed_lanes
from manycore.compiler.passes.vectorize.memory.tables import load_from_table
from manycore.compiler.passes.vectorize.state import Part, Parts, varying

MAX_SHUFFLED_STRIDE = 4
_MAX_UNROLLED_LANES = 16


def is_run(buffer: Buffer, offset: Part) -> bool:
    return offset.base is not None and offset.stride * buffer.unit == buffer.type.size


class GangMemory(Addresses):
    def load(self, op: Op) -> Parts:
        assert op.result
        state, buffer, homes, offsets = self.state, op.buffer, self.homes(op.buffer), self.offsets(op)
        if state.divergence[op.result].is_uniform:
            return state.per_part(lambda *at: Part(buffer.type, self.build.read(self.first(*at))), homes, offsets)
        if buffer.space == "shared" and (exchange := self._butterfly(op.operands[0])):
            loaded = state.per_part(partial(self._load_partners, buffer), *exchange)
        elif found := load_from_table(self, op, partial(self.gather, buffer, is_rare=True)):
            loaded = found
        elif registers := registers_to_try(self, op):
            loaded = state.per_part(partial(self._load_near, buffer, registers), offsets, state.masks)
        else:
            loaded = state.per_part(self._load, homes, offsets, state.masks)
        return state.per_part(varying, loaded)

    def _is_private(self, buffer: Buffer, offset: Part) -> bool:
        """Whether all lanes of a run, those that are off too, lie in memory that only this thread uses."""
        if buffer.space == "local":  # the stack has no margin for a team to reach into
            return not self.state.turn
        return buffer.space == "shared" and offset.test is None

    def _load_near(self, buffer: Buffer, registers: int, offset: Part, mask: Value) -> Value:
        return load_by_permute(self, buffer, offset, mask, registers, [0], lambda: [self.gather(buffer, offset, mask)])[
            0
        ]

    def _butterfly(self, offset: Value) -> tuple[Parts, Parts] | None:
        """The two sides of `local_id ^ distance`, as in sorting networks and FFTs."""
        if self.state.turn or (self.state.is_masked and self.state.gang.columns == 3):
            return None  # a part with no lane on could then read far from the array
        sides = made_by(next(iter(made_by(offset, "cast")), offset), "xor")
        for column, distance in (sides, sides[::-1]) if sides else ():
            if is_column(column) and self.state.divergence[distance].is_uniform:
                return self.state[column], self.state[distance]
        return None

    def _load_partners(self, buffer: Buffer, column: Part, distance: Part) -> Value:
        """Loads at `column ^ distance`. The columns are an aligned run, so these are one too, in another order."""
        state, build, width = self.state, self.build, self.state.width
        first = build.by("and", build.op("xor", state.scalar(column), state.scalar(distance)), -width)
        twist = build.by("and", build.cast(state.scalar(distance), I32), width - 1)
        picks = build.op("xor", twist, build.constant(I32, range(width)))
        return permute(build, picks, build.read(place_of(buffer, first), width))

    def _load(self, buffer: Buffer, offset: Part, mask: Value) -> Value:
        state, build, test = self.state, self.build, offset.test or TRUE
        if is_run(buffer, offset):
            quick = partial(self.load_run, buffer, offset, TRUE if self._is_private(buffer, offset) else mask)
        elif offset.base and not offset.stride:
            test = build.op("and", test, build.any(mask))
            quick = partial(build.read, self.first(buffer, offset))
        elif offset.base and offset.stride * buffer.unit == -buffer.type.size:
            quick = partial(self._load_reversed, buffer, offset, mask)
        elif offset.base and buffer.unit == buffer.type.size and abs(offset.stride) <= MAX_SHUFFLED_STRIDE:
            reach = (state.width - 1) * offset.stride
            if mask != TRUE:
                test = build.op(
                    "and", test, self.is_readable(buffer, state.scalar(offset), min(0, reach), max(0, reach))
                )
            quick = partial(self._load_strided, buffer, offset)
        else:
            return self.gather(buffer, offset, mask)
        return build.choose(test, lambda: [quick()], lambda: [self.gather(buffer, offset, mask)])[0]

    def load_run(self, buffer: Buffer, offset: Part, mask: Value) -> Value:
        state, build, at, width = self.state, self.build, self.first(buffer, offset), self.state.width
        if mask == TRUE or state.target.masks_memory(buffer.type.size):
            return build.read(at, width, mask)

        def some() -> list[Value]:
            slot = build.spill(Const(buffer.type, 0), width)
            with build.each_lane(mask, width) as lane:
                build.write(Place(slot, lane), build.read(self.beside(at, lane)))
            return [build.read(Place(slot), width)]

        is_inside = self.is_readable(buffer, state.scalar(offset), 0, (width - 1) * offset.stride)
        return build.choose(is_inside, lambda: [build.read(at, width)], some)[0]

    def _lowest(self, offset: Part) -> Part:
        """The run that a falling offset covers."""
        last = self.build.by("add", self.state.scalar(offset), (self.state.width - 1) * offset.stride)
        return Part(offset.type, last, -offset.stride)

    def _load_reversed(self, buffer: Buffer, offset: Part, mask: Value) -> Value:
        build = self.build
        return reversed_lanes(build, self.load_run(buffer, self._lowest(offset), reversed_lanes(build, mask)))

    def _load_strided(self, buffer: Buffer, offset: Part) -> Value:
        """Loads all that lies between the first and last lanes, and picks from it."""
        build, width, first = self.build, self.state.width, self.first(buffer, offset)
        places = [lane * offset.stride for lane in range(width)]
        result = None
        for block in range(min(places), max(places) + 1, width):
            block = min(block, max(places) + 1 - width)
            loaded = build.read(first.plus(block * buffer.type.size), width)
            picks = [width + place - block if 0 <= place - block < width else lane for lane, place in enumerate(places)]
            result = build.shuffle(picks, result or loaded, loaded)
        assert result
        return result

    def gather(self, buffer: Buffer, offset: Part, mask: Value, is_rare: bool = False) -> Value:
        state, build, width, lanes = self.state, self.build, self.state.width, self.state.vector(offset)
        if state.target.gathers and buffer.type.size >= 4 and (is_rare or offset.test or not state.plan.by_lane):
            return build.gather(Place(buffer, lanes), width, mask)
        # Some lane is on, so the array has a first element, which the others can read.
        lanes = build.op("select", mask, lanes, Const(offset.type, 0))
        if width > 2 * _MAX_UNROLLED_LANES or is_rare or offset.test:
            slot, offsets = build.temporary(buffer.type, width), build.lane_reader(lanes)
            with build.each_lane(TRUE, width) as lane:
                build.write(Place(slot, lane), build.read(Place(buffer, offsets(lane))))
            return build.read(Place(slot), width)
        if offset.base and mask == TRUE:
            return build.pack([build.read(at) for at in self.addresses(buffer, offset)])
        return build.pack([build.read(Place(buffer, lane)) for lane in build.scalars(lanes, width)])

    def store(self, op: Op) -> None:
        state, build, buffer, offsets = self.state, self.build, op.buffer, self.offsets(op)
        everything = (self.homes(buffer), offsets, state[op.operands[1]])

        def store_all(masks: list[Value], code: str = "write") -> None:
            state.per_part(partial(self._store, code), *everything, masks)

        whole = partial(store_all, [TRUE] * len(offsets))
        if not state.lanes:
            store_all(list(state.masks))
        elif not state.is_masked:
            streams = buffer in state.plan.streamed and all(is_run(buffer, x) and not x.test for x in offsets)
            build.either(self._may_stream(buffer, offsets) if streams else FALSE, lambda: whole("stream"), whole, None)
        elif is_run(buffer, offsets[0]) and self.avoids_masks(buffer):
            build.either(build.all(*state.masks), whole, partial(store_all, list(state.masks)), None)
        else:
            store_all(list(state.masks))

    def avoids_masks(self, buffer: Buffer) -> bool:
        """Whether a store tests for a full mask. Masked stores are slow on some processors, and most masks are full."""
        return buffer.space == "global" and not self.state.target.mask_registers

    def _may_stream(self, buffer: Buffer, offsets: Parts) -> Value:
        build, size = self.build, min(64, self.state.width * buffer.type.size)
        places = [self.first(buffer, offset) for offset in offsets[:: self.state.gang.columns]]
        spoilers = [build.by("add", self.address(buffer, at.offset), at.displacement) for at in places]
        spoilers.append(build.cast(build.op("not", build.make("may_stream", (), BOOL, 0)), I64))
        return build.op("eq", build.by("and", build.reduce("or", spoilers), size - 1), ZERO)

    def address(self, buffer: Buffer, offset: Value) -> Value:
        build = self.build
        start = build.make("address", (), I64, 0, buffer)
        return build.op("add", start, build.by("mul", build.cast(offset, I64), buffer.unit))

    def _store(self, code: str, buffer: Buffer, offset: Part, value: Part, mask: Value) -> None:
        state, build, scatter = self.state, self.build, partial(self.scatter, buffer, offset, value, mask)
        if not state.lanes:
            build.write(place_of(buffer, state.vector(offset)), state.vector(value))
        elif offset.is_uniform and value.is_uniform:
            build.write(self.first(buffer, offset), state.scalar(value))
        elif is_run(buffer, offset):
            build.either(offset.test or TRUE, lambda: self.store_run(code, buffer, offset, value, mask), scatter, True)
        elif offset.base and offset.stride * buffer.unit == -buffer.type.size and not offset.test:
            self._store_reversed(buffer, offset, value, mask)
        else:
            scatter()

    def _store_reversed(self, buffer: Buffer, offset: Part, value: Part, mask: Value) -> None:
        lanes, mask = (reversed_lanes(self.build, each) for each in (self.state.vector(value), mask))
        self.store_run("write", buffer, self._lowest(offset), varying(lanes), mask)

    def store_run(self, code: str, buffer: Buffer, offset: Part, value: Part, mask: Value) -> None:
        state, build, width = self.state, self.build, self.state.width
        at, lanes = self.first(buffer, offset), state.vector(value)
        if mask != TRUE and self._is_private(buffer, offset):
            # Rereading keeps LLVM from making a masked store of this again, but would keep a local array in memory.
            old = build.read(at, width) if buffer.space == "local" else build.reread(at, width)
            lanes, mask = build.op("select", mask, lanes, old), TRUE
        if mask == TRUE or state.target.masks_memory(buffer.type.size):
            build.write(at, lanes, width, mask, code)
            return
        values = build.lane_reader(lanes)
        with build.each_lane(mask, width) as lane:
            build.write(self.beside(at, lane), values(lane))

    def scatter(self, buffer: Buffer, offset: Part, value: Part, mask: Value) -> None:
        state, build, width = self.state, self.build, self.state.width
        is_irregular = mask != TRUE or offset.test or not (offset.base or state.plan.by_lane)
        if state.target.mask_registers and buffer.type.size >= 4 and is_irregular:
            build.scatter(Place(buffer, state.vector(offset)), state.vector(value), width, mask)
            return
        is_unrolled = offset.test is None and width <= _MAX_UNROLLED_LANES
        if mask != TRUE and buffer.space == "shared" and is_unrolled:
            # The lanes that are off store to the spare element, which costs less than branching on them.
            spare = Const(offset.type, buffer.length)
            offset, mask = varying(build.op("select", mask, state.vector(offset), spare)), TRUE
        if mask == TRUE and is_unrolled:
            for at, own in zip(self.addresses(buffer, offset), build.scalars(state.vector(value), width), strict=True):
                build.write(at, own)
            return
        offsets, values = build.lane_reader(state.vector(offset)), build.lane_reader(state.vector(value))
        with build.each_lane(mask, width) as lane:
            build.write(Place(buffer, offsets(lane)), values(lane))

    def clear(self, op: Op) -> None:
        state, buffer = self.state, op.buffer
        zero = Part(buffer.type, Const(buffer.type, 0))

        def clear_element(element: Value) -> None:
            offset = self.interleave(Part(I64, element)) if state.plan.gang.width > 1 else Part(I64, element)
            for home, mask in zip(self.homes(buffer), state.masks, strict=True):
                self._store("write", home, offset, zero, mask)

        if buffer.length <= MAX_REGISTER_LENGTH:
            for element in range(buffer.length):
                clear_element(Const(I64, element))
        else:
            with self.build.loop({}, Const(I64, buffer.length)) as counter:
                clear_element(counter)
