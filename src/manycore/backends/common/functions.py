"""The kernels of drivers that follow OpenCL's model: one object for each, whose arguments are state."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from manycore import hal
from manycore.errors import CompileError, LaunchError

# The scalar types of OpenCL C.
DTYPES = {
    name: np.dtype(code)
    for name, code in {
        **{"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"},
        **{"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"},
    }.items()
}

NativeArguments = Sequence[bytes | tuple[hal.Memory, int]]  # as `hal.Queue.launch_native` takes them


@dataclass(eq=False)
class Function:
    """A driver's kernel object. Python code that sets its arguments holds `lock` until it has launched."""

    address: int
    group_items: int  # the most in a group
    shared_memory: int
    required_group: tuple[int, ...]  # zeros if it takes any
    lock: threading.Lock = field(default_factory=threading.Lock)

    def check_fits(self, name: str, group: hal.Triple, adapter: hal.Adapter) -> None:
        device, shared = adapter.name, adapter.limits.shared_memory
        if any(self.required_group) and group != self.required_group:
            raise LaunchError(f"{name} requires the group {self.required_group}, not {group}")
        if math.prod(group) > self.group_items:
            raise LaunchError(f"{device} allows {name} {self.group_items} work-items in a group, not {group}")
        if self.shared_memory > shared:
            raise LaunchError(f"{name} needs {self.shared_memory} bytes of local memory, and {device} has {shared}")


def no_such_kernel(name: str | None, names: Iterable[str]) -> CompileError:
    return CompileError(f"the program has no kernel {name!r}. It has: {', '.join(names) or 'none'}")


def local_pointer(kernel: str, name: str) -> LaunchError:
    return LaunchError(f"`{name}` of {kernel} points to local memory: declare it as an array inside the kernel")


def opaque_parameter(kernel: str, name: str, type_name: str) -> LaunchError:
    return LaunchError(f"`{name}` of {kernel} is a {type_name}, and a launch passes only arrays and numbers")
