"""Loads and stores: whole registers where lanes are neighbours, else gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.affine import is_column
from manycore.compiler.ir import BOOL, I32, I64, Buffer, Op
from manycore.compiler.ir.constants import made_by
from manycore.compiler.targets.llvm import abi
from manycore.compiler.targets.llvm.code import NONTEMPORAL
from manycore.compiler.targets.llvm.memory.addresses import MAX_REGISTER_LENGTH, Addresses
from manycore.compiler.targets.llvm.memory.gather_to_permute import load_by_permute, registers_to_try
from manycore.compiler.targets.llvm.memory.shuffles import permute
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.values import all_hold
from manycore.compiler.targets.llvm.vectors import Part, Parts, scalar_type, suffix

MAX_SHUFFLED_STRIDE = 4


def _is_private(buffer: Buffer, offset: Part) -> bool:
    """Whether all lanes of a run, those that are off too, lie in memory that only this thread uses."""
    return buffer.space != "global" and offset.test is None


class GangMemory(Addresses):
    def __init__(self, state: GangState, streamed: Sequence[Buffer]) -> None:
        super().__init__(state)
        self.streamed = streamed  # the buffers that may be written past the cache

    def offsets(self, op: Op) -> Parts:
        offsets = self.state[op.operands[0]]
        return self.state.per_part(self._interleave, offsets) if op.buffer.space == "local" else offsets

    def _interleave(self, offset: Part) -> Part:
        state = self.state
        if offset.is_uniform:
            return Part(offset.type, state.scalar("mul", offset.type, self.vectors.scalar(offset), str(self.width)), 1)
        element = state.wide("cast", offset.type, self.vectors.vector(offset), to=I32)
        first = state.wide("mul", I32, element, state.wide.number(I32, self.width))
        return Part(I32, lanes=state.wide("add", I32, first, self.vectors.constant(I32, range(self.width))))

    def load(self, op: Op) -> Parts:
        assert op.result
        state, buffer, offsets = self.state, op.buffer, self.offsets(op)
        if state.divergence[op.result].is_uniform:
            return state.per_part(
                lambda *where: Part(buffer.type, self._element(buffer, *where)), self.starts(buffer), offsets
            )
        if buffer.space == "shared" and (exchange := self._butterfly(op.operands[0])):
            loaded = state.per_part(partial(self._load_partners, buffer), self.starts(buffer), *exchange)
        elif registers := registers_to_try(self, op):
            loaded = state.per_part(partial(self._load_near, buffer, registers), offsets, state.masks)
        else:
            loaded = state.per_part(partial(self._load, buffer), self.starts(buffer), offsets, state.masks)
        return state.per_part(lambda lanes: Part(buffer.type, lanes=lanes), loaded)

    def _load_near(self, buffer: Buffer, registers: int, offset: Part, mask: str | None) -> str:
        def gather() -> list[str]:
            return [self.gather(buffer, self.starts(buffer)[0], offset, mask)]

        return load_by_permute(self, buffer, offset, mask, registers, [0], gather)[0]

    def _butterfly(self, offset: ir.Value) -> tuple[Parts, Parts] | None:
        """The two sides of `local_id ^ distance`, as in sorting networks and FFTs."""
        if self.state.mask and self.state.gang.columns == 3:
            return None  # a part with no lane on could then read far from the array
        sides = made_by(next(iter(made_by(offset, "cast")), offset), "xor")
        for column, distance in (sides, sides[::-1]) if sides else ():
            if is_column(column) and self.state.divergence[distance].is_uniform:
                return self.state[column], self.state[distance]
        return None

    def _load_partners(self, buffer: Buffer, start: str, column: Part, distance: Part) -> str:
        """Loads at `column ^ distance`. The columns are an aligned run, so these are one too, in another order."""
        scalar, vectors, type = self.state.scalar, self.vectors, column.type
        first = scalar("xor", type, vectors.scalar(column), vectors.scalar(distance))
        run = self._load_run(buffer, start, Part(type, scalar("and", type, first, str(-self.width)), 1), None)
        twist = vectors.splat(
            I32, scalar("and", I32, scalar("cast", type, vectors.scalar(distance), to=I32), str(self.width - 1))
        )
        picks = self.state.wide("xor", I32, twist, vectors.constant(I32, range(self.width)))
        return permute(vectors, buffer.type, run, picks)

    def _element(self, buffer: Buffer, start: str, offset: Part, lane: str | None = None) -> str:
        return self.code.value(
            f"load {scalar_type(buffer.type)}, ptr {self.address(buffer, start, offset, lane)}, align 1"
        )

    def _is_run(self, buffer: Buffer, offset: Part) -> bool:
        return offset.base is not None and offset.stride * buffer.unit == buffer.type.size

    def _load(self, buffer: Buffer, start: str, offset: Part, mask: str | None) -> str:
        state, test = self.state, offset.test
        if self._is_run(buffer, offset):
            quick = partial(self._load_run, buffer, start, offset, None if _is_private(buffer, offset) else mask)
        elif offset.base and not offset.stride and test:
            test = state.scalar("and", BOOL, test, self.vectors.any([mask])) if mask else test
            quick = partial(self._load_one, buffer, start, offset)
        elif offset.base and buffer.unit == buffer.type.size and abs(offset.stride) <= MAX_SHUFFLED_STRIDE:
            test = all_hold(state, [test, self.vectors.all([mask])]) if mask else test
            quick = partial(self._load_strided, buffer, start, offset)
        else:
            return self.gather(buffer, start, offset, mask)
        if test is None:
            return quick()
        return self.code.choose(
            test, self.vectors.type(buffer.type), quick, partial(self.gather, buffer, start, offset, mask)
        )

    def _load_one(self, buffer: Buffer, start: str, offset: Part) -> str:
        return self.vectors.splat(buffer.type, self._element(buffer, start, offset))

    def _load_run(self, buffer: Buffer, start: str, offset: Part, mask: str | None) -> str:
        code, vector, address = self.code, self.vectors.type(buffer.type), self.address(buffer, start, offset)
        if mask is None:
            return code.value(f"load {vector}, ptr {address}, align 1")
        if not self.state.machine.masks_memory(buffer.type.size):
            whole = partial(self._load_run, buffer, start, offset, None)
            some = partial(self._load_some, buffer, address, mask)
            return code.choose(self._lies_in_array(buffer, offset), vector, whole, some)
        arguments = [
            ("ptr", address),
            ("i32", "1"),
            (self.vectors.bits_type, self.vectors.bits(mask)),
            (vector, "zeroinitializer"),
        ]
        return code.value(code.intrinsic(f"masked.load.{suffix(buffer.type, self.width)}.p0", vector, *arguments))

    def _lies_in_array(self, buffer: Buffer, offset: Part) -> str:
        first = self.state.scalar("cast", offset.type, self.vectors.scalar(offset), to=I64)
        return self.is_readable(buffer, first, 0, (self.width - 1) * offset.stride)

    def _load_some(self, buffer: Buffer, address: str, mask: str) -> str:
        vector = self.vectors.type(buffer.type)
        slot = self.code.slot(vector)
        self.code.set(slot, vector, "zeroinitializer")
        self._copy_lanes(buffer, slot, address, mask)
        return self.code.get(slot, vector)

    def _copy_lanes(self, buffer: Buffer, target: str, source: str, mask: str) -> None:
        code, element = self.code, scalar_type(buffer.type)
        with self.vectors.each_lane(mask) as lane:
            to, at = (code.pure(f"getelementptr {element}, ptr {start}, i64 {lane}") for start in (target, source))
            code.do(f"store {element} {code.value(f'load {element}, ptr {at}, align 1')}, ptr {to}, align 1")

    def _load_strided(self, buffer: Buffer, start: str, offset: Part) -> str:
        """Loads all that lies between the first and last lanes, and picks from it."""
        width, type, first = self.width, buffer.type, self.address(buffer, start, offset)
        places = [lane * offset.stride for lane in range(width)]
        result = "poison"
        for block in range(min(places), max(places) + 1, width):
            block = min(block, max(places) + 1 - width)
            address = self.state.offset(first, block * type.size)
            loaded = self.code.value(f"load {self.vectors.type(type)}, ptr {address}, align 1")
            picks = [width + place - block if 0 <= place - block < width else lane for lane, place in enumerate(places)]
            result = self.vectors.shuffle(type, result, loaded, picks)
        return result

    def gather(self, buffer: Buffer, start: str, offset: Part, mask: str | None, is_rare: bool = False) -> str:
        vectors, code, vector = self.vectors, self.code, self.vectors.type(buffer.type)
        lanes, is_rare = vectors.vector(offset), is_rare or offset.test is not None
        if self.state.machine.gathers(buffer.type.size):
            bits = (vectors.bits_type, vectors.bits(mask) if mask else "splat (i1 true)")
            arguments = [
                self.pointers(buffer, start, offset.type, lanes),
                ("i32", "1"),
                bits,
                (vector, "zeroinitializer"),
            ]
            return code.value(
                code.intrinsic(f"masked.gather.{suffix(buffer.type, self.width)}.v{self.width}p0", vector, *arguments)
            )
        # Some lane is on, so the array has a first element, which the others can read.
        offset = Part(offset.type, lanes=vectors.blend(offset.type, mask, lanes, "zeroinitializer") if mask else lanes)
        element = scalar_type(buffer.type)
        if self.width > 16 or is_rare:
            slot, offsets = code.slot(vector), vectors.spilled(offset)
            with vectors.each_lane(None) as lane:
                target = code.pure(f"getelementptr {element}, ptr {slot}, i64 {lane}")
                code.set(target, element, self._element(buffer, start, offsets(lane)))
            return code.get(slot, vector)
        result = "poison"
        for number in range(self.width):
            loaded = self._element(buffer, start, offset, str(number))
            result = code.value(f"insertelement {vector} {result}, {element} {loaded}, i32 {number}")
        return result

    def store(self, op: Op) -> None:
        state, buffer, offsets = self.state, op.buffer, self.offsets(op)
        everything = (self.starts(buffer), offsets, state[op.operands[1]])

        def store_all(masks: list[str | None], hint: str = "") -> None:
            state.per_part(partial(self._store, buffer, hint), *everything, masks)

        whole = partial(store_all, [None] * state.gang.parts)
        runs = all(self._is_run(buffer, offset) and not offset.test for offset in offsets)
        if not state.mask and runs and buffer in self.streamed:
            self.code.either(self._may_stream(buffer, offsets), lambda: whole(NONTEMPORAL), whole, None)
        elif (
            state.mask
            and self._is_run(buffer, offsets[0])
            and buffer.space == "global"
            and not state.machine.has_mask_registers
        ):
            # Masked stores are slow on some processors, and most masks are full.
            self.code.either(self.vectors.all(state.mask), whole, partial(store_all, list(state.mask)), None)
        else:
            store_all(list(state.masks))

    def _may_stream(self, buffer: Buffer, offsets: Parts) -> str:
        scalar = self.state.scalar
        streams = self.code.pure(f"load i32, ptr {self.state.offset('%context', abi.STREAMS_FIELD)}")
        spoilers = scalar("cast", BOOL, scalar("eq", I32, streams, "0"), to=I64)
        for offset in offsets[:: self.state.gang.columns]:
            address = self.code.pure(f"ptrtoint ptr {self.address(buffer, self.starts(buffer)[0], offset)} to i64")
            spoilers = scalar("or", I64, spoilers, address)
        return scalar("eq", I64, scalar("and", I64, spoilers, str(self._run_size(buffer) - 1)), "0")

    def _run_size(self, buffer: Buffer) -> int:
        return min(64, self.width * buffer.type.size)

    def _store(self, buffer: Buffer, hint: str, start: str, offset: Part, value: Part, mask: str | None) -> None:
        scatter = partial(self.scatter, buffer, start, offset, value, mask)
        if offset.is_uniform and value.is_uniform:
            self._put(buffer, self.address(buffer, start, offset), self.vectors.scalar(value))
        elif not self._is_run(buffer, offset):
            scatter()
        elif offset.test:
            self.code.either(
                offset.test, lambda: self._store_run(buffer, hint, start, offset, value, mask), scatter, True
            )
        else:
            self._store_run(buffer, hint, start, offset, value, mask)

    def _put(self, buffer: Buffer, address: str, scalar: str) -> None:
        self.code.do(f"store {scalar_type(buffer.type)} {scalar}, ptr {address}, align 1")

    def _store_run(self, buffer: Buffer, hint: str, start: str, offset: Part, value: Part, mask: str | None) -> None:
        vectors, code, vector = self.vectors, self.code, self.vectors.type(buffer.type)
        address, lanes = self.address(buffer, start, offset), vectors.vector(value)
        if mask and _is_private(buffer, offset):
            # Volatile keeps LLVM from making a masked store of this again, but would keep a local array in memory.
            volatile = "" if start.startswith("%slot") else "volatile "
            old = code.value(f"load {volatile}{vector}, ptr {address}, align 1")
            lanes, mask = (
                vectors.blend(buffer.type, mask, lanes, old),
                None,
            )
        if mask is None:
            code.do(f"store {vector} {lanes}, ptr {address}, align {self._run_size(buffer) if hint else 1}{hint}")
        elif self.state.machine.masks_memory(buffer.type.size):
            arguments = [(vector, lanes), ("ptr", address), ("i32", "1"), (vectors.bits_type, vectors.bits(mask))]
            code.do(code.intrinsic(f"masked.store.{suffix(buffer.type, self.width)}.p0", "void", *arguments))
        else:
            slot = code.slot(vector)
            code.set(slot, vector, lanes)
            self._copy_lanes(buffer, address, slot, mask)

    def scatter(self, buffer: Buffer, start: str, offset: Part, value: Part, mask: str | None) -> None:
        vectors = self.vectors
        if (
            self.state.machine.scatters(buffer.type.size)
            and self.width > 1
            and (mask or offset.test or not offset.base)
        ):
            arguments = [
                (vectors.type(buffer.type), vectors.vector(value)),
                self.pointers(buffer, start, offset.type, vectors.vector(offset)),
                ("i32", "1"),
                (vectors.bits_type, mask or vectors.all_on),
            ]
            name = f"masked.scatter.{suffix(buffer.type, self.width)}.v{self.width}p0"
            self.code.do(self.code.intrinsic(name, "void", *arguments))
            return
        if mask and buffer.space == "shared" and offset.test is None and self.width <= 16:
            # The lanes that are off store to the spare element, which costs less than branching on them.
            spare = self.state.wide.number(offset.type, buffer.length)
            offset, mask = (
                Part(offset.type, lanes=vectors.blend(offset.type, mask, vectors.vector(offset), spare)),
                None,
            )
        if mask is None and offset.test is None and self.width <= 16:
            for address, own in zip(self.addresses(buffer, start, offset), vectors.scalars(value), strict=True):
                self._put(buffer, address, vectors.scalar(own))
            return
        offsets, values = vectors.spilled(offset), vectors.spilled(value)
        with vectors.each_lane(mask) as lane:
            self._put(buffer, self.address(buffer, start, offsets(lane)), vectors.scalar(values(lane)))

    def clear(self, op: Op) -> None:
        state, buffer = self.state, op.buffer
        zero = state[ir.Const(buffer.type, 0)][0]

        def clear_element(first_lane: str) -> None:
            for start, mask in zip(self.starts(buffer), state.masks, strict=True):
                self._store_run(buffer, "", start, Part(I64, first_lane, 1), zero, mask)

        if buffer.length <= MAX_REGISTER_LENGTH:
            for element in range(buffer.length):
                clear_element(str(element * self.width))
        else:
            with self.code.count("0", str(buffer.length * self.width), self.width) as first_lane:
                clear_element(first_lane)
