"""The values that a kernel takes from outside its arguments."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from manycore._native.launch import follow_path

if TYPE_CHECKING:
    from manycore.compiler import ir
    from manycore.compiler.signature import ArgumentType

MISSING = object()


class NeedsAttributes(Exception):
    """The kernel reads attributes that its arguments were packed without. Packed again, they will have them."""


class Binding:
    """A place that holds a value: a path from `holder`, which it doesn't keep alive.

    A string is an item of a dict, else an attribute. A number is an item of a tuple, or a function's closure value.
    So a global is (globals, name), and a helper's body (function, "__code__").
    """

    __slots__ = ("_key", "holder", "path")

    def __init__(self, holder: Any, *path: str | int) -> None:
        self.holder = holder if isinstance(holder, MethodType | tuple) else weakly(holder)
        self.path = path
        if isinstance(holder, FunctionType) and holder.__closure__ and isinstance(path[0], int):
            holder, path = holder.__closure__[path[0]], path[1:]  # functions that share a cell share its binding
        self._key = (id(holder), *path)

    @property
    def _start(self) -> Any:
        return self.holder() if isinstance(self.holder, weakref.ref) else self.holder

    @property
    def name(self) -> str:
        """The user's word for it."""
        start, first = self._start, self.path[0]
        if isinstance(start, FunctionType) and isinstance(first, int):
            first = start.__code__.co_freevars[first]
        return str(first) + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path[1:])

    def then(self, *steps: str | int) -> Binding:
        return Binding(self._start, *self.path, *steps)

    def read(self) -> Any:
        """The value now, or `MISSING`."""
        try:
            return follow_path(self.holder, self.path, MISSING)
        except (AttributeError, LookupError, TypeError, ValueError):
            return MISSING

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Binding) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def weakly(value: Any) -> Any:
    """`value` with a weak reference for each object in it that counts by identity, where Python allows one."""
    if isinstance(value, int | float | complex | str):
        return value
    if isinstance(value, MethodType):
        return MethodType(weakly(value.__func__), weakly(value.__self__))
    if isinstance(value, tuple):
        items = [weakly(item) for item in value]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else tuple.__new__(type(value), items)
    return weakref.ref(value) if type(value).__weakrefoffset__ else value


def referents(held: object) -> Iterator[object]:
    """The objects that a result of `weakly` doesn't keep alive."""
    if isinstance(held, weakref.ref) and (referent := held()) is not None:
        yield referent
    elif isinstance(held, MethodType | tuple):
        for part in held if isinstance(held, tuple) else (held.__func__, held.__self__):
            yield from referents(part)


@dataclass(frozen=True)
class Translation:
    """A kernel as IR, with what must still hold at a launch for that IR to be right."""

    program: ir.Program
    constants: tuple[tuple[Binding, object], ...]  # each must still hold its value, by type and bits
    hidden: tuple[tuple[Binding, ArgumentType], ...]  # each is read at launch and passed after the arguments
    changing: frozenset[Binding] = frozenset()  # the numbers that are read at launch because they keep changing
    folds: tuple[object, ...] = ()  # the holders of the bindings that are computed from those
    ranges: tuple[tuple[int, int, int], ...] = ()  # words of the argument block, with the least and most they may hold
