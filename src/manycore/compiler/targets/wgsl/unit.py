"""One shader's types, literals and helper functions.

Integers of 8 and 16 bits are held in 32, extended as their sign says. Where the device has no 64-bit integers, one is
a *pair*: a `vec2<u32>`, low half first. In memory and in reports, every 64-bit value travels as a pair.
"""

from __future__ import annotations

import re
import string
from dataclasses import dataclass

import numpy as np

from manycore.compiler import ir
from manycore.compiler.targets.gpu.target import GpuTarget
from manycore.compiler.targets.wgsl.library import LIBRARY


@dataclass(frozen=True, kw_only=True)
class WgslTarget(GpuTarget):
    int64: bool  # whether WGSL has `i64` and `u64` there. A device with float64 has
    private_memory: int = 64 * 1024  # so that the local arrays of the largest group fit in one binding
    adds_floats: bool = False  # whether it has `atomicAdd` on `atomic<f32>` in global memory
    loses_negations: bool = False  # whether its driver drops one when it fuses two integer minima or maxima


class WgslUnit:
    def __init__(self, target: WgslTarget) -> None:
        self.target = target
        self._helpers: dict[str, str] = {}

    def helper(self, name: str, template: str, **fields: object) -> str:
        """Defines a function once. In the template, `$name` is its name."""
        if name not in self._helpers:
            self._helpers[name] = string.Template(template).substitute(name=name, **fields)
        return name

    def source(self, kernel: str) -> str:
        """The kernel, after its helpers and those of the library that they call."""
        parts = [*self._helpers.values(), kernel]
        needed: dict[str, str] = {}
        while names := [name for name in re.findall(r"mc_\w+", "\n".join(parts)) if name in LIBRARY]:
            parts = [LIBRARY[name] for name in dict.fromkeys(names) if name not in needed]
            needed |= {name: LIBRARY[name] for name in names}
        return "\n".join([*needed.values(), *self._helpers.values(), "", kernel]) + "\n"

    def is_pair(self, type: ir.Type) -> bool:
        return type.is_integer and type.size == 8 and not self.target.int64

    def type(self, type: ir.Type) -> str:
        if type is ir.BOOL:
            return "bool"
        return "vec2<u32>" if self.is_pair(type) else f"{type.dtype.kind}{max(32, type.bits)}"

    def literal(self, type: ir.Type, number: int | float) -> str:
        if type is ir.BOOL:
            return "true" if number else "false"
        if type.is_float:
            return self._float(type, number)
        if self.is_pair(type):
            return f"vec2({int(number) % 2**32}u, {(int(number) >> 32) % 2**32}u)"
        if type.size == 8:  # a call is no constant expression, in which wgpu can't convert these
            return f"mc_{self.type(type)}({number % 2**64}lu)"
        return f"i32({number})" if number < 0 else f"{number}{type.dtype.kind}"

    def _float(self, type: ir.Type, number: float) -> str:
        if float(np.finfo(type.dtype).smallest_normal) <= abs(number) < np.inf:
            text = f"{number!r}{'l' * (type.size == 8)}f"
            return f"({text})" if number < 0 else text
        # WGSL has no literal for infinity or NaN, and drivers fold zeros without regard to their sign.
        bits = int(type.dtype.type(number).view(f"u{type.size}"))
        return f"bitcast<f32>({bits}u ^ zero)" if type is ir.F32 else f"bitcast<f64>({bits}lu ^ u64(zero))"

    def word(self, text: str, type: ir.Type) -> str:
        """The low 32 bits of a value, as a `u32`."""
        if type.size == 8:
            return f"{self.pair(text, type)}.x" if type.is_float or self.is_pair(type) else f"u32({text})"
        if type is ir.BOOL:
            return f"u32({text})"
        return text if self.type(type) == "u32" else f"bitcast<u32>({text})"

    def of_word(self, word: str, type: ir.Type) -> str:
        """The value of at most 32 bits that the low bits of a `u32` hold."""
        if type is ir.BOOL:
            return f"(({word} & 255u) != 0u)"
        if type.size == 4:
            return word if type is ir.U32 else f"bitcast<{self.type(type)}>({word})"
        spare = 32 - type.bits
        return f"(bitcast<i32>({word} << {spare}u) >> {spare}u)" if type.is_signed else f"({word} & {type.highest}u)"

    def pair(self, text: str, type: ir.Type) -> str:
        """The bits of any value."""
        if type.size < 8:
            return f"vec2({self.word(text, type)}, 0u)"
        if self.is_pair(type):
            return text
        return f"mc_split({text})" if type is ir.U64 else f"mc_split(bitcast<u64>({text}))"

    def of_pair(self, pair: str, type: ir.Type) -> str:
        if type.size < 8:
            return self.of_word(f"{pair}.x", type)
        if self.is_pair(type):
            return pair
        return f"mc_join({pair})" if type is ir.U64 else f"bitcast<{self.type(type)}>(mc_join({pair}))"

    def words(self, text: str, type: ir.Type) -> list[str]:
        """The one or two words that hold a value in memory."""
        return [f"{self.pair(text, type)}.{half}" for half in "xy"] if type.size == 8 else [self.word(text, type)]

    def of_words(self, words: list[str], type: ir.Type) -> str:
        return self.of_pair(f"vec2({', '.join(words)})", type) if type.size == 8 else self.of_word(words[0], type)
