"""The signatures of a module for OpenCL or Level Zero."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from manycore import hal
from manycore.backends.common.functions import DTYPES, local_pointer, opaque_parameter
from manycore.backends.common.spirv.binary import KERNEL, SpirvModule, SpirvOp, given_module, reading, text
from manycore.errors import CompileError

_ADDRESS_BITS = {1: 32, 2: 64}  # by addressing model
_CONSTANT, _WORKGROUP, _FUNCTION = 0, 4, 7  # storage classes
_PACKED, _ATTRIBUTE = 10, 38  # decorations
_BY_VALUE, _NO_WRITE = (2,), (6,)  # attributes of a parameter
_POINTERS = (SpirvOp.TYPE_POINTER, SpirvOp.TYPE_UNTYPED_POINTER)
_OPAQUE: dict[int, str] = {SpirvOp.TYPE_IMAGE: "image", SpirvOp.TYPE_SAMPLER: "sampler", SpirvOp.TYPE_PIPE: "pipe"}


class Kernels:
    def __init__(self, binary: bytes, address_bits: int = 64) -> None:
        module = self._module = SpirvModule(binary)
        self.binary = module.binary
        self._address_bytes = address_bits // 8
        self._layouts: dict[int, tuple[int, int]] = {}
        with reading():
            self._functions = module.entry_points(KERNEL)
            if _ADDRESS_BITS.get(module[SpirvOp.MEMORY_MODEL][0][0]) != address_bits:
                raise CompileError(f"the device has {address_bits}-bit addresses, and the SPIR-V module doesn't")
            self._strings = [text(rest) for _, *rest in module[SpirvOp.STRING]]

    @classmethod
    def of(cls, source: hal.Source, address_bits: int = 64) -> Kernels:
        return cls(given_module(source), address_bits)

    @property
    def names(self) -> list[str]:
        return list(self._functions)

    def parameters(self, kernel: str) -> list[hal.Parameter]:
        """Raises `LaunchError` if one is of a kind that a launch can't pass."""
        module = self._module
        with reading():
            own = module.parameters[self._functions[kernel]]
            # LLVM's translator wraps each kernel in a nameless entry point.
            inner = next((found for id, found in module.parameters.items() if module.names.get(id) == kernel), own)
            names = [module.names.get(id, str(n)) for n, (_, id) in enumerate(inner if len(inner) == len(own) else own)]
            type_names = self._note("kernel_arg_type", kernel, len(own))
            qualifiers = self._note("kernel_arg_type_qual", kernel, len(own))
            return [
                self._parameter(kernel, name, type, id, type_name, "const" in words.split())
                for name, (type, id), type_name, words in zip(names, own, type_names, qualifiers, strict=True)
            ]

    def _note(self, kind: str, kernel: str, count: int) -> list[str]:
        """Reads what the source said of each parameter, which compilers keep in a string if they are asked to."""
        start = f"{kind}.{kernel}."
        notes = (string.removeprefix(start).split(",")[:-1] for string in self._strings if string.startswith(start))
        return next((note for note in notes if len(note) == count), [""] * count)

    def _parameter(self, kernel: str, name: str, type: int, id: int, type_name: str, is_const: bool) -> hal.Parameter:
        opcode, operands = self._module.types[type]
        attributes = self._module.decorations(id, _ATTRIBUTE)
        if opcode in _POINTERS and operands[0] == _WORKGROUP:
            raise local_pointer(kernel, name)
        if opcode in _POINTERS and operands[0] == _FUNCTION and _BY_VALUE in attributes:
            return hal.Parameter(name, False, None, self._layout(operands[1])[0] if operands[1:] else None)
        if opcode in _POINTERS:
            dtype = self._module.dtype(operands[1]) if operands[1:] else None
            if dtype == np.uint8 and type_name not in ("char*", "uchar*"):  # that is how `void *` comes out
                dtype = None
            is_const |= operands[0] == _CONSTANT or _NO_WRITE in attributes
            return _signed(hal.Parameter(name, True, dtype, constant=is_const), type_name.removesuffix("*"))
        if opcode in (SpirvOp.TYPE_INT, SpirvOp.TYPE_FLOAT, SpirvOp.TYPE_VECTOR, SpirvOp.TYPE_STRUCT):
            return _signed(hal.Parameter(name, False, self._module.dtype(type), self._layout(type)[0]), type_name)
        raise opaque_parameter(kernel, name, type_name or _OPAQUE.get(opcode, "value of an opaque type"))

    def _layout(self, type: int) -> tuple[int, int]:
        """The size and the alignment, by the rules of OpenCL C."""
        if type not in self._layouts:
            self._layouts[type] = self._measure(type)
        return self._layouts[type]

    def _measure(self, type: int) -> tuple[int, int]:
        opcode, operands = self._module.types[type]
        if opcode == SpirvOp.TYPE_ARRAY:
            size, alignment = self._layout(operands[0])
            return size * self._module.constants[operands[1]], alignment
        if opcode == SpirvOp.TYPE_STRUCT:
            is_packed = bool(self._module.decorations(type, _PACKED))
            size, alignment = 0, 1
            for member_size, member_alignment in map(self._layout, operands):
                step = 1 if is_packed else member_alignment
                size, alignment = size + -size % step + member_size, max(alignment, step)
            return size + -size % alignment, alignment
        if opcode == SpirvOp.TYPE_VECTOR:
            size = self._layout(operands[0])[0] * (4 if operands[1] == 3 else operands[1])
        else:
            size = self._address_bytes if opcode in _POINTERS else operands[0] // 8
        return size, max(size, 1)


def _signed(parameter: hal.Parameter, type_name: str) -> hal.Parameter:
    """Takes an integer parameter's sign from its type's name in the source, since this flavour has no signs."""
    dtype: np.dtype[Any] | None = parameter.dtype
    if dtype is None or dtype.kind == "f":
        return parameter
    if type_name in DTYPES and DTYPES[type_name].itemsize == dtype.itemsize:
        return dataclasses.replace(parameter, dtype=DTYPES[type_name])
    return dataclasses.replace(parameter, dtype=np.dtype(f"i{dtype.itemsize}"), any_sign=True)
