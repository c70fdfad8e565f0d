"""Builds a user's module in a process of its own: drivers trust SPIR-V to be valid, and exit or crash if it isn't."""

from __future__ import annotations

import importlib
import os
import pickle
import subprocess
import sys

from manycore import hal
from manycore.errors import CompileError, DeviceError, Error

_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as isolation; isolation.serve()"
_OPENED = b"opened"
_LOG_CHARACTERS = 2000


def compile_apart(backend: str, adapter: hal.Adapter, source: hal.Source) -> bytes:
    """Runs the device's `compile_spirv` in another process. `backend` names the module that has its `driver`."""
    request = pickle.dumps((backend, adapter.platform, adapter.name, source))
    command = [sys.executable, "-c", _START, *map(str, sys.path)]
    try:
        done = subprocess.run(command, input=request, capture_output=True, env=os.environ | {"RUST_BACKTRACE": "0"})
    except OSError as error:
        raise DeviceError(f"the process that builds SPIR-V can't be started: {error}") from None
    log = done.stderr.decode(errors="replace").strip()
    if _OPENED not in done.stdout:
        raise DeviceError(f"the process that builds SPIR-V couldn't open {adapter.name}\n{log[-_LOG_CHARACTERS:]}")
    answer = done.stdout.partition(_OPENED)[2]
    if done.returncode or not answer:
        raise CompileError(
            f"the compiler of {adapter.name} gave up on the SPIR-V module, which is damaged or uses what the device "
            f"lacks. `spirv-val` may tell more\n{log[:_LOG_CHARACTERS]}".strip()
        )
    result: bytes | Error = pickle.loads(answer)
    if isinstance(result, Error):
        raise result
    return result


def serve() -> None:
    backend, platform, name, source = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # what the driver prints is part of the log
        driver = importlib.import_module(backend).driver()
        device = driver.open(next(a for a in driver.adapters() if (a.platform, a.name) == (platform, name)))
        answer.write(_OPENED)
        answer.flush()
        try:
            result = device.compile_spirv(source)
            device.load(result, source)
        except Error as error:
            result = error
        pickle.dump(result, answer)
    os._exit(0)
