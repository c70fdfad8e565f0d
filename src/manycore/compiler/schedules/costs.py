"""What each kind of work costs, in cycles, on each kind of processor."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Costs:
    """Only their ratios matter. They are fitted to the yardstick's corpus, so none describes one instruction."""

    vector_bits: int = 512
    registers: int = 32

    # For one work-item, or once for a gang.
    scalar: float = 0.21
    scalar_float: float = 0.22
    scalar_division: float = 1.9
    scalar_load: float = 0.34
    scalar_store: float = 0.69
    scalar_atomic: float = 3
    branch: float = 2.6  # on data, so that it is often mispredicted
    jump: float = 1.7  # an access that lies far from that of the last iteration
    exit: float = 10  # a mispredicted end of a loop

    # For each register.
    plain: float = 0.35
    multiply: float = 0.8  # of integers
    division: float = 5.9
    integer_division: float = 10
    load: float = 0.93
    store: float = 1.3
    shuffle: float = 3.3  # an access at a short stride
    permute: float = 8  # a gather whose lanes lie close together
    test: float = 0.75  # whether any lane is on
    total: float = 5.2  # of all lanes
    spill: float = 0.81

    # For each lane.
    gather: float = 1.7
    scatter: float = 2.2
    local_gather: float = 1.5
    local_scatter: float = 1.4
    neighbour: float = 0.43  # an access beside one that has been gathered
    tile: float = 0.4  # an access through a transposed tile
    transposed: float = 3  # one that would be so, if the gang had rows enough
    atomic: float = 3.5
    long_division: float = 4.5
    turn: float = 6  # of a work-item, at a loop whose iterations the lanes share out

    # Factors.
    uneven: float = 0.06  # the further trips of a gang for each doubling of its lanes, where neighbours are alike
    ragged: float = 0.3  # and where they are not
    crowding: float = 0.11  # a gather's further cost for each doubling of the lanes that are in flight
    masked: float = 1.1  # of code in which every access has a mask
    window: float = 34  # the cycles of work that the processor looks ahead, to overlap chains of dependent operations
    latency: float = 3.7  # the weight of those chains


_AVX512 = Costs()
_AVX2 = replace(_AVX512, vector_bits=256, masked=1.3)
# SSE4 and NEON have neither gathers nor masked accesses.
_NARROW = replace(_AVX2, vector_bits=128, masked=1.8)


def table_for(vector_bits: int, registers: int) -> Costs:
    return replace({512: _AVX512, 256: _AVX2, 128: _NARROW}[vector_bits], registers=registers)
