"""Fills in `MergeTypes` while a kernel is traced for the interpreter. In a compilation, it does nothing."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType

import numpy as np

from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import List, cell_name, is_cell
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Partial, Static, Symbolic, Tuple, is_number
from manycore.compiler.merge_types import VALUE, MergeKey, MergeTypes, Place, place
from manycore.lang.subclasses import base_of


class MergeNotes:
    def __init__(self) -> None:
        self.types: MergeTypes | None = None  # of the function that is being traced
        self.node: ast.expr | ast.stmt | None = None  # that is being traced
        self._iterations: dict[tuple[MergeTypes, Place], int] = {}

    @contextmanager
    def calling(self, function: FunctionType | Place, is_prelude: bool) -> Iterator[None]:
        types, node = self.types, self.node
        self.types = None if is_prelude or not types else types.callees[place(node) if node else None][function]
        try:
            yield
        finally:
            self.types, self.node = types, node

    @contextmanager
    def unrolling(self, loop: ast.For | ast.expr | None, iteration: int) -> Iterator[None]:
        outer = self._iterations
        if self.types and loop:
            self.types.unrolled.add(place(loop))
            self._iterations = outer | {(self.types, place(loop)): iteration}
        try:
            yield
        finally:
            self._iterations = outer

    def power(self, *operands: Symbolic) -> None:
        if self.types and self.node:
            powers = self.types.constant_powers
            is_constant = all(isinstance(operand, Static) and type(operand.value) is int for operand in operands)
            powers[place(self.node)] = is_constant and powers.get(place(self.node), True)

    def merge(self, key: MergeKey | None, name: str, merged: Symbolic, arriving: Symbolic | None) -> None:
        """Notes what a value becomes. A loop is traced until its types settle, so a later note replaces an earlier."""
        if not self.types or not key or is_cell(name):
            return
        promotion = self.types.promotions[place(key[0]), key[1]][name]
        promotion.loops = tuple(self._iterations)
        promotion.may_be_unset |= isinstance(merged, Partial)
        for path, target, leaf in _leaves(merged, arriving, ()):
            for cls in _classes(leaf):
                entry = tuple(self._iterations.values()), path, np.dtype(cls) if issubclass(cls, np.generic) else cls
                promotion.targets[entry] = target
                if cls is target:
                    del promotion.targets[entry]

    def holds(self, node: ast.expr | ast.stmt | None, value: Symbolic, variables: Mapping[str, Symbolic]) -> None:
        """Notes the types in an expression's value, for what has merged where the interpreter has no name for it."""
        if self.types and node:
            promotion = self.types.promotions[place(node), "value"][VALUE]
            promotion.loops = tuple(self._iterations)
            iterations = tuple(self._iterations.values())
            promotion.targets.update(((iterations, path, None), cls) for path, cls in _held(value, variables, ()))


def _held(
    value: Symbolic, variables: Mapping[str, Symbolic], path: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], type]]:
    """The type at each position within tuples and lists, where all the lists that may be meant agree on it."""
    if isinstance(value, List):
        first, *others = (set(_held(variables[cell_name(cell)], variables, path)) for cell in value.cells)
        yield from first.intersection(*others)
    elif isinstance(value, Tuple):
        for number, item in enumerate(value.items):
            yield from _held(item, variables, (*path, number))
    elif isinstance(value, Number | ArrayView):
        yield path, value.kind.python_type
    elif isinstance(value, Static) and is_number(value):
        yield path, base_of(type(value.value))


def _leaves(
    merged: Symbolic | None, arriving: Symbolic | None, path: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], type, Symbolic]]:
    """Each number and array that arrives, after its position within tuples and the type that it becomes."""
    merged, arriving = (value.symbolic if isinstance(value, Partial) else value for value in (merged, arriving))
    if isinstance(merged, Tuple | Composite) and isinstance(arriving, Tuple | Composite):
        for number, (item, own) in enumerate(zip(merged.items, arriving.items, strict=True)):
            yield from _leaves(item, own, (*path, number))
    elif isinstance(merged, Number | ArrayView) and arriving:
        yield path, merged.kind.python_type, arriving


def _classes(value: Symbolic) -> list[type]:
    """The classes that a number, or an array's elements, may have."""
    if isinstance(value, Number) and value.classes:
        return list(value.classes)
    if isinstance(value, Number | ArrayView):
        return [value.kind.python_type]
    return [type(value.value)] if isinstance(value, Static) else []
