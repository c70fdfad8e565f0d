"""Counts a kernel's work by its kind, once, so that each schedule's price is a short sum."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.affine import SYMBOLIC, UNIFORM, affine_form, along_axis, along_loop
from manycore.compiler.analysis.cost import lane_bits
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence, deciding_value, iteration_scope
from manycore.compiler.analysis.reductions import turns_of
from manycore.compiler.analysis.uses import defined_in
from manycore.compiler.ir import BOOL, Const, If, Loop, Op, Value, opcodes
from manycore.compiler.schedules.chains import Step, held_bits, longest_path, recurrence
from manycore.compiler.schedules.reuse import ShiftedRows
from manycore.compiler.schedules.trips import Trips

_MAX_SHUFFLED_STRIDE = 9
_GANG_TAKES_ARM = 0.85  # the chance, where its lanes may disagree
_FREE = frozenset({"bitcast", "global_id", "local_id", "group_id", *opcodes.ARGUMENTS})
_LATENCIES = {"div": 11, "sqrt": 15, "quot": 14, "rem": 16, "mul": 3, "math": 60, "load": 5}
_FLOAT_LATENCY, _GATHER_LATENCY = 3, 30


class Work(NamedTuple):
    """A kind of operation. A gang does one that varies by column for each column of its parts, and likewise by row."""

    kind: str  # a field of `Costs`
    bits: int = 0  # of an element, if it is done for each lane
    by_row: bool = False


@dataclass
class Section:
    """The body of a loop, or what lies outside all loops, less the loops inside it."""

    chance: float = 1  # that it is reached
    trips: float = 1
    unevenness: str = ""  # a field of `Costs`, if the lanes' trips differ
    team_bits: int = 0  # of a lane, if the lanes share out its iterations
    turns: int = 0  # the most lanes of that team, if there is a limit
    work: dict[Work, float] = field(default_factory=lambda: defaultdict(float))
    path: int = 0  # the cycles of the longest chain through it
    recurrence: int = 0
    held: tuple[int, int] = (0, 0)
    inner: list[Section] = field(default_factory=list)


def measure_workload(
    root: ir.Block,
    divergence: Divergence,
    words: Mapping[int, int],
    tiled: Container[Op] = (),
    teams: Collection[Loop] = (),
) -> Section:
    """`words` are what is known of the arguments. `tiled` are the accesses that go through transposed tiles."""
    in_teams = analyse_divergence(root, iteration_scope(teams)) if teams else divergence
    return _Counter(root, divergence, Trips(words), tiled, dict.fromkeys(teams, in_teams)).section(root, 1)


class _Counter:
    def __init__(
        self, root: ir.Block, divergence: Divergence, trips: Trips, tiled: Container[Op], teams: dict[Loop, Divergence]
    ) -> None:
        self.divergence, self.trips, self.tiled, self.teams = divergence, trips, tiled, teams
        self.inflows = ir.inflows(root)
        self.invariant: set[Value] = set()  # computed once for all work-items
        self.loaded: set[Value] = set()  # what follows from memory
        self.rows = ShiftedRows()
        self.bases: set[object] = set()  # of the scattered accesses so far
        self.loop: Loop | None = None
        self.inside: set[Value | None] = set()
        self.steps: list[Step] = []

    def section(self, node: ir.Block | Loop, chance: float) -> Section:
        section, around = Section(chance), (self.loop, self.inside, self.steps, self.divergence)
        self.steps = []
        if isinstance(node, Loop):
            self.loop, self.inside, section.trips = node, defined_in(node), self.trips.of(node)
            self.loaded.update(node.parameters)
            if node in self.teams:
                self.divergence = self.teams[node]
                section.team_bits, section.turns = lane_bits(node, self.divergence), turns_of(node)
        self.region(node.body, section, 1)
        section.work[Work("scalar")] += 2
        if isinstance(node, Loop):
            self._note_unevenness(node, section)
            self.steps.append(Step(None, node.body.exit.values if node.body.exit else ()))
            section.recurrence = recurrence(node, self.steps)
        section.path, section.held = longest_path(self.steps), held_bits(self.steps, self.loop, self.divergence)
        self.loop, self.inside, self.steps, self.divergence = around
        return section

    def _note_unevenness(self, loop: Loop, section: Section) -> None:
        inside = set(ir.walk(loop))
        causes = [cause for target, cause in self.divergence.masked.items() if target is loop or target not in inside]
        deciding = [value for cause in causes if cause in inside and (value := deciding_value(cause))]
        if deciding:
            gathers = any(work.kind.endswith("gather") for work in section.work)
            is_ragged = any(value in self.loaded and (gathers or value is loop.count) for value in deciding)
            section.unevenness = "ragged" if is_ragged else "uneven"
            section.work[Work("test", 8, True)] += 1
        if not loop.count or loop.count in self.loaded:
            section.work[Work("exit")] += 1 / section.trips

    def region(self, region: ir.Region, section: Section, chance: float) -> None:
        for node in region.nodes:
            if isinstance(node, Op):
                self.op(node, section, chance)
                continue
            if isinstance(node, Loop):
                section.inner.append(self.section(node, chance))
            elif isinstance(node, If):
                self.branch(node, section, chance)
            else:
                self.region(node.body, section, chance)
            for result in node.results:
                self.steps.append(Step(result, self.inflows.get(result, ()), 1))
                self.loaded.add(result)
                if node in self.divergence.masked and not isinstance(node, Loop):
                    section.work[Work("plain", result.type.bits, True)] += chance

    def branch(self, node: If, section: Section, chance: float) -> None:
        splits, is_erratic = self.divergence.splits(node), node.rarely is None and node.condition in self.loaded
        section.work[Work("test", 8, True) if splits else Work("branch" if is_erratic else "scalar")] += chance
        self.steps.append(Step(None, (node.condition,)))
        leaves = [not arm.nodes and (not arm.exit or arm.exit.target is not node) for arm in node.regions]
        for arm, other_leaves in zip(node.regions, leaves[::-1], strict=True):
            if node.rarely is None:
                self.region(arm, section, chance * (_GANG_TAKES_ARM if splits else 0.8 if other_leaves else 0.5))
            elif node.rarely is not (arm is node.then):
                self.region(arm, section, chance)

    def op(self, op: Op, section: Section, chance: float) -> None:
        result, code = op.result, op.code
        is_fixed = code in opcodes.PURE and (op.operands or code in opcodes.ARGUMENTS)
        if result and is_fixed and all(isinstance(value, Const) or value in self.invariant for value in op.operands):
            self.invariant.add(result)
            return
        work = self._access(op) if code in opcodes.MEMORY else self._arithmetic(op)
        if result and work.by_row and self.rows.repeats(op):
            work = work._replace(by_row=False)
        if result and (code == "load" or any(value in self.loaded for value in op.operands)):
            self.loaded.add(result)
        latency = 0 if code in _FREE else _LATENCIES.get(code, _FLOAT_LATENCY if result and result.type.is_float else 1)
        self.steps.append(Step(result, op.operands, latency + _GATHER_LATENCY * work.kind.endswith("gather")))
        section.work[work] += chance * (code not in _FREE) * (op.buffer.length if code == "clear" else 1)
        loop = self.loop if work.kind.endswith(("load", "store")) and op.buffer.space == "global" else None
        if loop and along_loop(op.operands[0], loop, self.inside, assumes_no_wrap=True) in (SYMBOLIC, None):
            section.work[Work("jump", 0, work.by_row)] += chance

    def _arithmetic(self, op: Op) -> Work:
        code, values = op.code, [*op.operands[:2], *([op.result] if op.result else [])]
        bits = max([8, *(value.type.bits for value in values if value.type is not BOOL)])
        pattern = self.divergence[op.result or op.operands[0]] if values else UNIFORM
        divides = code in ("div", "sqrt", "math") or (code in ("quot", "rem") and not isinstance(op.operands[1], Const))
        is_float = bool(op.result and op.result.type.is_float)
        if pattern.stride is not None:
            return Work("scalar_division" if divides else "scalar_float" if is_float else "scalar", 0, pattern.by_row)
        if code in ("quot", "rem"):
            kind = "long_division" if bits == 64 else "integer_division" if divides else "multiply"
        elif code in opcodes.REPORTS or code in opcodes.GROUP:
            kind = "total" if code in opcodes.GROUP else "test"
        else:
            kind = "division" if divides else "multiply" if code == "mul" and not is_float else "plain"
        return Work(kind, bits, pattern.by_row)

    def _access(self, op: Op) -> Work:
        buffer, bits, is_load = op.buffer, op.buffer.type.bits, op.code == "load"
        in_vectors = bool(self.divergence.patterns)
        if op.code == "clear":
            return Work("store", bits, True) if in_vectors else Work("scalar")
        offset = op.operands[0]
        pattern = self.divergence[offset]
        by_row = pattern.by_row or not is_load
        if op.code in opcodes.ATOMICS:
            kind = "total" if pattern.is_uniform else "atomic"
            return Work(kind, bits, True) if in_vectors else Work("scalar_atomic")
        if buffer.space == "local" and in_vectors and self.loop not in self.teams:
            return Work(op.code if pattern.is_uniform else "local_gather" if is_load else "local_scatter", bits, True)
        if pattern.stride == 0 and (is_load or not self.divergence.varies(op.operands[1])):
            return Work(f"scalar_{op.code}", 0, by_row)
        if pattern.stride and abs(pattern.stride) <= _MAX_SHUFFLED_STRIDE:
            return Work(op.code if abs(pattern.stride) == 1 else "shuffle", bits, by_row)
        if op in self.tiled:
            return Work("tile", bits, by_row)
        base = buffer, op.code, affine_form(offset).base
        if base in self.bases:
            return Work("neighbour", bits, by_row)
        self.bases.add(base)
        if along_axis(offset, 1, lambda value: self.divergence[value].by_row) == 1:
            return Work("transposed", bits, by_row)
        if is_load and bits == 32 and self.divergence.is_smooth(offset):
            return Work("permute", bits, by_row)
        return Work("gather" if is_load else "scatter", bits, by_row)
