"""Builds the kernels that were written in Python."""

from __future__ import annotations

from manycore._native import cuda as native
from manycore.backends.cuda import nvrtc
from manycore.compiler import ir
from manycore.compiler.targets import cfamily
from manycore.errors import CompileError

# The same on every device that CUDA supports. Only dynamic shared memory can be larger.
_SHARED_MEMORY = 48 * 1024
_GROUP_ITEMS = 1024
_GROUP_SHAPE = (64, 1024, 1024)


def build(program: ir.Program, architecture: int, device_name: str) -> tuple[str, cfamily.Plan, bytes]:
    """The source, how to launch it, and the cubin."""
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
    source, plan = cfamily.emit(program, target)
    options = [*cfamily.CUDA.options, "--minimal", f"--gpu-architecture=sm_{architecture}"]
    return source, plan, nvrtc.run(source, options, {}).cubin
