"""NumPy's own random numbers as `mc.Array`s, so that a seeded program keeps its results.

They are drawn on the host and copied to the current device. `mc.Generator` draws on the device.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore import dtypes
from manycore.runtime import creation, recording
from manycore.runtime.memory.views import View


def _sourced(found: Any, device: Any = None) -> Any:
    """What NumPy gave, with our kinds of arrays and of generators."""
    if isinstance(found, np.random.Generator | np.random.RandomState):
        source = object.__new__(Generator if isinstance(found, np.random.Generator) else RandomState)
        source._numpys = found
        return source
    if type(found) is np.ndarray and dtypes.is_element(found.dtype):
        return creation.asarray(found, device=device)
    return [_sourced(each) for each in found] if type(found) is list else found


def _on_host(value: Any, is_written: bool) -> Any:
    if not isinstance(value, View):
        return value._numpys if isinstance(value, _Source) else value
    elements = value.numpy()  # type: ignore[attr-defined]
    elements.flags.writeable = is_written  # so that no write is lost unseen
    return elements


def _drawing(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def draw(*args: Any, **keywords: Any) -> Any:
        recording.refuse("a draw of NumPy's random numbers", "Use an mc.Generator")
        given: dict[Any, Any] = {**dict(enumerate(args)), **keywords}
        written = {0, "x"} if function.__name__ == "shuffle" else {"out"}
        hosts = {key: _on_host(value, key in written) for key, value in given.items()}
        found = function(*(hosts[n] for n in range(len(args))), **{key: hosts[key] for key in keywords})
        for key in written & given.keys():
            if isinstance(given[key], View):
                given[key][...] = hosts[key]
            if found is hosts[key]:
                return given[key]
        return _sourced(found, next((each.device for each in given.values() if isinstance(each, View)), None))

    return draw


def _attribute(holder: Any, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    found = getattr(holder, name)
    is_kept = name == "get_state" or isinstance(found, type)
    return found if is_kept or not callable(found) else _drawing(found)


class _Source:
    """One of NumPy's generators, whose methods take and give `mc.Array`s."""

    _numpys: Any

    def __getattr__(self, name: str) -> Any:
        return _attribute(None if name.startswith("_") else self._numpys, name)

    def __repr__(self) -> str:
        return f"<manycore.numpy's {self._numpys!r}>"


class Generator(_Source):
    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        self._numpys = np.random.Generator(bit_generator)


class RandomState(_Source):
    def __init__(self, seed: Any = None) -> None:
        self._numpys = np.random.RandomState(seed)


def __getattr__(name: str) -> Any:
    return _attribute(np.random, name)
