"""Compiles kernels for this processor, loads them, and runs them on the pool."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from manycore._native.pool import CpuLauncher, configure, halt, run_native
from manycore.compiler.targets.llvm import abi

if TYPE_CHECKING:
    from manycore.compiler import ir

__all__ = ["Executable", "Reports", "compile_program", "configure", "fingerprint", "halt", "run_native"]


def fingerprint() -> str:
    import llvmlite

    from manycore.compiler.targets.llvm import machine

    host = machine.host()
    return f"llvmlite {llvmlite.__version__} {host.triple} {host.cpu} {host.feature_text}"


def compile_program(program: ir.Program) -> bytes:
    from manycore.compiler.targets.llvm import kernel, machine

    return kernel.emit(program, machine.host()).image().encode()


class Reports:
    """Collects the prints and faults of launches."""

    def __init__(self) -> None:
        self.pending: list[Any] = []
        self.handle = id(self.pending)

    def take(self) -> list[tuple[Executable, int, tuple[int, int, int], Sequence[int], bool]]:
        taken = self.pending[:]
        del self.pending[: len(taken)]
        return [
            (source, site, item, memoryview(words).cast("Q"), is_fault) for source, site, item, words, is_fault in taken
        ]


class Executable(CpuLauncher):
    """A kernel's loaded machine code. Its code is unloaded when the last reference to it, or to its `entry`, goes.

    With a `base`, it is that kernel's code for the launches that have the `known` words.
    """

    # When the pool may tune it and use its routes: the least that `configure`'s level must be.
    ALWAYS, UNLESS_DETERMINISTIC, NEVER = 1, 2, 3

    schedule = ""  # its text, once a tuner has chosen it

    def __init__(self, binary: bytes, known: tuple[tuple[int, int], ...] = (), base: Executable | None = None) -> None:
        from manycore.compiler.targets.llvm import machine

        image, self.binary, self.known = abi.Image.decode(binary), binary, known
        self._shared = base and base._code  # whose general version it may call
        given = {abi.SHARED_GENERAL: self._shared.addresses[-1]} if self._shared else {}
        self._code: machine.Linked = machine.Linked(image.object_code, abi.FUNCTIONS, given)
        conditions = b"".join(struct.pack("=2q", *pair) for pair in known)
        super().__init__(self._code.addresses, image.guard, image.plan, conditions, base)

    def run(self, words: bytes, reports: Reports) -> None:
        self.launch(words, reports.pending)
