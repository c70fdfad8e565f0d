"""Writes one function of LLVM IR as text, with the types and literals that stand for the IR's."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

from manycore.compiler.ir import BOOL, F32, Const, Type, Value
from manycore.compiler.targets.llvm.machine import Machine

_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
METADATA = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 2000}\n!2 = !{i32 1}\n'
NONTEMPORAL = ", !nontemporal !2"


def scalar_type(type: Type) -> str:
    return "i1" if type is BOOL else ("float" if type is F32 else "double") if type.is_float else f"i{type.bits}"


def vector_of(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def suffix(type: Type, lanes: int) -> str:
    """How the name of an intrinsic writes a type."""
    return (f"v{lanes}" if lanes else "") + f"{'f' if type.is_float else 'i'}{type.bits}"


def literal(type: Type, number: float) -> str:
    if type is BOOL:
        return "true" if number else "false"
    if type.is_float:
        return "0x" + struct.pack(">d", number).hex().upper()
    return str((int(number) + (1 << type.bits - 1)) % (1 << type.bits) - (1 << type.bits - 1))


def listed(type: Type, numbers: Iterable[int]) -> str:
    return "<" + ", ".join(f"{scalar_type(type)} {literal(type, number)}" for number in numbers) + ">"


class LlvmFunction:
    """One function in the making.

    Without mask registers, a bool lane is all ones or all zeros: LLVM would repack a vector of i1 in every block.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine, self.has_bit_masks = machine, machine.has_mask_registers
        self.entry: list[str] = ["entry:"]
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.values: dict[Value, str] = {}
        self.label = "entry"  # of the block being written
        self._names = 0
        self._comparisons: dict[str, tuple[str, str]] = {}  # by mask: its bits, and the block that made it

    def function(self, head: str) -> str:
        bits = self.machine.vector_bits
        attributes = f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
        attributes += ' "reciprocal-estimates"="none"'  # LLVM's own would make NaN of 0 and of infinity
        return "\n".join([f"define {head} {attributes} {{", *self.entry, *self.lines, "}"])

    def element(self, type: Type, lanes: int) -> str:
        if type is BOOL and lanes and not self.has_bit_masks:
            return f"i{max(8, min(64, self.machine.vector_bits // lanes))}"
        return scalar_type(type)

    def type(self, type: Type, lanes: int) -> str:
        return vector_of(self.element(type, lanes), lanes)

    def number(self, type: Type, number: float, lanes: int) -> str:
        if not lanes:
            return literal(type, number)
        return f"splat ({self.element(type, lanes)} {-int(number) if type is BOOL else literal(type, number)})"

    def of(self, value: Value, lanes: int = 0) -> str:
        """A value's name. A constant takes these lanes."""
        return self.number(value.type, value.number, lanes) if isinstance(value, Const) else self.values[value]

    def typed(self, value: Value, lanes: int = 0) -> tuple[str, str]:
        return self.type(value.type, value.lanes or lanes), self.of(value, lanes)

    def bits(self, mask: Value, lanes: int) -> str:
        """A mask as a vector of i1."""
        if isinstance(mask, Const):
            return f"splat (i1 {literal(BOOL, mask.number)})" if lanes else literal(BOOL, mask.number)
        name = self.values[mask]
        if self.has_bit_masks or not lanes:
            return name
        bits, label = self._comparisons.get(name, ("", ""))
        return bits if label == self.label else self.value(f"icmp slt {self.type(BOOL, lanes)} {name}, zeroinitializer")

    def mask(self, bits: str, lanes: int) -> str:
        if self.has_bit_masks or not lanes:
            return bits
        mask = self.value(f"sext <{lanes} x i1> {bits} to {self.type(BOOL, lanes)}")
        if not self.machine.is_x86:  # only x86 selects by the sign bit at no cost
            self._comparisons[mask] = bits, self.label
        return mask

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def value(self, text: str) -> str:
        self._names += 1
        self.lines.append(f"  %v{self._names} = {text}")
        return f"%v{self._names}"

    def at_entry(self, text: str) -> str:
        name = self.name("%v")
        self.entry.append(f"  {name} = {text}")
        return name

    def field(self, pointer: str, size: int, type: str) -> str:
        """Loads what lies so many bytes into one of the function's parameters, and never changes."""
        return self.at_entry(f"load {type}, ptr {self.at_entry(f'getelementptr i8, ptr {pointer}, i64 {size}')}")

    def intrinsic(self, name: str, result: str, arguments: Sequence[tuple[str, str]], flags: str = "") -> str:
        """The text of a call."""
        self.declarations[f"declare {result} @llvm.{name}({', '.join(type for type, _ in arguments)})"] = None
        return f"call {flags}{result} @llvm.{name}({', '.join(f'{type} {value}' for type, value in arguments)})"

    def place(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, yes: str, no: str, likely: bool | None = None) -> None:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}{_WEIGHTS[likely]}")
