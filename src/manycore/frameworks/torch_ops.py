"""The result of `mc.torch_op`, and its rules for autograd and `torch.func`.

A call takes one of three ways. On ordinary tensors the function runs at once, and keeps its pullback if a gradient is
wanted. Under `torch.func` it is an `autograd.Function`. In a trace it is `torch.ops.manycore.call`. On the last two
ways the backward pass runs the function again.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch._dynamo
from torch.autograd import forward_ad
from torch.utils import _python_dispatch
from torch.utils import _pytree as pytree

from manycore.errors import ArgumentTypeError
from manycore.frameworks import torch_dispatch
from manycore.frameworks.calls import (
    Call,
    Forward,
    Function,
    Reverse,
    UserFunction,
    call_of,
    frozen,
    surroundings_of,
    with_pullback,
)
from manycore.frameworks.torch_tensors import Site, Tensors, torch_dtype
from manycore.runtime.dynamo import untraced

_state = torch._C
_Tensor = torch.Tensor
_FLAT = frozenset({_Tensor, torch.nn.Parameter, int, float, bool, str, type(None)})
_SYMBOLS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_plain_keys: dict[int, bool] = {}
Gradients = Sequence[torch.Tensor | None]


class TorchOp(torch.library.CustomOpDef):
    """A function of `mc.Array`s as a function of tensors.

    It is a `CustomOpDef` only so that `torch.library.opcheck` takes it. A real one has a schema, and the function's
    arguments and results are known only at a call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._user = UserFunction(function, pytree.tree_flatten)
        functools.update_wrapper(self, function, updated=())
        self.__name__ = self._user.name
        torch_dispatch.register(self._user)
        torch.compiler.allow_in_graph(self)

    @property
    def _opoverload(self) -> _Checked:
        return _Checked(self)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return _call(self._user, args, keywords)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        return (
            name if getattr(sys.modules.get(self.__module__), name, None) is self else (TorchOp, (self._user.function,))
        )

    def __deepcopy__(self, memo: object) -> TorchOp:
        return self  # like a function

    def __repr__(self) -> str:
        return f"<torch_op {self._user.name}>"


class _Checked(torch._ops.OpOverload):
    """What `opcheck` tests: `torch.ops.manycore.call`, as the operation calls it."""

    def __init__(self, operation: TorchOp) -> None:
        self.__dict__.update(vars(torch.ops.manycore.call.default), _operation=operation)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._operation(*args, **keywords)


@untraced
def _call(user: UserFunction, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    leaves, tree = [*args], None
    if keywords or not _FLAT.issuperset(map(type, args)):
        leaves, tree = pytree.tree_flatten((args, keywords))
        leaves = [*map(_frozen, leaves)]
    tensors, places = [], []
    for place, leaf in enumerate(leaves):
        if isinstance(leaf, _Tensor):
            tensors.append(leaf)
            places.append(place)
            leaves[place] = None
    if not tensors:
        raise ArgumentTypeError(f"{user.name} is a PyTorch operation, so at least one argument must be a tensor")
    call = Call(user, leaves, places, tree)
    return call.nested(_apply(call, tensors))


def _frozen(leaf: Any) -> Any:
    return _SYMBOLS[type(leaf)](leaf) if type(leaf) in _SYMBOLS else frozen(leaf)


def _apply(function: Function, tensors: Tensors) -> Sequence[torch.Tensor]:
    if _state._are_functorch_transforms_active() or (forward_ad._current_level >= 0 and _has_tangent(tensors)):
        return _Transformed.apply(function, *tensors)  # type: ignore[no-any-return]
    if not _are_plain(tensors):
        return torch_dispatch.dispatch(function, tensors)
    if not (_state.is_grad_enabled() and _state._any_requires_grad(*tensors)):
        if type(function) is not Call:
            torch_dispatch.types_of_results(function, tensors)  # refuses what can't be run again
        site = Site(tensors)
        return site.tensors(site.run(function, tensors, call_of(function).user.written))
    # Hooks on saved tensors, as `torch.utils.checkpoint` sets them, are there to save memory.
    if type(function) is Call and _state._autograd._top_saved_tensors_default_hooks(False) is None:
        return _Taped.apply(function, *tensors)  # type: ignore[no-any-return]
    return torch_dispatch.dispatch(function, tensors)


def _has_tangent(tensors: Tensors) -> bool:
    return any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)


def _are_plain(tensors: Tensors) -> bool:
    """Whether the tensors hold just what their memory does, and nothing watches the work on them."""
    if _python_dispatch._is_in_torch_dispatch_mode or _state._is_tracing():
        return False
    for tensor in tensors:
        keys = _state._dispatch_keys(tensor)
        if (is_plain := _plain_keys.get(keys.raw_repr())) is None:
            names = str(keys).partition("(")[2].rstrip(")").split(", ")
            is_plain = {name for name in names if not name.startswith(("Auto", "AD"))} in ({"CPU"}, {"CUDA"})
            _plain_keys[keys.raw_repr()] = is_plain
        if not is_plain:
            return False
    return True


