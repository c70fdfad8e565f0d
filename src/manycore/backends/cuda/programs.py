"""Builds native programs, in CUDA C++ or PTX, into a cubin with the signatures of its kernels."""

from __future__ import annotations

import ctypes

from cuda.bindings import driver as cu

from manycore import hal
from manycore.backends.common.cudalike.context import CudalikeContext
from manycore.backends.common.cudalike.signatures import KernelSignature, pack, text_of
from manycore.backends.cuda import headers, nvrtc, signatures
from manycore.backends.cuda.calls import call, check
from manycore.errors import CompileError

_LOG_BYTES = 1 << 16


def build(context: CudalikeContext, source: hal.Source, architecture: int) -> bytes:
    text = text_of(source.text)
    if source.language == "ptx":
        if source.options or source.includes:
            raise CompileError("a PTX program takes no options and no includes")
        cubin = _assemble(context, text)
        found = signatures.from_ptx(text)
    else:
        output, found = _compile(text, source, architecture)
        cubin = output.cubin or _assemble(context, output.ptx)
    return pack(found, cubin)


def _compile(text: str, source: hal.Source, architecture: int) -> tuple[nvrtc.NvrtcOutput, list[KernelSignature]]:
    given = [*source.options, *nvrtc.toolkit_options()]
    if not any(option.startswith(("-arch", "--gpu-architecture")) for option in given):
        given.append(f"--gpu-architecture=sm_{architecture}")
    includes = {name: text_of(header) for name, header in source.includes.items()}
    with headers.mirror() as mirror:
        while True:
            options = mirror.options(given)
            try:
                output = nvrtc.run(text, options, includes)
            except CompileError as error:
                if not mirror.mend(str(error)):
                    raise CompileError(str(error).replace(str(mirror.root), "")) from None
            else:
                return output, signatures.from_cuda(output.ptx, text, options, includes)


def _assemble(context: CudalikeContext, ptx: str) -> bytes:
    """Has the driver turn PTX into a cubin, which the disk cache can then keep."""
    if "\0" in ptx.rstrip("\0"):
        raise CompileError("a PTX program can't hold a NUL character")
    # The assembler refuses other characters, even in comments.
    data = ptx.rstrip("\0").encode("ascii", errors="replace") + b"\0"
    log = bytearray(_LOG_BYTES)
    options = [cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER, cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    with context.current():
        linker = call(cu.cuLinkCreate, len(options), options, [log, len(log)])
        try:
            kind = cu.CUjitInputType.CU_JIT_INPUT_PTX
            (status,) = cu.cuLinkAddData(linker, kind, data, len(data), b"program.ptx", 0, [], [])
            if not status:
                status, address, size = cu.cuLinkComplete(linker)
            if status and (log[0] or "PTX" in status.name or "IMAGE" in status.name):
                told = log.partition(b"\0")[0].decode(errors="replace").rstrip()
                raise CompileError(f"the driver could not assemble the PTX ({status.name}):\n{told}")
            check(status, "assembling PTX")
            return ctypes.string_at(int(address), size)
        finally:
            cu.cuLinkDestroy(linker)
