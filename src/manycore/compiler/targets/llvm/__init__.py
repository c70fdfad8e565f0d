"""The CPU's emitter: explicit vectors across work-items, as LLVM IR.

It imports little by itself, since loading a cached kernel needs only `abi` and `machine`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from manycore.compiler import ir


def inspect(program: ir.Program, target: str) -> tuple[str, bytes, list[str], str, list[str], list[str]]:
    """The LLVM IR followed by its assembly, the object code, notes, the schedule, its obstacles, and other orders."""
    from manycore.compiler.targets.llvm import kernel, machine
    from manycore.compiler.targets.llvm.choosing import notes

    chosen = machine.named(target)
    emitted = kernel.emit(program, chosen)
    assembly = emitted.assemble(as_text=True)
    source = emitted.source + "".join(f"; {line}\n" for line in assembly.splitlines())
    findings = notes.gathering_lines(emitted.kernel), str(emitted.schedule), notes.obstacles(emitted.kernel)
    return source, emitted.assemble(), *findings, notes.orders(emitted.kernel)
