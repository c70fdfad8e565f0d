"""Builds native programs into a code object, with the signatures of its kernels."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from manycore import hal
from manycore.backends.common.cudalike.signatures import (
    Declared,
    KernelSignature,
    pack,
    source_name,
    text_of,
    with_types,
)
from manycore.backends.hip import code_objects, hiprtc
from manycore.errors import CompileError

# hiprtc has what these declare built in, and can't read the files themselves.
_BUILT_IN = ("hip/hip_runtime.h", "hip/hip_fp16.h", "hip/hip_bfloat16.h")
_DYNAMIC_SHARED = re.compile(r"extern\s+__shared__|HIP_DYNAMIC_SHARED")


def build(source: hal.Source, architecture: str) -> bytes:
    text, options = text_of(source.text), ["-std=c++17", *source.options]
    if any(option.startswith("-mllvm") for option in options):
        raise CompileError("a HIP program can't take -mllvm: it acts on the whole process, and a bad one ends it")
    if not any(map(hiprtc.names_architecture, options)):
        options.append(f"--offload-arch={architecture}")
    headers = dict.fromkeys(_BUILT_IN, "") | dict(source.includes)
    code = hiprtc.run(text, options, headers).code
    kernels = code_objects.kernels(code)
    dynamic = _with_dynamic_shared_memory(text, options, headers)
    if dynamic is None:  # only the text can tell, and not of which kernels
        is_declared = _DYNAMIC_SHARED.search("\n".join([text, *headers.values()]))
        dynamic = {kernel[".name"] for kernel in kernels if is_declared}
    found = [_signature(kernel, kernel[".name"] in dynamic) for kernel in kernels]
    return pack(with_types(found, text, lambda probe, names: hiprtc.run(probe, options, headers, names).lowered), code)


def _with_dynamic_shared_memory(text: str, options: Sequence[str], headers: Mapping[str, str]) -> set[str] | None:
    """Finds the kernels that use it, by a hidden argument that only unoptimised code keeps."""
    try:
        kernels = code_objects.kernels(hiprtc.run(text, [*options, "-O0"], headers).code)
    except CompileError:  # as where inline assembly needs constants to be folded
        return None
    return {
        kernel[".name"]
        for kernel in kernels
        if any(each[".value_kind"] == "hidden_dynamic_lds_size" for each in kernel.get(".args", []))
    }


def _signature(kernel: dict[str, Any], uses_dynamic: bool) -> KernelSignature:
    declared = tuple(
        Declared(each[".size"], each[".value_kind"] == "global_buffer", None, offset=each[".offset"])
        for each in kernel.get(".args", [])
        if not each[".value_kind"].startswith("hidden_")  # the runtime fills those
    )
    return KernelSignature(kernel[".name"], source_name(kernel[".name"]), declared, uses_dynamic)
