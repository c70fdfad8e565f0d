"""Reads what the compiler says of each kernel in a code object: an ELF note, in MessagePack."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import msgpack

from manycore.errors import CompileError

_NOTE_SEGMENT = 4
_METADATA = (b"AMDGPU\0", 32)  # the note's owner and type


def kernels(code: bytes) -> list[dict[str, Any]]:
    """Describes each kernel, with the keys of LLVM's "User Guide for AMDGPU Backend", such as ".name" and ".args"."""
    if not code.startswith(b"\x7fELF"):
        raise CompileError("hiprtc made no code that can be loaded. Options such as -fgpu-rdc can't be used")
    notes = [msgpack.unpackb(content) for *kind, content in _notes(code) if tuple(kind) == _METADATA]
    return [kernel for note in notes for kernel in note["amdhsa.kernels"]]


def _notes(code: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    table, entry_size, count = struct.unpack_from("<32xQ14xHH", code)
    for index in range(count):
        kind, start, size = struct.unpack_from("<I4xQ16xQ", code, table + index * entry_size)
        end = start + size
        while kind == _NOTE_SEGMENT and start < end:
            owner_size, content_size, note_type = struct.unpack_from("<III", code, start)
            owner = start + 12
            content = owner + _padded(owner_size)
            yield code[owner : owner + owner_size], note_type, code[content : content + content_size]
            start = content + _padded(content_size)


def _padded(size: int) -> int:
    return -(-size // 4) * 4
