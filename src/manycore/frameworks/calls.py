"""A call of the user's function and its derivatives, each as a function from a list of arrays to a list of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manycore.array.array import Array
from manycore.autodiff import transforms
from manycore.autodiff.places import is_float
from manycore.autodiff.surroundings import Surroundings
from manycore.errors import ArgumentTypeError
from manycore.runtime.launch.kernels import Kernel
from manycore.runtime.memory.tensors import repeats_elements

Arrays = list[Array]
Numbers = tuple[int, ...]


class ArrayType(NamedTuple):
    shape: tuple[Any, ...]  # while PyTorch traces, a length may be symbolic
    dtype: np.dtype[Any]


def inexact_among(arrays: Sequence[Array | ArrayType]) -> Numbers:
    return tuple(n for n, array in enumerate(arrays) if is_float(array.dtype))


class UserFunction:
    """What is given to `mc.torch_op` or `mc.jax_op`. `flatten` is the framework's, for nested containers."""

    def __init__(self, function: Callable[..., Any], flatten: Callable[[Any], tuple[list[Any], Any]]) -> None:
        if not callable(function) or isinstance(function, Kernel):
            raise ArgumentTypeError(
                f"an operation is made of a function that takes arrays and returns arrays, not of {function!r}. "
                "For a kernel, write a function that makes its results, launches it and returns them"
            )
        self.function, self.flatten = function, flatten
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.written: set[int] = set()  # the numbers of the arrays that it has been seen to write


class Call:
    """The function with all its arguments but the arrays, which go into `leaves` at `places`.

    `tree` nests the leaves as `(args, keywords)`, and is None if they are just the positional arguments. `result_tree`
    likewise nests the results of the latest run, and is None for a single array.
    """

    __slots__ = ("__weakref__", "leaves", "noted", "places", "recorded", "result_tree", "tree", "user")

    def __init__(self, user: UserFunction, leaves: Sequence[Any], places: Sequence[int], tree: Any) -> None:
        self.user, self.leaves, self.places, self.tree = user, leaves, places, tree
        self.result_tree: Any = None
        self.recorded: dict[object, list[ArrayType]] = {}
        self.noted: Surroundings | None = None  # for a framework that has no other place to keep them

    def __call__(self, arrays: Arrays) -> Arrays:
        leaves = arrays if len(arrays) == len(self.leaves) else _replaced(self.leaves, self.places, arrays)
        args, keywords = (leaves, {}) if self.tree is None else self.tree.unflatten(leaves)
        returned = self.user.function(*args, **keywords)
        if type(returned) is Array:
            self.result_tree = None
            return [returned]
        results, self.result_tree = self.user.flatten(returned)
        strays = [result for result in results if not isinstance(result, Array)]
        if strays or not results:
            raise ArgumentTypeError(
                f"{self.user.name} must return mc.Arrays, alone or in tuples, lists or dicts, but it returned "
                f"{f'a {type(strays[0]).__name__}' if strays and strays[0] is not None else 'none'}"
            )
        return results

    def nested(self, results: Sequence[Any]) -> Any:
        return results[0] if self.result_tree is None else self.result_tree.unflatten(results)

    def __repr__(self) -> str:
        return self.user.name


@dataclass(frozen=True)
class Forward:
    """Takes the arrays of `inner` and a tangent for each of `inputs`, and gives the tangents of `outputs`."""

    inner: Function
    inputs: Numbers
    outputs: Numbers

    def __call__(self, arrays: Arrays) -> Arrays:
        count = len(arrays) - len(self.inputs)
        primals = _to_track(arrays, self.inputs)

        def partial(*tracked: Array) -> tuple[Array, ...]:
            results = self.inner(_replaced(arrays[:count], self.inputs, tracked))
            return tuple(results[n] for n in self.outputs)

        return list(transforms.jvp(transforms.Borrowing(partial), primals, arrays[count:])[1])


