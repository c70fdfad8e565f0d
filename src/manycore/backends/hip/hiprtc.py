"""Compiles HIP C++ with hiprtc, which needs no GPU."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rocm.bindings import hiprtc

from manycore.backends.common.cudalike.rtc import call, fetch
from manycore.backends.hip import libraries, targets
from manycore.errors import CompileError


@dataclass(frozen=True)
class HiprtcOutput:
    code: bytes  # a code object, which is an ELF file
    lowered: tuple[str, ...]  # the mangled name of each expression


@functools.cache
def version() -> str:
    """Tells releases apart by the compiler's files, because hiprtc's own number never changes."""
    names = ("hiprtc", "amd_comgr")
    for name in names:
        libraries.load(name)
    return ", ".join(f"{file.name} ({file.stat().st_size} bytes)" for name in names for file in libraries.loaded(name))


def names_architecture(option: str) -> bool:
    """Tells whether hiprtc takes an option to name an architecture."""
    return "--offload-arch=" in option or option.startswith("--gpu-architecture=")


def run(
    source: str, options: Sequence[str], headers: Mapping[str, str], expressions: Sequence[str] = ()
) -> HiprtcOutput:
    """Raises `CompileError` with hiprtc's log."""
    libraries.load("hiprtc")
    for option in filter(names_architecture, options):
        targets.check(option.partition("=")[2])
    # It refuses an empty text.
    text, header_texts = _string(f"{source}\n"), _strings([f"{header}\n" for header in headers.values()])
    header_names, flags, questions = _strings(list(headers)), _strings(options), list(map(_string, expressions))
    program = call(hiprtc.hiprtcCreateProgram, text, b"program.hip", len(headers), header_texts, header_names)
    try:
        for question in questions:
            call(hiprtc.hiprtcAddNameExpression, program, question)
        (status,) = hiprtc.hiprtcCompileProgram(program, len(options), flags)
        if status:
            log = fetch(hiprtc.hiprtcGetProgramLogSize, hiprtc.hiprtcGetProgramLog, program)
            told = log.rstrip(b"\0").decode(errors="replace").rstrip()
            raise CompileError(f"hiprtc could not build the program ({status.name}):\n{told}")
        return HiprtcOutput(
            code=fetch(hiprtc.hiprtcGetCodeSize, hiprtc.hiprtcGetCode, program),
            lowered=tuple(str(call(hiprtc.hiprtcGetLoweredName, program, question)) for question in questions),
        )
    finally:
        hiprtc.hiprtcDestroyProgram(program.createRef())


def _encoded(text: str) -> bytes:
    if "\0" in text:
        raise CompileError("a HIP program, its headers and its options can't hold a NUL character")
    return text.encode(errors="surrogateescape")


# The bindings keep for ever each `bytes` that they are given, and each in a list. These two forms they only borrow.
def _string(text: str) -> bytearray:
    return bytearray(_encoded(text) + b"\0")


def _strings(texts: Sequence[str]) -> object:
    return (ctypes.c_char_p * (len(texts) + 1))(*map(_encoded, texts))
