"""Builds OpenCL C. It uses pyopencl's bare program class, which has no cache of its own and raises no warnings."""

from __future__ import annotations

import logging
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyopencl as cl
from pyopencl._cl import _Program as Program

from manycore import hal
from manycore.backends.opencl.failures import attempt
from manycore.errors import CompileError

__all__ = ["Program", "binary_of", "from_binary", "from_native", "from_text"]

log = logging.getLogger("manycore")


def from_text(context: cl.Context, text: str, options: Sequence[str]) -> Program:
    [device] = context.devices
    with attempt("take a program"):
        program = Program(context, text)
    try:
        program._build(" ".join(options).encode(), [device])
    except cl.Error as error:
        raise CompileError(
            f"{device.name} couldn't build the program ({error})\n{_log(program, device)}".strip()
        ) from None
    log.debug("%s built a program: %s", device.name, _log(program, device))
    return program


def from_native(context: cl.Context, source: hal.Source) -> Program:
    """Headers go through a folder, because drivers disagree over `clCompileProgram`'s own way to take them."""
    text = source.text.decode(errors="replace") if isinstance(source.text, bytes) else source.text
    text = text.removeprefix("\ufeff")
    if not text.strip() or "\0" in text:
        raise CompileError("the OpenCL source is empty, or isn't text")
    with tempfile.TemporaryDirectory(prefix="manycore-") as folder:
        headers = Path(folder, "headers")
        _write_headers(headers, source)
        options = ["-cl-kernel-arg-info", f"-I{_quoted(str(headers))}", *_options(source.options, Path(folder))]
        try:
            return from_text(context, text, options)
        except CompileError as error:
            raise CompileError(re.sub(re.escape(str(headers)) + r"[/\\]", "", str(error))) from None


def binary_of(program: Program) -> bytes:
    with attempt("hand over a program's binary"):
        binaries: list[bytes] = program.get_info(cl.program_info.BINARIES)  # type: ignore[assignment]
    return bytes(binaries[0])


def from_binary(context: cl.Context, binary: bytes, options: Sequence[str] = ()) -> Program:
    with attempt("load a program"):
        program = Program(context, context.devices, [binary])
        program._build(" ".join(options).encode(), context.devices)
    return program


def _log(program: Program, device: cl.Device) -> str:
    with attempt("hand over its compiler's log"):
        return str(program.get_build_info(device, cl.program_build_info.LOG)).strip()


def _write_headers(folder: Path, source: hal.Source) -> None:
    folder.mkdir()
    for name, text in source.includes.items():
        if Path(name).anchor or ".." in Path(name).parts:
            raise CompileError(f'the header name {name!r} must be a relative path without ".."')
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        except (OSError, ValueError) as error:
            raise CompileError(f"the header {name!r} can't be handed to the compiler: {error}") from None


def _options(options: Sequence[str], folder: Path) -> Iterator[str]:
    for number, option in enumerate(options):
        if not option.startswith("-I") or not Path(option[2:].strip()).is_dir() or shlex.quote(option) == option:
            yield option
            continue
        path = Path(option[2:].strip())
        link = folder / f"include{number}"
        try:  # PoCL cuts its options at every space, quoted or not
            link.symlink_to(path.absolute(), target_is_directory=True)
        except OSError:  # Windows seldom allows links
            link = path
        yield f"-I{_quoted(str(link))}"


def _quoted(path: str) -> str:
    return f'"{path}"' if " " in path else path
