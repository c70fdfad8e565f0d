"""Finds a kernel's loops, and the instructions that one iteration of each runs when nothing is amiss."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from benchmarks.machine_code.sass import BasicBlock, Instruction

# A call reports a fault or handles a rare operand, and a volatile load looks for another thread's fault.
_COLD = re.compile(r"CALL|LDG.*STRONG\.SYS")
_ACCESSES = ("LDG", "STG", "LDS", "STS")
_KINDS = {
    **dict.fromkeys(("FADD", "FMUL", "FFMA"), "float32"),
    **dict.fromkeys(("DADD", "DMUL", "DFMA"), "float64"),
    **dict.fromkeys(("ATOMG", "ATOMS", "ATOM", "RED", "REDG"), "atomic"),
    "MUFU": "special",
}


def _work(instructions: list[Instruction]) -> Counter[str]:
    """What any translation must do, by kind. Loads and stores count in bytes, so that their width doesn't matter."""
    work = Counter[str]()
    for instruction in instructions:
        name, *modifiers = instruction.opcode.split(".")
        if name in _ACCESSES and not _COLD.match(instruction.opcode):
            widths = [int(each.lstrip("US")) for each in modifiers if re.fullmatch(r"[US]?\d+", each)]
            work[name] += max(widths, default=32) // 8
        elif name in _KINDS:
            work[_KINDS[name]] += 1
    return work


@dataclass
class HotPath:
    """One iteration of an innermost loop, or at depth 0 the whole kernel."""

    instructions: list[Instruction]
    depth: int

    @cached_property
    def work(self) -> Counter[str]:
        return _work(self.instructions)

    @cached_property
    def lines(self) -> set[int]:
        return {instruction.line for instruction in self.instructions} - {0}

    @cached_property
    def c_lines(self) -> set[int]:
        return {instruction.c_line for instruction in self.instructions if instruction.line}


def hot_paths(blocks: list[BasicBlock]) -> list[HotPath]:
    """The whole kernel's, and then those of its innermost loops."""
    order = _in_order(blocks[0])
    rank = {block: number for number, block in enumerate(order)}
    predecessors: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in order}
    for block in order:
        for successor in block.successors:
            predecessors[successor].append(block)
    loops = {}
    for head in order:
        latches = [block for block in predecessors[head] if rank[block] >= rank[head]]
        body, pending = {head}, list(latches)
        while pending:
            if (block := pending.pop()) not in body and rank[block] > rank[head]:
                body.add(block)
                pending += predecessors[block]
        if latches and _is_the_kernels_own(body):
            loops[head] = body, latches
    paths = [HotPath(_best_path(order, [block for block in order if block.exits]), 0)]
    for head, (body, latches) in loops.items():
        if len(body.intersection(loops)) == 1:
            depth = sum(head in outer for outer, _ in loops.values())
            paths.append(HotPath(_best_path(sorted(body, key=rank.get), latches), depth))
    return paths


def _is_the_kernels_own(body: set[BasicBlock]) -> bool:
    """Else the loop lies within one function of the maths library, or tries an atomic again."""
    instructions = [instruction for block in body for instruction in block.instructions]
    retries = any(".CAS" in each.opcode for each in instructions) and len({each.line for each in instructions}) <= 2
    return not retries and len({each.c_line for each in instructions}) > 1


def _in_order(entry: BasicBlock) -> list[BasicBlock]:
    """In reverse postorder, where only the end of a loop leads back."""
    finished, seen, stack = [], {entry}, [(entry, iter(entry.successors))]
    while stack:
        if following := next((block for block in stack[-1][1] if block not in seen), None):
            seen.add(following)
            stack.append((following, iter(following.successors)))
        else:
            finished.append(stack.pop()[0])
    return finished[::-1]


class _Route(NamedTuple):
    cold: int
    traffic: int
    lines: frozenset[int]
    instructions: list[Instruction]

    def through(self, block: BasicBlock) -> "_Route":
        added, work = block.instructions, _work(block.instructions)
        return _Route(
            self.cold + any(_COLD.match(each.opcode) for each in added),
            self.traffic + sum(work[kind] for kind in (*_ACCESSES, "atomic")),
            self.lines | {each.line for each in added},
            self.instructions + added,
        )

    def merit(self) -> tuple[int, ...]:
        return self.traffic > 0, -self.cold, self.traffic, len(self.lines), -len(self.instructions)


def _best_path(order: list[BasicBlock], ends: list[BasicBlock]) -> list[Instruction]:
    """The shortest of the paths that avoid cold code and do the most."""
    arriving, leaving = {order[0]: [_Route(0, 0, frozenset(), [])]}, {}
    for block in order:
        if block in arriving:
            leaving[block] = max(arriving[block], key=_Route.merit).through(block)
            for successor in block.successors:
                arriving.setdefault(successor, []).append(leaving[block])
    return max((leaving[block] for block in ends if block in leaving), key=_Route.merit).instructions
