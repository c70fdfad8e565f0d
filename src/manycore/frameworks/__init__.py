"""`mc.torch_op` and `mc.jax_op`. Each imports its framework when it is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def torch_op(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a PyTorch operation of a function of `mc.Array`s. It takes and returns tensors, and has a gradient.

    It works under autograd, `torch.compile`, `torch.export` and `torch.func`. The function may write to its arguments,
    and the caller's stay as they were. It may be run more than once for a call, so it should change nothing else.
    """
    from manycore.frameworks.torch_ops import TorchOp

    return TorchOp(function)


def jax_op(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a JAX function of a function of `mc.Array`s. It works under `jax.jit`, `jax.grad`, `jax.vmap` and the rest.

    The function may write to its arguments, and the caller's stay as they were. It may be run more than once for a
    call, so it should change nothing else.
    """
    from manycore.frameworks.jax_ops import wrap

    return wrap(function)
