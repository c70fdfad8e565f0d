"""Registers cases. The topics call it as they are imported."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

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


registered: list[Case] = []


def case(needs: str = "", each: Iterable[Any] | None = None, huge: bool = False) -> Callable[[Body], Body]:
    """Registers a function of a `Trial`. `needs` lists features, separated by spaces.

    With `each` there is a case for each variant, which is the function's second argument. An element type among them
    adds the features that its arrays need.
    """

    def register(body: Body) -> Body:
        name = f"{body.__module__.rpartition('.')[2]}.{body.__name__}"
        declared = frozenset(needs.split())
        if each is None:
            registered.append(Case(name, body, declared, huge))
        for variant in each or ():
            implied = features_of(variant) if isinstance(variant, np.dtype) else frozenset()
            registered.append(
                Case(f"{name}[{variant}]", functools.partial(_with, body, variant), declared | implied, huge)
            )
        return body

    return register


def _with(body: Body, variant: object, trial: Trial) -> None:
    body(trial, variant)
