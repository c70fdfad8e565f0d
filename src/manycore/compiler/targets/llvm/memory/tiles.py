"""Runs the loops that `row_walks` finds, a stretch of iterations at a time, on transposed copies of the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from manycore.compiler.ir import I64, Buffer, Loop, Op, Type
from manycore.compiler.targets.llvm.code import LlvmFunction
from manycore.compiler.targets.llvm.memory.accesses import GangMemory
from manycore.compiler.targets.llvm.memory.row_walks import Walk, is_transposed
from manycore.compiler.targets.llvm.memory.shuffles import SEGMENT_BYTES, by_element, by_lane, transpose_square
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.values import compute
from manycore.compiler.targets.llvm.vectors import Part, Vectors

TILE_ITERATIONS = 64


class Tiles:
    """Emits the accesses that go through tiles. A tile holds a vector for each iteration."""

    def __init__(self, state: GangState, memory: GangMemory, walks: dict[Loop, list[Walk]]) -> None:
        self.state, self.code, self.memory, self.walks = state, state.code, memory, walks
        everything = [walk for of_loop in walks.values() for walk in of_loop]
        self.walk_of = {op: walk for walk in everything for op in walk.accesses}
        size, parts = TILE_ITERATIONS * state.gang.width, range(state.gang.parts)
        self.tiles: dict[Walk, list[str]] = {}
        for walk in everything:
            is_shared = not walk.is_written and not state.divergence[walk.offset].by_row
            owners = [part % state.gang.columns if is_shared else part for part in parts]
            self.tiles[walk] = state.per_part(lambda _, walk=walk: state.reserve(size * walk.buffer.type.size), owners)
        self.held = {
            walk: self.code.slot("i64") for walk in everything if walk.repeated_in
        }  # the first iteration in it
        self.spare_row = state.reserve(TILE_ITERATIONS * 8) if walks else ""  # for the lanes that are off
        self.iteration: dict[Walk, Callable[[], str]] = {}

    def enter(self, loop: Loop) -> None:
        for walk, held in self.held.items():
            if walk.repeated_in is loop:
                self.code.set(held, "i64", "-1")

    @contextmanager
    def stretches(self, loop: Loop) -> Iterator[tuple[str, str]]:
        """Gives the iterations from which, and up to which, the tiles serve. They are of the counter's type."""
        assert loop.count and loop.counter
        state, scalar, type = self.state, self.state.scalar, loop.count.type
        count = scalar("cast", type, state.vectors.scalar(state[loop.count][0]), to=I64)
        with self.code.when(scalar("lt", I64, "0", count)), self.code.count("0", count, TILE_ITERATIONS) as first:
            iterations = scalar("min", I64, scalar("sub", I64, count, first), str(TILE_ITERATIONS))
            start = scalar("cast", I64, first, to=type)
            for walk in self.walks[loop]:
                self.iteration[walk] = lambda: scalar("sub", I64, self._counter(loop), first)
                if walk in self.held and not state.mask:
                    with self.code.when(scalar("ne", I64, self.code.get(self.held[walk], "i64"), first)):
                        self._move("read", loop, walk, start, iterations)
                        self.code.set(self.held[walk], "i64", first)
                elif walk.is_read:
                    self._move("read", loop, walk, start, iterations)
            yield start, scalar("cast", I64, scalar("add", I64, first, iterations), to=type)
            for walk in self.walks[loop]:
                if walk.is_written:
                    self._move("write", loop, walk, start, iterations)

    def _counter(self, loop: Loop) -> str:
        assert loop.counter
        return self.state.scalar(
            "cast", loop.counter.type, self.state.vectors.scalar(self.state[loop.counter][0]), to=I64
        )

    def serves(self, op: Op) -> bool:
        return op in self.walk_of or (self.state.gang.rows >= 4 and is_transposed(op, self.state.divergence))

    def access(self, op: Op) -> None:
        state, code, gang = self.state, self.code, self.state.gang
        vector = state.vectors.type(op.buffer.type)
        if walk := self.walk_of.get(op):
            iteration = self.iteration[walk]()
            self._use(
                op, [code.pure(f"getelementptr {vector}, ptr {tile}, i64 {iteration}") for tile in self.tiles[walk]]
            )
            return
        size = gang.width * op.buffer.type.size
        tiles = [state.reserve(size * gang.rows) for _ in range(gang.columns)]
        places = [state.offset(tile, row * size) for row in range(gang.rows) for tile in tiles]
        if not op.result:
            self._use(op, places)
        for tile, offset in zip(tiles, state[op.operands[0]], strict=False):
            self._call("read" if op.result else "write", op.buffer, tile, offset, None, str(gang.rows))
        if op.result:
            self._use(op, places)

    def _use(self, op: Op, places: list[str]) -> None:
        state, type = self.state, op.buffer.type
        vector = state.vectors.type(type)
        if op.result:
            state.values[op.result] = state.per_part(lambda at: Part(type, lanes=self.code.get(at, vector)), places)
        else:
            for place, part in zip(places, state[op.operands[1]], strict=True):
                self.code.set(place, vector, state.vectors.vector(part))

    def _move(self, direction: str, loop: Loop, walk: Walk, start: str, iterations: str) -> None:
        assert loop.counter
        state = self.state
        state.values[loop.counter] = state.uniform(loop.counter.type, start)
        for op in walk.steps:
            assert op.result
            state.values[op.result] = compute(state, op)
        rows = dict(zip(self.tiles[walk], zip(state[walk.offset], state.masks, strict=True), strict=True))
        for tile, (offset, mask) in rows.items():
            self._call(direction, walk.buffer, tile, offset, mask, iterations)

    def _call(self, direction: str, buffer: Buffer, tile: str, offset: Part, mask: str | None, count: str) -> None:
        state, code, vectors = self.state, self.code, self.state.vectors
        name = f"@{direction}_{state.gang.width}_rows_of_{buffer.type.bits}"
        if not any(name + "(" in text for text in code.declarations):
            code.declarations[
                _transposing_copy(name, direction == "read", Type.integer(buffer.type.bits, True), state)
            ] = None
        type, rows = self.memory.pointers(buffer, self.memory.starts(buffer)[0], offset.type, vectors.vector(offset))
        if mask:
            spare = self.memory.pointers(buffer, self.spare_row, I64, "zeroinitializer")[1]
            rows = code.pure(f"select {vectors.bits_type} {vectors.bits(mask)}, {type} {rows}, {type} {spare}")
        slot = code.slot(type)
        code.set(slot, type, rows)
        code.do(f"call void {name}(ptr {tile}, ptr {slot}, i64 {count})")


