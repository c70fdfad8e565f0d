"""Hides manycore from `torch.compile`, which would otherwise trace and compile each Python function that it calls."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

_hidden: dict[Callable[..., Any], Callable[..., Any]] = {}


def untraced(function: _F) -> _F:
    """Makes a call break the graph of `torch.compile`, and run as plain Python with all that it calls."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **keywords)
        return (_hidden.get(function) or _hide(function, call))(*args, **keywords)

    vars(call)["_torchdynamo_disable"] = True  # which keeps it from being inlined
    return cast("_F", call)


def _hide(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    dynamo = sys.modules["torch._dynamo"]
    if not hasattr(dynamo, "disable"):  # another thread is still importing it
        return function
    if not _hidden:
        dynamo.trace_rules.add("manycore")  # for the functions that have no wrapper
        dynamo.eval_frame.skip_code(wrapper.__code__)
    return _hidden.setdefault(function, dynamo.disable(function))
