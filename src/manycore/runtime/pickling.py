"""Kernels by value. cloudpickle gathers what a function uses; its code goes as source, which any Python can read.

Stored pickles name the `load` functions here, so their names and parameters must stay.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import importlib.util
import io
import marshal
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np
from cloudpickle.cloudpickle import _get_or_create_tracker_id, _lookup_class_or_track, _should_pickle_by_reference

from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source import lookup
from manycore.compiler.frontend.source.excerpts import Excerpt
from manycore.errors import CompileError
from manycore.lang.annotations import field_annotation, names_in, parameter_annotations
from manycore.runtime.arrays import Array
from manycore.runtime.launch.kernels import Kernel, kernel
from manycore.runtime.launch.namesakes import Namesakes, key_of

Reduced = tuple[Any, ...]
_PROTOCOL = 5
_BOOKKEEPING = {"__orig_bases__", "__firstlineno__", "__static_attributes__", "__annotate_func__"}


def reduce(original: Kernel) -> str | Reduced:
    name: str = original.function.__qualname__
    if _is_importable(original):
        return name
    parameter_annotations(original.function)  # one that is refused here would be dropped without its file
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(original.function)
    except (TypeError, pickle.PicklingError) as error:
        raise pickle.PicklingError(f"kernel {name} uses a value that can't be pickled: {error}") from error
    return load, (file.getvalue(), dataclasses.asdict(original.options), pickler.arrays)


def _is_importable(original: Kernel) -> bool:
    function = original.function
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    is_script = function.__module__ in ("__main__", "__mp_main__")
    return found is original and not is_script and _should_pickle_by_reference(sys.modules[function.__module__])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, _PROTOCOL)
        self._functions: dict[int, FunctionType] = {}  # by the identity of their code
        self.arrays: list[object] = []

    def persistent_id(self, value: Any) -> int | None:
        """Arrays are left to the caller's pickler, so that kernels that share one still do."""
        if not isinstance(value, Array | np.ndarray):
            return None
        self.arrays.append(value)
        return len(self.arrays) - 1

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Kernel) and not _is_importable(value):  # as in `other.function(x)`
            return load_decorated, (value.function, dataclasses.asdict(value.options))
        if isinstance(value, CodeType):
            return _reduce_code(value, self._functions.get(id(value)))
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) == 2:  # by name
            return reduced
        if isinstance(value, type):
            return _reduce_class(value, reduced)
        self._functions[id(value.__code__)] = value
        _, slots = reduced[2]
        slots["__globals__"].update(_named_in_annotations(value))
        return reduced


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, arrays: list[object]) -> None:
        super().__init__(file)
        self.arrays = arrays
        self.namesakes = Namesakes()

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(load_class, self.namesakes) if found is load_class else found

    def persistent_load(self, number: int) -> object:
        return self.arrays[number]


def _named_in_annotations(function: FunctionType) -> dict[str, object]:
    """The globals in quoted annotations, which decide what is an `mc.Const`."""
    quoted = " ".join(text for text in function.__annotations__.values() if isinstance(text, str))
    return {name: function.__globals__[name] for name in names_in(quoted) if name in function.__globals__}


def _reduce_code(code: CodeType, function: FunctionType | None) -> Reduced:
    try:
        if function is not None:
            return load_source, tuple(lookup.excerpt_of(function))
    except Refusal:  # no kernel can call it, as with the methods that `dataclass` writes
        pass
    return load_bytecode, (importlib.util.MAGIC_NUMBER, sys.version.split()[0], code.co_qualname, marshal.dumps(code))


def _reduce_class(cls: type, reduced: Reduced) -> Reduced:
    make, arguments, state, _, _, fill = reduced
    if cls.__bases__ == (tuple,) and "_fields" in vars(cls):
        make, arguments, state = _reduce_named_tuple(cls)
    tracked = _get_or_create_tracker_id(cls)
    is_in_script = getattr(sys.modules["__main__"], cls.__qualname__, None) is cls
    script = (os.getpid(), cls.__qualname__) if is_in_script else None
    return (
        load_class,
        (key_of(cls), script, make, _untracked(arguments, tracked)),
        (fill, state),
        None,
        None,
        load_members,
    )


def _untracked(arguments: Reduced, key: str) -> Reduced:
    """Given its key, cloudpickle's maker of a class would give the one that the process has already."""
    return tuple(None if isinstance(each, str) and each == key else each for each in arguments)


def _reduce_named_tuple(cls: Any) -> Reduced:
    """Leaves out what `namedtuple` writes, which is long and has no source."""
    generated = vars(load_named_tuple(cls.__name__, cls._fields, None)).keys() - {"__module__", "__doc__"}
    members = {
        name: value
        for name, value in vars(cls).items()
        if name not in generated | _BOOKKEEPING
        or isinstance(value, property)
        or (isinstance(value, FunctionType) and value.__module__ == cls.__module__)
    }
    members["__qualname__"] = cls.__qualname__
    members["__annotations__"] = {field: _annotation(cls, field) for field in cls.__annotations__}
    return load_named_tuple, (cls.__name__, cls._fields, cls.__new__.__defaults__), (members, {})


def _annotation(cls: type, field: str) -> object:
    """A quoted one is evaluated now, since the class's module stays behind."""
    try:
        return field_annotation(cls, field)
    except CompileError:
        return None


def load(function: bytes, options: dict[str, bool], arrays: list[object]) -> Kernel:
    unpickler = _Unpickler(io.BytesIO(function), arrays)
    loaded = load_decorated(unpickler.load(), options)
    loaded._namesakes = unpickler.namesakes
    return loaded


def load_decorated(function: FunctionType, options: dict[str, bool]) -> Kernel:
    return kernel(function, **options)


def load_source(*excerpt: Any) -> CodeType:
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
    namesakes: Namesakes, key: str, script: tuple[int, str] | None, make: Callable[..., type], arguments: Reduced
) -> Any:
    """A class for this kernel alone, so that its methods keep the globals that they were pickled with.

    Arguments have the class that cloudpickle knows by `key`. Plain pickle takes theirs from the script, which a
    child of `multiprocessing` has run. `_Unpickler` adds `namesakes`.
    """
    parent = multiprocessing.parent_process()
    if script is not None and parent is not None and parent.pid == script[0]:
        twin = getattr(sys.modules["__main__"], script[1], None)
        if isinstance(twin, type):
            _lookup_class_or_track(key, twin)
    cls = make(*_untracked(arguments, key))
    namesakes.add(key, cls)
    return cls


def load_members(cls: type, members: tuple[Callable[[type, Any], object], Any]) -> None:
    fill, state = members
    fill(cls, state)
