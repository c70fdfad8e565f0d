from collections.abc import Callable

_Triple = tuple[int, int, int]
_Version = tuple[int, bool, int]  # the function, whether it can fault, and the most work-items in its group

NOT_READY: int  # both drivers' status
PAGES: int  # of faults, for each stream
RELAXED: int  # a mode of capture
TRAILER_WORDS: int  # after the argument block

def make_stream(
    driver: tuple[int, ...],
    handle: int,
    raise_status: Callable[[int], None],
    next_page: Callable[[], tuple[int, int, int, int, int]],
) -> tuple[object, int]:
    """A stream's state, and its address for `mc_entry` and as an `mc_probe`. `driver` is a `DriverFunctions`."""

def await_event(driver: tuple[int, ...], functions: tuple[int, int], event: int, seconds: float, /) -> tuple[int, int]:
    """Polls for at most so long, without the GIL. Gives the status, and how often the event was not ready.

    `functions` are the addresses of the driver's query and wait for an event.
    """

def completed_faults(page: int, /) -> int:
    """A page's count. The records that it covers can be read after this."""

def has_reports(stream: object) -> bool: ...
def forget_pages(stream: object) -> None: ...
def make_kernel(
    number: int,
    versions: tuple[_Version, _Version, _Version, _Version],
    jams_from: tuple[int, int],
    rows_from: tuple[int, ...],
    guard: bytes,
    host_steps: bytes,
    needs_disjoint: bool,
    words: int,
    group: _Triple,
    multiprocessors: int,
    warp: int,
) -> object:
    """The capsule of an `mc_entry`.

    `versions` are the general, the fast and the jammed one, and that which shares rows. The function of the last two
    may be 0. `jams_from` has the least width and the least work-items of a grid that takes the third. `rows_from` has
    a length and four words, which must reach it for the fourth. `group` is zeros unless the kernel is cooperative.
    """

def launch(kernel: object, stream: object, words: bytes, group: _Triple | None, own_buffer: int) -> None:
    """What `mc_entry` does. With an `own_buffer` other than 0, reports go there and not to the stream's pages."""

def describe(
    kernel: object, words: bytes, group: _Triple | None
) -> tuple[int, bool, _Triple, list[tuple[_Triple, bytes]]] | None:
    """What `launch` would queue: the function, whether it can fault, the block, and the pieces. None for a vast grid.

    A piece is its blocks, and its parameters up to the tag.
    """

def with_slots(stream: object, slots: int, launch: Callable[[tuple[int, int, int]], None]) -> None:
    """Takes slots of one page for a graph, and calls `launch` with its counters, its address and its first serial.

    No other launch that can fault is queued meanwhile.
    """

def exchange_mode(driver: tuple[int, ...], mode: int) -> int:
    """Sets the thread's mode of capture, and gives the one before."""

def is_captured(stream: object, /) -> bool: ...
def new_flag() -> tuple[int, int]:
    """The addresses of an int that is 0, and of a C function that sets it when given the first."""

def launch_function(
    function: int, stream: object, parameters: bytes, blocks: _Triple, block: _Triple, shared: int
) -> None: ...
def thread_of(stream: object, serial: int, /) -> int: ...
