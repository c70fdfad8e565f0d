"""`mc.grad`, `mc.value_and_grad`, `mc.vjp` and `mc.jvp`: their arguments and results."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import manycore.autodiff.rules  # noqa: F401
import manycore.numpy as xp
from manycore import dtypes
from manycore.autodiff import trees
from manycore.autodiff.places import DType, fields, holds_floats, is_float
from manycore.autodiff.tangents import push_forward
from manycore.autodiff.tape import Pullback, pull_back
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy.datatypes import real_type
from manycore.ops.jobs import is_array
from manycore.runtime import creation, discovery
from manycore.runtime.devices.device import Device
from manycore.runtime.dynamo import untraced
from manycore.runtime.memory import imports
from manycore.runtime.memory.tensors import Borrowed
from manycore.runtime.memory.views import View

_NUMBERS = (int, float, complex, np.generic)


class Like(NamedTuple):
    """What a tangent or a cotangent of an array must be."""

    shape: tuple[int, ...]
    dtype: DType
    device: Device

    @classmethod
    def of(cls, value: Any) -> Like | None:
        is_differentiable = isinstance(value, View) and holds_floats(value.dtype)
        return cls(value.shape, value.dtype, value.device) if is_differentiable else None

    def take(self, value: Any, role: str) -> Any:
        """The value as such an array. None stands for zeros."""
        if value is None:
            return None
        if not (is_array(value) or isinstance(value, (*_NUMBERS, list))):
            raise ArgumentTypeError(f"{role} must be an array or a number, not a {type(value).__name__}")
        array = imports.shared(value) if is_array(value) else np.asarray(value)
        assert array is not None
        if array.shape != self.shape or (array.dtype.kind == "c" and self.dtype.kind != "c"):
            raise ArgumentError(f"{role} must be {self.dtype} {self.shape}, but is {array.dtype} {array.shape}")
        if isinstance(array, View):
            there = creation.asarray(array, device=self.device)
            return there if there.dtype == self.dtype else there.astype(self.dtype)
        return creation.full(self.shape, array, self.dtype, device=self.device)


def conjugated(array: Any) -> Any:
    """Turns a shadow's adjoint into a cotangent as JAX defines it, and back."""
    if array is None or not any(field.dtype.kind == "c" for field in fields(array)):
        return array
    for field in fields(array := array.copy()):
        if field.dtype.kind == "c":
            xp.conj(field, out=field)
    return array


def _as_computed(array: Any) -> Any:
    """A derivative with no axes stands for a scalar, as the result of any computation does."""
    return array[...]._as_scalar() if isinstance(array, View) and not array.ndim else array


@dataclass(frozen=True)
class Borrowing:
    """A function whose borrowed arguments are tracked where they lie, since it reaches their memory in no other way."""

    function: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


