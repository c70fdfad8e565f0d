"""Native programs in C, built by the system's compiler: the command in CC, or `cc`."""

from __future__ import annotations

import _ctypes
import ctypes
import os
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from manycore import hal
from manycore.backends.cpu import c_wrappers
from manycore.errors import CompileError, DeviceError

if sys.platform == "win32":  # MinGW's GCC, whose own libraries the loader wouldn't find
    _COMPILER, _LIBRARIES, _close_library = "gcc", ("-static",), _ctypes.FreeLibrary
else:
    _COMPILER, _LIBRARIES, _close_library = "cc", ("-lm",), _ctypes.dlclose

# The program's own options come later, and so win.
_OPTIONS = ("-O3", "-march=native", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden")
# Only these reach the linker. With -ffast-math it would add code that changes the floating-point state on loading.
_LINK_OPTIONS = ("-l", "-L", "-Wl,", "-pthread", "-fopenmp", "-fsanitize")


@contextmanager
def _scratch() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="manycore-", ignore_cleanup_errors=True) as folder:
            yield Path(folder)
    except OSError as error:
        raise CompileError(f"the C program can't be built: {error}") from None


def _run(folder: Path, *arguments: str | Path) -> str:
    """Gives the compiler's output, without the name of the scratch folder."""
    compiler = shlex.split(os.environ.get("CC", "").replace(os.sep, "/")) or [_COMPILER]
    words = [each.as_posix() if isinstance(each, Path) else each for each in arguments]
    try:
        done = subprocess.run([*compiler, *words], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    except OSError as error:
        raise DeviceError(f"C programs need a C compiler: install one, or name it in CC ({error})") from None
    output = done.stderr if done.returncode else done.stdout
    for place in (folder / "headers", folder):
        output = output.replace(os.fsencode(place.as_posix()) + b"/", b"")
    if done.returncode:
        raise CompileError(f"the C program doesn't build:\n{output.decode(errors='replace').rstrip()}")
    return output.decode(errors="surrogateescape").replace(os.linesep, "\n")


def _compile_options(source: hal.Source) -> list[str]:
    return [*_OPTIONS, *(option for option in source.options if not option.startswith(("-l", "-L", "-Wl,")))]


def _preprocess(folder: Path, source: hal.Source) -> str:
    assert isinstance(source.text, str)
    files = {"program.c": source.text, "prelude.h": c_wrappers.PRELUDE}
    for name, text in (files | {f"headers/{name}": text for name, text in source.includes.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    own = ("-include", folder / "prelude.h", "-I", folder / "headers")
    return _run(folder, "-E", *own, *_compile_options(source), folder / "program.c")


def fingerprint(source: hal.Source) -> str:
    """The preprocessed text covers the system's headers too."""
    with _scratch() as folder:
        return _run(folder, "--version") + os.environ.get("CC", "") + _preprocess(folder, source)


def build(source: hal.Source) -> bytes:
    with _scratch() as folder:
        text = _preprocess(folder, source)
        text += "\n" + c_wrappers.wrappers(c_wrappers.find_kernels(text))
        whole, code, library = folder / "program.i", folder / "program.o", folder / "program.so"
        whole.write_bytes(text.encode(errors="surrogateescape"))
        _run(folder, "-c", *_compile_options(source), whole, "-o", code)
        linking = [option for option in source.options if option.startswith(_LINK_OPTIONS)]
        _run(folder, "-shared", code, "-o", library, *linking, *_LIBRARIES)
        return library.read_bytes()


class _SharedLibrary:
    """A compiled C program. It stays loaded while anything refers to it, as a launch on another thread may."""

    def __init__(self, binary: bytes) -> None:
        with _scratch() as folder:
            (folder / "program.so").write_bytes(binary)
            self.symbols = ctypes.CDLL(str(folder / "program.so"))
        weakref.finalize(self, _unload, self.symbols._handle, folder).atexit = False


def _unload(handle: int, folder: Path) -> None:
    _close_library(handle)
    if sys.platform == "win32":  # which keeps a library's file for as long as it is loaded
        shutil.rmtree(folder, ignore_errors=True)


class CKernel(hal.Kernel):
    def __init__(self, owner: _SharedLibrary, number: int, names: Sequence[str]) -> None:
        self.library, library = weakref.ref(owner), owner.symbols
        self.address = ctypes.addressof(ctypes.c_char.in_dll(library, f"manycore_run_{number}"))
        table = (ctypes.c_longlong * c_wrappers.FACTS * len(names)).in_dll(library, f"manycore_facts_{number}")
        self.parameters = [
            hal.Parameter(name, bool(is_pointer), np.dtype(chr(letter)) if letter else None, size, bool(is_constant))
            for name, (is_pointer, is_constant, letter, size) in zip(names, table, strict=True)
        ]

    def pack(self, values: Sequence[bytes | int], grid: hal.Triple, group: hal.Triple) -> bytes:
        parts = [struct.pack("q", value) if isinstance(value, int) else value for value in values]
        return struct.pack("6q", *grid, *group) + b"".join(part + bytes(-len(part) % 8) for part in parts)


class CModule(hal.Module):
    def __init__(self, binary: bytes) -> None:
        self._library = _SharedLibrary(binary)
        lines = (ctypes.c_char_p.in_dll(self._library.symbols, "manycore_names").value or b"").decode().splitlines()
        self._kernels = {
            name: CKernel(self._library, number, names) for number, (name, *names) in enumerate(map(str.split, lines))
        }

    def kernel(self, name: str | None = None) -> hal.Kernel:
        if name not in self._kernels:
            raise CompileError(
                f"the program has no kernel {name!r}. It has: {', '.join(self._kernels) or 'none'}. "
                "A kernel is defined as `void name(...)`, is not static, and takes numbers, structs and pointers"
            )
        return self._kernels[name]

    def unload(self) -> None:
        self._kernels.clear()
        del self._library
