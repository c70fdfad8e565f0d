"""Reads the kernels of a native program from its PTX."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from manycore.backends.common.cudalike.signatures import Declared, KernelSignature, source_name, with_types
from manycore.backends.cuda import nvrtc
from manycore.errors import CompileError

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?")
_PTX_TYPE = re.compile(r"\.([usfb])(8|16|32|64|128)\b")
_DYNAMIC_SHARED = re.compile(r"\.extern\s+\.shared\s[^;\[]*?([\w$%]+)\s*\[")
_PTX_KINDS = {"u": "uint", "s": "int", "f": "float"}


def from_ptx(ptx: str) -> list[KernelSignature]:
    text = _COMMENT_OR_STRING.sub(" ", ptx)
    dynamic = set(_DYNAMIC_SHARED.findall(text))
    entries = list(_ENTRY.finditer(text))
    ends = [entry.start() for entry in entries[1:]] + [len(text)] * bool(entries)
    signatures = {}
    for entry, end in zip(entries, ends, strict=True):
        declared = tuple(_declared(part) for part in (entry[2] or "").split(",") if part.strip())
        uses_dynamic = bool(dynamic) and not dynamic.isdisjoint(re.findall(r"[\w$%]+", text[entry.end() : end]))
        # A definition replaces the declaration before it.
        signatures[entry[1]] = KernelSignature(entry[1], source_name(entry[1]), declared, uses_dynamic)
    return list(signatures.values())


def from_cuda(ptx: str, source: str, options: Sequence[str], headers: Mapping[str, str]) -> list[KernelSignature]:
    return with_types(from_ptx(ptx), source, lambda text, names: nvrtc.run(text, options, headers, names).lowered)


def _declared(text: str) -> Declared:
    found = _PTX_TYPE.search(text)
    if not found:
        raise CompileError(f"a launch can't pass the parameter `{' '.join(text.split())}`")
    kind, bits = found[1], int(found[2])
    if length := re.search(r"\[\s*(\d+)\s*\]", text):
        return Declared(bits // 8 * int(length[1]), False, None)
    if ".ptr" in text:
        return Declared(bits // 8, True, None)
    # PTX has no type for addresses.
    is_array = None if bits == 64 and kind != "f" else False
    return Declared(bits // 8, is_array, f"{_PTX_KINDS[kind]}{bits}" if kind in _PTX_KINDS else None)
