"""Routes, by which native/launch/shortcuts.c hands a call straight to another function.

A shortcut asks Python for a route once for each signature. So the choice may look only at what a signature tells: each
array's kind, device, dtype, rank, density, overlap with the first, and whether it stands for a scalar; the classes of
numbers and sequences; and the values of bools, strings, dtypes and devices. Any other argument takes no route.
"""

from __future__ import annotations

import contextvars
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from manycore import settings
from manycore._native import launch as native
from manycore.errors import Error
from manycore.runtime import creation, discovery
from manycore.runtime.devices.device import Device
from manycore.runtime.dynamo import untraced
from manycore.runtime.memory import tensors
from manycore.runtime.memory.views import View, element_type
from manycore.runtime.traces.buffers import is_tensor

_F = TypeVar("_F", bound=Callable[..., Any])

# As in native/launch/shortcuts.c.
FORWARD, VIEWS, WORKS = range(3)
AS_THEY_ARE, DEVICE_ARRAYS, HOST_ARRAYS, TENSORS = range(4)

SMALL = 1024  # elements, up to which NumPy is about as quick as a kernel
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}

native.named_classes |= {type, EllipsisType, np.ufunc, Device}
settings.watch(native.forget_routes)


class Route(NamedTuple):
    function: Callable[..., Any]
    names: tuple[str, ...]  # of its last arguments
    constants: tuple[object, ...]
    device: object  # where the call belongs. None stands for the device of host arrays, and an ellipsis for the current
    context: contextvars.Context | None  # to call it in
    maker: Callable[..., Any] | None  # of a tensor, or of an `mc.Array` when the pool has no block ready
    retry: tuple[type[Exception], ...]  # after these the call goes the usual way, which raises its own error
    words: bytes


class Constant(NamedTuple):
    """An argument that a route adds. The others are given by their places in the call, with the keywords last."""

    value: object


Pick = int | Constant


def shortcut(function: _F, choose: Callable[..., Route | None]) -> _F:
    """`function`, but for the calls to which `choose`, given their arguments, gives a route."""
    return cast("_F", functools.update_wrapper(native.Shortcut(function, untraced(choose)), function))


def _route(
    function: Callable[..., Any], picks: Sequence[Pick], names: Sequence[str], head: Sequence[int], *rest: Any
) -> Route:
    constants = [pick.value for pick in picks if isinstance(pick, Constant)]
    places = iter(range(len(constants)))
    numbers = [~next(places) if isinstance(pick, Constant) else pick for pick in picks]
    device, context, maker, retry = rest
    words = np.array([*head, len(numbers), *numbers], np.int64).tobytes()
    return Route(function, tuple(map(sys.intern, names)), tuple(constants), device, context, maker, retry, words)


def forward(
    function: Callable[..., Any], picks: Sequence[Pick], names: Sequence[str] = (), retry: tuple[Any, ...] = ()
) -> Route:
    """A route that passes arguments on as they are."""
    return _route(function, picks, names, (FORWARD, AS_THEY_ARE, 0, -1, 0), None, None, None, retry)


def is_array(value: object) -> bool:
    return type(value) is np.ndarray or isinstance(value, View) or is_tensor(value)


def leaves(value: object) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def kind_of(value: Any) -> str:
    """NumPy's letter for an array's elements, a number or a dtype. All that NumPy is never handed is a "V"."""
    if isinstance(value, bool | int | float | complex):
        return np.dtype(type(value)).kind
    try:
        kind = element_type(value.dtype if is_array(value) or isinstance(value, np.generic) else value).kind
    except Error:
        return "V"
    return kind if kind in _RANKS and (is_array(value) or isinstance(value, np.generic | np.dtype)) else "V"


def converts_alike(source: Any, target: Any) -> bool:
    """Whether NumPy converts as a kernel does. To a lower kind it may warn, and it doesn't saturate."""
    return _RANKS.get(kind_of(source), 9) <= _RANKS.get(kind_of(target), -1)


@functools.cache
def _quiet() -> contextvars.Context:
    """A context in which NumPy ignores overflows and the like."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


def _on_device(elements: Any, device: Device) -> View:
    return creation.asarray(elements, device=device)


def to_numpy(
    function: Callable[..., Any],
    values: Sequence[Any],
    picks: Sequence[Pick] | None = None,
    names: Sequence[str] = (),
    *,
    mode: int = WORKS,
    gives: int | None = None,
    written: int = -1,
    counted: Sequence[int] = (),
    limit: int = SMALL,
    device: Any = None,
    computes: bool = True,
) -> Route | None:
    """A route to a function of NumPy's whose result is ours bit for bit, or None if the host can't reach the arrays.

    The function gets NumPy's views of the arrays among `values`, none of which is empty.

    - In the mode `VIEWS` it gives views of the first array, and touches no element.
    - In the mode `WORKS` it is called only while the stream has nothing to wait for, to record or to time, and up to a
      `limit` on the elements of the arrays, as if broadcast, times the ints among the values that are `counted`. It may
      write the value at the place `written`, but not before an error. Any other result is new.

    Its results become the arguments' kind of array, or else what `gives` says. With `DEVICE_ARRAYS` and no `mc.Array`
    among the values, they are made on `device` or the current one. One that never `computes` can't warn.
    """
    arrays = [each for each in leaves(values) if is_array(each)]
    homes = {each.device for each in arrays if isinstance(each, View)}
    if not settings.delegate or not (arrays or gives == DEVICE_ARRAYS) or "V" in map(kind_of, arrays):
        return None
    if mode == WORKS and settings.flush_denormal:
        return None
    if gives is None:
        gives = DEVICE_ARRAYS if homes else TENSORS if any(map(is_tensor, arrays)) else HOST_ARRAYS
    try:
        homes |= set() if device is None else {discovery.device(device)}
        if any(each.backend != "cpu" for each in homes) or (written >= 0 and is_tensor(values[written])):
            return None
        # This also tells the native path which device is meant.
        implied = discovery.current_device if gives == DEVICE_ARRAYS else discovery.device_for_host_arrays
        if mode == WORKS and (homes or implied().backend == "cpu"):
            discovery.host_device()._current_state()
    except Error:
        return None
    home = next(iter(homes), ... if gives == DEVICE_ARRAYS else None)
    maker = _on_device if gives != TENSORS else tensors.like_view if mode == VIEWS else sys.modules["torch"].from_numpy
    head = (mode, gives, limit, written, sum(1 << place for place in set(counted)))
    context = _quiet() if computes and mode == WORKS else None
    picks = range(len(values)) if picks is None else picks
    return _route(function, picks, names, head, home, context, maker, (Exception,))