class _Run:
    """One call of the user's function, on copies of its arguments."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], keywords: Any, chosen: Sequence[int]) -> None:
        self._function = function
        given = [leaf for leaf in trees.leaves((args, keywords)) if is_array(leaf)]
        arrays: dict[int, Any] = {id(leaf): imports.shared(leaf) for leaf in given}
        devices = (array.device for array in arrays.values() if isinstance(array, View))
        self.device = next(devices, None) or discovery.device_for_host_arrays()
        # Python's numbers are weak, so they take the precision of the arrays beside them.
        floats = [real_type(array.dtype) for array in arrays.values() if is_float(array.dtype)]
        widest = np.dtype(np.float64 if self.device.has("float64") else np.float32)
        real = dtypes.promoted(*floats) if floats else widest

        def copy_of(leaf: Any, is_chosen: bool = False) -> Any:
            if (array := arrays.get(id(leaf))) is not None:
                if not isinstance(array, View):
                    return creation.asarray(array, device=self.device)
                is_lent = isinstance(array._keeper, Borrowed) and (not is_chosen or isinstance(function, Borrowing))
                return array if is_lent else array.copy()  # type: ignore[attr-defined]
            if not is_chosen or not isinstance(leaf, float | complex | np.generic):
                return leaf
            weak = dtypes.promoted(real, complex) if isinstance(leaf, complex) else real
            dtype = leaf.dtype if isinstance(leaf, np.generic) else weak
            if not is_float(dtype):
                return leaf
            return creation.full((), leaf, dtype, device=self.device)._read_only()._as_scalar()

        self._args = [trees.mapped(functools.partial(copy_of, is_chosen=n in chosen), x) for n, x in enumerate(args)]
        self._keywords = trees.mapped(copy_of, keywords)
        originals, copies = (trees.leaves([each[n] for n in chosen]) for each in (args, self._args))
        self.nesting = trees.outline(tuple(args[n] for n in chosen))
        self.likes = [*map(Like.of, copies)]
        self.kinds = [*map(trees.kind_of, originals)]
        self.inputs = [copy for copy, like in zip(copies, self.likes, strict=True) if like]
        self.kind = trees.kind_of_results(given)
        self.result_nesting: Any = None
        self.aux: Any = None

    def call(self, has_aux: bool) -> list[Any]:
        """Gives the leaves of the result. Nothing here keeps an argument that the function has let go."""
        self.inputs.clear()
        with self.device:
            result = self._function(*vars(self).pop("_args"), **vars(self).pop("_keywords"))
        if has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise ArgumentTypeError("with `has_aux`, the function must return a pair: its result, and anything")
            result, self.aux = result
        self.result_nesting = trees.outline(result)
        for leaf in (outputs := trees.leaves(result)):
            if not (leaf is None or is_array(leaf) or isinstance(leaf, _NUMBERS)):
                raise ArgumentTypeError(
                    f"a function that is differentiated returns arrays, or containers of them, and not a "
                    f"{type(leaf).__name__}. `has_aux=True` lets it return anything beside them"
                )
        return outputs

    def as_results(self, tree: Any) -> Any:
        return trees.mapped(functools.partial(trees.given_back, self.kind), tree)

    def as_gradients(self, adjoints: list[Any]) -> Any:
        found = (_as_computed(conjugated(each)) for each in adjoints)
        pairs = zip(self.likes, self.kinds, strict=True)
        return trees.rebuilt(self.nesting, [like and trees.given_back(kind, next(found)) for like, kind in pairs])


def _check_function(name: str, function: Any) -> None:
    if not callable(function):
        raise ArgumentTypeError(f"mc.{name} takes a function, not {function!r}")


def _positions(argnums: Any, count: int) -> list[int]:
    positions = [n + count if n < 0 else n for n in (argnums if isinstance(argnums, tuple) else [argnums])]
    if not all(0 <= n < count for n in positions):
        raise ArgumentTypeError(f"`argnums` is {argnums}, but the call has {count} positional arguments")
    if len({*positions}) < len(positions):
        raise ArgumentError(f"`argnums` names an argument twice: {argnums}")
    return positions


def _seed(run: _Run, outputs: list[Any]) -> Any:
    """The cotangent of a loss."""
    loss = outputs[0] if run.result_nesting is None else run.result_nesting
    if isinstance(loss, float):
        return None
    if not hasattr(loss, "dtype"):
        found = "None" if loss is None else f"a {type(loss).__name__}"
    elif loss.shape or not is_float(loss.dtype) or loss.dtype.kind == "c":
        found = f"{loss.dtype} {tuple(loss.shape)}"
    else:
        return creation.ones((), loss.dtype, device=loss.device) if isinstance(loss, View) else None
    raise ArgumentTypeError(
        f"a gradient is of a function that returns a 0-d array of real floats, and this one returned {found}. "
        "Sum its result, or use `mc.vjp`"
    )


@untraced
def _value_and_gradient(
    function: Callable[..., Any], numbers: Any, has_aux: bool, args: Sequence[Any], keywords: Any
) -> tuple[Any, Any]:
    positions = _positions(numbers, len(args))
    run = _Run(function, args, keywords, positions)
    for leaf, like in zip(trees.leaves([args[n] for n in positions]), run.likes, strict=True):
        if like is None and leaf is not None:
            found = getattr(leaf, "dtype", type(leaf).__name__)
            raise ArgumentTypeError(f"a gradient is with respect to floats, and `argnums` names {found}")
    outputs, pullback = pull_back(lambda: run.call(has_aux), run.inputs)
    gradients = run.as_gradients(pullback([_seed(run, outputs)], is_last=True))
    value = run.as_results((outputs[0], run.aux) if has_aux else outputs[0])
    return value, gradients if isinstance(numbers, tuple) else gradients[0]


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the value of `function`, a 0-d array, and its gradient with respect to `argnums`.

    `function` gets `mc.Array` copies of its array arguments. With `has_aux` it returns `(value, anything)`, and the
    new function gives `((value, anything), gradient)`.
    """
    _check_function("grad", function)
    try:
        numbers = tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)
    except TypeError:
        raise ArgumentTypeError(f"`argnums` must be an int or a tuple of ints, not {argnums!r}") from None

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **keywords: Any) -> tuple[Any, Any]:
        return _value_and_gradient(function, numbers, has_aux, args, keywords)

    return differentiated


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Like `value_and_grad`, for the gradient alone. With `has_aux` the new function gives `(gradient, anything)`."""
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **keywords: Any) -> Any:
        value, found = both(*args, **keywords)
        return (found, value[1]) if has_aux else found

    return gradient


@untraced
def _pull(run: _Run, likes: list[Like | None], back: Pullback, cotangent: Any) -> Any:
    pairs = zip(likes, trees.matched(run.result_nesting, cotangent, "the cotangent"), strict=True)
    return run.as_gradients(back([like and conjugated(like.take(each, "a cotangent")) for like, each in pairs]))


@untraced
def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(result, pullback)`. `pullback(cotangent)` gives a tuple with a gradient for each of `primals`.

    It can be called many times, and keeps what it needs for as long as it lives.
    """
    _check_function("vjp", function)
    run = _Run(function, primals, {}, range(len(primals)))
    for leaf in filter(trees.hides_floats, trees.leaves(primals)):
        raise ArgumentTypeError(
            f"the arrays inside this {type(leaf).__name__} can have no gradient. Put them in a tuple, a list, a dict "
            "or a dataclass, or if they need none, let the function close over it"
        )
    outputs, back = pull_back(lambda: run.call(has_aux), run.inputs)
    likes, aux, run.aux = [*map(Like.of, outputs)], run.aux, None
    pullback = functools.partial(_pull, run, likes, back)
    result = run.as_results(trees.rebuilt(run.result_nesting, outputs))
    return (result, pullback, run.as_results(aux)) if has_aux else (result, pullback)


