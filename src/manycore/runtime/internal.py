"""All that the operators use of the runtime. The import lint keeps them from any other of its modules."""

# ruff: noqa: F401
# mypy: implicit-reexport

from typing import TYPE_CHECKING

from manycore._native.launch import forget_routes
from manycore.runtime import recording
from manycore.runtime.copies.transfer import assigned, converted, copy
from manycore.runtime.creation import as_operand, asarray, empty, filled
from manycore.runtime.devices.device import Device
from manycore.runtime.discovery import device, device_for_host_arrays, find_backend, resolve
from manycore.runtime.dynamo import untraced
from manycore.runtime.launch.commands import HostCall, issue
from manycore.runtime.launch.kernels import Kernel, kernel
from manycore.runtime.locks import exclusive, new_lock
from manycore.runtime.logs import logger
from manycore.runtime.memory import host, layout
from manycore.runtime.memory.imports import ArrayImporter
from manycore.runtime.memory.layout import Axes, Layout
from manycore.runtime.memory.views import element_type
from manycore.runtime.streams.state import StreamState
from manycore.runtime.streams.stream import current_stream, stream_of
from manycore.runtime.traces import tracing
from manycore.runtime.traces.buffers import (
    BUFFERS,
    Buffer,
    SymbolicTensor,
    device_of,
    is_aligned,
    is_dense,
    is_own,
    is_tensor,
    may_overlap,
    on_host,
    place_of,
    viewed,
    why_unwritable,
)
from manycore.runtime.traces.calls import Traced
from manycore.runtime.traces.symbols import Symbol
from manycore.runtime.traces.tracing import compute

if TYPE_CHECKING:  # users' editors must see that an operator's result is an `mc.Array`, as every view is
    from manycore.array.array import Array
else:
    from manycore.runtime.memory.views import View as Array
