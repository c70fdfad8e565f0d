"""`torch.ops.manycore.call`, the one operator that stands for any function or derivative in PyTorch's traces.

Its arguments say all that a compiled or exported graph needs: the function, as text, and the lengths of the results.
"""

from __future__ import annotations

import collections
import functools
import itertools
import json
import uuid
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _python_dispatch
from torch.utils import _pytree as pytree

from manycore.errors import LaunchError
from manycore.frameworks import shapes
from manycore.frameworks.calls import ArrayType, Call, Forward, Function, Reverse, UserFunction, call_of, result_types
from manycore.frameworks.torch_tensors import Site, Tensors, common_device, numpy_dtype, torch_dtype, working_device

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device

_PLAIN = (type(None), bool, int, float, str)
_namesakes: collections.Counter[str] = collections.Counter()
_names: weakref.WeakKeyDictionary[UserFunction, str] = weakref.WeakKeyDictionary()
_traced: dict[str, UserFunction] = {}  # a graph has only their names, and may be run at any time
_objects: dict[str, Any] = {}  # likewise the arguments that have no text


def register(user: UserFunction) -> None:
    """Gives the function a name that another process gives it too, so that an exported program can be loaded there."""
    name = f"{getattr(user.function, '__module__', '')}.{getattr(user.function, '__qualname__', user.name)}"
    _namesakes[name] += 1
    _names[user] = name if _namesakes[name] == 1 else f"{name}#{_namesakes[name]}"


def dispatch(function: Function, tensors: Tensors) -> list[torch.Tensor]:
    """Runs the function through PyTorch's dispatcher."""
    types = types_of_results(function, tensors)
    keys: list[str] = []
    text = json.dumps([_encoded(function, keys), [(each.dtype.name, len(each.shape)) for each in types]])
    try:
        return call(list(tensors), text, [length for each in types for length in each.shape])  # type: ignore[no-any-return]
    finally:
        is_traced = _python_dispatch._is_in_torch_dispatch_mode or torch._C._is_tracing() or any(map(is_fake, tensors))
        for key in () if is_traced else keys:
            del _objects[key]


def types_of_results(function: Function, tensors: Tensors) -> list[ArrayType]:
    of_call = functools.partial(_generalised, device=working_device(common_device(tensors)))
    return result_types(function, [ArrayType(tuple(each.shape), numpy_dtype(each.dtype)) for each in tensors], of_call)


def _generalised(call: Call, types: Sequence[ArrayType], device: Device) -> list[ArrayType]:
    """Records the call at several values of each symbolic length, to see which lengths of the results follow it.

    A length with any other effect is fixed, upon which PyTorch traces again for each value.
    """

    def recorded(old: int = -1, new: int = -1) -> list[ArrayType]:
        def value(length: Any) -> int:
            return new if isinstance(length, torch.SymInt) and _hint(length) == old else _hint(length)

        return shapes.record(call, [ArrayType(tuple(map(value, each.shape)), each.dtype) for each in types], device)

    results = recorded()
    lengths = [list(each.shape) for each in results]
    symbols = [length for each in types for length in each.shape if isinstance(length, torch.SymInt)]
    for hint in dict.fromkeys(map(_hint, symbols)):
        first, *equals = [symbol for symbol in symbols if _hint(symbol) == hint]
        followers = _followers(results, hint, recorded)
        if followers is None:
            int(first)  # a guard, as is each comparison
        if all(other == first for other in equals):
            for number, axis in followers or ():
                lengths[number][axis] = first
    return [ArrayType(tuple(shape), each.dtype) for shape, each in zip(lengths, results, strict=True)]


