"""Reads the kernels of a native program, and their parameters.

PTX gives each parameter's size. The types of a CUDA program are asked of the compiler itself, so that typedefs and
macros mean what they mean to it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from manycore import dtypes, hal
from manycore.backends.cuda import nvrtc
from manycore.errors import CompileError

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?")
_PTX_TYPE = re.compile(r"\.([usfb])(8|16|32|64|128)\b")
_DYNAMIC_SHARED = re.compile(r"\.extern\s+\.shared\s[^;\[]*?([\w$%]+)\s*\[")
_PTX_KINDS = {"u": "uint", "s": "int", "f": "float"}

# The probe's number for each type that a parameter, or what it points to, can have.
_DTYPES = (
    None,
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float32", "float64", "float16", "bfloat16"),
)
_POINTER, _CONSTANT = 64, 128
_PROBE = """
struct __half;
struct __nv_bfloat16;
namespace manycore_probe {
template <class T> constexpr int code = 0;
template <class T> constexpr int integer = (sizeof(T) == 1 ? 2 : sizeof(T) == 2 ? 4 : sizeof(T) == 4 ? 6 : 8)
                                           + (T(-1) > T(0));
template <> constexpr int code<bool> = 1;
template <> constexpr int code<signed char> = 2;
template <> constexpr int code<unsigned char> = 3;
template <> constexpr int code<short> = 4;
template <> constexpr int code<unsigned short> = 5;
template <> constexpr int code<int> = 6;
template <> constexpr int code<unsigned> = 7;
template <> constexpr int code<long> = integer<long>;
template <> constexpr int code<unsigned long> = integer<unsigned long>;
template <> constexpr int code<long long> = 8;
template <> constexpr int code<unsigned long long> = 9;
template <> constexpr int code<float> = 10;
template <> constexpr int code<double> = 11;
template <> constexpr int code<::__half> = 12;
template <> constexpr int code<::__nv_bfloat16> = 13;
template <class T> constexpr int code<volatile T> = code<T>;
template <class T> constexpr int code<T *> = 64 + (code<T> < 64 ? code<T> : 0);
template <class T> constexpr int code<const T *> = 128 + code<T *>;
template <class T> constexpr int parameter = code<T>;
template <> constexpr int parameter<char> = integer<char>;
template <int... Codes> struct codes {};
template <class... T> __device__ codes<parameter<T>...> describe(void (*)(T...));
template <class T> __global__ void show() {}
}
"""


@dataclass(frozen=True)
class Declared:
    size: int
    is_array: bool | None
    dtype: str | None
    constant: bool = False


@dataclass(frozen=True)
class Signature:
    symbol: str
    name: str  # as the source spells it
    declared: tuple[Declared, ...]
    dynamic_shared: bool

    def parameters(self) -> list[hal.Parameter]:
        return [
            hal.Parameter(None, each.is_array, _dtype(each.dtype), None if each.is_array else each.size, each.constant)
            for each in self.declared
        ]


def from_ptx(ptx: str) -> list[Signature]:
    text = _COMMENT_OR_STRING.sub(" ", ptx)
    dynamic = set(_DYNAMIC_SHARED.findall(text))
    entries = list(_ENTRY.finditer(text))
    ends = [entry.start() for entry in entries[1:]] + [len(text)] * bool(entries)
    signatures = {}
    for entry, end in zip(entries, ends, strict=True):
        declared = tuple(_declared(part) for part in (entry[2] or "").split(",") if part.strip())
        uses_dynamic = bool(dynamic) and not dynamic.isdisjoint(re.findall(r"[\w$%]+", text[entry.end() : end]))
        # A definition replaces the declaration before it.
        signatures[entry[1]] = Signature(entry[1], _source_name(entry[1]), declared, uses_dynamic)
    return list(signatures.values())


def from_cuda(ptx: str, source: str, options: Sequence[str], headers: Mapping[str, str]) -> list[Signature]:
    """Kernels that can't be named in C++, such as overloads and templates, keep what their PTX tells."""
    signatures = from_ptx(ptx)
    uses = Counter(signature.name for signature in signatures)
    names = [each.name for each in signatures if uses[each.name] == 1 and not each.name.startswith("_Z")]
    questions = [f"manycore_probe::show<decltype(manycore_probe::describe({name}))>" for name in names]
    try:
        answers = nvrtc.run(f"{source}\n{_PROBE}", options, headers, questions).lowered if names else ()
    except CompileError:
        return signatures
    codes = {name: re.findall(r"Li(\d+)E", answer) for name, answer in zip(names, answers, strict=True)}
    return [
        replace(each, declared=tuple(map(_typed, each.declared, map(int, codes[each.name]))))
        if each.name in codes
        else each
        for each in signatures
    ]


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


def _typed(declared: Declared, code: int) -> Declared:
    return Declared(declared.size, bool(code & _POINTER), _DTYPES[code % _POINTER], bool(code & _CONSTANT))


def _source_name(symbol: str) -> str:
    """`ns::name` for a mangled function that is no template, else the symbol itself."""
    start = re.match(r"_Z(N?)L?(?=\d)", symbol)
    if not start:
        return symbol
    parts, rest = [], symbol[start.end() :]
    while length := re.match(r"L?(\d+)", rest):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
        if not start[1]:
            break
    named = [part for part in parts if not part.startswith("_GLOBAL__N")]
    return symbol if rest.startswith("I") else "::".join(named)


def _dtype(name: str | None) -> np.dtype[np.generic] | None:
    if name == "bfloat16":
        return dtypes.bfloat16()
    return np.dtype(name) if name else None
