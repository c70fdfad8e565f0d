"""What a case can do: launch kernels, and say what must come of them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import manycore as mc
from manycore.compiler.signature import Options, describe
from manycore.conformance import comparison, oracle
from manycore.conformance.comparison import Mismatch
from manycore.conformance.values import Array

Function = Callable[..., Any]
Shape = int | tuple[int, ...]

_GRADIENT_TOLERANCE = 1e-4  # of the largest element. Sums are in no fixed order


class Unsuited(Exception):
    """The case is beyond the device's limits."""


@dataclass(frozen=True)
class Launch:
    function: Function
    arguments: tuple[Any, ...]
    grid: tuple[int, ...]
    group: tuple[int, ...] | None
    options: Options

    @classmethod
    def of(
        cls, function: Function, arguments: tuple[Any, ...], grid: Shape, group: Shape | None = None, **options: bool
    ) -> Launch:
        return cls(function, arguments, _axes(grid), None if group is None else _axes(group), Options(**options))

    @property
    def kernel(self) -> mc.Kernel:
        return _kernel(self.function, self.options)

    @property
    def all_arguments(self) -> list[Any]:
        return list(self._bound().values())

    @property
    def arrays(self) -> dict[str, Array]:
        return dict(pair for name, value in self._bound().items() for pair in _arrays(name, value))

    @property
    def variant(self) -> object:
        """Launches with equal variants compile to the same code."""
        try:
            return self.function, self.options, len(self.grid), self.group, describe(self.arguments)
        except mc.LaunchError:  # an object's type depends on what the kernel reads of it
            return object()

    def inspect(self, target: str) -> Any:
        return self.kernel.inspect(*self.arguments, grid=self.grid, group=self.group, target=target)

    def _bound(self) -> dict[str, Any]:
        bound = inspect.signature(self.function).bind(*self.arguments)
        bound.apply_defaults()
        return bound.arguments


