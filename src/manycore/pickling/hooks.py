"""Connects `pickle` to the reducers and loaders, which are imported only when something is pickled or loaded."""

from __future__ import annotations

import copyreg
import functools
import sys
from types import ModuleType
from typing import Any

from manycore.runtime.devices.device import Device
from manycore.runtime.launch.kernels import Kernel

_LOADERS = "manycore.pickling.loaders"
_KERNEL_PARTS = ("", "_decorated", "_source", "_bytecode", "_named_tuple", "_class", "_members")
# The modules in which pickles of version 0.1 look for names that have moved, with the place of each today.
_FORMER: dict[str, dict[str, str]] = {
    "manycore.runtime.arrays": {"_unpickle": f"{_LOADERS}:load_array"},
    "manycore.runtime.pickling": {f"load{part}": f"{_LOADERS}:load{part}" for part in _KERNEL_PARTS},
    "manycore.random": {},
    "manycore.random.generators": {
        name: f"manycore.ops.random.generators:{name}" for name in ("Generator", "State", "seed", "default_generator")
    },
    # Public functions are pickled by the name of the module that defines them.
    **{
        f"manycore.runtime.{module}": {name: f"manycore:{name}" for name in names.split()}
        for module, names in {
            "allocation": "empty_cache",
            "imports": "from_dlpack",
            "kernels": "kernel",
            "profiling": "profile",
            "report": "info",
            "streams": "current_stream synchronize",
            "transfer": "copy",
        }.items()
    },
}


def _find_former(module: str, name: str) -> Any:
    if name not in _FORMER[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    import pkgutil

    return pkgutil.resolve_name(_FORMER[module][name])


def _reduce_kernel(kernel: Kernel) -> str | tuple[Any, ...]:
    from manycore.pickling import reducers

    return reducers.reduce(kernel)


def _reduce_device(device: Device) -> tuple[Any, ...]:
    from manycore.pickling.loaders import load_device

    return load_device, (str(device),)


def install() -> None:
    """Registers the classes that stand below this package, and so can't call it."""
    copyreg.pickle(Kernel, _reduce_kernel)
    copyreg.pickle(Device, _reduce_device)
    for name in _FORMER:
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module)["__getattr__"] = functools.partial(_find_former, name)