def _is_zero(tangent: Any) -> bool:
    array: Any = imports.shared(tangent) if is_array(tangent) else tangent
    return not (xp.any(array) if isinstance(array, View) else np.count_nonzero(array))


@untraced
def jvp(
    function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`(result, tangent)`: the derivative of `function(*primals)` in the direction of `tangents`."""
    _check_function("jvp", function)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentTypeError("`primals` and `tangents` must be tuples or lists, with an item for each argument")
    run = _Run(function, primals, {}, range(len(primals)))
    pairs = [*zip(run.likes, trees.matched(run.nesting, tangents, "`tangents`"), strict=True)]
    for primal, (like, tangent) in zip(trees.leaves(primals), pairs, strict=True):
        if like is None and not _is_zero(tangent):
            kind = getattr(primal, "dtype", type(primal).__name__)
            raise ArgumentTypeError(f"a derivative is with respect to floats, so the tangent of {kind} must be None")
    seeds = [like.take(each, "a tangent") for like, each in pairs if like]
    run.inputs = [array for array, seed in zip(run.inputs, seeds, strict=True) if seed is not None]
    outputs, found = push_forward(lambda: run.call(has_aux), run.inputs, [each for each in seeds if each is not None])
    for n, output in enumerate(outputs):
        if found[n] is None and isinstance(output, View):
            found[n] = Like.of(output) and creation.zeros_like(output)
        elif found[n] is None and isinstance(output, float | complex | np.inexact | np.ndarray):
            found[n] = np.zeros_like(output)[()]
    results = [trees.rebuilt(run.result_nesting, each) for each in (outputs, [*map(_as_computed, found)])]
    return tuple(map(run.as_results, [*results, run.aux] if has_aux else results))
