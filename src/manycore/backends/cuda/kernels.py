"""Builds the kernels that were written in Python."""

from __future__ import annotations

from dataclasses import dataclass

from manycore._native import cuda as native
from manycore.backends.cuda import host_arithmetic, nvrtc
from manycore.compiler import ir
from manycore.compiler.targets import cfamily
from manycore.errors import CompileError

# The same on every device that CUDA supports. Only dynamic shared memory can be larger.
_SHARED_MEMORY = 48 * 1024
_GROUP_ITEMS = 1024
_GROUP_SHAPE = (64, 1024, 1024)


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    plan: cfamily.Plan
    host_steps: bytes  # they fill the last of the plan's words

    def pack(self) -> bytes:
        return self.plan.pack(self.host_steps.hex().encode() + b"\n" + self.cubin)

    @staticmethod
    def unpack(packed: bytes) -> Binary:
        plan, rest = cfamily.Plan.unpack(packed)
        steps, _, cubin = rest.partition(b"\n")
        return Binary(cubin, plan, bytes.fromhex(steps.decode()))


def build(program: ir.Program, architecture: int, device_name: str) -> tuple[str, Binary]:
    """The CUDA source, and what it compiles to."""
    if program.words > native.MOST_WORDS:
        raise CompileError(
            f"the arguments of kernel {program.name} take {8 * program.words:,} bytes, and {device_name} allows "
            f"{8 * native.MOST_WORDS:,}. Pass an array in place of a long tuple"
        )
    target = cfamily.Target(
        cfamily.CUDA,
        name=device_name,
        shared_memory=_SHARED_MEMORY,
        group_items=_GROUP_ITEMS,
        group_shape=_GROUP_SHAPE,
        jams=True,
    )
    program, host_steps = host_arithmetic.extract(program)
    source, plan = cfamily.emit(program, target)
    options = [*cfamily.CUDA.options, "--minimal", f"--gpu-architecture=sm_{architecture}"]
    return source, Binary(nvrtc.run(source, options, {}).cubin, plan, host_steps)
