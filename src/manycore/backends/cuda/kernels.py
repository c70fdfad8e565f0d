"""Builds the kernels that were written in Python."""

from __future__ import annotations

from manycore.backends.cuda import nvrtc
from manycore.compiler import ir
from manycore.compiler.targets import c


def build(program: ir.Program, architecture: int, device_name: str) -> tuple[str, c.CPlan, bytes]:
    """Makes the CUDA source, its plan and its cubin."""
    # The limits are the same on every device that CUDA supports. Only dynamic shared memory can be larger.
    target = c.CTarget(
        *(device_name, 48 * 1024, 1024, (64, 1024, 1024)),
        argument_bytes=32764,
        dialect=c.CUDA,
        jams=True,
        computes_on_host=True,
    )
    source, plan = c.emit(program, target)
    options = [*c.CUDA.options, "--minimal", f"--gpu-architecture=sm_{architecture}"]
    return source, plan, nvrtc.run(source, options, {}).cubin
