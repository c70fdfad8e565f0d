"""Finds the arrays whose elements go into an attribute that a constant object computes, such as a property.

It goes by the names that the getter mentions, and those of all it may call, so it may find too many.
"""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import os
import sys
from collections.abc import Iterator
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.bindings import MISSING, Binding
from manycore.compiler.frontend.core.captures import is_array
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.doubts import HostRead
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source.lookup import source_of

_PLAIN_DESCRIPTORS = (FunctionType, staticmethod, classmethod, MemberDescriptorType, GetSetDescriptorType)
_WRAPPERS = (property, functools.cached_property, staticmethod, classmethod, MethodType, functools.partial)
_LIBRARIES = frozenset({"manycore", "numpy", "scipy", "numba", "pandas", "xarray", "torch", "jax", "cupy"})
_STANDARD_FOLDER = os.path.dirname(ast.__file__)
_OF_LAYOUT = frozenset({"shape", "size", "ndim", "dtype", "itemsize", "nbytes", "strides", "device"})
_PASSING = frozenset({"get", "T", "mT", "real", "imag", "reshape", "ravel", "view", "transpose", "swapaxes"})
_REFLECTING = frozenset(
    prefix + name
    for name in ("getattr", "vars", "attrgetter", "astuple", "asdict", "__dict__", "__getattribute__")
    for prefix in ("", ".")
)
_SETTING = frozenset({"__init__", "__post_init__", "__new__", "__setattr__", "__setitem__", "__setstate__", "__del__"})
_SELF = "self"


def runs_code(defined: object) -> bool:
    """Whether a class's attribute runs code to give an instance's."""
    return hasattr(type(defined), "__get__") and not isinstance(defined, _PLAIN_DESCRIPTORS)


def of(holder: object, name: str) -> list[object]:
    """The code that gives `holder.name`. A plain attribute has none, nor has one of a library's own object."""
    cls = type(holder)
    if _is_library(holder.__name__ if isinstance(holder, ModuleType) else cls.__module__):
        return []
    defined = inspect.getattr_static(cls, name, None)
    found = (
        [defined] if runs_code(defined) and defined not in (vars(enum.Enum)["name"], vars(enum.Enum)["value"]) else []
    )
    if isinstance(hook := inspect.getattr_static(cls, "__getattribute__"), FunctionType):
        found.append(hook)
    if inspect.getattr_static(holder, name, MISSING) is MISSING:
        found.append(inspect.getattr_static(holder if isinstance(holder, ModuleType) else cls, "__getattr__", None))
    return found


def note_read(context: Tracing, name: str, constant: tuple[object, str] | None = None) -> None:
    """Marks where the kernel reads an attribute that the host has computed."""
    context.doubts.host_reads.append(HostRead(context.op("not", ir.Const(ir.BOOL, True)), name, constant))


def sources(holder: object, name: str) -> list[Binding | None]:
    """Where the arrays are. None stands for one that no binding reaches, as in a list."""
    value, again = getattr(holder, name), getattr(holder, name)
    search = _Search(_is_view(value, again))
    # An element is a new object at each read, so what comes twice was stored somewhere.
    is_read = not (search.gives_view or (value is again and not isinstance(value, np.bool_)))
    search.note(f".{name}", is_read, False)  # `__getattr__` may ask another object for it
    while True:
        before = len(search.named), len(search.read), len(search.whole)
        search.seen.clear()
        search.arrays.clear()
        for getter in of(holder, name):
            search.visit(getter, None, is_read)
        search.attributes(holder, None, False, is_root=True)
        if before == (len(search.named), len(search.read), len(search.whole)):
            return list(search.arrays)


def _is_view(value: Any, again: Any) -> bool:
    """Whether a getter has given the same memory twice, and so no copy."""
    if isinstance(value, tuple):
        return bool(value) and isinstance(again, tuple) and all(map(_is_view, value, again))
    if isinstance(value, np.ndarray):
        return value is again or np.may_share_memory(value, again)
    if hasattr(value, "data_ptr"):
        return bool(value.data_ptr() == again.data_ptr())
    return is_array(value) and (value is again or _is_at_one_place(value, again))


def _is_at_one_place(value: Any, again: Any) -> bool:
    if hasattr(value, "_block"):  # an `mc.Array`, whose `ptr` a gradient would take for an escape
        return value._block is again._block and value._address == again._address
    return hasattr(value, "ptr") and value.ptr == again.ptr


def _is_library(module: object) -> bool:
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names and package in sys.modules:  # a user's module may have taken the name
        return str(getattr(sys.modules[package], "__file__", _STANDARD_FOLDER)).startswith(_STANDARD_FOLDER)
    return package in _LIBRARIES


