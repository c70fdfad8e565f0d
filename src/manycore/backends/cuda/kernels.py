"""Builds the kernels that were written in Python."""

from __future__ import annotations

from manycore.backends.common.cudalike import kernels
from manycore.backends.cuda import nvrtc
from manycore.compiler import ir
from manycore.compiler.targets import c

# The same on every device that CUDA supports. Only dynamic shared memory can be larger.
_SHARED_MEMORY = 48 * 1024
_GROUP_ITEMS = 1024
_GROUP_SHAPE = (64, 1024, 1024)
_PARAMETER_BYTES = 32764


def build(program: ir.Program, architecture: int, device_name: str) -> tuple[str, kernels.Binary]:
    """The CUDA source, and what it compiles to."""
    target = c.Target(
        c.CUDA,
        name=device_name,
        shared_memory=_SHARED_MEMORY,
        group_items=_GROUP_ITEMS,
        group_shape=_GROUP_SHAPE,
        jams=True,
    )
    options = [*c.CUDA.options, "--minimal", f"--gpu-architecture=sm_{architecture}"]
    return kernels.build(program, target, _PARAMETER_BYTES, lambda source: nvrtc.run(source, options, {}).cubin)