def _pulled(needed: Sequence[bool], gradients: Gradients, pull: Callable[..., Tensors]) -> list[torch.Tensor | None]:
    """Calls `pull(inputs, outputs, cotangents)`. PyTorch's complex gradients are the conjugates of ours."""
    inputs = tuple(n for n, is_needed in enumerate(needed) if is_needed)
    given = {n: _conjugate(gradient) for n, gradient in enumerate(gradients) if gradient is not None}
    found = dict(zip(inputs, pull(inputs, tuple(given), [*given.values()]), strict=True)) if inputs and given else {}
    return [_conjugate(found[n]) if n in found else None for n in range(len(needed))]


def _conjugate(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.conj().resolve_conj() if tensor.is_complex() else tensor


def _keep(ctx: Any, function: Function, tensors: Tensors) -> None:
    ctx.function, ctx.surroundings = function, surroundings_of(function)
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)


def _run_again(ctx: Any, tensors: Tensors) -> Callable[..., Tensors]:
    ctx.surroundings.verify()
    return lambda inputs, outputs, cotangents: _apply(Reverse(ctx.function, inputs, outputs), [*tensors, *cotangents])


class _Taped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs = tuple(n for n, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed)
        ctx.site, ctx.addresses = Site(tensors), [tensor.data_ptr() for tensor in tensors]
        work = functools.partial(with_pullback, call, inputs=inputs)
        with torch.enable_grad():  # so that a parameter that the function reads from elsewhere is still refused
            results, ctx.pullback = ctx.site.run(work, tensors, call.user.written)
        _keep(ctx, call, tensors)
        return tuple(ctx.site.tensors(results))

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        tensors, pullback, site = ctx.saved_tensors, ctx.pullback, ctx.site  # PyTorch checks that none was written
        if not _state._autograd._get_current_graph_task_keep_graph():
            ctx.pullback = None

        def pull(inputs: tuple[int, ...], outputs: tuple[int, ...], cotangents: Tensors) -> Tensors:
            is_first_order = not (_state.is_grad_enabled() or _has_tangent(cotangents))
            if is_first_order and _are_plain(cotangents) and ctx.addresses == [each.data_ptr() for each in tensors]:
                work = lambda arrays: pullback(dict(zip(outputs, arrays, strict=True)))  # noqa: E731
                return site.tensors(site.run(work, cotangents, set()))  # type: ignore[no-any-return]
            return _run_again(ctx, tensors)(inputs, outputs, cotangents)

        return None, *_pulled(ctx.needs_input_grad[1:], gradients, pull)


class _Transformed(torch.autograd.Function):
    @staticmethod
    def forward(function: Function, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(torch_dispatch.dispatch(function, tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
        function, *tensors = inputs
        ctx.is_inexact = [result.is_floating_point() or result.is_complex() for result in output]
        _keep(ctx, function, tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return None, *_pulled(ctx.needs_input_grad[1:], gradients, _run_again(ctx, ctx.saved_tensors))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        given = {n: tangent for n, tangent in enumerate(tangents) if tangent is not None}
        outputs = tuple(n for n, is_inexact in enumerate(ctx.is_inexact) if is_inexact)
        derivative = Forward(ctx.function, tuple(given), outputs)
        found = iter(_apply(derivative, [*ctx.saved_tensors, *given.values()]) if given and outputs else ())
        return tuple(next(found, None) if is_inexact else None for is_inexact in ctx.is_inexact)

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], function: Function, *tensors: torch.Tensor) -> tuple[Any, int]:
        return tuple(_mapped(function, tensors, axes[1:], info.batch_size)), 0


def _mapped(function: Function, tensors: Tensors, axes: Sequence[int | None], count: int) -> list[torch.Tensor]:
    """Applies the function to each item of a batch in turn."""
    pairs = list(zip(tensors, axes, strict=True))
    if not count:
        item = [tensor if axis is None else tensor.sum(axis, dtype=tensor.dtype) for tensor, axis in pairs]
        types = torch_dispatch.types_of_results(function, item)
        return [tensors[0].new_empty((0, *shape), dtype=torch_dtype(dtype)) for shape, dtype in types]
    items = zip(*([tensor] * count if axis is None else tensor.unbind(axis) for tensor, axis in pairs), strict=True)
    return [torch.stack(results) for results in zip(*(_apply(function, item) for item in items), strict=True)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
    tensors, text, _ = inputs
    _keep(ctx, torch_dispatch.decoded(text), tensors)


@untraced
def _backward(ctx: Any, gradients: Gradients) -> tuple[Any, ...]:
    needed, _, lengths = ctx.needs_input_grad
    found = _pulled(needed, gradients, _run_again(ctx, ctx.saved_tensors))
    return found, None, None if isinstance(lengths, bool) else []


def _vmap(info: Any, axes: Sequence[Any], tensors: Tensors, text: str, lengths: Sequence[int]) -> tuple[Any, int]:
    return _mapped(torch_dispatch.decoded(text), tensors, axes[0], info.batch_size), 0


torch_dispatch.call.register_autograd(_backward, setup_context=_save)
torch_dispatch.call.register_vmap(_vmap)
