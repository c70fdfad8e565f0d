from collections import deque
from contextvars import ContextVar
from types import CodeType, FrameType, FunctionType
from typing import Any, Self, overload

import numpy as np

MAX_LEAVES: int
MAX_WORDS: int
selection: ContextVar[Any]
named_devices: dict[Any, Any]
default_states: dict[Any, Any]
exchange_apis: dict[type, object]
tensor_dtypes: dict[int, np.dtype[Any]]
guest_blocks: dict[int, BlockBase]
profiles: list[Any]
recorders: dict[int | None, Any]
thread_bits: dict[int, int]
submissions: set[int]
in_flight: list[Any]
named_classes: set[type]

class StreamStateBase:
    queue: Any
    device: Any
    home: object
    bins: dict[Any, Any]
    waited: dict[Any, int]
    held: deque[tuple[int, object]]
    issued: int
    completed: int
    handle: int
    immediate: bool
    takes_host: bool
    runs_on_host: bool
    attention: bool
    authors: int
    probe: int
    is_shared: bool
    guest: Any
    def is_captured(self) -> bool: ...
    def note(self, arrays: list[Any], written: bytes, /) -> None: ...
    def hazards(self, view: ViewBase, writes: bool, /) -> list[tuple[Any, int]]: ...
    def hold(self, thing: object, /) -> None: ...

class BlockBase:
    device: Any
    memory: Any
    bin: list[Any] | None
    address: int
    arrays: int
    lent_low: int
    lent_high: int
    watch: Any
    tracker: int
    is_kept: bool
    exposed: int
    authors: int
    closed: bool
    has_pointers: bool
    is_plain: bool
    def uses(self, low: int = ..., high: int = ..., writes: bool = ..., /) -> list[tuple[Any, int]]: ...
    def hold(self, extent: tuple[int, int], thing: object, /) -> None: ...
    def forget(self) -> None: ...

class ViewBase:
    _block: Any
    _keeper: object
    _address: int
    _low: int
    _high: int
    _writable: bool
    _is_scalar: bool
    _is_dense: bool
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def T(self) -> Self: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, key: slice, /) -> Self: ...
    @overload
    def __getitem__(self, key: Any, /) -> Any: ...  # in a kernel, an element is a number
    @classmethod
    def _over(
        cls,
        block: BlockBase,
        dtype: np.dtype[Any],
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = ...,
        keeper: object = ...,
        /,
    ) -> Self: ...

class PlanBase:
    key: tuple[bytes, tuple[object, ...]]
    hidden_key: tuple[bytes, tuple[object, ...]]
    home: object
    kernel: Any
    live: bool
    updates: bool
    def __init__(
        self,
        home: object,
        kernel: object,
        entry: object,
        key: tuple[bytes, tuple[object, ...]],
        hidden_key: tuple[bytes, tuple[object, ...]],
        constants: tuple[tuple[object, ...], ...],
        hidden: tuple[tuple[object, tuple[str | int, ...]], ...],
        lengths: tuple[tuple[int, int, int], ...],
        written: bytes,
        unaligned: bytes,
        rank: int,
        group: tuple[int, ...] | None,
        words: int,
        cooperative: bool,
    ) -> None: ...
    def submit(self, state: StreamStateBase, values: tuple[object, ...], grid: tuple[int, ...], /) -> None: ...
    def submit_if_routine(self, state: StreamStateBase, values: tuple[Any, ...], grid: tuple[int, ...], /) -> bool: ...
    def encode(self, values: tuple[object, ...], grid: tuple[int, ...], /) -> tuple[bytes, tuple[Any, ...], Any]: ...

class Shortcut:
    def __init__(self, function: object, choose: object, /) -> None: ...
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...

class OperatorBase:
    _traces: list[Any]
    _shortcut: Shortcut | None
    def _run_in_steps(self, /, *args: Any, **keywords: Any) -> Any: ...
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...

class KernelBase:
    _warm: tuple[tuple[Any, ...], tuple[str, ...], bytes, tuple[Any, ...] | None] | None
    def __init__(self, function: FunctionType, /) -> None: ...
    @property
    def function(self) -> Any: ...
    def __call__(
        self,
        *args: Any,
        grid: int | tuple[int, ...],
        group: int | tuple[int, ...] | None = None,
        device: Any = None,
        stream: Any = None,
        **keywords: Any,
    ) -> None: ...

def pooled_array(shape: object, dtype: object, device: object, /) -> Any: ...
def forget_routes() -> None: ...
def set_view_class(cls: type[ViewBase], /) -> None: ...
def set_packed_classes(packed: type, constant: type, own_method: type, /) -> None: ...
def span(address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, /) -> tuple[int, int]: ...
def is_dense(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, /) -> bool: ...
def ready_state(stream: object, device: object, arrays: list[Any], written: bytes, /) -> Any: ...
def host_array(
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    owner: object,
    writable: bool,
    /,
) -> np.ndarray[Any, Any]: ...
def host_address(array: np.ndarray[Any, Any], /) -> int: ...
def may_overlap_itself(array: np.ndarray[Any, Any], /) -> bool: ...
def captured_stream() -> tuple[Any, int] | None: ...
def current_state(device: object, /) -> Any: ...
def follow_path(holder: object, path: tuple[str | int, ...], missing: object, /) -> Any: ...
def pack_steps(steps: tuple[object, ...], /) -> object: ...
def repeat(steps: object, times: int, entry_handle: int, check: object, immediate: bool, /) -> None: ...
def describe_call(
    values: tuple[object, ...], /
) -> tuple[tuple[bytes, tuple[object, ...]], tuple[int, ...], tuple[int, ...]] | None: ...
def size_class(size: int, /) -> int: ...
def key_of(values: tuple[object, ...], is_constant: bytes, /) -> tuple[bytes, tuple[object, ...]] | None: ...
def import_tensor(
    capsule: object, /
) -> tuple[object, int, tuple[int, int], tuple[int, int, int], tuple[int, ...], tuple[int, ...] | None, bool]: ...
def export_tensor(
    view: ViewBase, owner: object, address: int, device: tuple[int, int], code: int, versioned: bool, copied: bool, /
) -> object: ...
def set_pytorch(
    tensor: type, is_grad_enabled: object, increment_version: object, questions: tuple[tuple[object, object], ...], /
) -> None: ...
def tensor_behind(array: object, /) -> Any: ...
def stacks(depth: int = ..., /) -> dict[int, list[tuple[FrameType, CodeType, dict[str, Any]]]]: ...
