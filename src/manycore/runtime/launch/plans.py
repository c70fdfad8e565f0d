"""A kernel that is compiled and loaded for one signature, on one workspace, under one set of constants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore._native import launch as native
from manycore.compiler.bindings import MISSING, Binding, Translation
from manycore.compiler.signature import Signature, without_values
from manycore.errors import LaunchError
from manycore.runtime.devices.workspace import LoadedCode, Workspace
from manycore.runtime.launch import extents
from manycore.runtime.launch.premises import Premises

if TYPE_CHECKING:
    from manycore import hal
    from manycore.compiler import ir
    from manycore.runtime.launch.kernels import Kernel
    from manycore.runtime.launch.parameters import Parameters

CHANGES_UNTIL_HIDDEN = 2
NO_KEY = (b"", ())


def bare(signature: Signature) -> Signature:
    """An equal signature that keeps no argument alive."""
    return Signature(tuple(map(without_values, signature.arguments)), signature.rank, signature.group)


class Plan(native.PlanBase, Premises):
    """A loaded kernel, with the launches that it is right for. It holds the user's objects weakly."""

    def __init__(
        self,
        kernel: Kernel,
        parameters: Parameters,
        workspace: Workspace,
        signature: Signature,
        translation: Translation,
        on_loss: Callable[[], None],
        loads: bool = True,
    ) -> None:
        """`on_loss` is called, at any time and in any thread, once an object that the plan is for has gone.

        Without `loads`, the plan has no code, and serves only to lay out arguments.
        """
        self.program = program = translation.program
        self.signature = bare(signature)
        self.changing = translation.changing
        self.derivations: dict[object, Any] = {}  # what gradients remember of its launches
        Premises.__init__(self, signature.arguments, translation, on_loss)
        self.cooperative = program.cooperative
        self.check_group(signature.group or (1,) * signature.rank)
        check_shared_memory(program, workspace)
        self.ranges = () if workspace.interprets else translation.ranges
        loaded = None if workspace.interprets or not loads else load(workspace, program, kernel, self)
        super().__init__(
            home=workspace,
            kernel=loaded,
            entry=loaded and loaded.entry,
            key=NO_KEY,
            hidden_key=NO_KEY,
            constants=tuple(
                (binding.holder, binding.path, *([] if held is MISSING else [held]))
                for binding, held, _ in self.constants
            ),
            hidden=tuple((binding.holder, binding.path) for binding, _ in self.hidden),
            lengths=(*((word, n, n) for word, n in parameters.fixed_lengths(signature.arguments)), *self.ranges),
            written=bytes(self.written),
            unaligned=bytes(array.layout == "bytes" for array in self.arrays),
            rank=signature.rank,
            group=signature.group,
            words=program.words,
            cooperative=self.cooperative,
        )
        self.updates = any(buffer.is_updated for buffer in program.buffers)

    def check_group(self, grid: extents.Extent) -> None:
        if self.cooperative:
            why = f"kernel {self.program.name} uses shared memory, a barrier or a group function"
            extents.whole_groups(grid, self.signature.group, why)

    def words_of(self, values: tuple[Any, ...], grid: extents.Extent) -> Sequence[int]:
        """The argument block of a launch. `values` are the passed and the hidden ones."""
        check_count(self.program.name, values)
        return memoryview(self.encode(values, tuple(max(size, 1) for size in grid))[0]).cast("q")

    def admits(self, values: tuple[Any, ...], grid: extents.Extent) -> bool:
        """Whether the launch has the sizes and the overlap that the program assumes."""
        words = self.words_of(values, grid) if self.ranges else ()
        return all(least <= words[word] <= most for word, least, most in self.ranges)


def check_count(name: str, values: tuple[Any, ...]) -> None:
    if native.key_of(values, bytes(len(values))) is None:
        raise LaunchError(f"kernel {name} has too many arguments and global arrays, or too many axes")


def load(workspace: Workspace, program: ir.Program, origin: Kernel, user: object) -> hal.Kernel:
    """The program's code, which stays loaded until `user` is gone or its `live` is set to false."""
    from manycore.runtime.launch import builds

    # An operator's bits must not change while a program runs, though its kernels may use fastmath.
    is_tuned = not (origin.function.__module__ or "").startswith("manycore.")
    code = LoadedCode(builds.load_kernel(workspace, program, is_tuned), origin, program)
    workspace.keep(code, user)
    loaded = code.module.kernel()
    loaded.owner = code
    return loaded


def changing_numbers(variants: Sequence[Plan]) -> frozenset[Binding]:
    """The numbers that these plans show to keep changing."""
    earlier: defaultdict[Binding, set[object]] = defaultdict(set)
    for plan in variants:
        changed = set(plan.changed())
        for binding, _, key in plan.constants:
            if binding in changed and isinstance(binding.read(), int | float | complex | np.generic):
                earlier[binding].add(key)
    found = frozenset(binding for binding, keys in earlier.items() if len(keys) >= CHANGES_UNTIL_HIDDEN)
    return found.union(*(plan.changing for plan in variants))


def check_shared_memory(program: ir.Program, workspace: Workspace) -> None:
    device = workspace.device
    size = sum(buffer.length * buffer.type.size for buffer in program.buffers if buffer.space == "shared")
    if size > device.limits.shared_memory:
        raise LaunchError(
            f"kernel {program.name} needs {size} bytes of shared memory, and {device} has {device.limits.shared_memory}"
        )
