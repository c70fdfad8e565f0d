"""The disk cache of compiled code.

An entry is a file, named by its key, that holds a digest of the key and the binary, and then the binary. Its time of
modification is that of its last use.
"""

from __future__ import annotations

import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from manycore import settings
from manycore.errors import DeviceError
from manycore.runtime.locks import exclusive
from manycore.runtime.logs import logger

_DIGEST_SIZE = 32
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.\w+\.part)?")


class CacheInfo(NamedTuple):
    hits: int  # in this process, like the next
    misses: int
    entries: int
    bytes: int


class _Counts:
    hits = 0
    misses = 0
    sizes: dict[Path, int] = {}  # noqa: RUF012 - for each folder, as of the last look plus what was stored since


def _folder() -> Path | None:
    return settings.cache_dir and settings.cache_dir / "binaries"


def _is_private(folder: Path) -> bool:
    """Whoever can write there could have us run their code."""
    if sys.platform == "win32":  # it has no such modes, and the default folder is in the user's own profile
        return True
    status = folder.stat()
    if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
        return True
    logger().warning(
        "the cache %s is not used, since other users can write there. `chmod 700` makes it private", folder
    )
    return False


def _digest(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()


def fetch(key: str) -> bytes | None:
    """Reads an entry, and counts the hit or the miss."""
    binary = read(key)
    _Counts.hits += binary is not None
    _Counts.misses += binary is None
    return binary


def read(key: str) -> bytes | None:
    folder, content = _folder(), b""
    with suppress(OSError):
        if folder and _is_private(folder):
            content = (folder / key).read_bytes()
            os.utime(folder / key)
    binary = content[_DIGEST_SIZE:]
    return binary if content[:_DIGEST_SIZE] == _digest(key, binary) else None


def store(key: str, binary: bytes) -> None:
    folder, size = _folder(), _DIGEST_SIZE + len(binary)
    if folder is None or size > settings.cache_size:
        return
    part = folder / f"{key}.{os.urandom(8).hex()}.part"
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if not _is_private(folder):
            return
        part.touch(mode=0o600)
        part.write_bytes(_digest(key, binary) + binary)
        part.replace(folder / key)
        _keep_bounded(folder, size)
    except OSError as error:
        logger().info("the cache %s can't be written: %s", folder, error)
    finally:
        with suppress(OSError):
            part.unlink()


def _files(folder: Path) -> list[tuple[int, int, str]]:
    """The time of use, the size and the name of each of our files, the least recently used first."""
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # another process has removed it
                if _OWN_NAME.fullmatch(entry.name):
                    found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
    return sorted(found)


def _keep_bounded(folder: Path, added: int) -> None:
    bound = settings.cache_size
    with exclusive(folder):
        total = _Counts.sizes.get(folder, bound) + added
        if total > bound:
            files = _files(folder)
            total = sum(size for _, size, _ in files)
            # Going below the bound keeps a full cache from being listed at every compile.
            goal = bound * 7 // 8 if total > bound else bound
            for _, size, name in files[:-1]:
                if total > goal:
                    (folder / name).unlink(missing_ok=True)
                    total -= size
        _Counts.sizes[folder] = total


def info() -> CacheInfo:
    files = _files(folder) if (folder := _folder()) else []
    sizes = [size for _, size, name in files if not name.endswith(".part")]
    return CacheInfo(_Counts.hits, _Counts.misses, len(sizes), sum(sizes))


def clear() -> None:
    """Removes every entry, and nothing else. Kernels that are loaded stay loaded."""
    if (folder := _folder()) is None:
        return
    try:
        for _, _, name in _files(folder):
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise DeviceError(f"the cache {folder} can't be cleared: {error}") from None
    _Counts.sizes.pop(folder, None)
