"""A loaded kernel has its own copies of the classes that came with it. Its arguments are turned into these."""

from __future__ import annotations

import copy
import enum
import weakref
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_CLASS

_keys: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()  # of all kernels' copies


def key_of(cls: type) -> str | None:
    """cloudpickle's name for a class, which its copies share."""
    return _keys.get(cls) or _DYNAMIC_CLASS_TRACKER_BY_CLASS.get(cls)


class Namesakes:
    def __init__(self) -> None:
        self._classes: dict[str | None, type] = {}
        self._subclasses: weakref.WeakKeyDictionary[type, type] = weakref.WeakKeyDictionary()
        self._objects: dict[int, tuple[weakref.ref[Any], object]] = {}

    def __bool__(self) -> bool:
        return bool(self._classes)

    def add(self, key: str, cls: type) -> None:
        _keys[cls] = key
        self._classes[key] = cls

    def own(self, value: Any) -> Any:
        """`value` in the kernel's classes, so that `isinstance` and `is` hold. The same object if no class differs."""
        if isinstance(value, type):
            return self._class(value)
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
        """It shares the attributes of `value`, and lives as long, so that a plan for it lasts."""
        number, objects = id(value), self._objects
        if number in objects and type(objects[number][1]) is cls:
            return objects[number][1]
        twin = copy.copy(value)
        object.__setattr__(twin, "__class__", cls)
        if not any(vars(base).get("__slots__") for base in cls.__mro__) and cls.__weakrefoffset__:
            object.__setattr__(twin, "__dict__", vars(value))
            objects[number] = weakref.ref(value, lambda _: objects.pop(number, None)), twin
        return twin
