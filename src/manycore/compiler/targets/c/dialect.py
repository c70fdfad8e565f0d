"""What tells one C-family language from another, and one device from another."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from manycore.compiler import ir
from manycore.compiler.targets.gpu.target import GpuTarget

# Every dialect's prelude defines these names.
TYPE_NAMES = {type: "bool" if type is ir.BOOL else f"{type.dtype.kind}{type.bits}" for type in ir.LOW_TYPES}

# What a group may keep on the stack of a CPU driver's thread, which overflows without warning.
STACK_BYTES = 4 * 2**20

# The functions of `mathlib` that both vendors' libraries have within our error bounds. Neither bounds `lgamma`.
LIBRARY_FUNCTIONS = {
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot")},
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "erf", "erfc", "rsqrt")},
    **{name: name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "fmod", "remainder", "nextafter")},
    "gamma": "tgamma",
}


def atomics_table(function: Callable[[str, int], str]) -> dict[tuple[str, ir.Type], tuple[str, ir.Type]]:
    """Makes `Dialect.atomics` for the integer atomics, which `function` names by their kind and their bits."""
    table = {}
    for signed, unsigned, real in ((ir.I32, ir.U32, ir.F32), (ir.I64, ir.U64, ir.F64)):
        for code in ir.opcodes.ATOMICS:
            kind = code.removeprefix("atomic_")
            name = function(kind, signed.bits)
            table[code, unsigned] = name, unsigned
            table[code, signed] = name, signed if kind in ("min", "max") else unsigned
            if kind in ("exchange", "cas"):
                table[code, real] = name, unsigned
    return table


@dataclass(frozen=True)
class Dialect:
    """A language, as a table. `{0}`, `{1}` and `{2}` stand for operands."""

    options: tuple[str, ...]  # that the source must be compiled with
    prelude: str
    # Definitions by name. Each goes into the source if its name is used there.
    helpers: Mapping[str, str]

    kernel: str  # all before a kernel's name
    fixed_group: str  # what a cooperative kernel adds to that, of {x}, {y}, {z} and {items}
    # Whether the argument block is one struct with the buffers after it. Else each word is a parameter.
    binds_buffers: bool
    # Sets `*completed` to {0} once earlier writes have reached the host, if the ABI has a completion counter.
    publish: str | None
    inline: str  # before a helper function
    cold: str  # before one that is seldom called
    restrict: str
    pointers: Mapping[str, str]  # before the type that a pointer points to, by memory space
    shared: str  # before the declaration of a shared array

    positions: Mapping[str, str]  # the native `global_id`, `local_id` and `group_id`, of {axis} 0 to 2 or {letter}
    barrier: str
    group_instructions: Mapping[str, str]  # those of `opcodes.GROUP_INSTRUCTIONS` that it has
    warp: int  # the number of items that a shuffle spans, or 0

    long_suffix: str  # of a 64-bit literal
    float_suffix: str  # of a float32 function of the C library
    operations: Mapping[tuple[str, ir.Type], str]  # where C's own form won't do, by opcode and operand type
    relaxed: Mapping[tuple[str, ir.Type], str]  # the same for relaxed operations, which it overrides
    fuses: bool  # whether the compiler fuses the relaxed forms of `mul` and `add` by itself
    # Lines that relax all of a kernel's arithmetic, if the dialect has them. They allow reordering too.
    relax_kernel: str
    to_bits: Mapping[ir.Type, str]  # of a float, giving the unsigned integer
    from_bits: Mapping[ir.Type, str]
    # The atomic function, and the type that it works on, by opcode and element type. Others use `atomic_cas`.
    atomics: Mapping[tuple[str, ir.Type], tuple[str, ir.Type]]
    # How to load the element {0} of a read-only array, in place of `restrict`, beside loads from written arrays.
    read_only_load: str = ""


@dataclass(frozen=True, kw_only=True)
class CTarget(GpuTarget):
    """A device, or a kind of device, that takes a dialect of C."""

    dialect: Dialect
    narrow_offsets: bool = True  # whether 32-bit offsets are cheaper than 64-bit ones
    # Whether work-items are the lanes of a CPU's vectors. A masked store is slow there, and a square root is not.
    is_cpu: bool = False
    fused: bool = True  # whether `fma` is one instruction
    # Whether float32 `/` and `sqrt` have to go through float64 to be correctly rounded.
    divides_in_float64: bool = False
    # Whether to read with an atomic what atomics change. That is slower, but a race detector accepts nothing else.
    atomic_reads: bool = False
    # Whether to hide from the compiler that a loop hands one variable's value to another, as `a, b = b, a + b` does.
    hides_rotations: bool = False
    joins_local_arrays: bool = False  # whether a work-item's arrays are the fields of one struct
    # Whether one native work-item runs each group that has barriers, so that the driver sees none. OpenCL only.
    serial_groups: bool = False
    # How many work-items to a vector hide the latency of a loop, if the driver can be told. OpenCL only.
    wide_lanes: int = 0
    jams: bool = False  # whether a light kernel gets an entry in which each thread has several work-items
    computes_on_host: bool = False  # whether its launcher runs `CPlan.host_steps`
    distrusted: frozenset[tuple[str, ir.Type]] = frozenset()  # `LIBRARY_FUNCTIONS` that its driver gets wrong
