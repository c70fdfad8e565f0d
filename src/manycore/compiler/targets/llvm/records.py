"""Accesses to an item's neighbouring elements, such as the channels of a pixel or the parts of a complex number.

Done one by one they would scatter or gather; together they are whole registers, or half as many wider elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.ir import U64, Const, Op, Value
from manycore.compiler.passes.folding import made_by
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.targets.llvm.memory import Memory
from manycore.compiler.targets.llvm.state import State
from manycore.compiler.targets.llvm.vectors import Part, scalar_type

_MAX_FIELDS = 4
_MAX_WIDTH = 16


def find_records(state: State, nodes: Sequence[ir.Node]) -> dict[Op, list[Op]]:
    """For each load or store that belongs to a record, all of the record's, in the order of their elements."""
    found: dict[Op, list[Op]] = {}
    if state.mask or state.gang.rows > 1 or not 1 < state.gang.width <= _MAX_WIDTH:
        return found
    effects = [node for node in nodes if not is_movable(node)]
    for place, first in enumerate(effects):
        if isinstance(first, Op) and first not in found and (count := _fields(state, first)):
            record = [op for op in effects[place : place + count] if isinstance(op, Op)]
            if len(record) == count and all(_is_field(op, first, number) for number, op in enumerate(record)):
                found.update(dict.fromkeys(record, record))
    return found


def _fields(state: State, op: Op) -> int:
    """How many elements a record that starts with `op` would have, or 0."""
    if op.code not in ("load", "store") or op.detail.space == "local" or op.detail.unit != op.detail.type.size:
        return 0
    pattern = state.lanes[op.operands[0]]
    if pattern.stride is None:
        return 2 if op.detail.type.size == 4 else 0
    return pattern.stride if op.code == "store" and not pattern.guess_age and 2 <= pattern.stride <= _MAX_FIELDS else 0


def _is_field(op: Op, first: Op, number: int) -> bool:
    if op.code != first.code or op.detail is not first.detail:
        return False
    root, distance = _split(first.operands[0])
    return _split(op.operands[0]) == (root, distance + number)


def _split(offset: Value) -> tuple[Value, int]:
    terms = made_by(offset, "add")
    return (terms[0], terms[1].number) if terms and isinstance(terms[1], Const) else (offset, 0)


def access_record(state: State, memory: Memory, op: Op, record: list[Op]) -> None:
    """The loads all happen at the first of them, and the stores at the last."""
    if op is not record[0 if op.result else -1]:
        return
    buffer, code, vectors, width = op.detail, state.code, state.vectors, state.gang.width
    type, start, offsets = buffer.type, memory.starts(buffer)[0], state[record[0].operands[0]]
    both, pairs = f"<{2 * width} x {scalar_type(type)}>", replace(buffer, type=U64)
    if op.result:
        loaded = [memory.gather(pairs, start, offset, None) for offset in offsets]
        loaded = [code.pure(f"bitcast {vectors.type(U64)} {lanes} to {both}") for lanes in loaded]
        for number, load in enumerate(record):
            assert load.result
            halves = (
                vectors.shuffle(type, lanes, "poison", range(number, 2 * width, 2), 2 * width) for lanes in loaded
            )
            state.values[load.result] = [Part(type, lanes=lanes) for lanes in halves]
        return
    count = len(record)
    picks = [field * width + lane for lane in range(width) for field in range(count)]
    for offset, *parts in zip(offsets, *(state[store.operands[1]] for store in record), strict=True):
        fields = [*map(vectors.vector, parts), "poison", "poison"]
        low, high = (vectors.shuffle(type, fields[n], fields[n + 1], range(2 * width)) for n in (0, 2))
        woven = vectors.shuffle(type, low, high, picks, 2 * width)
        if offset.base:
            address = memory.address(buffer, start, offset)
            code.do(f"store <{count * width} x {scalar_type(type)}> {woven}, ptr {address}, align 1")
        else:
            lanes = code.pure(f"bitcast {both} {woven} to {vectors.type(U64)}")
            memory.scatter(pairs, start, offset, Part(U64, lanes=lanes), None)
