"""The blocks that a peer tries on a grid. It keeps its fastest."""

from collections.abc import Iterator, Sequence

from benchmarks.catalogue import Launch

_BLOCKS = {
    1: [(32,), (64,), (128,), (256,), (512,), (1024,)],
    2: [(8, 8), (16, 16), (32, 4), (32, 8), (32, 16), (64, 4), (128, 2), (256, 1)],
}


def candidates(launch: Launch, grid: Sequence[int] = ()) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The number of blocks and the block, with x first as in CUDA."""
    extents = (grid or launch.axes("grid"))[::-1]
    for block in [launch.axes("group")[::-1]] if "group" in launch.geometry else _BLOCKS[len(extents)]:
        yield tuple(-(-extent // size) for extent, size in zip(extents, block, strict=True)), block
