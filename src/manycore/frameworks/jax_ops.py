"""The result of `mc.jax_op`, and the one JAX primitive that stands for any function or derivative."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from manycore.array.array import Array
from manycore.errors import ArgumentTypeError
from manycore.frameworks import borrowing, shapes
from manycore.frameworks.calls import (
    Arrays,
    ArrayType,
    Call,
    Forward,
    Function,
    Reverse,
    UserFunction,
    call_of,
    frozen,
    inexact_among,
    result_types,
    surroundings_of,
)
from manycore.runtime import creation, discovery
from manycore.runtime.memory import dlpack, imports
from manycore.runtime.memory.tensors import Borrowed
from manycore.runtime.streams.stream import Stream

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device

# Its parameters are `function`, and `chosen`: the device for work on the host's arrays, which XLA's threads don't know.
_primitive = Primitive("manycore_call")
_primitive.multiple_results = True
_stream = functools.lru_cache(maxsize=64)(Stream.from_native)


def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
    user = UserFunction(function, jax.tree.flatten)

    @functools.wraps(function, updated=())
    def operation(*args: Any, **keywords: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, keywords))
        places = [n for n, leaf in enumerate(leaves) if isinstance(leaf, jax.Array | np.ndarray)]
        if not places:
            raise ArgumentTypeError(f"{user.name} is a JAX function, so at least one argument must be an array")
        is_traced = any(isinstance(leaves[n], jax.core.Tracer) for n in places)
        leaves = [*map(frozen, leaves)] if is_traced else leaves
        arrays = [leaves[n] for n in places]
        call = Call(user, [None if n in places else leaf for n, leaf in enumerate(leaves)], places, tree)
        run = _primitive.bind if is_traced else _run_now
        return call.nested(run(*arrays, function=call, chosen=discovery.device_for_host_arrays()))

    return operation


def _run(function: Function, buffers: Sequence[Any], chosen: Device) -> Arrays:
    written = call_of(function).user.written
    shared = [creation.from_dlpack(buffer) for buffer in buffers]
    device = shared[0].device
    if device is discovery.host_device() and device is not chosen:
        with chosen:
            return function([array.to(chosen) for array in shared])
    arrays = [
        Array._over(imports.foreign_block(device), each.dtype, *each._layout, False, Borrowed(each, written, n))
        for n, each in enumerate(shared)
    ]
    with device:
        return borrowing.run_borrowed(function, arrays, written)


def _made_now(value: Any) -> Any:
    with jax.ensure_compile_time_eval():  # or it would be a tracer under `jit`
        return jax.numpy.asarray(value)


def _run_now(*given: Any, function: Function, chosen: Device) -> list[Any]:
    arrays = [each if isinstance(each, jax.Array) else _made_now(each) for each in given]
    results = borrowing.taken(_run(function, arrays, chosen))
    if arrays[0].device.platform == "cpu":
        place = next((array.device for array in arrays if array.committed), None)
        return [jax.device_put(borrowing.on_host(result), place) for result in results]
    narrowed = [result.astype(jax.dtypes.canonicalize_dtype(result.dtype), copy=False) for result in results]
    return [jax.dlpack.from_dlpack(result) for result in narrowed]


def _types(*types: Any, function: Function, chosen: Device) -> list[Any]:
    platform = jax.default_backend()
    device = chosen if platform == "cpu" else discovery.current_device()
    given = [ArrayType(tuple(map(int, each.shape)), np.dtype(each.dtype)) for each in types]
    found = result_types(function, given, functools.partial(shapes.record, device=device))
    return [jax.core.ShapedArray(shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in found]


def _in_xla(*arrays: Any, function: Function, chosen: Device) -> list[Any]:
    def fill(targets: Sequence[Any], buffers: Sequence[Any]) -> None:
        results = _run(function, buffers, chosen)
        shapes.check_shapes(call_of(function).user.name, results, [tuple(target.shape) for target in targets])
        for target, result in zip(map(creation.from_dlpack, targets), results, strict=True):
            target._over(target._block, target.dtype, *target._layout, True, target)[...] = result

    def callback(context: Any, targets: Sequence[Any], *buffers: Any) -> None:
        place = buffers[0].__dlpack_device__()
        if place[0] in dlpack.HOST_TYPES:
            return fill([*map(np.asarray, targets)], [*map(np.asarray, buffers)])
        with _stream(context.stream, imports.device_at(dlpack.device_of(place))):
            fill(targets, buffers)

    return buffer_callback(callback, _types(*arrays, function=function, chosen=chosen))(*arrays)  # type: ignore[no-any-return]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, function: Function, chosen: Device) -> tuple[Any, Any]:
    given_types = [*map(jax.typeof, primals)]  # a primal may be a Python number
    types = _types(*given_types, function=function, chosen=chosen)  # refuses what can't be run again
    results = _primitive.bind(*primals, function=function, chosen=chosen)
    if isinstance(function, Call):
        function.noted = surroundings_of(function)
    inputs = tuple(n for n in inexact_among(given_types) if type(tangents[n]) is not ad.Zero)
    outputs, found = inexact_among(types), {}
    if inputs and outputs:
        derivative, given = Forward(function, inputs, outputs), [tangents[n] for n in inputs]
        found = dict(zip(outputs, _primitive.bind(*primals, *given, function=derivative, chosen=chosen), strict=True))
    return results, [found.get(n, ad.Zero(each.to_tangent_aval())) for n, each in enumerate(types)]


def _transpose(cotangents: Sequence[Any], *arrays: Any, function: Function, chosen: Device) -> list[Any]:
    """A derivative is linear in its last arrays. Transposing it gives the derivative of the other mode."""
    unknown = [n for n, array in enumerate(arrays) if ad.is_undefined_primal(array)]
    if isinstance(function, Call):
        raise ArgumentTypeError(f"{function.user.name} isn't known to be linear, so it has no transpose. Use `jax.vjp`")
    if noted := call_of(function).noted:
        noted.verify()
    is_forward = isinstance(function, Forward)
    taken, given = (function.inputs, function.outputs) if is_forward else (function.outputs, function.inputs)
    count = len(arrays) - len(taken)
    present = {given[n]: cotangent for n, cotangent in enumerate(cotangents) if type(cotangent) is not ad.Zero}
    if not present:
        return [None] * len(arrays)
    wanted, inner = tuple(taken[n - count] for n in unknown), function.inner
    other = Reverse(inner, wanted, tuple(present)) if is_forward else Forward(inner, tuple(present), wanted)
    found = iter(_primitive.bind(*arrays[:count], *present.values(), function=other, chosen=chosen))
    return [next(found) if n in unknown else None for n in range(len(arrays))]


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], **parameters: Any) -> tuple[Any, Any]:
    """Applies the function to each item of a batch in turn."""

    def apply(item: dict[int, Any]) -> Any:
        return _primitive.bind(*(item.get(n, array) for n, array in enumerate(arrays)), **parameters)

    batched = {n: jax.numpy.moveaxis(arrays[n], axis, 0) for n, axis in enumerate(axes) if axis is not None}
    results = jax.lax.map(apply, batched)
    return results, [0] * len(results)


_primitive.def_impl(_run_now)
_primitive.def_abstract_eval(_types)
mlir.register_lowering(_primitive, mlir.lower_fun(_in_xla, multiple_results=True), cacheable=False)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
