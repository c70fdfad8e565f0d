"""Compiles OpenCL C to SPIR-V with `ocloc`, the compiler that comes with Intel's driver.

It runs as a process of its own: its library takes over signals, and brings an LLVM that clashes with other drivers'.
"""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from manycore.backends.level_zero.calls import HINT
from manycore.compiler.targets import c
from manycore.errors import CompileError, DeviceError

# Allowed to reorder arithmetic, ocloc 22.43 uses an extension that it doesn't declare, so its SPIR-V is invalid.
DIALECT = dataclasses.replace(c.OPENCL, relax_kernel="")


def find() -> str:
    if path := shutil.which("ocloc"):
        return path
    raise DeviceError(f"`ocloc`, Intel's compiler, isn't on PATH: {HINT}")


def fingerprint() -> str:
    status = os.stat(path := os.path.realpath(find()))
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def to_spirv(text: str, device: str, options: Sequence[str]) -> bytes:
    """Compiles for `device`, which is a PCI device ID in hexadecimal, or a name such as "pvc"."""
    with tempfile.TemporaryDirectory(prefix="manycore-") as folder:
        source = Path(folder, "program.cl")
        command = [find(), "compile", "-spv_only", "-device", device, "-file", str(source), "-out_dir", folder]
        try:
            source.write_bytes(text.encode())
            done = subprocess.run(
                [*command, "-options", " ".join(options)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise DeviceError(f"ocloc can't be run: {error}") from None
        made = list(Path(folder).glob("*.spv"))  # its releases name the file differently
        if done.returncode or not made:
            log = done.stdout.decode(errors="replace").partition("Command was:")[0].replace(folder + os.sep, "")
            raise CompileError(f"ocloc couldn't build the program (status {done.returncode})\n{log}".strip())
        return made[0].read_bytes()
