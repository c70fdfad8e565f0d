"""Programs in a device's own language, and their kernels."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

from manycore import hal
from manycore.errors import CompileError, DeviceError
from manycore.runtime import discovery
from manycore.runtime.devices.contexts import Context
from manycore.runtime.devices.device import Device
from manycore.runtime.devices.workspace import LoadedCode, Workspace
from manycore.runtime.launch import builds
from manycore.runtime.locks import exclusive
from manycore.runtime.programs import headers
from manycore.runtime.programs.native_kernels import NativeKernel

_SUFFIXES = {".c": "c", ".cu": "cuda", ".hip": "hip", ".ptx": "ptx", ".cl": "opencl", ".wgsl": "wgsl", ".spv": "spirv"}
_BINARY = "spirv"


class Build:
    def __init__(self, program: Program, module: hal.Module) -> None:
        self.program = program
        self.module = module
        self.kernels: dict[tuple[str, int], hal.Kernel] = {}
        self.live = True

    def kernel(self, name: str, shared: int) -> hal.Kernel:
        if (name, shared) not in self.kernels:
            found = self.module.kernel_with_shared_memory(name, shared) if shared else self.module.kernel(name)
            self.kernels[name, shared] = found
        return self.kernels[name, shared]


class Program:
    """Source in "c", "cuda", "hip", "ptx", "opencl", "wgsl" or "spirv". `includes` maps header names to their text.

    A context builds it once for each device, at the first launch there or by `build`.
    """

    __module__ = "manycore"

    def __init__(
        self, source: str | bytes, language: str, options: Iterable[str] = (), includes: Mapping[str, str] | None = None
    ) -> None:
        if language not in _SUFFIXES.values():
            raise CompileError(f"there is no language {language!r}. The languages are {', '.join(_SUFFIXES.values())}")
        if language == _BINARY and not isinstance(source, bytes):
            raise CompileError(f"a {_BINARY} program is bytes, not a {type(source).__name__}")
        self.language = language
        self.source = source if language == _BINARY else _text(source, "the source")
        self.options = _options(options)
        self.includes = _includes({} if includes is None else includes)
        self._source = hal.Source(self.source, language, self.options, dict(self.includes))
        self._name = f"{language} program"
        self._own_digest = builds.digest_of(
            language, self.source, repr(self.options), repr(sorted(self.includes.items()))
        )
        on_disk = headers.on_disk(self._source)
        self._digest = builds.digest_of(self._own_digest, *([os.urandom(16)] if on_disk is None else on_disk))

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        language: str | None = None,
        options: Iterable[str] = (),
        includes: Mapping[str, str] | None = None,
    ) -> Program:
        """The suffix tells the language, and headers are also looked for beside the file."""
        try:
            file = Path(path).absolute()
            content = file.read_bytes()
        except (OSError, TypeError, ValueError) as error:
            raise CompileError(f"the program {path!r} can't be read: {error}") from None
        language = language or _SUFFIXES.get(file.suffix.lower())
        if language is None:
            raise CompileError(f"the suffix of {file.name} is none of {', '.join(_SUFFIXES)}. Pass `language`")
        beside = [f"-I{file.parent}"] if language in ("c", "cuda", "hip", "opencl") else []
        program = cls(content, language, [*beside, *_options(options)], includes)
        program._name = file.name
        return program

    def kernel(self, name: str, *, shared_memory: int = 0) -> NativeKernel:
        """A kernel to launch. Whether the program has it is known once the program is built.

        On CUDA and HIP, `shared_memory` is the size in bytes of each group's `extern __shared__` array.
        """
        if not isinstance(name, str):
            raise CompileError(f"a kernel's name is a string, not {name!r}")
        if not isinstance(shared_memory, numbers.Integral) or shared_memory < 0:
            raise CompileError(f"`shared_memory` is a number of bytes, not {shared_memory!r}")
        return NativeKernel(self, name, int(shared_memory))

    def build(self, device: str | Device | None = None, context: Context | None = None) -> Program:
        """Builds it now, for a device or the current one. A `CompileError` carries the compiler's log."""
        self._built(discovery.workspace_in(context, device))
        return self

    def _built(self, workspace: Workspace) -> Build:
        build: Build | None = workspace.builds.get(self._digest)
        if build is not None:
            return build
        if self.language not in workspace.device.languages:
            able = ", ".join(str(device) for device in discovery.devices() if self.language in device.languages)
            hint = f"Choose one that does: {able}" if able else "No device here does, and `manycore info` tells why"
            raise DeviceError(f"{workspace.device} doesn't run {self.language} programs. {hint}")
        with exclusive((workspace, self._digest)):
            build = workspace.builds.get(self._digest)
            if build is None:
                build = Build(self, builds.load(workspace, self._source, self._name, self._identity(workspace)))
                workspace.keep(LoadedCode(build.module, self), build)
                workspace.builds[self._digest] = build
            return build

    def _identity(self, workspace: Workspace) -> str | None:
        on_disk = headers.on_disk(self._source)  # again, since the compiler reads them as they are now
        if on_disk is None:
            return None
        return builds.digest_of(self._own_digest, workspace.driver.source_fingerprint(self._source), *on_disk)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<Program: {self._name}>"


def _text(given: object, what: str) -> str:
    if not isinstance(given, str | bytes):
        raise CompileError(f"{what} must be text, not a {type(given).__name__}. `mc.Program.from_file` reads a file")
    if isinstance(given, bytes):
        try:
            return _text(given.decode("utf-16" if given.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8"), what)
        except UnicodeDecodeError:
            given = given.decode("latin-1")
    if "\0" in given:
        raise CompileError(f"{what} holds a null character, so it is not text")
    return given.removeprefix("\ufeff").encode(errors="replace").decode()


def _options(given: Any) -> tuple[str, ...]:
    options = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (None,)
    if not all(isinstance(option, str) and "\0" not in option for option in options):
        raise CompileError(f'`options` must be a sequence of strings, such as ["-DSIZE=4"], not {given!r}')
    return options


def _includes(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise CompileError(f"`includes` must map header names to their text, not be a {type(given).__name__}")
    for name in given:
        path = PurePath(name if isinstance(name, str) and "\0" not in name else "")
        if not path.parts or path.anchor or ".." in path.parts:
            raise CompileError(f'the header name {name!r} must be a relative path without ".."')
    return {name: _text(text, f"the header {name!r}") for name, text in given.items()}
