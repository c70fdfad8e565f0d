"""What a kernel should do: CPython runs it on NumPy arrays, with the departures that the `debug` device applies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore.conformance.values import Array
from manycore.interpreter.interpreter import Interpreter
from manycore.interpreter.views import AccessKind, CheckedView, Index

if TYPE_CHECKING:
    from manycore.conformance.trial import Launch


def run(launch: Launch) -> None:
    launch.kernel._with_types(tuple(launch.all_arguments), _Oracle(launch).run)


def last_store(launch: Launch, array: Array, index: Index) -> str | None:
    """Runs the launch, and shows the line that is the last to write one element."""
    spy = _Spy(launch, CheckedView(array, "", None).address(index))
    launch.kernel._with_types(tuple(launch.all_arguments), spy.run)
    return spy.found


def allocation(array: Array) -> Array:
    """All the memory that `array` is a view of."""
    base: Any = array
    while getattr(base, "base", None) is not None:
        base = base.base
    assert isinstance(base, np.ndarray)
    return base


@contextmanager
def undone(arrays: list[Array]) -> Iterator[None]:
    """Restores the arrays afterwards. Running in place, rather than on copies, keeps their layouts and overlaps."""
    saved = [(whole, whole.copy()) for whole in map(allocation, arrays) if whole.flags.writeable]
    try:
        yield
    finally:
        for whole, before in saved:
            whole[...] = before


class _Oracle(Interpreter):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch.function, launch.grid, launch.group, launch.options, "the oracle")


class _Spy(_Oracle):
    def __init__(self, launch: Launch, address: int) -> None:
        super().__init__(launch)
        self.watcher = self
        self.address = address
        self.found: str | None = None

    def access(self, kind: AccessKind, view: CheckedView, index: Index, value: Any = None) -> None:
        if kind != "read" and view.address(index) == self.address:
            frame = next(self.frames())
            variables = frame.f_locals.items()
            numbers = [f"{name}={value!r}" for name, value in variables if isinstance(value, int | float | np.generic)]
            position = self.position(frame.f_code, frame.f_lasti)
            self.found = f'  File "{position.file}", line {position.line}\n    {position.text.strip()}\n'
            self.found += f"  where {', '.join(numbers[:12])}"
