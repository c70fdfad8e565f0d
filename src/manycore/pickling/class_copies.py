"""Converts the arguments of an unpickled kernel to its own copies of the classes that were pickled with it."""

from __future__ import annotations

import copy
import enum
import io
import weakref
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from manycore.lang.packed import Packed

_keys: weakref.WeakKeyDictionary[type, str | None] = weakref.WeakKeyDictionary()


def tracker_id(reduced: tuple[Any, ...]) -> str:
    """The id by which cloudpickle recognises a class that it has reduced. Its stored pickles fix the position."""
    found: str = reduced[1][-2]
    return found


def untracked(arguments: tuple[Any, ...], key: str) -> tuple[Any, ...]:
    """Given a class's id, cloudpickle would give the class that the process has already, and make no copy."""
    return tuple(None if isinstance(each, str) and each == key else each for each in arguments)


def key_of(cls: type) -> str | None:
    """The id that a class shares with its copies, or None for one that is pickled by name."""
    if cls not in _keys:
        import cloudpickle  # late, since an array's pickle doesn't need it

        reduced = cloudpickle.Pickler(io.BytesIO()).reducer_override(cls)
        _keys[cls] = None if reduced is NotImplemented or len(reduced) == 2 else tracker_id(reduced)
    return _keys[cls]


def give_key(cls: type, key: str) -> None:
    _keys[cls] = key


class ClassCopies:
    def __init__(self) -> None:
        self._classes: dict[str | None, type] = {}
        self._subclasses: weakref.WeakKeyDictionary[type, type] = weakref.WeakKeyDictionary()
        self._objects: dict[int, tuple[weakref.ref[Any], object]] = {}

    def __bool__(self) -> bool:
        return bool(self._classes)

    def add(self, key: str, cls: type) -> None:
        give_key(cls, key)
        self._classes[key] = cls

    def own(self, value: Any) -> Any:
        """`value` in the kernel's classes, so that `isinstance` and `is` hold. The same object if no class differs."""
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, Packed):  # its items have been through here
            return value
        cls = self._class(type(value))
        if isinstance(value, tuple):
            items = [self.own(item) for item in value]
            is_same = cls is type(value) and all(new is old for new, old in zip(items, value, strict=True))
            return value if is_same else tuple.__new__(cls, items)
        if cls is type(value):
            return value
        return cls(value._value_) if isinstance(value, enum.Enum) else self._object(value, cls)

    def _class(self, cls: type) -> Any:
        if known := self._classes.get(key_of(cls)) or self._subclasses.get(cls):
            return known
        bases = tuple(map(self._class, cls.__bases__))
        if bases == cls.__bases__ or issubclass(cls, enum.Enum):
            return cls
        slots = GetSetDescriptorType | MemberDescriptorType
        members = {name: member for name, member in vars(cls).items() if not isinstance(member, slots)}
        metaclass: Any = type(cls)
        return self._subclasses.setdefault(cls, metaclass(cls.__name__, bases, members))

    def _object(self, value: Any, cls: type) -> object:
        """Copies `value` as a `cls`. The copy shares its attributes, and lives as long, so that a plan for it lasts."""
        number, objects = id(value), self._objects
        if number in objects and type(objects[number][1]) is cls:
            return objects[number][1]
        twin = copy.copy(value)
        object.__setattr__(twin, "__class__", cls)
        if not any(vars(base).get("__slots__") for base in cls.__mro__) and cls.__weakrefoffset__:
            object.__setattr__(twin, "__dict__", vars(value))
            objects[number] = weakref.ref(value, lambda _: objects.pop(number, None)), twin
        return twin
