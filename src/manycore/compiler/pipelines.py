"""Each target's passes, as lists of the names in `passes.registry`."""

from __future__ import annotations

from typing import NamedTuple

Passes = tuple[str, ...]


class Pipeline(NamedTuple):
    """`shared` runs first. The other two each go on from its result, and make that version of the kernel."""

    shared: Passes
    general: Passes
    fast: Passes


# From the high level, which the front end emits, to the form that every back end is given.
LOWERING = ("inline-calls", "lower-complex", "lower-halves", "lower-float64", "lower-indices")

_SHARED = ("lower-group-ids", "nest-exits", "simplify", "dce", "count-loops", "dce")
_CLEAN_UP = ("dce", "hoist", "narrow", "dce")
_CPU_GENERAL = ("prove", "lower-cold", *_CLEAN_UP)
_CPU_FAST = ("speculate", "dce", "sink-stores", "unroll-far", "unroll")
_CPU_LOWERING = ("delay-stores", "lower")

CPU = Pipeline(
    _SHARED,
    _CPU_GENERAL,
    (
        *("small-integers", *_CPU_FAST, "interchange", *_CPU_LOWERING, "deoptimise-rare-branches"),
        *(*_CLEAN_UP, "check-ahead-of-loops", "shorten", "dce"),
    ),
)

# For one work-item at a time, these go on from the fast version.
SCALAR = ("version-loops", "dce")
TEAMS = ("vectorize-loops", "simplify", "dce")
# Each version goes through these last, with a plan that its schedule decides.
VECTORS = ("vectorize", "dce", "hoist-vectors")

# For a cooperative kernel. Both versions are then split into phases.
CPU_GROUPS = Pipeline(_SHARED, _CPU_GENERAL, (*_CPU_FAST, *_CPU_LOWERING, *_CLEAN_UP))
GENERAL_PHASES = ("share-memory", "barrier-fission", "hoist-in-phases")
FAST_PHASES = ("lockstep", *GENERAL_PHASES)
ACROSS_GROUPS = ("groups-as-items", "simplify", "dce", "hoist", "tighten-loops", "dce")

# For the C and WGSL emitters.
_GPU_FAULTS = ("poll-faults", "barrier-safe-faults", "lower-collectives")
GPU = Pipeline(
    (*_SHARED, "host-arithmetic"),
    ("prove", "lower", *_CLEAN_UP, *_GPU_FAULTS),
    (
        *("add-attempts", "speculate", "dce", "lower", *_CLEAN_UP, "check-ahead-of-loops", "strip-loops"),
        *("lower-attempts", "dce", "narrow", "dce", *_GPU_FAULTS),
    ),
)
# Each makes a third version from the fast one, where that pays.
JAMMED = ("jam", "narrow", "dce")
SHARED_ROWS = ("share-rows", "dce", "lower-collectives")
