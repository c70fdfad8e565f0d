"""The list of cases."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore.conformance import topics
from manycore.conformance.values import features_of

if TYPE_CHECKING:
    from manycore.conformance.trial import Trial

Body = Callable[..., None]


@dataclass(frozen=True)
class Case:
    name: str  # such as "operators.integers[int8]"
    body: Callable[[Trial], None]
    needs: frozenset[str]  # the features without which a device skips it
    huge: bool  # it needs gigabytes of memory, or is too large for a slow driver


_registered: list[Case] = []


def case(needs: str = "", each: Iterable[Any] | None = None, huge: bool = False) -> Callable[[Body], Body]:
    """Registers a function of a `Trial`. `needs` lists features, separated by spaces.

    With `each` there is a case for each variant, which is the function's second argument. An element type among them
    adds the features that its arrays need.
    """

    def register(body: Body) -> Body:
        name = f"{body.__module__.rpartition('.')[2]}.{body.__name__}"
        declared = frozenset(needs.split())
        if each is None:
            _registered.append(Case(name, body, declared, huge))
        for variant in each or ():
            implied = features_of(variant) if isinstance(variant, np.dtype) else frozenset()
            _registered.append(
                Case(f"{name}[{variant}]", functools.partial(_with, body, variant), declared | implied, huge)
            )
        return body

    return register


def cases(patterns: Sequence[str] = ()) -> list[Case]:
    """The cases whose names contain any of `patterns`, or all of them."""
    for module in pkgutil.iter_modules(topics.__path__):
        importlib.import_module(f"{topics.__name__}.{module.name}")
    by_topic = sorted(_registered, key=lambda case: case.name.partition(".")[0])
    return [case for case in by_topic if not patterns or any(pattern in case.name for pattern in patterns)]


def _with(body: Body, variant: object, trial: Trial) -> None:
    body(trial, variant)
