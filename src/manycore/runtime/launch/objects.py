"""Objects as arguments. A launch passes the attributes that the kernel reads, which its first translation finds out."""

from __future__ import annotations

import enum
import numbers
import sys
from collections.abc import Callable
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from manycore._native import launch as native
from manycore.compiler import signature
from manycore.errors import LaunchError
from manycore.lang.annotations import is_constant_attribute
from manycore.lang.packed import Attributes, Computed, Constant, OwnMethod, Packed, Unreadable
from manycore.runtime.locks import new_lock

_MAX_CLASSES = 256  # of the objects in one place
_HEAP_TYPE = 1 << 9
_lock = new_lock()

# Puts an attribute's value in the forms that a launch takes, given what is read of it and whether it is an mc.Const.
Convert = Callable[[Any, "Reads", bool], Any]

native.set_packed_classes(Packed, Constant, OwnMethod)


class _Read(NamedTuple):
    name: str
    reads: Reads  # of the attribute's own value
    is_constant: bool


class _Layout(NamedTuple):
    packed: type[Attributes]
    attributes: tuple[_Read, ...]


class Reads(dict[object, _Layout]):
    """What a kernel reads of the objects in one place, by their class. The native launch path follows it too.

    A place is a parameter or an attribute, with all the items of any tuples in it.
    """

    def pack(self, value: object, convert: Convert, look: Convert) -> Attributes:
        """`look` is for the attributes that a translation fetches, of which only the types matter."""
        layout = self.get(_key(type(value))) or self._add(type(value), None)
        made = layout.packed([_attribute(value, read, convert) for read in layout.attributes])

        def fetch(name: str) -> Any:
            attributes = self._add(type(value), name).attributes
            return _attribute(value, next(read for read in attributes if read.name == name), look)

        made.fetch = fetch
        return made

    def _add(self, cls: type, name: str | None) -> _Layout:
        with _lock:
            layout = self.get(_key(cls))
            known = {read.name: read for read in layout.attributes} if layout else {}
            if layout and (name is None or name in known):
                return layout
            if name is not None:
                known[name] = _Read(sys.intern(name), Reads(), is_constant_attribute(cls, name))
            if not layout and len(self) >= _MAX_CLASSES:
                del self[next(iter(self))]
            names = tuple(sorted(known))  # so that two objects that are read alike can meet at a merge point
            packed = type(cls.__name__, (Attributes,), {"cls": cls, "_fields": names})
            layout = self[_key(cls)] = _Layout(packed, tuple(known[each] for each in names))
            return layout


def _key(cls: type) -> object:
    """The native path looks for the class itself, and can't tell which attributes `__getattr__` gives."""
    return (cls,) if _has_fallback(cls) else cls


def _has_fallback(cls: type) -> bool:
    return any("__getattr__" in vars(base) for base in cls.__mro__)


def _attribute(owner: object, read: _Read, convert: Convert) -> Any:
    cls = type(owner)
    if _has_fallback(cls):
        try:
            cls.__getattribute__(owner, read.name)
        except AttributeError:
            value = _converted(owner, read, convert)
            return value if isinstance(value, Unreadable) else Computed([value])
    return _converted(owner, read, convert)


def _converted(owner: object, read: _Read, convert: Convert) -> Any:
    try:
        value = getattr(owner, read.name)
    except AttributeError as error:
        return Unreadable([f"{error}. Check the spelling, or set it before the launch"])
    if isinstance(value, MethodType) and value.__self__ is owner and not read.is_constant:
        return OwnMethod([value.__func__])
    try:
        value = convert(value, read.reads, read.is_constant)
        if not isinstance(value, Attributes | float):
            signature.describe(value)
    except LaunchError as error:
        return Unreadable([str(error)])
    return value


def is_object(value: object) -> bool:
    """Whether a kernel takes `value` by its attributes. One that can be called is a constant, as a function is."""
    is_data = isinstance(value, numbers.Number | bytes | list | dict | set | frozenset)
    return is_instance(value) and not (is_data or hasattr(type(value), "__array__") or callable(value))


def is_instance(value: object) -> bool:
    """Whether `value` is of a class that was written in Python, and could be `self`."""
    is_written = type(value).__flags__ & _HEAP_TYPE or type(value) is SimpleNamespace
    return bool(is_written) and not isinstance(value, type | enum.Enum | str | np.dtype)
