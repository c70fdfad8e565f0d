"""Pickles kernels by value. cloudpickle gathers what a function uses, and its code goes as source text."""

from __future__ import annotations

import dataclasses
import importlib.util
import io
import marshal
import operator
import os
import pickle
import sys
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np

from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source import lookup
from manycore.errors import CompileError
from manycore.lang.annotations import field_annotation, names_in, parameter_annotations
from manycore.lang.jitted import is_jitted, objection
from manycore.lang.vectorized import VectorizedHelper
from manycore.pickling import loaders
from manycore.pickling.class_copies import give_key, key_of, tracker_id, untracked
from manycore.runtime.launch.kernels import Kernel
from manycore.runtime.memory.views import View

Reduced = tuple[Any, ...]
_PROTOCOL = 5
_BOOKKEEPING = {"__orig_bases__", "__firstlineno__", "__static_attributes__", "__annotate_func__"}


def reduce(original: Kernel) -> str | Reduced:
    name: str = original.function.__qualname__
    if is_importable(original):
        return name
    parameter_annotations(original.function)  # one that is refused here would be dropped without its file
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(original.function)
    except (TypeError, pickle.PicklingError) as error:
        raise pickle.PicklingError(f"kernel {name} uses a value that can't be pickled: {error}") from error
    return loaders.load, (file.getvalue(), dataclasses.asdict(original.options), pickler.arrays)


def is_importable(original: Kernel | VectorizedHelper) -> bool:
    function = original.function
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    is_script = function.__module__ in ("__main__", "__mp_main__")
    by_value = tuple(f"{package}." for package in cloudpickle.list_registry_pickle_by_value())
    return found is original and not is_script and not f"{function.__module__}.".startswith(by_value)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, _PROTOCOL)
        self._functions: dict[int, FunctionType] = {}  # by the identity of their code
        self.arrays: list[object] = []

    def persistent_id(self, value: Any) -> int | None:
        """Arrays are left to the caller's pickler, so that kernels that share one still do."""
        if not isinstance(value, View | np.ndarray):
            return None
        self.arrays.append(value)
        return len(self.arrays) - 1

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Kernel) and not is_importable(value):  # as in `other.function(x)`
            return loaders.load_decorated, (value.function, dataclasses.asdict(value.options))
        if is_jitted(value) and not objection(value):  # Numba's own pickle has no source, but keeps its types
            return operator.getitem, ((value.py_func,), 0)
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


def _named_in_annotations(function: FunctionType) -> dict[str, object]:
    """The globals in quoted annotations, which decide what is an `mc.Const`."""
    quoted = " ".join(text for text in function.__annotations__.values() if isinstance(text, str))
    return {name: function.__globals__[name] for name in names_in(quoted) if name in function.__globals__}


def _reduce_code(code: CodeType, function: FunctionType | None) -> Reduced:
    try:
        if function is not None:
            return loaders.load_source, tuple(lookup.excerpt_of(function))
    except Refusal:  # no kernel can call it, as with the methods that `dataclass` writes
        pass
    version = sys.version.split()[0]
    return loaders.load_bytecode, (importlib.util.MAGIC_NUMBER, version, code.co_qualname, marshal.dumps(code))


def _reduce_class(cls: type, reduced: Reduced) -> Reduced:
    make, arguments, state, _, _, fill = reduced
    tracked = tracker_id(reduced)
    give_key(cls, key_of(cls) or tracked)
    if cls.__bases__ == (tuple,) and "_fields" in vars(cls):
        make, arguments, state = _reduce_named_tuple(cls)
    is_in_script = getattr(sys.modules["__main__"], cls.__qualname__, None) is cls
    script = (os.getpid(), cls.__qualname__) if is_in_script else None
    return (
        loaders.load_class,
        (key_of(cls), script, make, untracked(arguments, tracked)),
        (fill, state),
        None,
        None,
        loaders.load_members,
    )


def _reduce_named_tuple(cls: Any) -> Reduced:
    """Leaves out what `namedtuple` writes, which is long and has no source."""
    generated = vars(loaders.load_named_tuple(cls.__name__, cls._fields, None)).keys() - {"__module__", "__doc__"}
    members = {
        name: value
        for name, value in vars(cls).items()
        if name not in generated | _BOOKKEEPING
        or isinstance(value, property)
        or (isinstance(value, FunctionType) and value.__module__ == cls.__module__)
    }
    members["__qualname__"] = cls.__qualname__
    members["__annotations__"] = {field: _annotation(cls, field) for field in cls.__annotations__}
    return loaders.load_named_tuple, (cls.__name__, cls._fields, cls.__new__.__defaults__), (members, {})


def _annotation(cls: type, field: str) -> object:
    """A quoted one is evaluated now, since the class's module stays behind."""
    try:
        return field_annotation(cls, field)
    except CompileError:
        return None
