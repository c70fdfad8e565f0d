"""`mc.stop_gradient` and `mc.custom_vjp`, for functions of arrays. The compiler gives them their meaning in kernels."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import numpy as np

from manycore.autodiff import trees
from manycore.autodiff.calls import Derivative, frozen
from manycore.autodiff.layers import Differentiator, stack
from manycore.autodiff.places import holds_floats
from manycore.autodiff.surroundings import Surroundings
from manycore.autodiff.tape import Tape
from manycore.autodiff.transforms import Like, conjugated
from manycore.errors import ArgumentTypeError, GradientError
from manycore.lang import gradients
from manycore.ops.jobs import is_array
from manycore.runtime import creation, recording
from manycore.runtime.memory.views import View

_T = TypeVar("_T")


def _stopped(leaf: Any) -> Any:
    if not isinstance(leaf, View):
        return leaf
    with recording.unwatched():
        return leaf.copy()  # type: ignore[attr-defined]


def stop_gradient(x: _T) -> _T:
    """The value of `x`, through which no gradient flows. An `mc.Array` is copied, in nested containers too."""
    trees.refuse_hidden(x, "mc.stop_gradient can't reach the tracked array")
    stopped: _T = trees.mapped(_stopped, x)
    return stopped


stop_gradient.__wrapped__ = gradients.stop_gradient  # type: ignore[attr-defined]


class custom_vjp(gradients.CustomDerivative):
    """A function of arrays, or a kernel's helper, whose derivative is the rule that `defvjp` gives it."""

    __module__ = "manycore"

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"mc.custom_vjp takes a function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self.function, self._name = function, getattr(function, "__name__", repr(function))

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*args)` gives `(result, residuals)`, and `backward(residuals, cotangent)` those of the arguments."""
        if not callable(forward) or not callable(backward):
            raise ArgumentTypeError(f"`defvjp` takes two functions, not {forward!r} and {backward!r}")
        self.forward, self.backward = forward, backward

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        trees.refuse_hidden((args, keywords), f"the rule of {self._name} can't reach the tracked array")
        for layer in stack():
            if isinstance(layer, Differentiator) and any(map(layer.tracks, trees.leaves((args, keywords)))):
                return self._apply(layer, self._positional(args, keywords))
        return self.function(*args, **keywords)

    def _positional(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = inspect.signature(self.function).bind(*args, **keywords)
        except ValueError:  # it has no signature
            bound = inspect.signature(lambda *args: None).bind(*args, **keywords)
        bound.apply_defaults()
        if bound.kwargs:
            raise ArgumentTypeError(f"{self._name} has a rule, so it can't take keyword-only arguments")
        return bound.args

    def _apply(self, layer: Differentiator, args: tuple[Any, ...]) -> Any:
        """The rule gets untracked copies, and the layer stays on: it must find nothing tracked in what they give."""
        if self.forward is None:
            raise GradientError(f"{self._name} is an mc.custom_vjp, but has no rule. Give it one with `defvjp`")
        given = trees.leaves(args)
        tracked = [n for n, leaf in enumerate(given) if layer.tracks(leaf)]
        with layer.passing_on():
            copies = [_guarded(leaf.copy() if n in tracked else leaf) for n, leaf in enumerate(given)]
        found = self.forward(*trees.rebuilt(args, copies))
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise ArgumentTypeError(f"the forward rule of {self._name} must return a pair: (result, residuals)")
        if any(map(layer.tracks, trees.leaves(found))):
            raise GradientError(f"{self._name} uses a tracked array that is not among its arguments. Pass it as one")
        trees.refuse_hidden(found[1], f"the residuals of {self._name} can't keep the array", only_tracked=False)
        device = given[tracked[0]].device
        result = trees.mapped(lambda leaf: _new_array(leaf, device), found[0])
        results = [leaf for leaf in trees.leaves(result) if isinstance(leaf, View) and holds_floats(leaf.dtype)]
        if results:
            with layer.passing_on():
                derivative = self._derivative(args, tracked, result, found[1])
                if isinstance(layer, Tape):  # forward mode calls the rule at once
                    reader = f"the backward rule of {self._name}"
                    around = Surroundings([self.backward], reader, "Have the forward rule return it as a residual")
                    derivative = derivative._replace(surroundings=around)
                layer.derived(derivative, [given[n] for n in tracked], results)
        return result

    def _derivative(self, args: tuple[Any, ...], tracked: list[int], result: Any, residuals: Any) -> Derivative:
        """It refers to no array but its residuals."""
        backward, name, device = self.backward, self._name, trees.leaves(args)[tracked[0]].device
        likes = {n: like for n in tracked if (like := Like.of(trees.leaves(args)[n]))}
        has_cotangent = [Like.of(leaf) is not None for leaf in trees.leaves(result)]
        parts = trees.leaves(residuals)
        arrays = [leaf for leaf in parts if isinstance(leaf, View)]
        others = {n: frozen(leaf) for n, leaf in enumerate(parts) if not isinstance(leaf, View)}
        nesting, result_nesting, residual_nesting, count = *map(trees.outline, (args, result, residuals)), len(parts)

        def pull(kept: list[Any], cotangents: list[Any], reached: list[bool]) -> list[Any]:
            assert backward is not None
            saved, given = map(View._read_only, kept), map(conjugated, cotangents)
            with device:
                found = backward(
                    trees.rebuilt(residual_nesting, [others[n] if n in others else next(saved) for n in range(count)]),
                    trees.rebuilt(result_nesting, [next(given) if has else None for has in has_cotangent]),
                )
            role = f"what the backward rule of {name} returns"
            if not isinstance(found, tuple | list):
                raise ArgumentTypeError(f"{role} must be a tuple, with a cotangent or None for each argument")
            each = [*trees.matched(nesting, found, role)]
            return [conjugated(like.take(each[n], f"a cotangent from the rule of {name}")) for n, like in likes.items()]

        return Derivative(arrays, pull)

    def __repr__(self) -> str:
        return f"<custom_vjp {self._name}>"


def _guarded(leaf: Any) -> Any:
    """A rule gives only its result a derivative, so floats that it wrote to an argument would have none."""
    if isinstance(leaf, View) and leaf._writable and holds_floats(leaf.dtype):
        return leaf._read_only()
    if isinstance(leaf, np.ndarray) and holds_floats(leaf.dtype):
        (leaf := leaf.view()).flags.writeable = False
    return leaf


def _new_array(leaf: Any, device: Any) -> Any:
    """A result needs memory of its own, since the rule may return an argument or a residual."""
    if isinstance(leaf, View):
        return leaf.copy()  # type: ignore[attr-defined]
    if is_array(leaf) or isinstance(leaf, float | complex | np.inexact):
        return creation.asarray(leaf, device=device, copy=True)
    if leaf is None or isinstance(leaf, int | np.generic):
        return leaf
    raise ArgumentTypeError(f"a function with a rule returns arrays and numbers, not a {type(leaf).__name__}")