def _transposing_copy(name: str, reads: bool, type: Type, state: GangState) -> str:
    """Defines a function that copies the first `count` elements of each row to a tile, or back."""
    code, width = LlvmFunction(), state.gang.width
    vectors, side, element = (
        Vectors(code, state.machine, width),
        min(width, SEGMENT_BYTES // type.size),
        f"i{type.bits}",
    )
    rows = [code.get(code.pure(f"getelementptr ptr, ptr %rows, i64 {lane}"), "ptr") for lane in range(width)]
    vector = vectors.type(type)

    def at(pointer: str, step: str, position: str) -> str:
        return code.pure(f"getelementptr {step}, ptr {pointer}, i64 {position}")

    def move(first: str, step: int) -> str:
        """Takes `step` elements of each row at a time, and gives the column at which it stops."""
        last, piece = code.pure(f"and i64 %count, {-step}"), f"<{step} x {element}>"
        with code.when(code.pure(f"icmp ne i64 {last}, {first}")), code.count(first, last, step) as column:
            in_tile = [at(at("%tile", vector, column), vector, str(number)) for number in range(step)]
            in_rows = [at(row, element, column) for row in rows]
            if reads:
                loaded = [code.value(f"load {piece}, ptr {place}, align 1") for place in in_rows]
                turned = (
                    by_element(vectors, type, loaded, side) if step == side else transpose_square(vectors, type, loaded)
                )
                for place, lanes in zip(in_tile, turned, strict=True):
                    code.set(place, vector, lanes)
            else:
                loaded = [code.get(place, vector) for place in in_tile]
                turned = (by_lane if step == side else transpose_square)(vectors, type, loaded)
                for place, own in zip(in_rows, turned, strict=True):
                    code.do(f"store {piece} {own}, ptr {place}, align 1")
        return last

    # Rows a power of two apart push each other out of the cache, so a whole line of each is best taken at once.
    # Reading sixteen lines into registers costs more than it saves, though.
    whole = move(move("0", width) if side < width <= (8 if reads else 16) else "0", side)
    with code.when(code.pure(f"icmp ne i64 {whole}, %count")), code.count(whole, "%count") as column:
        for lane, row in enumerate(rows):
            ends = at(row, element, column), at(at("%tile", vector, column), element, str(lane))
            source, target = ends if reads else ends[::-1]
            code.do(f"store {element} {code.value(f'load {element}, ptr {source}, align 1')}, ptr {target}, align 1")
    return code.function(
        f"internal void {name}(ptr noalias %tile, ptr noalias %rows, i64 %count)", state.machine.vector_bits
    )
