"""What each kind of work costs, in cycles, on each kind of processor."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Costs:
    """Only their ratios matter. They are fitted to the yardstick's corpus, so none describes one instruction."""

    vector_bits: int = 512
    registers: int = 32

    # For one work-item, or once for a gang.
    scalar: float = 0.25
    scalar_float: float = 0.35
    scalar_division: float = 4
    scalar_load: float = 0.4
    scalar_store: float = 0.6
    scalar_atomic: float = 3
    branch: float = 3  # on data, so that it is often mispredicted
    jump: float = 3  # an access that lies far from that of the last iteration
    exit: float = 12  # a mispredicted end of a loop

    # For each register.
    plain: float = 0.4
    multiply: float = 0.8  # of integers
    division: float = 5
    integer_division: float = 14
    load: float = 0.8
    store: float = 1.5
    shuffle: float = 2.5  # an access at a short stride
    permute: float = 8  # a gather whose lanes lie close together
    test: float = 1  # whether any lane is on
    total: float = 6  # of all lanes
    spill: float = 0.6

    # For each lane.
    gather: float = 2
    scatter: float = 2.5
    local_gather: float = 2
    local_scatter: float = 3
    neighbour: float = 0.5  # an access beside one that has been gathered
    tile: float = 0.4  # an access through a transposed tile
    transposed: float = 3  # one that would be so, if the gang had rows enough
    atomic: float = 3
    long_division: float = 6
    turn: float = 6  # of a work-item, at a loop whose iterations the lanes share out

    # Factors.
    half_register: float = 0.8  # what a register costs that is half as wide
    uneven: float = 0.08  # the further trips of a gang for each doubling of its lanes, where neighbours are alike
    ragged: float = 0.35  # and where they are not
    crowding: float = 0.15  # a gather's further cost for each doubling of the lanes that are in flight
    masked: float = 1.1  # of code in which every access has a mask
    window: float = 40  # the cycles of work that the processor looks ahead, to overlap chains of dependent operations
    latency: float = 1  # of those chains


_AVX512 = Costs()
_AVX2 = replace(_AVX512, vector_bits=256, half_register=0.9, masked=1.3)
# SSE4 and NEON have neither gathers nor masked accesses.
_NARROW = replace(_AVX2, vector_bits=128, half_register=1, masked=1.8)


def table_for(vector_bits: int, registers: int) -> Costs:
    return replace({512: _AVX512, 256: _AVX2, 128: _NARROW}[vector_bits], registers=registers)
