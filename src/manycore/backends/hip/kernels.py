"""Builds the kernels that were written in Python."""

from __future__ import annotations

from manycore.backends.common.cudalike import kernels
from manycore.backends.hip import hiprtc, targets
from manycore.compiler import ir
from manycore.compiler.targets import c

# The same on every device that HIP supports.
_GROUP_ITEMS = 1024
_GROUP_SHAPE = (1024, 1024, 1024)
_PARAMETER_BYTES = 4096
# A 64-wide wave can address just under 128 KiB for each work-item, and spilled registers need some of that.
_PRIVATE_MEMORY = 120 * 1024


def build(program: ir.Program, architecture: str, device_name: str) -> tuple[str, kernels.Binary]:
    """The HIP source, and what it compiles to."""
    target = c.Target(
        c.HIP[targets.wave(architecture)],
        name=device_name,
        shared_memory=targets.SHARED_MEMORY,
        group_items=_GROUP_ITEMS,
        group_shape=_GROUP_SHAPE,
        private_memory=_PRIVATE_MEMORY,
        jams=True,
    )
    options = [*target.dialect.options, f"--offload-arch={architecture}"]
    return kernels.build(program, target, _PARAMETER_BYTES, lambda source: hiprtc.run(source, options, {}).code)
