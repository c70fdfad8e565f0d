"""Builds the kernels that were written in Python."""

from __future__ import annotations

from manycore.backends.cuda import nvrtc
from manycore.compiler import ir
from manycore.compiler.targets import c
from manycore.compiler.targets.c.nvidia import may_lose_a_negation


def build(program: ir.Program, architecture: int, device_name: str) -> tuple[str, c.CPlan, bytes]:
    """Makes the CUDA source, its plan and its cubin."""
    source, plan = emit(program, device_name)
    return source, plan, assemble(source, architecture).cubin


def emit(program: ir.Program, device_name: str) -> tuple[str, c.CPlan]:
    # The limits are the same on every device that CUDA supports. Only dynamic shared memory can be larger.
    target = c.CTarget(
        *(device_name, 48 * 1024, 1024, (64, 1024, 1024)),
        argument_bytes=32764,
        dialect=c.CUDA,
        jams=True,
        computes_on_host=True,
        distrusted=frozenset({("hypot", ir.F64)}),  # which overflows if an operand is near the largest float
    )
    return c.emit(program, target)


def assemble(source: str, architecture: int, *more_options: str) -> nvrtc.NvrtcOutput:
    options = [*c.CUDA.options, "--minimal", f"--gpu-architecture=sm_{architecture}", *more_options]
    output = nvrtc.run(source, options, {})
    if nvrtc.release() < (13, 5) and may_lose_a_negation(output.ptx):
        output = nvrtc.run(source, [*options, "--ptxas-options=-O0"], {})
    return output
