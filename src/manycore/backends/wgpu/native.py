"""Programs that users write in WGSL. A kernel's arguments are the module's bindings, in the order of their numbers."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from manycore import hal
from manycore.backends.common.functions import NativeArguments, no_such_kernel
from manycore.backends.wgpu.batch import CommandBatch
from manycore.backends.wgpu.failures import attempt
from manycore.backends.wgpu.pipelines import ComputePipeline, storage, whole
from manycore.errors import CompileError, LaunchError

_DTYPES = {
    name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in ["i32", "u32", "i64", "u64", "f16", "f32", "f64"]
}
_NESTED = r"(?:[^()]|\((?:[^()]|\([^()]*\))*\))*"  # what stands between parentheses
_ATTRIBUTE = re.compile(rf"@\s*(\w+)\s*(?:\(({_NESTED})\))?\s*")
_VARIABLE = re.compile(r"var\s*(?:<([^>]*)>)?\s*(\w+)\s*:([^;]*);")
_FUNCTION = re.compile(r"fn\s+(\w+)")


def check(device: Any, source: hal.Source) -> bytes:
    """Validates a source, and gives it back in place of a binary, which only the driver can make."""
    if source.options or source.includes:
        raise CompileError("WGSL has no compiler options and no headers: leave out `options` and `includes`")
    try:
        text = source.text if isinstance(source.text, str) else source.text.decode()
        binary = text.removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise CompileError(f"WGSL must be UTF-8: {error}") from None
    if b"\0" in binary:
        raise CompileError("the WGSL source holds a null character")
    with attempt("build the shader", CompileError):
        device.create_shader_module(code=binary.decode())
    return binary


def _without_comments(text: str) -> str:
    """Replaces each comment with spaces. WGSL's block comments nest."""
    kept, depth, in_line = [], 0, False
    for token in re.split(r"(/\*|\*/|/(?=/)|[\r\n])", text):
        if in_line:
            in_line = token not in ("\r", "\n")
        elif token == "/*" or (token == "*/" and depth):
            depth += 1 if token == "/*" else -1
        elif not depth and token == "/":
            in_line = True
        elif not depth:
            kept.append(token)
            continue
        kept.append(" ")
    return "".join(kept)


def _declarations(text: str) -> list[tuple[dict[str, str], int]]:
    """Finds each run of attributes, and where the declaration after it starts."""
    runs: list[tuple[dict[str, str], int]] = []
    for found in _ATTRIBUTE.finditer(text):
        attributes = runs.pop()[0] if runs and runs[-1][1] == found.start() else {}
        runs.append((attributes | {found[1]: (found[2] or "").strip().rstrip(",")}, found.end()))
    return runs


def _parameter(attributes: dict[str, str], variable: re.Match[str]) -> tuple[int, hal.Parameter]:
    space, name, type = ("".join((part or "").split()) for part in variable.groups())
    group, binding = (attributes.get(key, "").strip().rstrip("iu") for key in ("group", "binding"))
    if group != "0" or not binding.isdecimal() or not space.startswith(("storage", "uniform")):
        raise CompileError(f"`{name}` must be a storage or uniform buffer, with @group(0) and a number in @binding")
    if space.startswith("uniform"):
        return int(binding), hal.Parameter(name, False, _DTYPES.get(type))
    element = re.fullmatch(r"(?:array<)?(?:atomic<)?(\w+)>?(?:,\w*)?>?", type)
    dtype = _DTYPES.get(element[1]) if element else None
    return int(binding), hal.Parameter(name, True, dtype, constant="read_write" not in space)


def measures_arrays(how: str) -> CompileError:
    return CompileError(
        f"`{how}` would count to the end of the allocation, which may be longer than the array. "
        "Pass the length in a uniform"
    )


@dataclass(eq=False)
class WgpuNativeKernel(hal.Kernel):
    module: WgpuNativeModule
    name: str
    parameters: list[hal.Parameter]


