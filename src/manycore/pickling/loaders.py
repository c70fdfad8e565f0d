"""The functions that pickles name. This module never moves, and their names and parameters never change."""

from __future__ import annotations

import collections
import functools
import importlib.util
import io
import marshal
import multiprocessing
import pickle
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore.errors import DeviceError
from manycore.pickling.class_copies import ClassCopies, give_key, untracked
from manycore.runtime import creation, discovery
from manycore.runtime.launch.kernels import Kernel, kernel

if TYPE_CHECKING:
    from manycore.hal import MemoryKind
    from manycore.runtime.devices.device import Device
    from manycore.runtime.memory.host import HostArray
    from manycore.runtime.memory.views import View


def load_device(spec: str) -> Device:
    return discovery.device(spec)


def load_array(elements: HostArray | np.generic, spec: str, memory: MemoryKind) -> View:
    """Puts the elements on their device, or on the current one if that is absent. A scalar gives one."""
    try:
        device = discovery.device(spec)
    except DeviceError:
        device = discovery.current_device()
    kind = memory if f"{memory}_memory" in device.features else "device"
    return creation.asarray(elements, device=device, memory=kind)._as_scalar(isinstance(elements, np.generic))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, arrays: list[object]) -> None:
        super().__init__(file)
        self.arrays = arrays
        self.copies = ClassCopies()

    def find_class(self, module: str, name: str) -> Any:
        try:
            found = super().find_class(module, name)
        except (ImportError, AttributeError):
            if not module.startswith("manycore."):
                raise
            # A public name is pickled with the module that defined it at the time, which may have moved.
            found = super().find_class("manycore.ops" if module.startswith("manycore.ops.") else "manycore", name)
        return functools.partial(load_class, self.copies) if found is load_class else found

    def persistent_load(self, number: int) -> object:
        return self.arrays[number]


def load(function: bytes, options: dict[str, bool], arrays: list[object]) -> Kernel:
    unpickler = _Unpickler(io.BytesIO(function), arrays)
    loaded = load_decorated(unpickler.load(), options)
    loaded._class_copies = unpickler.copies
    return loaded


def load_decorated(function: FunctionType, options: dict[str, bool]) -> Kernel:
    return kernel(function, **options)


def load_source(*excerpt: Any) -> CodeType:
    from manycore.compiler.frontend.source import lookup
    from manycore.compiler.frontend.source.excerpts import Excerpt

    return lookup.adopt(Excerpt(*excerpt))


def load_bytecode(magic: bytes, version: str, name: str, code: bytes) -> CodeType:
    if magic != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError(
            f"this kernel needs Python {version}, which pickled it, since it holds {name}, a function with no source"
        )
    loaded: CodeType = marshal.loads(code)
    return loaded


def load_named_tuple(name: str, fields: tuple[str, ...], defaults: tuple[object, ...] | None) -> type:
    return collections.namedtuple(name, fields, defaults=defaults, rename=True)


def load_class(
    copies: ClassCopies,
    key: str,
    script: tuple[int, str] | None,
    make: Callable[..., type],
    arguments: tuple[Any, ...],
) -> Any:
    """Makes a class for this kernel alone, so that its methods keep the globals that they were pickled with.

    Arguments have the class that cloudpickle knows by `key`. Plain pickle takes theirs from the script, which a
    child of `multiprocessing` has run. `_Unpickler` adds `copies`.
    """
    parent = multiprocessing.parent_process()
    if script is not None and parent is not None and parent.pid == script[0]:
        twin = getattr(sys.modules["__main__"], script[1], None)
        if isinstance(twin, type):
            give_key(twin, key)
    cls = make(*untracked(arguments, key))
    copies.add(key, cls)
    return cls


def load_members(cls: type, members: tuple[Callable[[type, Any], object], Any]) -> None:
    fill, state = members
    fill(cls, state)
