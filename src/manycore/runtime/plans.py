"""A kernel that is compiled and loaded for one signature, on one workspace, under one set of constants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from manycore._native import launch as native
from manycore.compiler.signature import ArgumentType, ArrayType, Signature, TupleType, constant_key, describe
from manycore.errors import LaunchError
from manycore.runtime import extents
from manycore.runtime.contexts import Code, Workspace

if TYPE_CHECKING:
    from manycore.compiler.bindings import Binding, Translation
    from manycore.runtime.kernels import Kernel
    from manycore.runtime.parameters import Parameters

_NO_KEY = (b"", ())


def _array_types(types: Sequence[ArgumentType]) -> list[ArrayType]:
    found: list[ArrayType] = []
    for type in types:
        if isinstance(type, ArrayType):
            found.append(type)
        elif isinstance(type, TupleType):
            found += _array_types(type.items)
    return found


class Plan(native.Plan):
    def __init__(
        self,
        kernel: Kernel,
        parameters: Parameters,
        workspace: Workspace,
        signature: Signature,
        translation: Translation,
    ) -> None:
        from manycore.compiler.bindings import MISSING
        from manycore.runtime import builds

        self.program = program = translation.program
        self.signature = signature
        self.hidden = translation.hidden
        self.constants = [(binding, value, constant_key(value)) for binding, value in translation.constants]
        self.cooperative = program.cooperative
        self.check_group(signature.group or (1,) * signature.rank)
        _check_shared_memory(translation, workspace)
        arrays = _array_types([*signature.arguments, *(type for _, type in self.hidden)])
        written = program.written
        self.written = [buffer in written for buffer in program.buffers[: len(arrays)]]
        loaded = None
        if not workspace.interprets:
            code = Code(builds.load_kernel(workspace, program), kernel, program)
            workspace.keep(code, self)
            loaded = code.module.kernel()
            loaded.owner = code
        super().__init__(
            home=workspace,
            kernel=loaded,
            entry=loaded and loaded.entry,
            key=_NO_KEY,
            hidden_key=_NO_KEY,
            constants=tuple(
                (binding.holder, binding.name, *([] if value is MISSING else [value]))
                for binding, value in translation.constants
            ),
            hidden=tuple((binding.holder, binding.name) for binding, _ in self.hidden),
            lengths=parameters.fixed_lengths(signature.arguments),
            written=bytes(self.written),
            unaligned=bytes(array.layout == "bytes" for array in arrays),
            rank=signature.rank,
            group=signature.group,
            words=program.words,
            cooperative=self.cooperative,
        )

    def check_group(self, grid: extents.Extent) -> None:
        if self.cooperative:
            why = f"kernel {self.program.name} uses shared memory, a barrier or a group function"
            extents.whole_groups(grid, self.signature.group, why)

    def changed(self) -> list[Binding]:
        """The constants that no longer hold their values."""
        found = []
        for binding, value, key in self.constants:
            now = binding.read()
            if now is not value and constant_key(now) != key:
                found.append(binding)
        return found

    def hidden_values(self) -> tuple[Any, ...] | None:
        """None if one of them is no longer of the type that was compiled for."""
        values = tuple(binding.read() for binding, _ in self.hidden)
        try:
            fits = all(describe(value) == type for value, (_, type) in zip(values, self.hidden, strict=True))
        except LaunchError:
            return None
        return values if fits else None


def _check_shared_memory(translation: Translation, workspace: Workspace) -> None:
    program, device = translation.program, workspace.device
    size = sum(buffer.length * buffer.type.size for buffer in program.buffers if buffer.space == "shared")
    if size > device.limits.shared_memory:
        raise LaunchError(
            f"kernel {program.name} needs {size} bytes of shared memory, and {device} has {device.limits.shared_memory}"
        )
