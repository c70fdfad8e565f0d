"""Notes the arrays and numbers that a function can reach without being given them, to tell later if any has changed."""

from __future__ import annotations

import dis
import functools
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from manycore.autodiff.saving import Kept
from manycore.autodiff.watches import is_private, watched
from manycore.errors import GradientError
from manycore.ops.jobs import is_array
from manycore.runtime import recording
from manycore.runtime.memory.views import View, without_repeats
from manycore.runtime.traces.buffers import is_tensor

_LIBRARIES = sys.stdlib_module_names | {"manycore", "numpy", "scipy", "torch", "jax", "jaxlib"}
_IMPLICIT = ("__wrapped__", "__call__", "__getitem__")  # attributes that are read though no code names them
_NUMBERS = (int, float, complex, np.generic)


class _Mark(Kept):
    """Is told of a write as anything that is kept, but copies nothing."""

    __slots__ = ()

    def __init__(self, array: View) -> None:
        self._array, self._key, self._device = array, object(), array.device
        watched(array).add_kept(self._key, self, array)

    def saved(self) -> Kept:
        self._leave_watch()
        return self

    @property
    def is_written(self) -> bool:
        return self._key is None


def _digest(value: Any) -> Any:
    """Something that changes with the elements of an array whose writes manycore doesn't see."""
    if isinstance(value, View) and recording.current() is None:
        with recording.paused():
            value = value.numpy()  # type: ignore[attr-defined]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return zlib.crc32(without_repeats(value).tobytes())
    return value._version if is_tensor(value) and not value.is_inference() else None


def _comparer(value: Any) -> Callable[[Any], bool]:
    """Tells whether what has taken the value's place is as the value is now."""
    if isinstance(value, _NUMBERS):
        return lambda now: now is value or (isinstance(now, _NUMBERS) and bool(now == value))
    if isinstance(value, tuple | list):  # what is appended to it changes nothing that was there
        items = value[:]
        return lambda now: type(now) is type(value) and now[: len(items)] == items[: len(now)]
    if is_private(value) and value._block.memory is not None:
        mark = _Mark(value)
        return lambda now: now is value and not mark.is_written
    digest = _digest(value)
    return lambda now: now is value and _digest(value) == digest


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that the code reads."""
    loads = [(each.opname, each.argval) for each in dis.get_instructions(code)]
    variables = {name for kind, name in loads if kind == "LOAD_GLOBAL"}
    attributes = {name for kind, name in loads if kind in ("LOAD_ATTR", "LOAD_METHOD")}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            variables |= _names_in(constant)[0]
            attributes |= _names_in(constant)[1]
        elif isinstance(constant, str) and "getattr" in variables:
            attributes.add(constant)
    return frozenset(variables), frozenset(attributes)


def _is_of_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_table(value: Any) -> bool:
    """Whether it is a long run of plain numbers, which is quicker to compare as a whole."""
    return type(value) in (tuple, list) and len(value) > 16 and {*map(type, value)} <= {int, float}


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code, scope = function.__code__, function.__globals__
    yield from ((name, scope[name]) for name in _names_in(code)[0] if name in scope)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # it is yet to be assigned
            continue
    yield from zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def _attributes(holder: Any, names: set[str]) -> Iterator[tuple[str, Any]]:
    """It runs no code of the holder's. That of a property is followed as any other function is."""
    classes = (holder if isinstance(holder, type) else type(holder)).__mro__
    scopes = [getattr(holder, "__dict__", {}), *(vars(each) for each in classes if not _is_of_library(each.__module__))]
    scopes += [scopes[0][part] for part in ("_parameters", "_buffers", "_modules") if type(scopes[0].get(part)) is dict]
    for name in names:
        if found := [scope[name] for scope in scopes if name in scope]:
            is_slot = type(found[0]).__name__ == "member_descriptor"
            yield name, getattr(holder, name, None) if is_slot else found[0]


def _reach(roots: Sequence[Any]) -> dict[tuple[Any, ...], tuple[str, Any]]:
    """The arrays and numbers with their names, each under a key for the way that leads to it."""
    found: dict[tuple[Any, ...], tuple[str, Any]] = {}
    pending = deque[tuple[tuple[Any, ...], str, Any]](((n,), type(x).__name__, x) for n, x in enumerate(roots))
    seen: dict[int, Any] = {}
    names, holders = {*_IMPLICIT}, list[tuple[tuple[Any, ...], str, Any, set[str]]]()
    while pending:
        way, name, value = pending.popleft()
        if isinstance(value, _NUMBERS) or is_array(value) or _is_table(value):
            found[way] = name, value
        elif id(value) not in seen and not isinstance(value, str | None):
            seen[id(value)] = value
            if isinstance(value, tuple | list | dict | deque):
                items = [*(value.items() if isinstance(value, dict) else enumerate(value))]
                pending += [((*way, key), f"{name}[{key!r}]", item) for key, item in items]
            elif isinstance(value, MethodType | functools.partial):
                parts = ("__func__", "__self__") if isinstance(value, MethodType) else ("func", "args", "keywords")
                pending += [((*way, part), "self", getattr(value, part)) for part in parts]
            elif isinstance(value, property | staticmethod | classmethod):
                pending.append(((*way, None), name, value.fget if isinstance(value, property) else value.__func__))
            elif isinstance(value, FunctionType) and not _is_of_library(value.__globals__.get("__name__")):
                names |= _names_in(value.__code__)[1]
                pending += [((*way, own), own, item) for own, item in sorted(_variables(value), key=lambda x: x[0])]
            elif not isinstance(value, ModuleType) or not _is_of_library(value.__name__):
                holders.append((way, name, value, set()))
        for way, name, holder, done in () if pending else holders:
            is_own = type(holder).__module__.partition(".")[0] == "manycore"  # a kernel, but also a device
            fresh = ({"__wrapped__"} if is_own else names) - done
            done |= fresh
            items = sorted(_attributes(holder, fresh), key=lambda x: x[0]) if fresh else []
            pending += [((*way, own), f"{name}.{own}", item) for own, item in items]
    return found


class Surroundings:
    """What a function that a way back runs can reach: by globals, closures, defaults, items and named attributes.

    `roots` has the function, and any arguments that aren't kept. `reader` and `advice` are for the error.
    """

    def __init__(self, roots: Sequence[Any], reader: str, advice: str) -> None:
        self._roots, self._reader, self._advice = roots, reader, advice
        self.note()

    def note(self) -> None:
        self._noted = {way: _comparer(value) for way, (_, value) in _reach(self._roots).items()}

    def verify(self) -> None:
        """Raises if something has been written or replaced since it was noted."""
        for way, (name, value) in _reach(self._roots).items() if self._noted else ():
            if way in self._noted and not self._noted[way](value):
                raise GradientError(
                    f"{self._reader} reads `{name}`, which has changed since the way forward. {self._advice}"
                )