class WgpuNativeModule(hal.Module):
    def __init__(
        self, batch: CommandBatch, source: str | bytes, bindings: list[tuple[int, hal.Parameter]], names: Iterable[str]
    ) -> None:
        self._batch, self._source = batch, source
        self._pipelines: dict[tuple[str, hal.Triple], ComputePipeline] = {}
        self._bindings = dict(sorted(bindings, key=lambda pair: pair[0]))
        if len(self._bindings) < len(bindings):
            raise CompileError("two variables have one @binding: each is an argument, and needs a number of its own")
        parameters = list(self._bindings.values())
        self._kernels = {name: WgpuNativeKernel(self, name, parameters) for name in names}

    def kernel(self, name: str | None = None) -> hal.Kernel:
        if name not in self._kernels:
            raise no_such_kernel(name, self._kernels)
        return self._kernels[name]

    def unload(self) -> None:
        self._pipelines.clear()
        self._kernels.clear()

    def launch(self, kernel: WgpuNativeKernel, arguments: NativeArguments, grid: hal.Triple, group: hal.Triple) -> None:
        pipeline, batch = self._pipeline(kernel, group), self._batch
        z, y, x = (size // step for size, step in zip(grid, group, strict=True))
        with batch.lock:
            batch.submit()  # wgpu refuses a batch as a whole, so this launch goes alone
            with attempt(f"launch {kernel.name}", LaunchError):
                batch.dispatch(pipeline.native, pipeline.bind(self._places(kernel, arguments)), None, (x, y, z))
            batch.submit(invalid=LaunchError)

    def _pipeline(self, kernel: WgpuNativeKernel, group: hal.Triple) -> ComputePipeline:
        if (kernel.name, group) not in self._pipelines:
            self._check_group(kernel, group)
            kinds = {
                binding: storage(not parameter.constant) if parameter.is_array else "uniform"
                for binding, parameter in self._bindings.items()
            }
            self._pipelines[kernel.name, group] = ComputePipeline(self._batch.device, self._source, kinds, kernel.name)
        return self._pipelines[kernel.name, group]

    @abstractmethod
    def _check_group(self, kernel: WgpuNativeKernel, group: hal.Triple) -> None:
        """Raises `LaunchError` unless it is the shader's own."""

    def _places(self, kernel: WgpuNativeKernel, arguments: NativeArguments) -> dict[int, tuple[Any, int, int]]:
        device, places = self._batch.device, {}
        alignment = device.limits["min-storage-buffer-offset-alignment"]
        users: dict[hal.Memory, hal.Parameter] = {}
        for (binding, parameter), argument in zip(self._bindings.items(), arguments, strict=True):
            if isinstance(argument, bytes):
                padded = argument + bytes(-len(argument) % 16)
                places[binding] = whole(device.create_buffer_with_data(data=padded, usage="UNIFORM"))
                continue
            memory, offset = argument
            if offset % alignment:
                raise LaunchError(
                    f"`{parameter.name}` of {kernel.name} starts {offset} bytes into its array, and the device binds "
                    f"only views that start at a multiple of {alignment}. Pass the whole array and an offset, or a copy"
                )
            other = users.setdefault(memory, parameter)
            if other.constant != parameter.constant:
                raise LaunchError(
                    f"`{other.name}` and `{parameter.name}` of {kernel.name} are parts of one array, which can't be "
                    "bound for reading and for writing at once. Declare both `read_write`, or pass a copy"
                )
            places[binding] = memory.handle, offset, memory.handle.size - offset
        return places


class Wgsl(WgpuNativeModule):
    def __init__(self, batch: CommandBatch, binary: bytes) -> None:
        self._text = binary.decode()
        text = _without_comments(self._text)
        if re.search(r"\barrayLength\s*\(", text):
            raise measures_arrays("arrayLength")
        bindings = []
        self._sizes: dict[str, str] = {}  # as written in each kernel's @workgroup_size
        for attributes, start in _declarations(text):
            if variable := _VARIABLE.match(text, start):
                bindings.append(_parameter(attributes, variable))
            elif "compute" in attributes and (function := _FUNCTION.match(text, start)):
                self._sizes[function[1]] = attributes["workgroup_size"]
        super().__init__(batch, self._text, bindings, self._sizes)

    def _check_group(self, kernel: WgpuNativeKernel, group: hal.Triple) -> None:
        """The sizes may be any constant expressions, so the compiler compares them."""
        written = self._sizes[kernel.name]
        sizes = [*re.findall(rf"(?:[^,()]|\({_NESTED}\))+", written), "1", "1"]
        tests = "".join(f"\nconst_assert {given} == ({size});" for size, given in zip(sizes, group[::-1], strict=False))
        try:
            with attempt("check the group", LaunchError):
                self._batch.device.create_shader_module(code=self._text + tests)
        except LaunchError:
            raise LaunchError(
                f"{kernel.name} has @workgroup_size({written}), which must be constant and equal the launch's "
                f"group. That is {group[::-1]} as x, y and z"
            ) from None
