"""What the passes need to know of a target."""

from __future__ import annotations

from dataclasses import dataclass

from manycore.compiler import ir


@dataclass(frozen=True)
class TargetInfo:
    keeps: frozenset[str] = frozenset()  # the composite operations that its emitter handles itself
    # The functions of `mathlib` that it has within our error bounds, by name and type. Others are inlined.
    functions: frozenset[tuple[str, ir.Type]] = frozenset()
    fused: bool = True  # whether `fma` is one instruction
    # Whether it can run the fast version on part of the grid. The guard may then leave out the grid's borders.
    splits_grid: bool = False
    deoptimises: bool = False  # whether its fast version can hand a work-item over to the general one
    narrow_offsets: bool = False  # whether offsets, positions and loop counters are cheaper as I32
    converts_halves: bool = True  # whether its emitter handles `pack_half` and `unpack_half`
    calls: bool = False  # whether its emitter can call the maths library, where inlining would not pay
    # Of a CPU.
    lanes_run: str = "items"  # or "groups", or "iterations" of the innermost loops, or "nothing" in scalar code
    vector_bits: int = 128
    registers: int = 16
    mask_registers: bool = False  # with them come scatters, and masked accesses of any size
    gathers: bool = False  # of 32 and 64 bits. With them come masked accesses of those sizes
    estimates_roots: bool = False  # whether it has `estimate_root`
    adds_pairs: bool = False  # whether it has `add_pairs`
    # Of a GPU.
    returns_early: bool = True  # whether a work-item can end in the middle of the kernel
    traps: bool = True  # whether a load out of range, or a division by zero, does harm
    predicates: bool = False  # whether logic on bools is cheaper than setting them in a branch that is rarely taken
    attempts: bool = False  # whether its fast version runs a speculative copy of a loop ahead of the checked one
    votes: bool = False  # whether it has `barrier_all`
    sub_group: int = 0  # the work-items that a shuffle spans, or 0 if it has none
    serial_groups: bool = False  # whether one thread runs a group's items in turn, from each barrier to the next
    host_words: int = 0  # the length to which the host may extend the argument block with its own results

    def masks_memory(self, size: int) -> bool:
        """Whether one instruction loads or stores some lanes of elements of `size` bytes."""
        return self.mask_registers or (self.gathers and size >= 4)
