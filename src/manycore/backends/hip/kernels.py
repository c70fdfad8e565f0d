"""Builds the kernels that were written in Python."""

from __future__ import annotations

from manycore.backends.hip import hiprtc, targets
from manycore.compiler import ir
from manycore.compiler.targets import c


def build(program: ir.Program, architecture: str, device_name: str) -> tuple[str, c.CPlan, bytes]:
    """Makes the HIP source, its plan and its code object."""
    # The limits are the same on every device that HIP supports.
    target = c.CTarget(
        *(device_name, targets.SHARED_MEMORY, 1024, (1024, 1024, 1024)),
        # A 64-wide wave can address just under 128 KiB for each work-item, and spilled registers need some of that.
        private_memory=120 * 1024,
        argument_bytes=4096,
        dialect=c.HIP[targets.wave(architecture)],
        jams=True,
        computes_on_host=True,
    )
    source, plan = c.emit(program, target)
    return source, plan, hiprtc.run(source, [*target.dialect.options, f"--offload-arch={architecture}"], {}).code
