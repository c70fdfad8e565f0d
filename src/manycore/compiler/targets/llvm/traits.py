"""Describes a processor to the passes."""

from __future__ import annotations

from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.targets.llvm.machine import Machine


def target_info(machine: Machine) -> TargetInfo:
    return TargetInfo(
        fused=machine.has("fma"),
        splits_grid=True,
        converts_halves=machine.has("f16c"),
        vector_bits=machine.vector_bits,
        registers=machine.registers,
        mask_registers=machine.has_mask_registers,
        gathers="avx2" in machine.features,
        estimates_roots=machine.is_x86,
        adds_pairs="avx512bf16" in machine.features,
    )
