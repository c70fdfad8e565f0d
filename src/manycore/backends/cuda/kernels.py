"""Builds the kernels that were written in Python."""

from __future__ import annotations

from manycore.backends.cuda import nvrtc
from manycore.compiler import ir
from manycore.compiler.targets import c
from manycore.compiler.targets.c.nvidia import may_lose_a_negation


def build(program: ir.Program, architecture: int, device_name: str) -> tuple[str, c.CPlan, bytes]:
    """Makes the CUDA source, its plan and its cubin."""
    # The limits are the same on every device that CUDA supports. Only dynamic shared memory can be larger.
    target = c.CTarget(
        *(device_name, 48 * 1024, 1024, (64, 1024, 1024)),
        argument_bytes=32764,
        dialect=c.CUDA,
        jams=True,
        computes_on_host=True,
        distrusted=frozenset({("hypot", ir.F64)}),  # which overflows if an operand is near the largest float
    )
    source, plan = c.emit(program, target)
    options = [*c.CUDA.options, "--minimal", f"--gpu-architecture=sm_{architecture}"]
    output = nvrtc.run(source, options, {})
    if nvrtc.release() < (13, 5) and may_lose_a_negation(output.ptx):
        output = nvrtc.run(source, [*options, "--ptxas-options=-O0"], {})
    return source, plan, output.cubin
