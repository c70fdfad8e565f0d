"""The table from a Python callable to the handler that translates its calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from manycore.compiler.frontend.types.symbolic import Symbolic

# A handler takes the context, then the call's own arguments as symbolic values. None stands for Python's None.
Handler = Callable[..., Symbolic | None]
_H = TypeVar("_H", bound=Handler)

HANDLERS: dict[int, Handler] = {}  # by `id`, since a callable needn't be hashable
ELEMENTWISE: set[int] = set()  # those whose handler, given arrays, is for each element in turn


def handles(*functions: object, elementwise: bool = False) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        HANDLERS.update((id(function), handler) for function in functions if function is not None)
        ELEMENTWISE.update(map(id, functions if elementwise else ()))
        return handler

    return register
