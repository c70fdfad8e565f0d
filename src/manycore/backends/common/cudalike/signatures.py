"""The kernels of a native program, and their parameters.

The compiled code gives each parameter's size. Its type is asked of the compiler itself, so that typedefs and macros
mean what they mean to it.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from manycore import dtypes, hal
from manycore.errors import CompileError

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
struct __hip_bfloat16;
struct hip_bfloat16;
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
#ifdef __HIP__
template <> constexpr int code<_Float16> = 12;
#endif
template <> constexpr int code<::__nv_bfloat16> = 13;
template <> constexpr int code<::__hip_bfloat16> = 13;
template <> constexpr int code<::hip_bfloat16> = 13;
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
    offset: int = 0  # in the parameter buffer, where the driver has no call that tells it


@dataclass(frozen=True)
class KernelSignature:
    symbol: str
    name: str  # as the source writes it
    declared: tuple[Declared, ...]
    dynamic_shared: bool

    def parameters(self) -> list[hal.Parameter]:
        return [
            hal.Parameter(None, each.is_array, _dtype(each.dtype), None if each.is_array else each.size, each.constant)
            for each in self.declared
        ]


def pack(signatures: Sequence[KernelSignature], image: bytes) -> bytes:
    return json.dumps([asdict(signature) for signature in signatures]).encode() + b"\n" + image


def unpack(binary: bytes) -> tuple[list[KernelSignature], bytes]:
    header, _, image = binary.partition(b"\n")
    found = [
        KernelSignature(**fields | {"declared": tuple(Declared(**each) for each in fields["declared"])})
        for fields in json.loads(header)
    ]
    return found, image


def text_of(source: str | bytes) -> str:
    text = source.decode(errors="surrogateescape") if isinstance(source, bytes) else source
    return text.removeprefix("\ufeff")


def with_types(
    signatures: list[KernelSignature], source: str, lower: Callable[[str, Sequence[str]], Sequence[str]]
) -> list[KernelSignature]:
    """Adds the parameters' types. `lower` compiles a source, and gives the mangled name of each expression.

    Kernels that can't be named in C++, such as overloads and templates, keep what their compiled code tells.
    """
    uses = Counter(signature.name for signature in signatures)
    names = [each.name for each in signatures if uses[each.name] == 1 and not each.name.startswith("_Z")]
    questions = [f"manycore_probe::show<decltype(manycore_probe::describe({name}))>" for name in names]
    try:
        answers = lower(f"{source}\n{_PROBE}", questions) if names else ()
    except CompileError:
        return signatures
    codes = {name: re.findall(r"Li(\d+)E", answer) for name, answer in zip(names, answers, strict=True)}
    return [
        replace(each, declared=tuple(map(_typed, each.declared, map(int, codes[each.name]))))
        if each.name in codes
        else each
        for each in signatures
    ]


def _typed(declared: Declared, code: int) -> Declared:
    is_array, constant = bool(code & _POINTER), bool(code & _CONSTANT)
    return replace(declared, is_array=is_array, dtype=_DTYPES[code % _POINTER], constant=constant)


def source_name(symbol: str) -> str:
    """Gives `ns::name` for a mangled function that is no template, else the symbol itself."""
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
