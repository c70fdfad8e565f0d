"""A kernel's parameters: binding a launch's arguments to them, and the types that it is compiled for."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.compiler import signature
from manycore.compiler.signature import ArgumentType
from manycore.errors import CompileError, LaunchError
from manycore.lang.packed import Constant, Ticks
from manycore.lang.records import Fields
from manycore.runtime.launch import objects, operands
from manycore.runtime.memory.imports import ArrayImporter
from manycore.runtime.memory.views import View

MAX_CONSTANT_ITEMS = 65536
_CONSTANT_TYPES: dict[object, Any] = {
    bool: bool | np.bool_,
    int: numbers.Integral,
    float: numbers.Real,
    str: str,
}


class Parameters:
    """A kernel's parameters, in the order of its code: positional, keyword-only, then `*args` as one tuple."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.code = code = function.__code__
        if code.co_flags & inspect.CO_VARKEYWORDS:
            raise CompileError(f"kernel {function.__name__} takes `**keywords`. Give each of them a parameter")
        self.is_variadic = bool(code.co_flags & inspect.CO_VARARGS)
        self.names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + self.is_variadic]
        self.all_positional = len(self.names) == code.co_argcount
        annotations = lang.parameter_annotations(function)
        self.annotations = [annotations.get(name) for name in self.names]
        self.is_constant = bytes(isinstance(annotation, lang.ConstAnnotation) for annotation in self.annotations)
        self.reads = tuple(objects.Reads() for _ in self.names)

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        if self.all_positional and not keywords and len(arguments) == len(self.names):
            return arguments
        try:
            bound = inspect.signature(self.function, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError as error:
            takes = f"{self.function.__name__}({', '.join(self.names)})"
            raise LaunchError(f"the arguments don't fit kernel {takes}: {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments[name] for name in self.names)

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except LaunchError as error:
            raise LaunchError(f"argument `{name}` of kernel {self.function.__name__}: {error}") from error.__cause__

    def plain(self, values: tuple[Any, ...], importer: ArrayImporter, own: operands.Pack | None) -> tuple[Any, ...]:
        """`own` gives a value in the classes that came with an unpickled kernel."""
        operands.check_size(self.passed(values))
        packer, made = _Packer(importer, own), []
        try:
            for name, value, reads, is_constant in zip(self.names, values, self.reads, self.is_constant, strict=True):
                value = own(value) if own else value
                made.append(value if is_constant else packer.plain(value, reads, name == "self"))
        except LaunchError:
            with self.blaming(self.names[len(made)]):
                raise
        return tuple(made)

    def passed(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """The values that go into the argument block: all but the constants."""
        return tuple([value for value, is_constant in zip(values, self.is_constant, strict=True) if not is_constant])

    def arrays(self, values: tuple[Any, ...]) -> list[operands.Operand]:
        named = zip(self.names, values, self.is_constant, strict=True)
        return [found for name, value, skip in named if not skip for found in operands.arrays_in(name, value)]

    def describe(self, values: tuple[Any, ...]) -> tuple[ArgumentType, ...]:
        types: list[ArgumentType] = []
        try:
            for value, annotation in zip(values, self.annotations, strict=True):
                types.append(_describe(value, annotation))
        except LaunchError:
            with self.blaming(self.names[len(types)]):
                raise
        return tuple(types)

    def fixed_lengths(self, types: tuple[ArgumentType, ...]) -> tuple[tuple[int, int], ...]:
        """For each axis that an annotation fixes, its word of the argument block and its length."""
        word = signature.HEADER_WORDS
        found: list[tuple[int, int]] = []
        for type, annotation in zip(types, self.annotations, strict=True):
            if isinstance(annotation, lang.ArrayAnnotation) and annotation.shape:
                found += [(word + 1 + n, length) for n, length in enumerate(annotation.shape) if length is not None]
            word += type.words
        return tuple(found)


class _Packer(NamedTuple):
    importer: ArrayImporter
    own: operands.Pack | None

    def plain(self, value: Any, reads: objects.Reads, is_self: bool = False) -> Any:
        def pack(found: Any) -> Any:
            if objects.is_object(found) or (is_self and found is value and objects.is_instance(found)):
                return reads.pack(found, self.attribute, self.look)
            return found

        return operands.plain(value, self.importer, pack=pack)

    def attribute(self, value: Any, reads: objects.Reads, is_constant: bool) -> Any:
        if is_constant:
            _check_constant(value, lang.ConstAnnotation())
        elif isinstance(value, tuple):
            operands.check_size([value])
        value = self.own(value) if self.own else value
        return Constant([value]) if is_constant else self.plain(value, reads)

    def look(self, value: Any, reads: objects.Reads, is_constant: bool) -> Any:
        return _Packer(ArrayImporter(None, only_looks=True), self.own).attribute(value, reads, is_constant)


def _describe(value: Any, annotation: object) -> ArgumentType:
    if isinstance(annotation, lang.ConstAnnotation):
        _check_constant(value, annotation)
        return signature.constant(value)
    described = signature.describe(value)
    if isinstance(annotation, lang.ArrayAnnotation):
        if not isinstance(described, signature.ArrayType) and not _is_packed_array(value):
            raise LaunchError(f"it is annotated {annotation}, but is a {getattr(value, 'cls', type(value)).__name__}")
        if not annotation.admits(value.dtype, value.shape):
            raise LaunchError(f"it is annotated {annotation}, but has dtype {value.dtype} and shape {value.shape}")
    return described


def _is_packed_array(value: Any) -> bool:
    if isinstance(value, Ticks):
        return not isinstance(value[0], np.generic)
    return isinstance(value, Fields) and not value.is_element


def _check_constant(value: Any, annotation: lang.ConstAnnotation) -> None:
    wanted = _CONSTANT_TYPES.get(annotation.type) if isinstance(annotation.type, type) else None
    if wanted is not None and not isinstance(value, wanted):
        raise LaunchError(f"it is annotated mc.Const[{getattr(annotation.type, '__name__', '')}], but is {value!r}")
    pending, count = [value], -1  # a tuple doesn't count as one of its own values
    while pending:
        part, count = pending.pop(), count + 1
        if isinstance(part, list | dict | set | np.ndarray | View):
            raise LaunchError(f"an mc.Const can't hold a {type(part).__name__}, which could change. Pass a tuple")
        if count > MAX_CONSTANT_ITEMS:
            raise LaunchError(f"an mc.Const holds at most {MAX_CONSTANT_ITEMS} values. Pass an array")
        pending += part if isinstance(part, tuple) else ()