def _followers(results: list[ArrayType], hint: int, recorded: Any) -> list[tuple[int, int]] | None:
    """The results' axes that have the symbol's length, or None unless all else stays the same when that changes."""
    try:
        probes = {new: recorded(hint, new) for new in (max(hint // 2, 1), hint + 1, 2 * hint + 1)}
        grown = probes[hint + 1]
        axes = [(n, axis) for n, each in enumerate(results) for axis in range(len(each.shape))]
        followers = [(n, axis) for n, axis in axes if grown[n].shape[axis] != results[n].shape[axis]]
    except Exception:  # the function takes no other length
        return None

    def expected(new: int) -> list[ArrayType]:
        return [
            ArrayType(tuple(new if (n, axis) in followers else old for axis, old in enumerate(shape)), dtype)
            for n, (shape, dtype) in enumerate(results)
        ]

    return followers if all(found == expected(new) for new, found in {**probes, hint: results}.items()) else None


def _hint(length: Any) -> int:
    is_known = isinstance(length, torch.SymInt) and length.node.hint is not None
    return int(length.node.hint if is_known else length)


def _encoded(function: Function, keys: list[str]) -> list[Any]:
    if not isinstance(function, Call):
        return [type(function).__name__, _encoded(function.inner, keys), function.inputs, function.outputs]
    _traced[name := _names[function.user]] = function.user
    try:
        tree = function.tree and pytree.treespec_dumps(function.tree)
    except (NotImplementedError, TypeError):  # a container that PyTorch has no name for
        tree = _kept(function.tree, keys)
    return [
        name,
        [leaf if type(leaf) in _PLAIN else _kept(leaf, keys) for leaf in function.leaves],
        function.places,
        tree,
    ]


def _kept(value: object, keys: list[str]) -> list[str]:
    _objects[key := uuid.uuid4().hex] = value
    keys.append(key)
    return [key]


def _function_of(parts: list[Any]) -> Function:
    name, *rest = parts
    if name in ("Forward", "Reverse"):
        return (Forward if name == "Forward" else Reverse)(_function_of(rest[0]), tuple(rest[1]), tuple(rest[2]))
    user = next((user for user, own in _names.items() if own == name), None)
    if user is None:
        raise LaunchError(
            f"this program calls {name}, but no such `mc.torch_op` has been made. Import its module first"
        )
    try:
        *leaves, tree = [_objects[each[0]] if type(each) is list else each for each in (*rest[0], rest[2])]
    except KeyError:
        raise LaunchError(
            f"this program passes {name} an object of the process that exported it. Only tensors, numbers, strings "
            "and None, alone or in tuples, lists and dicts, are saved"
        ) from None
    return Call(user, leaves, rest[1], pytree.treespec_loads(tree) if isinstance(tree, str) else tree)


@functools.lru_cache(maxsize=256)
def decoded(text: str) -> Function:
    return _function_of(json.loads(text)[0])


@functools.lru_cache(maxsize=256)
def _result_kinds(text: str) -> list[tuple[torch.dtype, int]]:
    return [(torch_dtype(numpy_dtype(name)), rank) for name, rank in json.loads(text)[1]]


def _shapes(text: str, lengths: Sequence[int]) -> list[tuple[int, ...]]:
    rest = iter(lengths)
    return [tuple(itertools.islice(rest, rank)) for _, rank in _result_kinds(text)]


@torch.library.custom_op(
    "manycore::call", mutates_args=(), schema="(Tensor[] tensors, str function, SymInt[] lengths) -> Tensor[]"
)
def call(tensors: Tensors, function: str, lengths: Sequence[int]) -> list[torch.Tensor]:
    site, work = Site(tensors), decoded(function)
    user = call_of(work).user
    results = site.run(work, tensors, user.written)
    hint = ". If that is a dynamic length, make it static"
    shapes.check_shapes(user.name, results, _shapes(function, lengths), hint)
    return [each.to(dtype) for each, (dtype, _) in zip(site.tensors(results), _result_kinds(function), strict=True)]


@call.register_fake
def _fake(tensors: Tensors, function: str, lengths: Sequence[int]) -> list[torch.Tensor]:
    kinds = zip(_shapes(function, lengths), _result_kinds(function), strict=True)
    return [tensors[0].new_empty(shape, dtype=dtype) for shape, (dtype, _) in kinds]
