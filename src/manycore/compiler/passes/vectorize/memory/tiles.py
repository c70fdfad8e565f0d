"""Runs the loops that `row_walks` finds, a stretch of iterations at a time, on transposed copies of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from manycore.compiler import ir
from manycore.compiler.analysis.row_walks import TILE_ITERATIONS, Walk, is_transposed
from manycore.compiler.ir import I64, Buffer, Const, Loop, Op, Type, Value
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.vectorize.builder import ZERO, Place, VectorBuilder
from manycore.compiler.passes.vectorize.memory.accesses import GangMemory
from manycore.compiler.passes.vectorize.memory.shuffles import SEGMENT_BYTES, by_lane, load_segments, transpose_square
from manycore.compiler.passes.vectorize.state import GangState, Part, varying
from manycore.compiler.passes.vectorize.values import compute


class Tiles:
    """Builds the accesses that go through tiles. A tile holds a vector for each iteration."""

    def __init__(self, state: GangState, memory: GangMemory) -> None:
        self.state, self.build, self.memory, build = state, state.build, memory, state.build
        everything = [(loop, walk) for loop, walks in state.plan.walks.items() for walk in walks]
        self.walk_of = {op: (loop, walk) for loop, walk in everything for op in walk.accesses}
        self.tiles: dict[Walk, list[Buffer]] = {}
        for _, walk in everything:
            is_shared = not walk.is_written and not state.divergence[walk.offset].by_row
            owners = [part % state.gang.columns if is_shared else part for part in range(state.gang.parts)]
            self.tiles[walk] = state.per_part(lambda _, walk=walk: self._tile(walk.buffer, TILE_ITERATIONS), owners)
        # For the tiles that may serve again, the first iteration that they hold.
        self.held = {walk: Place(build.temporary(I64, 1)) for _, walk in everything if walk.repeated_in}
        self.spare_row = build.temporary(I64, TILE_ITERATIONS, on_stack=False) if everything else None
        self.iterations: dict[Loop, Value] = {}  # each loop's current one, counted from the start of the stretch

    def _tile(self, buffer: Buffer, iterations: int) -> Buffer:
        return self.build.temporary(buffer.type, iterations * self.state.width, on_stack=False)

    def enter(self, loop: Loop) -> None:
        for walk, held in self.held.items():
            if walk.repeated_in is loop:
                self.build.write(held, Const(I64, -1))

    @contextmanager
    def filled(self, loop: Loop, first: Value, length: Value) -> Iterator[None]:
        """Has the loop's tiles, if it has any, serve `length` iterations from `first` on."""
        state, build, walks, masks = self.state, self.build, self.state.plan.walks.get(loop, ()), self.state.masks
        for walk in walks:
            if walk in self.held and not state.is_masked:
                with build.when(build.op("ne", build.read(self.held[walk]), first)):
                    self._move("read_rows", loop, walk, first, length)
                    build.write(self.held[walk], first)
            elif walk.is_read:
                self._move("read_rows", loop, walk, first, length)
        yield
        state.masks = masks
        for walk in walks:
            if walk.is_written:
                self._move("write_rows", loop, walk, first, length)

    def serves(self, op: Op) -> bool:
        return op in self.walk_of or (self.state.gang.rows >= 4 and is_transposed(op, self.state.divergence))

    def access(self, op: Op) -> None:
        state, build, gang = self.state, self.build, self.state.gang
        if op in self.walk_of:
            loop, walk = self.walk_of[op]
            first = build.by("mul", build.cast(self.iterations[loop], I64), gang.width)
            self._use(op, [Place(tile, first) for tile in self.tiles[walk]])
            return
        size, tiles = gang.width * op.buffer.type.size, [self._tile(op.buffer, gang.rows) for _ in range(gang.columns)]
        places = [Place(tile, ZERO, row * size) for row in range(gang.rows) for tile in tiles]
        if not op.result:
            self._use(op, places)
        for tile, offset in zip(tiles, state[op.operands[0]], strict=False):
            self._copy("read_rows" if op.result else "write_rows", op.buffer, tile, offset, TRUE, Const(I64, gang.rows))
        if op.result:
            self._use(op, places)

    def _use(self, op: Op, places: list[Place]) -> None:
        state, build = self.state, self.build
        if op.result:
            state.values[op.result] = state.per_part(lambda at: varying(build.read(at, state.width)), places)
        else:
            for at, lanes in zip(places, state.vectors(state[op.operands[1]]), strict=True):
                build.write(at, lanes, state.width)

    def _move(self, code: str, loop: Loop, walk: Walk, first: Value, length: Value) -> None:
        assert loop.counter
        state = self.state
        state.values[loop.counter] = state.uniform(self.build.cast(first, loop.counter.type))
        for op in walk.steps:
            assert op.result
            state.values[op.result] = compute(state, op)
        rows = dict(zip(self.tiles[walk], zip(state[walk.offset], state.masks, strict=True), strict=True))
        for tile, (offset, mask) in rows.items():
            self._copy(code, walk.buffer, tile, offset, mask, length)

    def _copy(self, code: str, buffer: Buffer, tile: Buffer, offset: Part, mask: Value, length: Value) -> None:
        build, rows = self.build, self.memory.address(buffer, self.state.vector(offset))
        if mask != TRUE:
            assert self.spare_row
            rows = build.op("select", mask, rows, self.memory.address(self.spare_row, ZERO))
        build.do(code, build.vector(rows, self.state.width), length, attribute=tile)
        build.changed(tile)
        build.changed(buffer)


def transposing_copy(reads: bool, type: Type, width: int) -> ir.Program:
    """What `read_rows` or `write_rows` does. Its arguments are the rows' addresses, the tile's, and the length."""
    *rows, tile = buffers = tuple(Buffer("", type, "global", type.size, word) for word in range(width + 1))
    build, side = VectorBuilder(ir.Region()), min(width, SEGMENT_BYTES // type.size)
    body, length = ir.Block(build.region), build.make("argument", (), I64, 0, width + 1)

    def in_tile(column: Value, number: int) -> Place:
        return Place(tile, build.by("mul", column, width), number * type.size)

    def move(first: Value, step: int) -> Value:
        """Takes `step` elements of each row at a time, and gives the column at which it stops."""
        last = build.by("and", length, -step)
        with build.when(build.op("ne", last, first)), build.count(first, last, step) as column:
            in_rows, vectors = [Place(row, column) for row in rows], [in_tile(column, n * width) for n in range(step)]
            if not reads:
                turned = (by_lane if step == side else transpose_square)(build, [build.read(x, width) for x in vectors])
            elif step == side:
                turned = load_segments(build, in_rows, type, side)
            else:
                turned = transpose_square(build, [build.read(at, width) for at in in_rows])
            for at, lanes in zip(vectors if reads else in_rows, turned, strict=True):
                build.write(at, lanes, lanes.lanes)
        return last

    # Rows a power of two apart push each other out of the cache, so a whole line of each is best taken at once.
    # Reading sixteen lines into registers costs more than it saves, though.
    whole = move(move(ZERO, width) if side < width <= (8 if reads else 16) else ZERO, side)
    with build.when(build.op("ne", whole, length)), build.count(whole, length) as column:
        for lane, row in enumerate(rows):
            ends = Place(row, column), in_tile(column, lane)
            source, target = ends if reads else ends[::-1]
            build.write(target, build.read(source))
    build.region.exit = ir.Exit(body)
    return ir.Program("", body, buffers, (), width + 2, 1, (1, 1, 1), is_vectorised=True)
