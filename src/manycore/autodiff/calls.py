"""Rules: the derivatives of operators and of the namespace's functions that are not taken from their kernels.

A rule gives the cotangent of each operand, by functions of the namespace. That is linear in the result's cotangent, so
forward mode is its transpose. A complex cotangent here is `dL/dre + 1j * dL/dim`, as in a shadow.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

import manycore.numpy as xp
from manycore import ops
from manycore.autodiff.surroundings import Surroundings
from manycore.autodiff.watches import HINT
from manycore.errors import ArgumentError, GradientError
from manycore.numpy import functions, indexing
from manycore.numpy.ufuncs import Ufunc
from manycore.ops.checks import is_same_kind
from manycore.ops.jobs import is_array
from manycore.runtime import creation
from manycore.runtime.devices.device import Device
from manycore.runtime.memory import imports
from manycore.runtime.memory.views import View
from manycore.ufuncs.vectorized import Vectorized

_F = TypeVar("_F", bound=Callable[..., Any])
Arguments = dict[str, Any]
# From the residuals, the results' cotangents and whether each may be other than zero. It gives None for zeros.
# For a derivative that `is_selective`, an array of bools may say that for each element.
Pull = Callable[[list[Any], list[Any], list[Any]], Sequence[Any]]

_ELEMENTWISE = (Ufunc, Vectorized)
_SINGLE_KERNELS = {
    *(xp.where, xp.clip, functions.store, functions.converted, indexing.gather),
    *(ops.add, ops.sub, ops.mul, ops.clip, ops.relu, ops.softplus, ops.gelu, ops.swiglu),
}
_PLAIN = (int, float, complex, str, type(None), np.generic, np.dtype, type, range, slice, Device)


class Derivative(NamedTuple):
    """The derivative of one call, from its tracked operands to its results of floats."""

    residuals: list[Any]  # the arrays that `pull` needs
    pull: Pull
    push: Callable[[list[Any]], Sequence[Any]] | None = None  # from tangents, if that is quicker than transposing
    is_selective: bool = False
    surroundings: Surroundings | None = None  # what else `pull` may read


class Partial(NamedTuple):
    """A function that gives the cotangents of `operands`. Its parameters' names say what it needs.

    They are those of the operator, `g` for the result's cotangent, `result`, `NAME_shape` for an operand whose elements
    it doesn't need, `wanted` for the names of the tracked operands, and `used` for the last argument of `Pull`.
    """

    function: Callable[..., Any]
    operands: tuple[str, ...]
    needs: tuple[str, ...]


class Rule:
    def __init__(self, function: Any) -> None:
        self.function, self.signature = function, inspect.signature(function)
        self.partials: dict[str, Partial] = {}
        self.constant: Sequence[str] = ()  # the operands whose derivative is zero
        # The result is linear in each of these operands, provided that all of `offsets` are None.
        self.linear: Sequence[str] = ()
        self.offsets: Sequence[str] = ()
        self.adjust: Callable[[Arguments], bool] | None = None  # may change them. False leaves the call to its kernels


RULES: dict[object, Rule] = {}


def rule_of(function: Any) -> Rule:
    return RULES.get(function) or RULES.setdefault(function, Rule(function))


def partial(function: Any, operands: str) -> Callable[[_F], _F]:
    """Adds a `Partial` to the rule of a function. With several operands, it gives a tuple."""

    def decorate(body: _F) -> _F:
        found = Partial(body, tuple(operands.split()), tuple(inspect.signature(body).parameters))
        rule_of(function).partials.update(dict.fromkeys(found.operands, found))
        return body

    return decorate


def constant(function: Any, operands: str) -> None:
    rule_of(function).constant = operands.split()


def linear(function: Any, operands: str, offsets: str = "") -> None:
    rule = rule_of(function)
    rule.linear, rule.offsets = operands.split(), offsets.split()


def is_elementwise(function: Any) -> bool:
    """Whether its traces hold the steps of no function that has a rule, so that a watcher may run them."""
    return isinstance(function, _ELEMENTWISE) or function in _SINGLE_KERNELS


def is_plain(value: Any) -> bool:
    """Whether no `mc.Array` can be hidden in it."""
    if type(value) in (tuple, list):
        return all(map(is_plain, value))
    return isinstance(value, _PLAIN) or (type(value) is np.ndarray and not value.dtype.hasobject)


def frozen(value: Any) -> Any:
    """A copy of what its owner could change."""
    return copy.deepcopy(value) if isinstance(value, list | np.ndarray) else value


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


class Call(NamedTuple):
    """A call of a function that has a rule. `out` is not among its arguments."""

    rule: Rule
    arguments: Arguments
    out: Any

    @property
    def name(self) -> str:
        return str(self.rule.function.__name__).lstrip("_")

    def run(self, **changes: Any) -> Any:
        """The results, none of which shares memory with an operand."""
        bound = inspect.BoundArguments(self.rule.signature, self.arguments | changes)
        found = self.rule.function(*bound.args, **bound.kwargs)
        given = {value._block for value in self.arguments.values() if isinstance(value, View)}
        return found.copy() if isinstance(found, View) and found._block in given else found  # type: ignore[attr-defined]

    def store(self, results: Any) -> Any:
        """Gives `out`, with the results in it."""
        for out, result in zip(listed(self.out), listed(results), strict=True):
            if out.shape != result.shape or not is_same_kind(result.dtype, out.dtype):
                raise ArgumentError(
                    f"`out` of {self.name} needs room for {result.dtype} {result.shape}, but is {out.dtype} {out.shape}"
                )
            out[...] = result.numpy() if isinstance(out, np.ndarray) else result
        return self.out

    def check(self, tracked: Sequence[str]) -> None:
        for name in tracked:
            if name not in self.rule.partials and name not in self.rule.constant:
                raise GradientError(f"{self.name} has no derivative with respect to `{name}`, which is tracked. {HINT}")

    def derivative(self, tracked: list[str], result: Any) -> Derivative:
        rule, device = self.rule, self.arguments[tracked[0]].device
        partials = [*dict.fromkeys(rule.partials[name] for name in tracked)]
        known: Arguments = {"wanted": tracked}
        slots: dict[str, int | slice] = {}
        residuals: list[Any] = []
        for name in {name for each in partials for name in each.needs} - {"g", "wanted", "used"}:
            value = result if name == "result" else self.arguments[name.removesuffix("_shape")]
            if name.endswith("_shape"):
                known[name] = None if value is None else np.shape(value) if is_plain(value) else value.shape
            elif name == "result" and isinstance(value, tuple):
                slots[name] = slice(len(residuals), len(residuals) + len(value))
                residuals += value
            elif isinstance(value, View | np.ndarray) or (name in rule.partials and isinstance(value, list | tuple)):
                slots[name] = len(residuals)
                is_ready = isinstance(value, View) or (isinstance(value, np.ndarray) and value.dtype.isnative)
                residuals.append(value if is_ready else creation.asarray(value, device=device))
            else:
                known[name] = frozen(value)

        def pull(kept: list[Any], cotangents: list[Any], used: list[Any]) -> list[Any]:
            values = known | {"used": used} | {name: kept[slot] for name, slot in slots.items()}
            values["g"] = cotangents[0] if len(cotangents) == 1 else cotangents
            found: Arguments = {}
            for each in partials:
                given = each.function(*[values[name] for name in each.needs])
                found.update(zip(each.operands, given if len(each.operands) > 1 else [given], strict=True))
            return [found[name] for name in tracked]

        def push(tangents: list[Any]) -> list[Any]:
            first, *others = (self.run(**{name: each}) for name, each in zip(tracked, tangents, strict=True))
            return [sum(others, first)]

        is_linear = {*tracked} <= {*rule.linear} and all(self.arguments[name] is None for name in rule.offsets)
        return Derivative(residuals, pull, push if is_linear else None, any("used" in each.needs for each in partials))


def bind(function: Any, args: tuple[Any, ...], keywords: Arguments) -> Call | None:
    """None if no rule is for this call."""
    if (rule := RULES.get(function)) is None:
        return None
    try:
        bound = rule.signature.bind(*args, **keywords)
    except TypeError:
        return None
    bound.apply_defaults()
    arguments = {name: imports.shared(value) if is_array(value) else value for name, value in bound.arguments.items()}
    if rule.adjust is not None and not rule.adjust(arguments):
        return None
    if (out := arguments.get("out")) is not None:
        arguments["out"] = None
    if not all(isinstance(each, View | np.ndarray) for each in ([] if out is None else listed(out))):
        return None
    values = arguments.values()
    if not all(isinstance(each, View) or is_plain(each) for each in values):
        return None
    return Call(rule, arguments, out) if any(isinstance(each, View) for each in values) else None
