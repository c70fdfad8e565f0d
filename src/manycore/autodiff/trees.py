"""Nested tuples, lists, dicts and dataclasses, and the kinds of array that gradients take and give."""

from __future__ import annotations

import copy
import dataclasses
import gc
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from manycore.autodiff.layers import Differentiator, stack
from manycore.autodiff.places import holds_floats
from manycore.errors import ArgumentError, GradientError
from manycore.runtime import recording
from manycore.runtime.memory import tensors
from manycore.runtime.memory.views import View
from manycore.runtime.traces.buffers import is_tensor


def _is_dataclass(value: Any) -> bool:
    return hasattr(type(value), "__dataclass_fields__") and not type(value).__module__.startswith("manycore.")


def _attributes(instance: Any) -> dict[str, Any]:
    """Those of a dataclass, with any that are no fields."""
    names = [*(field.name for field in dataclasses.fields(instance)), *getattr(instance, "__dict__", ())]
    return {name: getattr(instance, name) for name in names if hasattr(instance, name)}


def leaves(tree: Any) -> list[Any]:
    """All that is in it but the containers."""
    if isinstance(tree, tuple | list | dict):
        return [leaf for item in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(item)]
    return leaves(_attributes(tree)) if _is_dataclass(tree) else [tree]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        like = copy.copy(tree)
        like.update({key: mapped(function, item) for key, item in tree.items()})
        return like
    if isinstance(tree, tuple | list):
        items = [mapped(function, item) for item in tree]
        return items if isinstance(tree, list) else tuple.__new__(type(tree), items)
    if _is_dataclass(tree):
        like = object.__new__(type(tree))  # `__post_init__` may not take what its fields become
        for name, item in _attributes(tree).items():
            object.__setattr__(like, name, mapped(function, item))
        return like
    return function(tree)


def outline(tree: Any) -> Any:
    """The same nesting, with None for each leaf."""
    return mapped(lambda _: None, tree)


def rebuilt(tree: Any, new_leaves: Iterable[Any]) -> Any:
    pending = iter(new_leaves)
    return mapped(lambda _: next(pending), tree)


def matched(model: Any, tree: Any, role: str) -> Iterator[Any]:
    """The leaves of `tree`, in the order of those of `model`, whose nesting it must have. None stands for any part."""
    if not isinstance(model, tuple | list | dict) and not _is_dataclass(model):
        yield tree
    elif tree is None:
        yield from leaves(outline(model))
    elif isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys():
        for key, item in model.items():
            yield from matched(item, tree[key], role)
    elif _is_dataclass(model) and type(tree) is type(model):
        yield from matched(_attributes(model), _attributes(tree), role)
    elif isinstance(model, tuple | list) and isinstance(tree, tuple | list) and len(tree) == len(model):
        for item, other in zip(model, tree, strict=True):
            yield from matched(item, other, role)
    else:
        raise ArgumentError(f"{role} must be nested as {_shown(model)}, but is {_shown(tree)}")


def _shown(tree: Any) -> str:
    return repr(mapped(lambda _: ..., tree)).replace("Ellipsis", "*")


def refuse_hidden(tree: Any, problem: str, only_tracked: bool = True) -> None:
    """While a derivative is taken, refuses a leaf that has an array inside."""
    layers = [layer for layer in stack() if isinstance(layer, Differentiator)]
    for leaf in leaves(tree) if layers else ():
        if any(not only_tracked or layer.tracks(array) for array in _arrays_inside(leaf) for layer in layers):
            raise GradientError(
                f"{problem} inside this {type(leaf).__name__}. "
                "Give the array itself, or a tuple, a list, a dict or a dataclass"
            )


def hides_floats(leaf: Any) -> bool:
    """Whether it is an object with an array of floats inside."""
    arrays = _arrays_inside(leaf, lambda each: isinstance(each, View | np.ndarray) or is_tensor(each))
    return any(each.is_floating_point() if is_tensor(each) else holds_floats(each.dtype) for each in arrays)


def _arrays_inside(holder: Any, is_wanted: Callable[[Any], bool] = lambda x: isinstance(x, View)) -> Iterator[Any]:
    """It follows data only: code leads to everything, and a device to every array."""
    seen, pending = {id(holder)}, [holder]
    while pending:
        each = pending.pop()
        is_code = inspect.isroutine(each) or inspect.isclass(each) or inspect.ismodule(each) or inspect.isframe(each)
        if is_wanted(each):
            yield from () if each is holder else (each,)
        elif not is_code and type(each).__module__.partition(".")[0] != "manycore":
            parts = {id(part): part for part in gc.get_referents(each) if id(part) not in seen}
            seen.update(parts)
            pending += parts.values()


Kind = Callable[[Any], Any]  # makes an array or a number of some kind from an `mc.Array`


def _as_it_is(array: Any) -> Any:
    return array


def _as_numpy(array: Any) -> Any:
    return array.numpy()


def _as_scalar(array: Any) -> Any:
    return array.numpy()[()]


def _as_number(array: Any) -> Any:
    return array.item()


def _as_host_tensor(array: Any) -> Any:
    return tensors.over(array.numpy())


def _as_tensor(array: Any) -> Any:
    return tensors.over(array.copy() if min(array.strides, default=0) < 0 or not array._writable else array)


def kind_of(value: Any) -> Kind:
    if isinstance(value, View):
        return _as_it_is
    if is_tensor(value):
        return _as_host_tensor if value.is_cpu else _as_tensor
    if isinstance(value, np.generic):
        return _as_scalar
    if isinstance(value, int | float | complex):
        return _as_number
    if not isinstance(value, np.ndarray) and hasattr(value, "__array_namespace__"):
        namespace = value.__array_namespace__()
        return lambda array: namespace.asarray(array.numpy())
    return _as_numpy


def kind_of_results(arguments: Iterable[Any]) -> Kind:
    """As for an operator: `mc.Array`s if an argument is one, else the first other library's, else NumPy's."""
    kinds = [*map(kind_of, arguments)]
    others = (kind for kind in kinds if kind not in (_as_numpy, _as_scalar, _as_number))
    return _as_it_is if _as_it_is in kinds else next(others, _as_scalar)


def given_back(kind: Kind, value: Any) -> Any:
    """An array stays an `mc.Array` while the host can't have it: in a capture, or under an outer transformation."""
    if not isinstance(value, View) or recording.current() is not None:
        return value
    if any(layer.tracks(value) for layer in stack() if isinstance(layer, Differentiator)):
        return value
    return kind(value)
