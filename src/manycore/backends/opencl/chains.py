"""Builds OpenCL's chains of small launches."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from manycore import forks, hal
from manycore.backends.common.chains import Chain, Link
from manycore.backends.opencl import building
from manycore.backends.opencl.failures import attempt
from manycore.backends.opencl.modules import ClKernel
from manycore.compiler import ir
from manycore.compiler.targets import c
from manycore.compiler.targets.c.chains import BUFFERS, emit_chain

_GPU_GROUP = 256
Version = tuple[ir.Program, bool]


class ClChainBuilder:
    def __init__(self, context: cl.Context, target: c.CTarget, options: Sequence[str]) -> None:
        self._target = target

        @functools.lru_cache(maxsize=64)
        def build(text: str) -> building.Program:
            with forks.held_off():
                return building.from_text(context, text, options)

        self._build = build

    def version(self, kernel: ClKernel, words: bytes) -> Version | None:
        plan = kernel.plan
        entry = plan.choose(words)
        if entry.reports or plan.group or plan.local_bytes:
            return None
        if entry.name not in kernel.brief_versions:
            is_fast = entry.name == plan.fast.name
            program = c.brief_version(kernel.source, self._target, is_fast)
            kernel.brief_versions[entry.name] = None if program is None else (program, is_fast)
        return kernel.brief_versions[entry.name]

    def chain(self, queue: cl.CommandQueue, links: Sequence[Link], memories: Sequence[hal.Memory | None]) -> Chain:
        versions = [*dict.fromkeys(version for _, version in links)]
        text, width = emit_chain(versions, self._target)
        table = np.zeros((len(links), width), np.int64)
        for row, (launch, version) in zip(table, links, strict=True):
            words = versions.index(version), *memoryview(launch.words).cast("q"), *map(memories.index, launch.memories)
            row[: len(words)] = words
        program = self._build(text)
        with attempt("chain launches"):
            (function,) = program.all_kernels()
            rows = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=table)
            buffers: list[Any] = [each and each.handle for each in memories] + [None] * (BUFFERS - len(memories))
            function.set_args(rows, np.int32(len(links)), np.int32(0), *buffers)
            most = function.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, queue.device)
        group = (1 if self._target.is_cpu else min(_GPU_GROUP, most),)

        def run(count: int) -> None:
            with attempt("launch a chain of kernels"):
                function.set_arg(0, rows)  # which also keeps it alive
                function.set_arg(2, np.int32(count))
                cl.enqueue_nd_range_kernel(queue, function, group, group)
                queue.flush()

        return run
