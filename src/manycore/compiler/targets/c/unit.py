"""One source file in the making: its helper functions, and how it emits literals and conversions."""

from __future__ import annotations

import math
import re
from string import Template

from manycore.compiler import ir
from manycore.compiler.targets.c.dialect import TYPE_NAMES, CTarget


def unsigned(type: ir.Type) -> ir.Type:
    """The unsigned integer of the same size."""
    return ir.Type.integer(type.bits, signed=False)


class CUnit:
    def __init__(self, target: CTarget) -> None:
        self.target = target
        self.dialect = target.dialect
        self.helpers: dict[str, str] = {}

    def helper(self, name: str, template: str, **fields: object) -> str:
        """Defines the helper `name`, once, and gives its name back. Those that it calls must be defined first."""
        if name not in self.helpers:
            dialect = self.dialect
            common = {"inline": dialect.inline, "cold": dialect.cold, **dialect.pointers}
            self.helpers[name] = Template(template).substitute(common | fields, name=name)
        return name

    def source(self, kernels: list[str]) -> str:
        own = [*self.helpers.values(), *kernels]
        mentioned = set(re.findall(r"\bmc_\w+", "\n".join(own)))
        borrowed = [text for name, text in self.dialect.helpers.items() if name in mentioned]
        return "\n\n".join([self.dialect.prelude, *borrowed, *own]) + "\n"

    def literal(self, constant: ir.Const) -> str:
        type, number = constant.type, constant.number
        if type is ir.BOOL:
            return "true" if number else "false"
        if type.is_float and not math.isfinite(number):
            bits = int(type.dtype.type(number).view(unsigned(type).dtype))
            return self.bitcast(f"{bits:#x}{self._suffix(unsigned(type))}", unsigned(type), type)
        if type.is_float:
            # Nine digits name a float32 with room to spare, even for a compiler that parses through float64.
            text = repr(number) if type is ir.F64 else f"{float(f'{number:.9g}')!r}f"
        elif type.is_signed and number == type.lowest:
            text = f"{number + 1}{self._suffix(type)} - 1"
        else:
            text = f"{number}{self._suffix(type)}"
        return f"({text})" if text.startswith("-") else text

    def _suffix(self, type: ir.Type) -> str:
        return "U" * (not type.is_signed and type.size >= 4) + self.dialect.long_suffix * (type.size == 8)

    def bitcast(self, text: str, source: ir.Type, result: ir.Type) -> str:
        """The bits of `text` as another type of the same size."""
        if source is result:
            return text
        if source.is_float:
            return self.bitcast(self.dialect.to_bits[source].format(text), unsigned(source), result)
        if result.is_float:
            return self.dialect.from_bits[result].format(text)
        return f"({TYPE_NAMES[result]}){text}"

    def widen(self, text: str, source: ir.Type, word: ir.Type) -> str:
        """An unsigned `word` whose low bits are those of `text`."""
        if source.is_float:
            text, source = self.bitcast(text, source, unsigned(source)), unsigned(source)
        return text if source is word else f"({TYPE_NAMES[word]}){text}"

    def narrow(self, text: str, result: ir.Type) -> str:
        """The low bits of the integer `text`, as a `result`."""
        if result is ir.BOOL:
            return f"((u8){text} != 0)"
        bits = unsigned(result) if result.is_float else result
        return self.bitcast(f"({TYPE_NAMES[bits]}){text}", bits, result)

    def atomic(self, name: str, type: ir.Type) -> str:
        return self.dialect.atomics[f"atomic_{name}", type][0]

    def peek(self, pointer: str, type: ir.Type, space: str = "global") -> str:
        """Reads an unsigned integer that other work-items change with atomics."""
        if self.target.atomic_reads:
            return f"{self.atomic('or', type)}({pointer}, 0)"
        return f"*(volatile {self.dialect.pointers[space]}{TYPE_NAMES[type]} *)({pointer})"
