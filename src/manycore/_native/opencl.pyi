from collections.abc import Sequence

from manycore import hal

def bind(set_kernel_arg: int, enqueue_nd_range_kernel: int, flush: int, /) -> None:
    """Takes the addresses of OpenCL's functions. It comes before any launch."""

def enqueue(
    queue: int,
    kernel: int,
    block: bytes,
    report: int,
    memories: tuple[hal.Memory | None, ...],
    items: tuple[int, ...],
    group: tuple[int, ...],
    /,
) -> int:
    """Gives OpenCL's status. Each memory has its `cl_mem` as `address`."""

class Shortcut:
    def __init__(
        self,
        kernel: int,
        guard: bytes,
        needs_disjoint: bool,
        hint: hal.Triple | None,
        items: tuple[int, ...],
        group: tuple[int, ...],
        /,
    ) -> None: ...
    def repeat(
        self,
        queue: int,
        words: bytes,
        memories: Sequence[hal.Memory | None],
        hint: hal.Triple | None,
        report: int,
        tag: int,
        /,
    ) -> bool:
        """Launches, unless the hint has changed or the fast entry isn't right."""
