"""The bindings and the groups of a module for Vulkan."""

from __future__ import annotations

from collections import defaultdict

from manycore import hal
from manycore.backends.common.spirv.binary import COMPUTE_SHADER, SpirvModule, SpirvOp, Words, reading
from manycore.errors import CompileError

_OPAQUE, _UNIFORM, _PUSH_CONSTANT, _STORAGE_BUFFER = 0, 2, 9, 12  # storage classes
_BUFFER_BLOCK, _ARRAY_STRIDE, _BUILT_IN, _NON_WRITABLE, _BINDING, _SET, _OFFSET = 3, 6, 11, 24, 33, 34, 35
_WORKGROUP_SIZE = (25,)  # a built-in
_LOCAL_SIZE, _LOCAL_SIZE_ID = 17, 38  # execution modes


class Shaders:
    def __init__(self, binary: bytes) -> None:
        module = self._module = SpirvModule(binary)
        self.measures_arrays = bool(module[SpirvOp.ARRAY_LENGTH])
        with reading():
            self.groups = {name: self._group(id) for name, id in module.entry_points(COMPUTE_SHADER).items()}
            self._constant_variables: list[int] = []
            self._members: dict[tuple[int, int], dict[int, list[int]]] = defaultdict(dict)
            for block, member, kind, *operands in module[SpirvOp.MEMBER_DECORATE]:
                self._members[block, member][kind] = operands
            self.bindings = [
                self._binding(type, id, space)
                for type, id, space, *_ in module[SpirvOp.VARIABLE]
                if space in (_OPAQUE, _UNIFORM, _PUSH_CONSTANT, _STORAGE_BUFFER)
            ]

    def simplified(self) -> bytes:
        """The same module as wgpu can read it: it knows no group given by ids, and no `NonWritable` on members."""
        instructions: list[tuple[int, Words]] = []
        marks = [(SpirvOp.DECORATE, (variable, _NON_WRITABLE)) for variable in self._constant_variables]
        for opcode, operands in self._module.instructions:
            if opcode == SpirvOp.EXECUTION_MODE_ID and operands[1] == _LOCAL_SIZE_ID:
                with reading():
                    sizes = [self._module.constants[id] for id in operands[2:]]
                opcode, operands = SpirvOp.EXECUTION_MODE, (operands[0], _LOCAL_SIZE, *sizes)
            elif opcode == SpirvOp.DECORATE:
                instructions += marks
                marks = []
            instructions.append((opcode, operands))
        return self._module.assemble(instructions)

    def _group(self, function: int) -> hal.Triple:
        module = self._module
        sizes = [rest for id, mode, *rest in module[SpirvOp.EXECUTION_MODE] if (id, mode) == (function, _LOCAL_SIZE)]
        ids = [
            rest for id, mode, *rest in module[SpirvOp.EXECUTION_MODE_ID] if (id, mode) == (function, _LOCAL_SIZE_ID)
        ]
        for _, id, *parts in module[SpirvOp.CONSTANT_COMPOSITE] + module[SpirvOp.SPEC_CONSTANT_COMPOSITE]:
            if _WORKGROUP_SIZE in module.decorations(id, _BUILT_IN):
                ids.append(parts)
        sizes += [[module.constants[id] for id in parts] for parts in ids]
        x, y, z = sizes[0]
        if any(other != sizes[0] for other in sizes):
            raise CompileError(f"the SPIR-V module gives a shader different sizes of group: {sizes}")
        return z, y, x

    def _binding(self, pointer: int, variable: int, space: int) -> tuple[int, hal.Parameter]:
        module = self._module
        block = module.types[pointer].operands[1]
        name = module.names.get(variable) or module.names.get(block) or f"%{variable}"
        opcode, members = module.types[block]
        numbers = module.decorations(variable, _BINDING)
        is_buffer = space in (_UNIFORM, _STORAGE_BUFFER) and opcode == SpirvOp.TYPE_STRUCT
        if not is_buffer or not numbers or module.decorations(variable, _SET) != [(0,)]:
            raise CompileError(f"`{name}` must be a storage or uniform buffer, with a binding in descriptor set 0")
        [number] = numbers[0]
        is_plain = len(members) == 1 and self._members[block, 0].get(_OFFSET) == [0]
        if space == _UNIFORM and not module.decorations(block, _BUFFER_BLOCK):
            return number, hal.Parameter(name, False, module.dtype(members[0]) if is_plain else None)
        constant = bool(module.decorations(variable, _NON_WRITABLE)) or all(
            _NON_WRITABLE in self._members[block, member] for member in range(len(members))
        )
        if constant and not module.decorations(variable, _NON_WRITABLE):
            self._constant_variables.append(variable)
        dtype = None
        if is_plain:
            opcode, operands = module.types[members[0]]
            dtype = module.dtype(
                operands[0] if opcode in (SpirvOp.TYPE_ARRAY, SpirvOp.TYPE_RUNTIME_ARRAY) else members[0]
            )
        for (stride,) in module.decorations(members[0], _ARRAY_STRIDE):
            if dtype is not None and stride != dtype.itemsize:
                raise CompileError(f"the elements of `{name}` are {stride} bytes apart, unlike an array's. Use std430")
        return number, hal.Parameter(name, True, dtype, constant=constant)
