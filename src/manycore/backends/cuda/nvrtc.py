"""Compiles CUDA C++ with NVRTC, which needs no driver and no GPU."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cuda import pathfinder
from cuda.bindings import nvrtc

from manycore.backends.common.cudalike.rtc import call, fetch
from manycore.errors import CompileError, DeviceError


@dataclass(frozen=True)
class NvrtcOutput:
    cubin: bytes  # empty for a virtual architecture
    ptx: str
    lowered: tuple[str, ...]  # the mangled name of each expression
    log: str


@functools.cache
def architectures() -> tuple[int, ...]:
    """Lists those that NVRTC compiles for, oldest first: 75 stands for sm_75."""
    try:
        return tuple(call(nvrtc.nvrtcGetSupportedArchs))
    except RuntimeError as error:
        raise DeviceError("NVRTC can't be loaded: install it with `pip install nvidia-cuda-nvrtc`") from error


def release() -> tuple[int, int]:
    _, major, minor = nvrtc.nvrtcVersion()
    return major, minor


@functools.cache
def version() -> str:
    major, minor = release()
    # NVRTC doesn't tell its patch releases apart, but their sizes do.
    size = os.path.getsize(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    return f"{major}.{minor} ({size} bytes)"


@functools.cache
def toolkit_options() -> tuple[str, ...]:
    """Gives the options that let a program include the headers of CUDA's runtime and C++ libraries."""
    folders = map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl"))
    return tuple(f"--include-path={folder}" for folder in folders if folder)


def run(
    source: str, options: Sequence[str], headers: Mapping[str, str], expressions: Sequence[str] = ()
) -> NvrtcOutput:
    """Raises `CompileError` with NVRTC's log."""
    texts, names = _encoded(list(headers.values())), _encoded(list(headers))
    program = call(nvrtc.nvrtcCreateProgram, *_encoded([source]), b"program.cu", len(names), texts, names)
    try:
        for expression in _encoded(expressions):
            call(nvrtc.nvrtcAddNameExpression, program, expression)
        # NVRTC's own cache would repeat ours, and would start the driver, which a later fork could not use.
        flags = _encoded(["--no-cache", *options])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _text(fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program))
        if status:
            raise CompileError(f"NVRTC could not build the program ({status.name}):\n{log.rstrip()}")
        return NvrtcOutput(
            cubin=fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program),
            ptx=_text(fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program)),
            lowered=tuple(_text(call(nvrtc.nvrtcGetLoweredName, program, name)) for name in _encoded(expressions)),
            log=log,
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _encoded(texts: Sequence[str]) -> list[bytes]:
    if any("\0" in text for text in texts):
        raise CompileError("a CUDA program, its headers and its options can't hold a NUL character")
    return [text.encode(errors="surrogateescape") for text in texts]


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")
