"""Keeps PyTorch's rules for work on its tensors, which it can't see. PyTorch is used only if the program imported it.

An array over a tensor's memory is owned by a tuple that starts with the tensor. Its views inherit that owner, so
`native.tensor_behind` finds the tensor from any of them.
"""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore import dtypes
from manycore._native import launch as native
from manycore.errors import ArgumentError
from manycore.runtime.memory import host, layout
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import NUMBER, View

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device

_CUSTOM_OP = "Wrap the call in `mc.torch_op`, or in a `torch.library.custom_op`"


class Borrowed:
    """The keeper of the read-only views of an argument of `mc.torch_op` or `mc.jax_op`, which holds its memory.

    A refused write adds the argument's `number` to `written`, so that the function can be given a copy instead.
    """

    __slots__ = ("__weakref__", "number", "owner", "written")

    def __init__(self, owner: object, written: set[int], number: int) -> None:
        self.owner, self.written, self.number = owner, written, number


@functools.cache
def tell_native_path(torch: Any) -> None:
    """Gives the C launch path its tests of PyTorch's modes, none of which runs Python. An unusual mode is a miss."""
    modes, duals = vars(torch.utils._python_dispatch), vars(torch.autograd.forward_ad)
    questions = (
        (functools.partial(modes.get, "_is_in_torch_dispatch_mode"), False),
        (functools.partial(duals.get, "_current_level"), -1),
        (torch._C._is_tracing, False),
    )
    native.set_pytorch(torch.Tensor, torch.is_grad_enabled, torch._C._increment_version, questions)


def watch_captures(device: Device) -> None:
    """Once a GPU shares memory with PyTorch, the work of its default stream joins the graphs that PyTorch captures."""
    torch = sys.modules.get("torch")
    if torch is None or device.backend not in ("cuda", "hip") or (state := device._default_state()).guest is not None:
        return
    if torch.cuda.is_initialized() and getattr(torch.version, device.backend):
        state.guest = functools.partial(torch._C._cuda_getCurrentRawStream, device.native)


def check_use(torch: Any, tensor: Any) -> None:
    """Refuses a tensor whose use PyTorch would have to record."""
    if why := _why_lost(torch):
        raise ArgumentError(why)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ArgumentError(
            "this tensor requires a gradient, and none would flow through manycore. Make it an argument of an "
            "`mc.torch_op`, pass `tensor.detach()`, call under `torch.no_grad()`, or supply the gradient with a "
            "`torch.autograd.Function` or a `torch.library.custom_op`. A Function's `backward` needs "
            "`@once_differentiable` under `create_graph`"
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ArgumentError(
            "this tensor has a tangent, and none would flow through manycore. Pass `tensor.detach()`, or supply the "
            "`jvp` of a `torch.autograd.Function`"
        )


def _why_lost(torch: Any) -> str | None:
    state = torch._C
    if state._is_tracing():
        # The trace records an autograd.Function as a whole. Only there and in inference are forward gradients off.
        is_recorded = not state._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
        return None if is_recorded else f"`torch.jit.trace` would leave this call out of its trace. {_CUSTOM_OP}"
    proxy = state._TorchDispatchModeKey.PROXY
    if state._get_dispatch_mode(proxy) or torch._ops._get_dispatch_mode_pre_dispatch(proxy):
        return f"`make_fx` or `torch.export` would leave this call out of its trace. {_CUSTOM_OP}"
    return None


def address_of(torch: Any, tensor: Any) -> int:
    """Refuses a tensor whose elements are not just what its memory holds."""
    if tensor.is_conj() or tensor.is_neg() or tensor.layout is not torch.strided:
        raise ArgumentError("a tensor must be dense and plain. Call `resolve_conj`, `resolve_neg` or `to_dense`")
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise ArgumentError(f"`vmap` and the rest of `torch.func` can't see into this call. {_CUSTOM_OP}")
    # Asking a fake tensor for its address is deprecated.
    address: int = 0 if tensor.untyped_storage().device.type == "meta" else tensor.data_ptr()
    if not address and tensor.numel():
        raise ArgumentError(
            f"this {type(tensor).__name__} on {tensor.device} has no memory. If it stands for a real tensor, as in a "
            "trace, wrap the call in a `torch.library.custom_op`"
        )
    return address


def over(array: View | HostArray) -> Any:
    """A tensor that shares the array's memory."""
    torch = sys.modules["torch"]
    if isinstance(array, View):
        return torch.from_dlpack(array)
    if array.dtype.kind == "V" and dtypes.is_bfloat16(array.dtype):  # which PyTorch takes from NumPy only as bits
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def like_view(array: View | HostArray) -> Any:
    """A view of a tensor, as a tensor. PyTorch has neither negative strides nor read-only tensors."""
    if array.ndim and min(array.strides) < 0:
        return over(array.copy())  # type: ignore[union-attr]
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        array = host.view_at(host.layout_of(array), array.dtype, array)
    return over(array)


def why_unwritable(array: View | HostArray) -> str | None:
    """Why the array can't be written, as the end of a sentence about it, or None if it can."""
    if not (array._writable if isinstance(array, View) else array.flags.writeable):
        if isinstance(array, View) and isinstance(keeper := array._keeper, Borrowed):
            keeper.written.add(keeper.number)
        if isinstance(array, View) and array._is_scalar:
            return f"is read-only, since it {NUMBER}"
        rule = ", as every JAX array is" if "jax" in sys.modules else ""
        return f"is read-only{rule}. Pass a copy, such as `mc.asarray(array, copy=True)`"
    if native.tensor_behind(array) is None:
        return None
    if repeats_elements(array):
        return "is an expanded tensor, or one whose elements overlap in memory. Pass its `.clone()`"
    why = _why_lost(sys.modules["torch"])
    return why and f"is a tensor, and {why}"


def repeats_elements(array: View | HostArray) -> bool:
    """Whether two elements overlap, exactly. NumPy only compares addresses here, so a made-up one will do."""
    if layout.is_dense(array.shape, array.strides, array.dtype.itemsize):
        return False
    rest = host.view_at(layout.Layout(1 << 48, array.shape, array.strides), array.dtype, array)
    while rest.ndim:
        if np.shares_memory(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def note_write(array: View | HostArray) -> None:
    """Bumps a written tensor's version, so that autograd notices if it has saved the tensor."""
    tensor = native.tensor_behind(array)
    if tensor is not None:
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def begin_write(array: View | HostArray) -> None:
    if why := why_unwritable(array):
        raise ArgumentError(f"the destination {why}")
    note_write(array)
