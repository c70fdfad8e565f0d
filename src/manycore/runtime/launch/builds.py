"""Gets a module for a program: from the disk cache, or else from the compiler."""

from __future__ import annotations

import hashlib
import time
from functools import partial
from typing import TYPE_CHECKING

from manycore import forks, hal, settings
from manycore.compiler.fingerprint import own_fingerprint
from manycore.errors import Error
from manycore.runtime import cache
from manycore.runtime.locks import exclusive
from manycore.runtime.logs import logger
from manycore.runtime.streams import profiling

if TYPE_CHECKING:
    from manycore.compiler import ir
    from manycore.runtime.devices.workspace import Workspace


def digest_of(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode(errors="surrogatepass") if isinstance(part, str) else part).digest())
    return digest.hexdigest()


def load_kernel(workspace: Workspace, program: ir.Program, is_tuned: bool) -> hal.Module:
    from manycore.compiler import ir

    # The passes must then run, and leave the cache alone.
    is_debugging = settings.dump_ir or settings.skip_passes or settings.schedule is not None
    identity = None if is_debugging else ir.to_text(program)
    module = load(workspace, program, program.name, identity)
    if identity and is_tuned:
        key = _key(workspace, identity, f"tuned for {settings.num_threads} threads")
        module.tune(program, hal.Shelf(partial(cache.read, key), partial(cache.store, key)))
    return module


def _key(workspace: Workspace, *identity: str) -> str:
    return digest_of(own_fingerprint(), workspace.device.backend, workspace.driver.fingerprint, *identity)


@forks.held_off()
def load(workspace: Workspace, source: ir.Program | hal.Source, name: str, identity: str | None) -> hal.Module:
    """Loads a module, from the disk cache if it is there.

    `identity` is all that the source decides of the binary, or None if that can't be known.
    """
    workspace.sweep()
    device, driver = workspace.device, workspace.driver
    if identity is None:
        return driver.load(_compile(workspace, source, name), source)
    key = _key(workspace, identity)
    with exclusive(key):
        if (binary := cache.fetch(key)) is not None:
            try:
                return driver.load(binary, source)
            except Error as error:
                logger().warning("%s refused the cached binary of %s, so it is rebuilt: %s", device, name, error)
        binary = _compile(workspace, source, name)
        module = driver.load(binary, source)
        cache.store(key, binary)
        return module


def _compile(workspace: Workspace, source: ir.Program | hal.Source, name: str) -> bytes:
    start = time.perf_counter()
    if not isinstance(source, hal.Source):
        from manycore.compiler import runner  # a launch that the cache serves needs no passes

        source = runner.lower(source)
    binary = workspace.driver.compile(source)
    seconds = time.perf_counter() - start
    profiling.note_compile(name, workspace.device, start, seconds)
    logger().debug("compiled %s for %s in %.1f ms", name, workspace.device, 1000 * seconds)
    return binary