class Trial:
    """Each method that launches takes a plain function, its arguments, `grid`, `group` and `mc.kernel`'s options."""

    def __init__(self, device: mc.Device) -> None:
        self.device = device

    def launch(self, function: Function, *arguments: Any, **how: Any) -> None:
        self._run(Launch.of(function, arguments, **how))

    def agrees(self, function: Function, *arguments: Any, ulps: float | Mapping[str, float] = 0, **how: Any) -> None:
        """The device leaves each array, and the memory around it, as the oracle does. `ulps` may be by parameter."""
        launch = Launch.of(function, arguments, **how)
        arrays = launch.arrays
        around = {f"(the memory of {name})": oracle.allocation(array) for name, array in arrays.items()}
        watched = arrays if ulps else arrays | around
        before = {name: array.copy() for name, array in watched.items()}
        with oracle.undone(list(arrays.values())):
            oracle.run(launch)
            expected = {name: array.copy() for name, array in watched.items()}
        if not any(comparison.differences(before[name], expected[name]).any() for name in arrays):
            raise Mismatch(f"{function.__name__} changes nothing, so the case shows nothing")
        with oracle.undone(list(arrays.values())):
            self._run(launch)
            actual = {name: array.copy() for name, array in watched.items()}

        for name, array in watched.items():
            bound = ulps.get(name, 0) if isinstance(ulps, Mapping) else ulps
            wrong = comparison.differences(actual[name], expected[name], bound)
            if wrong.any():
                store = oracle.last_store(launch, array, comparison.first(wrong)) or "  No work-item should write it."
                summary = comparison.describe(name, actual[name], expected[name], wrong)
                raise Mismatch(f"{summary}\n  in kernel {function.__name__}, grid {launch.grid}\n{store}")

    def agrees_or_faults(self, function: Function, *arguments: Any, says: Sequence[str] = (), **how: Any) -> None:
        """Like `agrees`, but a device that can't compute it may fault instead, with each text of `says`."""
        try:
            self.agrees(function, *arguments, **how)
        except mc.KernelError:
            self.faults(function, *arguments, says=says, **how)

    def differentiates(
        self, function: Function, *arguments: Any, cotangent: Array, gradients: Mapping[str, Any], **how: Any
    ) -> None:
        """Reverse mode carries a cotangent of the last argument back to these gradients, by parameter."""
        launch = Launch.of(function, arguments, **how)
        arrays = {name: mc.asarray(array, device=self.device) for name, array in launch.arrays.items()}

        def last_argument(*tracked: Any) -> Any:
            given = {**launch._bound(), **arrays, **dict(zip(gradients, tracked, strict=True))}
            self._run(dataclasses.replace(launch, arguments=tuple(given.values())))
            return given.popitem()[1]

        _, pullback = mc.vjp(last_argument, *(arrays[name] for name in gradients))
        for name, found in zip(gradients, pullback(mc.asarray(cotangent, device=self.device)), strict=True):
            actual = found.numpy()
            right = np.broadcast_to(np.asarray(gradients[name], actual.dtype), actual.shape)
            wrong = ~(abs(actual - right) <= _GRADIENT_TOLERANCE * abs(right).max())
            self.holds(not wrong.any(), comparison.describe(f"the gradient of {name}", actual, right, wrong))

    def same(self, actual: Array, expected: Any, ulps: float = 0) -> None:
        right = np.broadcast_to(np.asarray(expected, actual.dtype), actual.shape)
        wrong = comparison.differences(actual, right, ulps)
        self.holds(not wrong.any(), comparison.describe("result", actual, right, wrong) if wrong.any() else "")

    def holds(self, condition: Any, otherwise: str) -> None:
        if not condition:
            caller = next(frame for frame in inspect.stack(0) if frame.filename != __file__)
            raise Mismatch(f'{otherwise}\n  File "{caller.filename}", line {caller.lineno}')

    def faults(
        self, function: Function, *arguments: Any, says: Sequence[str] = (), item: Shape | None = None, **how: Any
    ) -> None:
        """The launch raises a `KernelError` that names the kernel and `item`, and has each text of `says`."""
        launch = Launch.of(function, arguments, **how)
        message = self._raises(mc.KernelError, launch, [f"kernel {function.__name__}", *says])
        if item is not None:
            numbers = ", ".join(map(str, _axes(item)))
            self.holds(re.search(rf"work-item \(?{numbers}\b", message), f"work-item {item} isn't named:\n{message}")

    def rejects(
        self,
        function: Function,
        *arguments: Any,
        error: type[mc.Error] = mc.CompileError,
        says: Sequence[str] = (),
        **how: Any,
    ) -> None:
        """The launch raises `error`, with each text of `says`, before it writes anything."""
        launch = Launch.of(function, arguments, **how)
        before = {name: array.copy() for name, array in launch.arrays.items()}
        self._raises(error, launch, says)
        for name, array in launch.arrays.items():
            self.same(array, before[name])

    def prints(self, function: Function, *arguments: Any, **how: Any) -> None:
        """The device prints the oracle's lines. Only those that start with the same word must keep their order."""
        launch = Launch.of(function, arguments, **how)

        def lines(run: Callable[[Launch], None]) -> list[str]:
            with oracle.undone(list(launch.arrays.values())), contextlib.redirect_stdout(io.StringIO()) as output:
                run(launch)
            return sorted(output.getvalue().splitlines(keepends=True), key=lambda line: line.split()[:1])

        expected, actual = lines(oracle.run), lines(self._run)
        self.holds(expected, f"{function.__name__} prints nothing, so the case shows nothing")
        for printed, right in zip(actual, expected, strict=False):
            self.holds(printed == right, f"{function.__name__} printed {printed!r}, but should print {right!r}")
        self.holds(len(actual) == len(expected), f"{len(actual)} lines were printed, and not {len(expected)}")

    def has(self, feature: str) -> bool:
        return self.device.has(feature)

    def limit(self, name: str, otherwise: int) -> int:
        """One of the device's limits, or `otherwise` where there is no device."""
        return int(getattr(self.device.limits, name))

    def require_memory(self, size: int) -> None:
        if size > min(self.limit("allocation", size), self.limit("memory", size)):
            raise Unsuited(f"needs an allocation of {size / 2**30:.1f} GiB")

    def _run(self, launch: Launch) -> None:
        if launch.group and np.prod(launch.group) > self.limit("group_items", 0):
            raise Unsuited(f"needs groups of {np.prod(launch.group)} work-items")
        self._start(launch)

    def _start(self, launch: Launch) -> None:
        launch.kernel(*launch.arguments, grid=launch.grid, group=launch.group, device=self.device)

    def _raises(self, error: type[mc.Error], launch: Launch, says: Sequence[str]) -> str:
        try:
            self._start(launch)
        except error as raised:
            message = str(raised)
        else:
            self.holds(False, f"{launch.function.__name__} should raise {error.__name__}, with {list(says)}")
        for text in says:
            self.holds(text in message, f"the {error.__name__} should say {text!r}, but is:\n{message}")
        return message


class Rehearsal(Trial):
    """Notes a case's launches, with no device, and checks nothing."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []

    def agrees(self, function: Function, *arguments: Any, ulps: Any = 0, **how: Any) -> None:
        self.launch(function, *arguments, **how)

    def faults(self, function: Function, *arguments: Any, says: Any = (), item: Any = None, **how: Any) -> None:
        self.launch(function, *arguments, **how)

    agrees_or_faults = faults

    def differentiates(self, function: Function, *arguments: Any, cotangent: Any, gradients: Any, **how: Any) -> None:
        self.launch(function, *arguments, **how)

    def prints(self, function: Function, *arguments: Any, **how: Any) -> None:
        self.launch(function, *arguments, **how)

    def rejects(self, function: Function, *arguments: Any, **how: Any) -> None:
        pass

    def same(self, actual: Array, expected: Any, ulps: float = 0) -> None:
        pass

    def holds(self, condition: Any, otherwise: str) -> None:
        pass

    def has(self, feature: str) -> bool:
        return False

    def limit(self, name: str, otherwise: int) -> int:
        return otherwise

    def _run(self, launch: Launch) -> None:
        self.launches.append(launch)


@functools.lru_cache(maxsize=64)
def _kernel(function: Function, options: Options) -> mc.Kernel:
    return mc.kernel(**dataclasses.asdict(options))(function)


def _axes(shape: Shape) -> tuple[int, ...]:
    return shape if isinstance(shape, tuple) else (shape,)


def _arrays(name: str, value: object) -> Iterator[tuple[str, Array]]:
    if isinstance(value, np.ndarray):
        yield name, value
    elif isinstance(value, tuple):
        for number, item in enumerate(value):
            yield from _arrays(f"{name}[{number}]", item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _arrays(f"{name}.{field.name}", getattr(value, field.name))
