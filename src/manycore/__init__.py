"""Kernels in plain Python that run on every CPU core and on GPUs."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from manycore import settings
from manycore.array.array import Array
from manycore.errors import CompileError, DeviceError, Error, KernelError, LaunchError, OutOfMemoryError
from manycore.lang import (
    Const,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    barrier,
    bitcast,
    fma,
    global_id,
    grid_size,
    group_all,
    group_any,
    group_broadcast,
    group_id,
    group_max,
    group_min,
    group_scan,
    group_size,
    group_sum,
    local,
    local_id,
    num_groups,
    rand,
    rand4,
    randbits,
    randbits4,
    randn,
    randn4,
    rsqrt,
    shared,
)
from manycore.pickling import hooks as _pickling
from manycore.runtime import discovery as _discovery
from manycore.runtime import process as _process
from manycore.runtime.copies.transfer import copy
from manycore.runtime.creation import asarray, empty, empty_like, from_dlpack, full, ones, zeros, zeros_like
from manycore.runtime.devices.backend import Backend
from manycore.runtime.devices.contexts import Context
from manycore.runtime.devices.device import Device, Platform
from manycore.runtime.discovery import (
    current_device,
    device,
    device_count,
    devices,
    platforms,
    select_device,
    set_device,
)
from manycore.runtime.launch.kernels import Kernel, kernel
from manycore.runtime.memory.allocation import empty_cache
from manycore.runtime.streams.profiling import Profile, profile
from manycore.runtime.streams.stream import Event, Stream, current_stream, synchronize
from manycore.version import VERSION as _VERSION

__version__ = _VERSION

# Imported on first use: the module of each, and its name there or None for the module itself.
_LATE: dict[str, tuple[str, str | None]] = {
    "Graph": ("manycore.runtime.graphs.graph", "Graph"),
    "capture": ("manycore.runtime.graphs.graph", "capture"),
    "Program": ("manycore.runtime.programs.program", "Program"),
    "Vectorized": ("manycore.ufuncs.vectorized", "Vectorized"),
    "vectorize": ("manycore.ufuncs.vectorized", "vectorize"),
    "Generator": ("manycore.ops.random.generators", "Generator"),
    "default_generator": ("manycore.ops.random.generators", "default_generator"),
    "seed": ("manycore.ops.random.generators", "seed"),
    "checkpoint": ("manycore.autodiff.checkpoints", "checkpoint"),
    "custom_vjp": ("manycore.autodiff.custom", "custom_vjp"),
    "grad": ("manycore.autodiff.transforms", "grad"),
    "jvp": ("manycore.autodiff.transforms", "jvp"),
    "stop_gradient": ("manycore.autodiff.custom", "stop_gradient"),
    "value_and_grad": ("manycore.autodiff.transforms", "value_and_grad"),
    "vjp": ("manycore.autodiff.transforms", "vjp"),
    "jax_op": ("manycore.frameworks", "jax_op"),
    "torch_op": ("manycore.frameworks", "torch_op"),
    "cache": ("manycore.runtime.cache", None),
    "ops": ("manycore.ops", None),
    "info": ("manycore.runtime.info", "info"),
}

if TYPE_CHECKING:
    from manycore import ops
    from manycore.autodiff.checkpoints import checkpoint
    from manycore.autodiff.custom import custom_vjp, stop_gradient
    from manycore.autodiff.transforms import grad, jvp, value_and_grad, vjp
    from manycore.frameworks import jax_op, torch_op
    from manycore.ops.random.generators import Generator, default_generator, seed
    from manycore.runtime import cache
    from manycore.runtime.discovery import backends
    from manycore.runtime.graphs.graph import Graph, capture
    from manycore.runtime.info import info
    from manycore.runtime.programs.program import Program
    from manycore.ufuncs.vectorized import Vectorized, vectorize
else:

    def __getattr__(name: str) -> Any:
        if name not in _LATE:
            raise AttributeError(f"module 'manycore' has no attribute {name!r}")
        module, attribute = _LATE[name]
        loaded = importlib.import_module(module)
        return globals().setdefault(name, loaded if attribute is None else getattr(loaded, attribute))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATE})


class _Backends(ModuleType):
    """`mc.backends` is both the package of the back ends and the function that lists them."""

    def __call__(self) -> list[Backend]:
        return _discovery.backends()

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.__name__,)


sys.modules["manycore.backends"].__class__ = _Backends
_process.install()
_pickling.install()

__all__ = [
    "Array",
    "Backend",
    "CompileError",
    "Const",
    "Context",
    "Device",
    "DeviceError",
    "Error",
    "Event",
    "Generator",
    "Graph",
    "Kernel",
    "KernelError",
    "LaunchError",
    "OutOfMemoryError",
    "Platform",
    "Profile",
    "Program",
    "Stream",
    "Vectorized",
    "asarray",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "backends",
    "barrier",
    "bitcast",
    "cache",
    "capture",
    "checkpoint",
    "copy",
    "current_device",
    "current_stream",
    "custom_vjp",
    "default_generator",
    "device",
    "device_count",
    "devices",
    "empty",
    "empty_cache",
    "empty_like",
    "fma",
    "from_dlpack",
    "full",
    "global_id",
    "grad",
    "grid_size",
    "group_all",
    "group_any",
    "group_broadcast",
    "group_id",
    "group_max",
    "group_min",
    "group_scan",
    "group_size",
    "group_sum",
    "info",
    "jax_op",
    "jvp",
    "kernel",
    "local",
    "local_id",
    "num_groups",
    "ones",
    "ops",
    "platforms",
    "profile",
    "rand",
    "rand4",
    "randbits",
    "randbits4",
    "randn",
    "randn4",
    "rsqrt",
    "seed",
    "select_device",
    "set_device",
    "settings",
    "shared",
    "stop_gradient",
    "synchronize",
    "torch_op",
    "value_and_grad",
    "vectorize",
    "vjp",
    "zeros",
    "zeros_like",
]
