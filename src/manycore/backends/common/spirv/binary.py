"""The instructions of a module, checked as far as its structure goes."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from manycore import hal
from manycore.errors import CompileError

_MAGIC = 0x07230203
_HEADER_WORDS = 5
_MOST_IDS = 0x3FFFFF  # the specification's universal limit
COMPUTE_SHADER, KERNEL = 5, 6  # execution models


class SpirvOp(IntEnum):
    NAME = 5
    STRING = 7
    MEMORY_MODEL = 14
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    TYPE_VOID = 19
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_IMAGE = 25
    TYPE_SAMPLER = 26
    TYPE_ARRAY = 28
    TYPE_RUNTIME_ARRAY = 29
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    TYPE_PIPE = 38
    CONSTANT = 43
    CONSTANT_COMPOSITE = 44
    SPEC_CONSTANT = 50
    SPEC_CONSTANT_COMPOSITE = 51
    FUNCTION = 54
    FUNCTION_PARAMETER = 55
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    ARRAY_LENGTH = 68
    DECORATE = 71
    MEMBER_DECORATE = 72
    GROUP_DECORATE = 74
    EXECUTION_MODE_ID = 331
    TYPE_UNTYPED_POINTER = 4417


Words = tuple[int, ...]


class SpirvType(NamedTuple):
    opcode: int
    operands: Words  # after its id


class SpirvModule:
    """A parsed module. `binary` is little-endian, whichever order the given bytes had."""

    def __init__(self, given: bytes) -> None:
        words = _words(given)
        self.binary = struct.pack(f"<{len(words)}I", *words)
        self._header = words[:_HEADER_WORDS]
        self.instructions: list[tuple[int, Words]] = []  # each opcode with its operands
        self._by_opcode: dict[int, list[Words]] = defaultdict(list)
        self.types: dict[int, SpirvType] = {}
        self.parameters: dict[int, list[Words]] = {}  # the type and id of each, by function
        with reading():
            self._split(words)
            self.names = {target: text(rest) for target, *rest in self[SpirvOp.NAME]}
            self.constants = {id: value for _, id, value, *_ in self[SpirvOp.CONSTANT] + self[SpirvOp.SPEC_CONSTANT]}
            self._decorations: dict[int, list[Words]] = defaultdict(list)
            for operands in self[SpirvOp.DECORATE]:
                self._decorations[operands[0]].append(operands[1:])
            for group, *targets in self[SpirvOp.GROUP_DECORATE]:
                for target in targets:
                    self._decorations[target] += self._decorations[group][:64]
            self._check_whole()

    def __getitem__(self, opcode: SpirvOp) -> list[Words]:
        """The operands of each instruction of one kind."""
        return self._by_opcode[opcode]

    def _split(self, words: Words) -> None:
        start, function = _HEADER_WORDS, None
        while start < len(words):
            length, opcode = divmod(words[start], 2**16)
            if not 0 < length <= len(words) - start:
                raise damaged(f"the instruction at byte {4 * start} has no length, or runs past the end")
            operands = words[start + 1 : start + length]
            self.instructions.append((opcode, operands))
            self._by_opcode[opcode].append(operands)
            if SpirvOp.TYPE_VOID <= opcode <= SpirvOp.TYPE_PIPE or opcode == SpirvOp.TYPE_UNTYPED_POINTER:
                self.types[operands[0]] = SpirvType(opcode, operands[1:])
            elif opcode == SpirvOp.FUNCTION:
                function = self.parameters[operands[1]] = []
            elif opcode == SpirvOp.FUNCTION_PARAMETER and function is not None:
                function.append(operands)
            start += length

    def _check_whole(self) -> None:
        used = [operands[1] for operands in self[SpirvOp.ENTRY_POINT]] + [
            operands[2] for operands in self[SpirvOp.FUNCTION_CALL]
        ]
        if len(self[SpirvOp.MEMORY_MODEL]) != 1 or len(self[SpirvOp.FUNCTION]) != len(self[SpirvOp.FUNCTION_END]):
            raise damaged("it is cut short")
        if not all(function in self.parameters for function in used):
            raise damaged("it is cut short, and lacks a function that it uses")

    def assemble(self, instructions: Iterable[tuple[int, Words]]) -> bytes:
        """A module with this one's header."""
        words = list(self._header)
        for opcode, operands in instructions:
            words += (1 + len(operands)) << 16 | opcode, *operands
        return struct.pack(f"<{len(words)}I", *words)

    def decorations(self, target: int, kind: int) -> list[Words]:
        """The operands of each decoration of that kind."""
        return [found[1:] for found in self._decorations.get(target, ()) if found[0] == kind]

    def entry_points(self, model: int) -> dict[str, int]:
        """Finds the entry points' functions, by name. Raises if the module is of another flavour."""
        models = {operands[0] for operands in self[SpirvOp.ENTRY_POINT]}
        if models and model not in models:
            raise CompileError(_mismatch(models))
        return {text(rest): function for own, function, *rest in self[SpirvOp.ENTRY_POINT] if own == model}

    def dtype(self, type_id: int) -> np.dtype[Any] | None:
        """Gives the dtype of a scalar type."""
        opcode, operands = self.types[type_id]
        if opcode == SpirvOp.TYPE_INT and operands[0] in (8, 16, 32, 64):
            return np.dtype(f"{'i' if operands[1] else 'u'}{operands[0] // 8}")
        if opcode == SpirvOp.TYPE_FLOAT and operands in (
            (16,),
            (32,),
            (64,),
        ):  # a second operand names another encoding
            return np.dtype(f"f{operands[0] // 8}")
        return None


def given_module(source: hal.Source) -> bytes:
    if source.includes:
        raise CompileError("SPIR-V has no headers: leave out `includes`")
    assert isinstance(source.text, bytes)
    return source.text


def text(words: list[int]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


def damaged(why: str) -> CompileError:
    return CompileError(f"the SPIR-V module is damaged: {why}")


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError, RecursionError):
        raise damaged("an instruction lacks an operand, or names what the module doesn't define") from None


def _words(given: bytes) -> Words:
    order = {_MAGIC.to_bytes(4, "little"): "<", _MAGIC.to_bytes(4, "big"): ">"}.get(given[:4])
    if order is None:
        hint = ". It is assembly text: `spirv-as` makes a module of it" if b"OpCapability" in given[:4096] else ""
        raise CompileError(f"the program isn't SPIR-V, which starts with the number {_MAGIC:#010x}{hint}")
    if len(given) % 4 or len(given) <= 4 * _HEADER_WORDS:
        raise damaged(f"its {len(given)} bytes aren't a header and whole words. Was it cut short, or saved as text?")
    words = struct.unpack(f"{order}{len(given) // 4}I", given)
    if words[1] >> 16 != 1 or not 0 < words[3] <= _MOST_IDS:
        raise damaged("its header has no possible version, or no possible bound on ids")
    return words


def _mismatch(models: set[int]) -> str:
    if KERNEL in models:
        return "the SPIR-V module holds OpenCL's kind of kernels. Choose an opencl or level_zero device for it"
    if COMPUTE_SHADER in models:
        return "the SPIR-V module holds Vulkan's compute shaders. Choose a vulkan, metal or d3d12 device for it"
    return "the SPIR-V module holds only shaders for graphics, which can't be launched"
