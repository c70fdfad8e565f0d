"""The host's own cores."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from manycore import hal
    from manycore.compiler import ir


def driver() -> hal.Driver:
    from manycore.backends.cpu.device import CpuDriver

    return CpuDriver()


def inspect(program: ir.Program, target: str) -> tuple[str, bytes, list[str], str, list[str], list[str]]:
    from manycore.compiler.targets import llvm

    return llvm.inspect(program, target)
