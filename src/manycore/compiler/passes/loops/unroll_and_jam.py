"""Unroll and jam: gives each GPU thread several work-items of a light kernel, and interleaves their operations.

With one work-item to a thread, such a kernel is bound by the rate at which groups start, and has too few loads in
flight to fill the memory bus. Work-items are independent, so any interleaving of them is right.

The last axis is cut into tiles of `ITEMS * SPACING` work-items. Each tile takes `SPACING` threads, a warp, whose
accesses stay contiguous. The work-items after the last whole tile take a thread each.

Where each access of a tile is to an aligned run of elements, a thread takes neighbouring work-items instead, and so
loads and stores up to 128 bits at once. The tile itself tests that, since each row may start elsewhere.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.analysis.uses import backward_slice, is_movable, loops_in, outer_targets
from manycore.compiler.ir import I64, Block, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.signature import GRID_WORD

ITEMS = opcodes.RUN
SPACING = 32
_TILE_BITS = (ITEMS * SPACING).bit_length() - 1

# A heavier kernel gains little, and its copies would slow the compiler.
_MOST_WEIGHT = 200
_WEIGHTS = {"math": 16, "cast": 0} | dict.fromkeys(ir.opcodes.ARGUMENTS, 0)


def gains_from_jamming(program: ir.Program) -> bool:
    operations = list(ir.operations(program.body))
    if sum(_WEIGHTS.get(op.code, 1) for op in operations) > _MOST_WEIGHT or program.cooperative:
        return False
    # A report names its work-item by the thread's position.
    if any(op.code in opcodes.REPORTS or op.code in ("local_id", "group_id") for op in operations):
        return False
    if any(op.code in opcodes.MEMORY and op.buffer.space == "local" for op in operations):
        return False
    divergence = analyse_divergence(program.body)
    loops = loops_in(program.body)
    return program.body not in divergence.masked and all(_can_jam_loop(loop, divergence) for loop in loops)


def jam(program: ir.Program) -> ir.Program:
    """The same work for a fraction of the threads. Only for a program that `gains_from_jamming`."""
    return replace(program, body=_Jammer(analyse_divergence(program.body)).kernel(program.body))


def _can_jam_loop(loop: Loop, divergence: Divergence) -> bool:
    """Whether the items can share the loop. Those that each walk a row would crowd one another out of the cache."""
    accesses = (op for op in ir.operations(loop) if op.code in opcodes.MEMORY)
    is_plain = loop.count is not None and loop not in divergence.masked and not outer_targets(loop)
    return is_plain and all(divergence[op.operands[0]].stride in (0, 1) for op in accesses)


def _runs(body: Block, divergence: Divergence) -> list[Op]:
    """The accesses that differ between work-items, if they are runs that might all be aligned, and sure to be made."""
    accesses = [op for op in ir.operations(body) if op.code in opcodes.MEMORY]
    runs = [op for op in accesses if not divergence[op.operands[0]].is_uniform]
    opening = [node for node in body.body.nodes if isinstance(node, Op)]
    known = {op.result for op in opening if is_movable(op)}
    phases: dict[object, int] = {}
    for op in runs:
        offset = op.operands[0]
        is_run = divergence[offset].stride == 1 and not divergence[offset].guess_age
        if op.code in opcodes.ATOMICS or op not in opening or not is_run or op.buffer.unit != op.buffer.type.size:
            return []
        inputs = [offset, *(x for step in backward_slice(offset, opening) for x in step.operands)]
        form = affine_form(offset)
        is_in_phase = phases.setdefault((op.buffer, form.base), form.constant % ITEMS) == form.constant % ITEMS
        if not is_in_phase or not all(isinstance(x, Const) or x in known for x in inputs):
            return []
    return runs


def _loads(region: Region) -> int:
    return sum(op.code == "load" for node in region.nodes for op in ir.operations(node))


@dataclass
class _Item:
    """One copy of the program in the making."""

    position: Value
    values: dict[Value, Value] = field(default_factory=dict)
    targets: dict[ir.Construct, ir.Construct] = field(default_factory=dict)

    def __getitem__(self, old: Value) -> Value:
        return old if isinstance(old, Const) else self.values[old]


def _gather(items: Sequence[_Item], old: Sequence[Value]) -> tuple[Value, ...]:
    return tuple(item[value] for item in items for value in old)


def _fresh(items: Sequence[_Item], old: Sequence[Value]) -> tuple[Value, ...]:
    for item in items:
        item.values.update({value: Value(value.type) for value in old})
    return _gather(items, old)


class _Jammer:
    def __init__(self, divergence: Divergence) -> None:
        self.divergence = divergence
        self.build = ir.Builder(Region())
        self.runs: list[Op] = []  # the accesses that are known to be aligned runs, in what is being built

    def kernel(self, body: Block) -> Block:
        op = self.build.op
        root = Block(self.build.region)
        thread, extent = op("global_id", attribute=2), op("argument", type=I64, attribute=GRID_WORD + 2)

        def after_tiles(threads: Value) -> Value:
            return op("add", thread, op("mul", threads, Const(I64, ITEMS - 1)))

        tiled = op("mul", op("shr", extent, Const(I64, _TILE_BITS)), Const(I64, SPACING))
        in_tile = If(op("lt", thread, tiled))
        with self.build.inside(in_tile.then):
            self.tile(body, thread, after_tiles(op("and", thread, Const(I64, -SPACING))))
        with self.build.inside(in_tile.otherwise):
            position = after_tiles(tiled)
            in_grid = If(op("lt", position, extent))
            with self.build.inside(in_grid.then):
                self.together(body, [_Item(position)])
            self.build.append(in_grid)
        self.build.append(in_tile)
        for construct in (root, in_tile, in_grid):
            for region in construct.regions:
                region.exit = Exit(construct)
        return root

    def tile(self, body: Block, thread: Value, first: Value) -> None:
        """`first` is the thread's first work-item where they are spaced out."""
        op = self.build.op

        def run_items(start: Value, spacing: int) -> None:
            self.together(body, [_Item(op("add", start, Const(I64, n * spacing))) for n in range(ITEMS)])

        if not (runs := _runs(body, self.divergence)):
            run_items(first, SPACING)
            return
        probe, opening = _Item(op("mul", thread, Const(I64, ITEMS))), [n for n in body.body.nodes if isinstance(n, Op)]
        needed = {step for access in runs for step in backward_slice(access.operands[0], opening)}
        for step in (step for step in opening if step in needed):
            self.op(step, [probe])
        tests = [op("starts_run", probe[access.operands[0]], attribute=access.buffer) for access in runs]
        branch = If(functools.reduce(functools.partial(op, "and"), tests))
        with self.build.inside(branch.then):
            self.runs = runs
            run_items(probe.position, 1)
        with self.build.inside(branch.otherwise):
            self.runs = []
            run_items(first, SPACING)
        branch.then.exit, branch.otherwise.exit = Exit(branch), Exit(branch)
        self.build.append(branch)

    def region(self, old: Region, new: Region, items: Sequence[_Item]) -> None:
        with self.build.inside(new):
            for node in old.nodes:
                if isinstance(node, Op):
                    self.op(node, items)
                elif len(items) == 1 or node not in self.divergence.masked:
                    self.together(node, items)
                elif isinstance(node, If) and self.is_worth_guessing(node):
                    self.guess(node, items)
                else:
                    self.apart(node, items)
        if old.exit:
            new.exit = Exit(items[0].targets[old.exit.target], _gather(items, old.exit.values))

    def op(self, op: Op, items: Sequence[_Item]) -> None:
        if op.code == "global_id" and op.axis == 2 and op.result:
            for item in items:
                item.values[op.result] = item.position
            return
        is_shared = op.result is not None and self.divergence[op.result].is_uniform
        start = self.build.op("run_start", items[0][op.operands[0]], attribute=op.buffer) if op in self.runs else None
        for number, sharers in enumerate([items] if is_shared else [[item] for item in items]):
            result, operands = op.result and Value(op.result.type), _gather(sharers[:1], op.operands)
            if start:
                operands = (self.build.op("add", start, Const(start.type, number)), *operands[1:])
            self.build.append(replace(op, operands=operands, result=result))
            for item in sharers:
                if op.result and result:
                    item.values[op.result] = result

    def together(self, old: ir.Construct, items: Sequence[_Item]) -> None:
        """All the items take one path through `old`."""
        new: ir.Construct
        if isinstance(old, Loop):
            assert old.count and old.counter
            initial, count = _gather(items, old.initial), items[0][old.count]
            counter = Value(old.counter.type)
            new = Loop(initial, _fresh(items, old.parameters), count, counter, position=old.position)
            for item in items:
                item.values[old.counter] = counter
        else:
            new = If(items[0][old.condition], position=old.position) if isinstance(old, If) else Block()
        for item in items:
            item.targets[old] = new
        for old_region, new_region in zip(old.regions, new.regions, strict=True):
            self.region(old_region, new_region, items)
        new.results = _fresh(items, old.results)
        self.build.append(new)

    def apart(self, old: ir.Construct, items: Sequence[_Item]) -> None:
        for item in items:
            self.together(old, [item])

    def is_worth_guessing(self, branch: If) -> bool:
        splits = (node for node in ir.walk(branch) if node is not branch and node in self.divergence.masked)
        return any(map(_loads, branch.regions)) and not any(map(outer_targets, splits))

    def guess(self, old: If, items: Sequence[_Item]) -> None:
        """Keeps the items together if all take the arm with the most loads, as they do away from a border."""
        arm = max(old.regions, key=_loads)
        takes = [
            item[old.condition] if arm is old.then else self.build.op("not", item[old.condition]) for item in items
        ]
        new = If(functools.reduce(functools.partial(self.build.op, "and"), takes), position=old.position)
        for item in items:
            item.targets[old] = new
        self.region(arm, new.then, items)
        with self.build.inside(new.otherwise):
            self.apart(old, items)
        new.otherwise.exit = Exit(new, _gather(items, old.results))
        new.results = _fresh(items, old.results)
        self.build.append(new)
