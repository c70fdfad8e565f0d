"""Finds the shapes and types of a call's results by recording it, and refuses a call that a framework can't repeat."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from manycore.errors import LaunchError
from manycore.frameworks.calls import ArrayType, Call
from manycore.runtime import creation, recording
from manycore.runtime.graphs.recorder import Recorder
from manycore.runtime.launch.commands import Command, HostCall
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device


class _DryRun(Recorder):
    """Drops each command. A framework may repeat, merge or leave out a traced call, so none may have other effects."""

    takes_host_arrays = True

    def __init__(self, name: str) -> None:
        super().__init__(None)
        self._name = name

    def add(self, command: Command, device: Device) -> None:
        if isinstance(command, HostCall) and command.name == "draw":
            self._fail("draws from a generator", "Pass it the random numbers, or a seed for `mc.rand` in a kernel")
        own = {array._block for array in self.owned}
        for array, is_written in zip(command.arrays, command.written, strict=True):
            if is_written and isinstance(array, View) and array._block not in own:
                self._fail("writes an array that it neither made nor was passed", "Make the array in the function")

    def extend(self, inner: Recorder, times: int) -> None:
        for command in inner.commands if inner.device else ():
            self.add(command, inner.device)  # type: ignore[arg-type]

    def refuse(self, what: str, hint: str) -> NoReturn:
        raise LaunchError(
            f"{what} needs values, but {self._name} is being recorded to find the shapes of its results, and nothing "
            "has run. Keep the values on the device, or call it outside the framework's transformations"
        )

    def _fail(self, what: str, hint: str) -> NoReturn:
        raise LaunchError(f"{self._name} {what}, so the framework can't run it again with the same results. {hint}")


def record(call: Call, types: Sequence[ArrayType], device: Device) -> list[ArrayType]:
    """The types of the results for arrays of `types`, on `device`. Kernels are compiled, but nothing runs."""
    key = (device, *types)
    if key not in call.recorded:
        with device, recording.Redirection(_DryRun(call.user.name)):
            results = call([creation.empty(*each) for each in types])
        call.recorded[key] = [ArrayType(result.shape, result.dtype) for result in results]
    return call.recorded[key]


def check_shapes(name: str, results: Sequence[View], shapes: Sequence[tuple[int, ...]], hint: str = "") -> None:
    if (found := [result.shape for result in results]) != list(shapes):
        raise LaunchError(
            f"{name} gave results of the shapes {found}, but the framework's trace expects {list(shapes)}. "
            f"Something that decides them has changed since it was traced{hint}"
        )
