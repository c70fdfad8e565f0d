"""Builds the kernels that were written in Python."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass

from manycore._native.cudalike import TRAILER_WORDS
from manycore.compiler import ir
from manycore.compiler.passes.lowering import host_arithmetic
from manycore.compiler.targets import c
from manycore.errors import CompileError


@dataclass(frozen=True)
class Binary:
    image: bytes  # what the driver loads
    plan: c.Plan
    host_steps: bytes  # they fill the last of the plan's words
    warp: int

    def pack(self) -> bytes:
        return self.plan.pack(json.dumps([self.host_steps.hex(), self.warp]).encode() + b"\n" + self.image)

    @staticmethod
    def unpack(packed: bytes) -> Binary:
        plan, rest = c.Plan.unpack(packed)
        header, _, image = rest.partition(b"\n")
        steps, warp = json.loads(header)
        return Binary(image, plan, bytes.fromhex(steps), warp)


def build(
    program: ir.Program, target: c.Target, parameter_bytes: int, compile_source: Callable[[str], bytes]
) -> tuple[str, Binary]:
    """The source, and what it compiles to."""
    most_words = parameter_bytes // 8 - TRAILER_WORDS
    if program.words > most_words:
        raise CompileError(
            f"the arguments of kernel {program.name} take {8 * program.words:,} bytes, and {target.name} allows "
            f"{8 * most_words:,}. Pass an array in place of a long tuple"
        )
    program, host_steps = host_arithmetic.extract(program, most_words)
    source, plan = c.emit(program, target)
    assert target.dialect.warp
    return source, Binary(compile_source(source), plan, host_steps, target.dialect.warp)