class _Search:
    def __init__(self, gives_view: bool) -> None:
        self.gives_view = gives_view
        self.named: set[str] = (
            set()
        )  # "a" for a variable, ".a" for an attribute, and also "self.a" for the object's own
        self.read: set[str] = set()  # as arrays, their elements may be read
        self.whole: set[str] = set()  # as objects, their special methods may run
        self.seen: dict[tuple[int, bool, bool], object] = {}
        self.arrays: dict[Binding | None, None] = {}

    def note(self, name: str, is_read: bool, is_whole: bool) -> None:
        self.named.add(name)
        self.read.update([name] * is_read)
        self.whole.update([name] * is_whole)

    def visit(self, value: Any, at: Binding | None, is_read: bool, is_whole: bool = False) -> None:
        key = id(value), is_read, is_whole
        if is_array(value) or isinstance(value, memoryview | bytearray):
            self.arrays.update({at: None} if is_read else {})
        elif not isinstance(value, int | float | complex | str | np.generic | None) and key not in self.seen:
            self.seen[key] = value
            if isinstance(value, FunctionType):
                self.function(value, is_read)
            elif isinstance(value, _WRAPPERS):
                is_read |= isinstance(value, functools.cached_property) and not self.gives_view
                for name in ("fget", "func", "__func__", "__self__", "args", "keywords"):
                    self.visit(
                        getattr(value, name, None), at and at.then(name), is_read or name in ("args", "keywords")
                    )
            elif isinstance(value, tuple | list | dict):
                for step, item in value.items() if isinstance(value, dict) else enumerate(value):
                    is_step = isinstance(value, tuple) or type(step) is str
                    self.visit(item, at.then(step) if at and is_step else None, is_read, is_whole)
                if type(value) not in (tuple, list, dict):
                    self.attributes(value, at, is_whole)
            elif hasattr(type(value), "__array__") and _is_library(type(value).__module__):
                self.visit(getattr(value, "values", None), at and at.then("values"), is_read)
            elif not (isinstance(value, ModuleType) and _is_library(value.__name__)):
                self.attributes(value, at, is_whole)

    def attributes(self, value: object, at: Binding | None, is_whole: bool, is_root: bool = False) -> None:
        cls = value if isinstance(value, type) else type(value)
        bases = [base for base in cls.__mro__ if not _is_library(base.__module__)]
        is_foreign = not (bases or isinstance(value, ModuleType | SimpleNamespace))  # its code is not searched
        is_open, reads_all = (is_foreign or not _REFLECTING.isdisjoint(names) for names in (self.named, self.read))
        is_whole |= _SELF in self.whole
        asked = (name.removeprefix(f"{_SELF}.") for name in self.named if name.startswith(f"{_SELF}."))
        falls_back = not is_root or any(inspect.getattr_static(value, name, MISSING) is MISSING for name in asked)
        inherited = [pair for base in bases for pair in vars(base).items()]
        inherited = inherited if "super" in self.named else [*dict(reversed(inherited)).items()]
        for name, defined in [*getattr(value, "__dict__", {}).items(), *inherited]:
            key = f".{name}"
            if name.startswith("__") and name.endswith("__"):
                is_run = name in ("__get__", "__wrapped__") or (name == "__getattr__" and falls_back)
                is_run |= key in self.named or (is_whole and name not in _SETTING)
                if is_run and isinstance(defined, FunctionType):
                    self.function(defined, True)
            elif key in self.named or (is_open and not (callable(defined) or isinstance(defined, _WRAPPERS))):
                found = getattr(value, name, None) if isinstance(defined, MemberDescriptorType) else defined
                place = Binding(value, name) if is_root else at and at.then(name)
                self.visit(found, place, reads_all or key in self.read, key in self.whole)

    def function(self, function: FunctionType, is_read: bool) -> None:
        code, cells = function.__code__, function.__code__.co_freevars
        if _is_library(function.__module__):
            self.visit(getattr(function, "__wrapped__", None), None, is_read)
            return
        mentioned = list(_mentions(function, is_read))
        for mention in mentioned:
            self.note(*mention)
        places = {name: Binding(function.__globals__, name) for name, _, _ in mentioned}
        for name in code.co_varnames:
            places.pop(name, None)
        places.update((name, Binding(function, number)) for number, name in enumerate(cells))
        for name, place in places.items():
            if (value := place.read()) is not MISSING and name != "__class__":
                self.visit(value, place, name in self.read, name in self.whole)
        for name in ("__defaults__", "__kwdefaults__"):
            self.visit(getattr(function, name), Binding(function, name), True, True)


def _mentions(function: FunctionType, is_read: bool) -> Iterator[tuple[str, bool, bool]]:
    """Each name, with whether it is read and whether it is used whole. `is_read` is about the function's result."""
    try:
        root = source_of(function).node
    except Refusal:
        names = function.__code__.co_names + function.__code__.co_freevars
        yield from ((name, True, True) for name in (*names, *(f".{each}" for each in names), "getattr", _SELF))
        return
    parents = {child: node for node in ast.walk(root) for child in ast.iter_child_nodes(node)}

    def may_read(node: ast.AST) -> bool:
        match parent := parents[node]:
            case ast.Attribute(attr=name):
                return name not in _OF_LAYOUT and (name not in _PASSING or may_read(parent))
            case ast.Call(func=ast.Name(id="len")) | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return False
            case ast.Compare(ops=[ast.In() | ast.NotIn()]) if function.__name__ == "__getattr__":
                return False  # it looks for a name
            case ast.Subscript(value=passed) | ast.Call(func=passed):
                return node is not passed or may_read(parent)
            case ast.IfExp(test=test):
                return node is test or may_read(parent)
            case ast.Tuple():
                return may_read(parent)
        return is_read or not (isinstance(parent, ast.Return) or parent is root)

    if function.__code__.co_varnames[:1] != (_SELF,) and "." in function.__qualname__.rpartition("<locals>.")[2]:
        yield _SELF, False, True  # a method with another word for its object
    for node, parent in parents.items():
        if isinstance(node, ast.Name | ast.Attribute):
            name = f".{node.attr}" if isinstance(node, ast.Attribute) else node.id
            yield name, may_read(node), not isinstance(parent, ast.Attribute)
            if name == _SELF and isinstance(parent, ast.Attribute):
                yield f"{_SELF}.{parent.attr}", False, False
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and isinstance(parent, ast.Call):
            yield f".{node.value}", may_read(parent), True  # as for getattr