@dataclass(frozen=True)
class Reverse:
    """Takes the arrays of `inner` and a cotangent for each of `outputs`, and gives the cotangents of `inputs`."""

    inner: Function
    inputs: Numbers
    outputs: Numbers

    def __call__(self, arrays: Arrays) -> Arrays:
        count = len(arrays) - len(self.outputs)
        primals, cotangents = arrays[:count], dict(zip(self.outputs, arrays[count:], strict=True))
        if isinstance(self.inner, Call):
            return with_pullback(self.inner, primals, self.inputs)[1](cotangents)
        return _over_derivative(self.inner, primals, self.inputs, cotangents)


Function = Call | Forward | Reverse
Pullback = Callable[[dict[int, Array]], Arrays]  # takes cotangents by the number of their result


def call_of(function: Function) -> Call:
    return function if isinstance(function, Call) else call_of(function.inner)


def surroundings_of(function: Function) -> Surroundings:
    """What must stay as it is now, if a backward pass is to run the function again."""
    call = call_of(function)
    reader = f"the backward pass runs {call.user.name} again, and that"
    return Surroundings([call.user.function, *call.leaves], reader, "Pass it to the operation as an array")


def frozen(leaf: Any) -> Any:
    """An argument as it is now. The backward pass may run the function again, and a framework keeps only its arrays."""
    return leaf.copy() if isinstance(leaf, np.ndarray | Array) else leaf


def result_types(
    function: Function, types: Sequence[ArrayType], of_call: Callable[[Call, Sequence[ArrayType]], list[ArrayType]]
) -> list[ArrayType]:
    if isinstance(function, Call):
        return of_call(function, types)
    is_forward = isinstance(function, Forward)
    inner = result_types(function.inner, types[: -len(function.inputs if is_forward else function.outputs)], of_call)
    return [inner[n] for n in function.outputs] if is_forward else [types[n] for n in function.inputs]


def with_pullback(call: Call, arrays: Arrays, inputs: Numbers) -> tuple[Arrays, Pullback]:
    """The results of a call, and the function from their cotangents to those of `inputs`."""
    results: Arrays = []

    def partial(*tracked: Array) -> tuple[Array, ...]:
        results[:] = call(_replaced(arrays, inputs, tracked))
        return tuple(results[n] for n in inexact_among(results))

    values, pullback = transforms.vjp(transforms.Borrowing(partial), *_to_track(arrays, inputs))
    outputs = inexact_among(results)
    results[:] = _replaced(results, outputs, values)
    return results, lambda cotangents: list(pullback(tuple(map(cotangents.get, outputs))))


def _over_derivative(first: Forward | Reverse, arrays: Arrays, inputs: Numbers, cotangents: dict[int, Array]) -> Arrays:
    """Reverse mode over a derivative. Second derivatives are symmetric, so forward over reverse mode gives it."""
    is_forward = isinstance(first, Forward)
    taken, given = (first.inputs, first.outputs) if is_forward else (first.outputs, first.inputs)
    count = len(arrays) - len(taken)
    primals = arrays[:count]
    linear = dict(zip(taken, arrays[count:], strict=True))
    outer = {given[n]: cotangent for n, cotangent in cotangents.items()}
    tangents, weights = (linear, outer) if is_forward else (outer, linear)
    curved, straight = tuple(n for n in inputs if n < count), tuple(taken[n - count] for n in inputs if n >= count)
    found: Arrays = []
    if curved:
        second = Forward(Reverse(first.inner, curved, tuple(weights)), tuple(tangents), tuple(range(len(curved))))
        found += second([*_private(primals), *weights.values(), *tangents.values()])
    if straight:
        inner, ends = first.inner, tuple(outer)
        transposed = Reverse(inner, straight, ends) if is_forward else Forward(inner, ends, straight)
        found += transposed([*primals, *outer.values()])
    return found


def _to_track(arrays: Arrays, inputs: Numbers) -> Arrays:
    """Gradients belong to memory, so the elements of an expanded tensor each need their own."""
    return [arrays[n].copy() if repeats_elements(arrays[n]) else arrays[n] for n in inputs]


def _private(arrays: Arrays) -> Arrays:
    """Copies of those that a function could change."""
    return [array.copy() if array._writable else array for array in arrays]


def _replaced(values: Sequence[Any], places: Sequence[int], others: Sequence[Any]) -> list[Any]:
    changed = list(values)
    for place, other in zip(places, others, strict=True):
        changed[place] = other
    return changed
