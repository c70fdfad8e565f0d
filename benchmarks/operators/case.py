"""What a module of cases gives: its `cases()` yields `Case`s."""

import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

import manycore as mc


class Case(NamedTuple):
    """Each call takes no arguments and returns its result. The two results are compared before they are timed."""

    operator: str
    label: str  # the phase and the shapes, as in "decode, 1 x 576"
    ours: Callable[[], Any]
    theirs: Callable[[], Any]  # PyTorch's fastest eager form of it
    tolerance: float = 1e-4  # as a share of the largest element


def both(elements: np.ndarray) -> tuple[mc.Array, torch.Tensor]:
    """A copy for each library, from its own allocator on its default device."""
    return mc.asarray(elements, device=mc.current_device()), torch.tensor(elements)


def normal(*shape: int, seed: int = 0) -> tuple[mc.Array, torch.Tensor]:
    return both(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32))


def cases() -> Iterator[Case]:
    for module in ("layers", "linear_algebra"):
        yield from importlib.import_module(f"benchmarks.operators.{module}").cases()


def check(case: Case) -> None:
    ours, theirs = (result if isinstance(result, tuple) else (result,) for result in (case.ours(), case.theirs()))
    for mine, other in zip(ours, theirs, strict=True):
        expected = other.double().cpu().numpy()
        margin = case.tolerance * abs(expected).max() if other.is_floating_point() else 0
        found = mine.numpy().astype(np.float64)
        if found.shape != expected.shape or not abs(found - expected).max() <= margin:
            sys.exit(f"{case.operator} ({case.label}) differs from PyTorch's")
