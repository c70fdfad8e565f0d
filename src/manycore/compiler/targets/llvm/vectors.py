"""How a gang holds its values.

A gang has `rows` times `columns` parts, each one register of `width` lanes. A value is a `Part` for each; parts that
are equal are the same object, so that what they share is computed once.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from manycore.compiler.ir import BOOL, F32, Type
from manycore.compiler.targets.llvm.code import LlvmFunction
from manycore.compiler.targets.llvm.machine import Machine


@dataclass(frozen=True)
class Gang:
    width: int
    columns: int = 1
    rows: int = 1

    @property
    def parts(self) -> int:
        return self.rows * self.columns


@dataclass(eq=False, slots=True)
class Part:
    """One vector's worth of a value.

    With a `base`, lane n holds `base + delta + n * stride`, provided that `test` is true if there is one.
    """

    type: Type
    base: str | None = None
    stride: int = 0
    delta: int = 0
    test: str | None = None
    lanes: str | Callable[[], str] | None = None  # the vector, where there is no base or it has a test

    @property
    def is_uniform(self) -> bool:
        return self.base is not None and self.stride == 0 and self.test is None


Parts = Sequence[Part]
# For each part, its lanes that are running. None stands for all lanes.
Mask = Sequence[str] | None


def scalar_type(type: Type) -> str:
    return "i1" if type is BOOL else ("float" if type is F32 else "double") if type.is_float else f"i{type.bits}"


def suffix(type: Type, width: int) -> str:
    """How the name of an intrinsic writes a type. A width of 0 stands for a scalar."""
    return (f"v{width}" if width else "") + f"{'f' if type.is_float else 'i'}{type.bits}"


def literal(type: Type, number: float) -> str:
    if type is BOOL:
        return "true" if number else "false"
    if type.is_float:
        return "0x" + struct.pack(">d", number).hex().upper()
    return str(Type.integer(type.bits, signed=True).wrap(number))


class Vectors:
    """Emits operations on whole registers.

    Without mask registers, a bool lane is all ones or all zeros: LLVM would repack a vector of i1 in every block.
    """

    def __init__(self, code: LlvmFunction, machine: Machine, width: int) -> None:
        self.code, self.machine, self.width = code, machine, width
        self.bits_type = f"<{width} x i1>"
        lane = "i1" if machine.has_mask_registers else f"i{min(64, machine.vector_bits // width)}"
        self.mask_type = f"<{width} x {lane}>"
        self.all_on = f"splat ({lane} {'true' if lane == 'i1' else -1})"

    def type(self, type: Type) -> str:
        return self.mask_type if type is BOOL else f"<{self.width} x {scalar_type(type)}>"

    def scalar(self, part: Part) -> str:
        """Lane 0 of a part that has a base."""
        assert part.base is not None
        if not part.delta:
            return part.base
        return self.code.pure(f"add {scalar_type(part.type)} {part.base}, {literal(part.type, part.delta)}")

    def vector(self, part: Part) -> str:
        if isinstance(part.lanes, str):
            return part.lanes
        if part not in self.code.known:
            self.code.known[part] = part.lanes() if part.lanes else self._spread(part)
        return self.code.known[part]

    def _spread(self, part: Part) -> str:
        assert part.base is not None
        lanes = self.splat(part.type, part.base)
        if not part.stride and not part.delta:
            return lanes
        steps = self.constant(part.type, [part.delta + lane * part.stride for lane in range(self.width)])
        return self.code.pure(f"add {self.type(part.type)} {lanes}, {steps}")

    def constant(self, type: Type, numbers: Sequence[int]) -> str:
        return "<" + ", ".join(f"{scalar_type(type)} {literal(type, number)}" for number in numbers) + ">"

    def splat(self, type: Type, scalar: str) -> str:
        pure, element = self.code.pure, scalar_type(type)
        if type is BOOL and self.mask_type != self.bits_type:
            if scalar in ("true", "false"):
                return self.all_on if scalar == "true" else "zeroinitializer"
            type = Type.integer(min(64, self.machine.vector_bits // self.width), signed=True)
            return self.splat(type, pure(f"sext i1 {scalar} to {scalar_type(type)}"))
        if not scalar.startswith("%"):
            return f"splat ({element} {scalar})"
        vector = self.type(type)
        first = pure(f"insertelement {vector} poison, {element} {scalar}, i32 0")
        return pure(f"shufflevector {vector} {first}, {vector} poison, <{self.width} x i32> zeroinitializer")

    def shuffle(self, type: Type, first: str, second: str, picks: Sequence[int], width: int = 0) -> str:
        vector = f"<{width or self.width} x {scalar_type(type)}>"
        order = ", ".join(f"i32 {pick}" if pick >= 0 else "i32 poison" for pick in picks)
        return self.code.pure(f"shufflevector {vector} {first}, {vector} {second}, <{len(picks)} x i32> <{order}>")

    def lane(self, part: Part, lane: str) -> str:
        """The scalar in a lane, whose number is an i64."""
        if part.is_uniform:
            return self.scalar(part)
        if part.type is BOOL:
            return self.code.pure(f"extractelement {self.bits_type} {self.bits(self.vector(part))}, i64 {lane}")
        return self.code.pure(f"extractelement {self.type(part.type)} {self.vector(part)}, i64 {lane}")

    def spilled(self, part: Part) -> Callable[[str], Part]:
        """Puts a part on the stack, from where a loop can read its lanes one by one, as uniform parts."""
        if part.is_uniform:
            return lambda lane: part
        if part.type is BOOL:
            return lambda lane: Part(BOOL, self.lane(part, lane))
        code, element = self.code, scalar_type(part.type)
        slot = code.slot(self.type(part.type))
        code.set(slot, self.type(part.type), self.vector(part))
        return lambda lane: Part(
            part.type, code.get(code.pure(f"getelementptr {element}, ptr {slot}, i64 {lane}"), element)
        )

    def scalars(self, part: Part) -> Iterator[Part]:
        """Each lane as a uniform part. Going through the stack is quicker than picking them from a register.

        Ten times so on Zen 4, where the lanes are the addresses of updates.
        """
        if part.is_uniform:
            return iter([part] * self.width)
        code, element, slot = self.code, scalar_type(part.type), self.code.slot(self.type(part.type))
        code.do(f"store volatile {self.type(part.type)} {self.vector(part)}, ptr {slot}")
        places = (code.pure(f"getelementptr {element}, ptr {slot}, i64 {lane}") for lane in range(self.width))
        return (Part(part.type, code.value(f"load volatile {element}, ptr {place}")) for place in places)

    def bits(self, mask: str) -> str:
        if self.mask_type == self.bits_type:
            return mask
        return self.code.known.get(("bits", mask)) or self.code.pure(
            f"icmp slt {self.mask_type} {mask}, zeroinitializer"
        )

    def mask(self, bits: str) -> str:
        if self.mask_type == self.bits_type:
            return bits
        mask = self.code.pure(f"sext {self.bits_type} {bits} to {self.mask_type}")
        if not self.machine.is_x86:  # only x86 selects by the sign bit at no cost
            self.code.known["bits", mask] = bits
        return mask

    def invert(self, mask: str) -> str:
        return self.code.pure(f"xor {self.mask_type} {mask}, {self.all_on}")

    def combine(self, how: str, masks: Sequence[str]) -> str:
        masks = list(dict.fromkeys(masks))
        if len(masks) == 1:
            return masks[0]
        half = len(masks) // 2
        left, right = self.combine(how, masks[:half]), self.combine(how, masks[half:])
        return self.code.pure(f"{how} {self.mask_type} {left}, {right}")

    def within(self, outer: Mask, masks: Sequence[str]) -> list[str]:
        return [self.combine("and", pair) for pair in zip(outer, masks, strict=True)] if outer else list(masks)

    def any(self, masks: Sequence[str]) -> str:
        return self._reduce("or", masks)

    def all(self, masks: Sequence[str]) -> str:
        return self._reduce("and", masks)

    def _reduce(self, how: str, masks: Sequence[str]) -> str:
        bits = (self.bits_type, self.bits(self.combine(how, masks)))
        return self.code.pure(self.code.intrinsic(f"vector.reduce.{how}.v{self.width}i1", "i1", bits))

    def blend(self, type: Type, mask: str, yes: str, no: str) -> str:
        vector = self.type(type)
        return self.code.pure(f"select {self.bits_type} {self.bits(mask)}, {vector} {yes}, {vector} {no}")

    def as_integer(self, mask: str) -> str:
        """An i64 with a bit for each lane."""
        packed = self.code.pure(f"bitcast {self.bits_type} {self.bits(mask)} to i{self.width}")
        return packed if self.width == 64 else self.code.pure(f"zext i{self.width} {packed} to i64")

    def first_lane(self, integer: str) -> str:
        return self.code.pure(self.code.intrinsic("cttz.i64", "i64", ("i64", integer), ("i1", "true")))

    @contextmanager
    def each_lane(self, mask: str | None) -> Iterator[str]:
        """A loop over the lanes that are on. It is short to compile."""
        code = self.code
        if mask is None:
            with code.count("0", str(self.width)) as lane:
                yield lane
            return
        slot, top, after = code.slot("i64"), code.name("lane"), code.name("after")
        code.set(slot, "i64", self.as_integer(mask))
        code.place(top)
        with code.scope():
            left = code.get(slot, "i64")
            code.leave_unless(code.value(f"icmp ne i64 {left}, 0"), after)
            code.set(slot, "i64", code.value(f"and i64 {left}, {code.value(f'add i64 {left}, -1')}"))
            yield self.first_lane(left)
            code.jump(top)
        code.place(after)
