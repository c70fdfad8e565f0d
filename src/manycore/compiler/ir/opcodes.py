"""The table of operations: the meaning, signature, effect, uniformity, folding and derivative of each.

Integers wrap. Floats follow IEEE 754 unless the operation is marked `relaxed`. No operation traps.

A signature lists the operands, named a, b and c in the meaning, and then the result. Each is a type or one of
`TYPE_CLASSES`. A class stands for one type throughout a signature, but `any` with a question mark is a second type,
which the builder must be given. `element` is the type of the operation's buffer, `part` that of a complex number's
parts, and `...` is any further operands.

An operation on 16-bit floats computes in float32, and rounds its result once.

A derivative has a formula for each operand: what a change `d` in that operand adds to the result `r`. An empty or a
missing one is zero. A formula may call operations and the functions of `mathlib`, and `d * x` is `scale(d, x)`. The
same formula takes a cotangent `d` back to the operand, unless there is a `transpose`. See `autodiff.linearisation`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, Literal

import numpy as np

from manycore.compiler.ir.types import BOOL, I32, I64, Type

TYPE_CLASSES: dict[str, frozenset[Type]] = {
    "any": frozenset(Type),
    "number": frozenset(Type) - {BOOL},
    "real": frozenset(type for type in Type if type.is_integer or type.is_float),
    "complex": frozenset(type for type in Type if type.is_complex),
    "float": frozenset(type for type in Type if type.is_float),
    "integer": frozenset(type for type in Type if type.is_integer),
    "bits": frozenset(type for type in Type if type.is_integer or type is BOOL),
    "offset": frozenset({I32, I64}),
    **{type.value: frozenset({type}) for type in Type},
}


AttributeKind = Literal[
    "buffer", "array axis", "site", "optional site", "axis", "word", "number", "numbers", "function", "callee",
    "copies", "optional mark",
]  # fmt: skip

EXTREME = "extreme"  # marks a `select` that is the least or the greatest of two floats


class Level(IntEnum):
    """Passes lower each level to those below it."""

    LOW = auto()  # every emitter has it
    COMPOSITE = auto()  # lowered, unless `TargetInfo.keeps` has it
    VECTOR = auto()  # only in a program that `is_vectorised`, as are values with lanes
    HIGH = auto()  # only in a program that `is_high`, as are 16-bit floats and complex numbers


class Effect(Enum):
    NONE = auto()  # it depends on its operands alone, so equal ones may be merged and unused ones dropped
    PINNED = auto()  # likewise, but it rests on a promise that holds only where it stands
    READS = auto()
    WRITES = auto()
    REPORTS = auto()  # it may print, or end the work-item
    SYNCHRONISES = auto()  # every item of the group reaches the same one


class Uniformity(Enum):
    """When the work-items of a group get the same result."""

    OPERANDS = auto()  # if they give it the same operands, and memory that it reads is the same for all
    AXIS = auto()  # if they agree on that axis
    ALWAYS = auto()
    NEVER = auto()


@dataclass(frozen=True)
class Opcode:
    signature: str
    meaning: str
    fold: Callable[..., Any] | None = None  # of Python's ints, or of NumPy's floats
    is_commutative: bool = False
    level: Level = Level.LOW
    effect: Effect = Effect.NONE
    uniformity: Uniformity = Uniformity.OPERANDS
    attribute: AttributeKind | None = None
    derivative: tuple[str, ...] = ()
    transpose: tuple[str, ...] = ()

    @cached_property
    def operands(self) -> tuple[str, ...]:
        return tuple(self.signature.partition("->")[0].split())

    @cached_property
    def result(self) -> str:
        """Empty if it has none."""
        return self.signature.partition("->")[2].strip()


def _each(opcodes: dict[str, Opcode], **common: Any) -> dict[str, Opcode]:
    return {name: replace(opcode, **common) for name, opcode in opcodes.items()}


_OF_NUMBERS, _OF_INTEGERS = "number number -> number", "integer integer -> integer"
_OF_BITS, _OF_A_FLOAT = "bits bits -> bits", "float -> float"
_OF_A_MULTIPLY_ADD = ("d * b", "d * a", "d")

ARITHMETIC = {
    "add": Opcode(_OF_NUMBERS, "a + b", operator.add, is_commutative=True, derivative=("d", "d")),
    "sub": Opcode(_OF_NUMBERS, "a - b", operator.sub, derivative=("d", "-d")),
    "mul": Opcode(_OF_NUMBERS, "a * b", operator.mul, is_commutative=True, derivative=("d * b", "d * a")),
    "neg": Opcode("number -> number", "-a", operator.neg, derivative=("-d",)),
    "div": Opcode("float float -> float", "a / b", operator.truediv, derivative=("d * (1 / b)", "d * -(r * (1 / b))")),
    "quot": Opcode(
        _OF_INTEGERS,
        "a / b, rounded towards zero. Never reached with b == 0, or with the lowest value and -1",
        effect=Effect.PINNED,
    ),
    "rem": Opcode(_OF_INTEGERS, "what `quot` leaves, under the same promise", effect=Effect.PINNED),
    "min": Opcode(_OF_INTEGERS, "the smaller", min, is_commutative=True),
    "max": Opcode(_OF_INTEGERS, "the larger", max, is_commutative=True),
    "and": Opcode(_OF_BITS, "a & b", operator.and_, is_commutative=True),
    "or": Opcode(_OF_BITS, "a | b", operator.or_, is_commutative=True),
    "xor": Opcode(_OF_BITS, "a ^ b", operator.xor, is_commutative=True),
    "not": Opcode(
        "bits -> bits", "~a of an integer, the opposite of a bool", lambda a: not a if isinstance(a, bool) else ~a
    ),
    "shl": Opcode(_OF_INTEGERS, "a << b. Any value if b is negative or at least the width", lambda a, b: a << b % 64),
    "shr": Opcode(_OF_INTEGERS, "a >> b, keeping the sign, and likewise", lambda a, b: a >> b % 64),
    "popcount": Opcode("integer -> integer", "the number of bits set"),
    "abs": Opcode(_OF_A_FLOAT, "a without its sign", abs, derivative=("select(eq(a, 0), 0, d * copysign(1, a))",)),
    "copysign": Opcode(
        "float float -> float", "a with the sign of b", derivative=("d * (copysign(1, a) * copysign(1, b))",)
    ),
    "sqrt": Opcode(_OF_A_FLOAT, "the square root", np.sqrt, derivative=("d * (0.5 / abs(r))",)),
    "floor": Opcode(_OF_A_FLOAT, "a rounded down"),
    "ceil": Opcode(_OF_A_FLOAT, "a rounded up"),
    "trunc": Opcode(_OF_A_FLOAT, "a rounded towards zero"),
    "rint": Opcode(_OF_A_FLOAT, "a rounded to the nearest whole number, ties to even"),
    "fma": Opcode("float float float -> float", "a * b + c, rounded once", derivative=_OF_A_MULTIPLY_ADD),
    "muladd": Opcode(
        "float float float -> float",
        "a * b + c, rounded once or twice, whichever is faster",
        derivative=_OF_A_MULTIPLY_ADD,
    ),
    "select": Opcode(
        "bool any any -> any",
        "b if a, else c. Under the mark `EXTREME`, b and c share the derivative where they are equal",
        attribute="optional mark",
        derivative=("", "select(a, d, 0)", "select(a, 0, d)"),
    ),
}

COMPARISONS = {
    "eq": Opcode("any any -> bool", "a == b", operator.eq, is_commutative=True),
    "ne": Opcode("any any -> bool", "a != b, so true for NaN", operator.ne, is_commutative=True),
    "lt": Opcode("real real -> bool", "a < b", operator.lt),
    "le": Opcode("real real -> bool", "a <= b", operator.le),
}

CONVERSIONS = {
    "cast": Opcode(
        "any -> number?",
        "a bool gives 0 or 1. A float made an integer is cut; any value if out of range",
        derivative=("d",),
    ),
    "bitcast": Opcode("real -> real?", "the bits of a, in a type of the same size"),
    "unpack_half": Opcode("uint16 -> float32", "the number that a stands for as a float16", level=Level.COMPOSITE),
    "pack_half": Opcode("float32 -> uint16", "a rounded to a float16", level=Level.COMPOSITE),
}

# Axes count from 0 to 2.
INPUTS = {
    "argument": Opcode("-> any?", "the low bits of a word of the argument block", attribute="word"),
    "length": Opcode("-> int64", "the length of an axis of a global buffer", attribute="array axis"),
    "stride": Opcode("-> int64", "the difference in offset between neighbours on such an axis", attribute="array axis"),
    "global_id": Opcode("-> int64", "the item's position in the grid", attribute="axis", uniformity=Uniformity.AXIS),
    "local_id": Opcode("-> int64", "the item's position in its group", attribute="axis", uniformity=Uniformity.AXIS),
    "lane": Opcode("-> int64", "the lane's number in its team", effect=Effect.PINNED, uniformity=Uniformity.NEVER),
    "group_id": Opcode("-> int64", "the group's position among the groups", attribute="axis"),
}

COMPOSITE = _each(
    {
        "floordiv": Opcode(_OF_INTEGERS, "a // b, as in NumPy: 0 if b is 0", lambda a, b: a // b if b else 0),
        "mod": Opcode(_OF_INTEGERS, "a % b, as in NumPy: 0 if b is 0", lambda a, b: a % b if b else 0),
        "sub_sat": Opcode(
            "int64 int64 -> int64",
            "a - b, held at the type's limits",
            lambda a, b: max(I64.lowest, min(I64.highest, a - b)),
        ),
        "saturate": Opcode("float -> integer?", "a cut to an integer, held at the type's limits; 0 for NaN"),
        "round_bfloat": Opcode("float32 -> float32", "the bfloat16 nearest to a, ties to even; some NaN for a NaN"),
        "bounded": Opcode(
            "integer integer integer -> integer",
            "a, with the promise that b <= a <= c",
            lambda a, lowest, highest: a,
            effect=Effect.PINNED,
        ),
        "gang_max": Opcode(
            "int64 -> int64",
            "the greatest a of the work-items that run in step with this one, which may be none but itself",
            lambda a: a,
            effect=Effect.PINNED,
        ),
        "likely": Opcode("bool -> bool", "a, which the fast version had best assume to hold", lambda a: a),
        "usual": Opcode(
            "bool -> bool", "a, on which the fast version speculates where it would on a check", lambda a: a
        ),
        "math": Opcode(
            "float ... -> float", "a function of `mathlib`, which also has its derivative", attribute="function"
        ),
    },
    level=Level.COMPOSITE,
)

OVERFLOW_TESTS = _each(
    {
        "add_fits": Opcode("int64 int64 -> bool", "whether the exact a + b fits in int64", is_commutative=True),
        "sub_fits": Opcode("int64 int64 -> bool", "whether the exact a - b does"),
        "mul_fits": Opcode("int64 int64 -> bool", "whether the exact a * b does", is_commutative=True),
        "shl_fits": Opcode("int64 int64 -> bool", "whether the exact a << b does, for any b that is not negative"),
    },
    level=Level.COMPOSITE,
)

_UPDATE = "offset element -> element"

# They are relaxed, and give the old value. Below the high level, only `atomic_cas` takes 16-bit elements.
ATOMICS = _each(
    {
        "atomic_add": Opcode(_UPDATE, "adds b to the element at a"),
        "atomic_min": Opcode(_UPDATE, "keeps the smaller of the element at a and b; of floats, a NaN wins"),
        "atomic_max": Opcode(_UPDATE, "keeps the larger of the element at a and b; of floats, a NaN wins"),
        "atomic_and": Opcode(_UPDATE, "ands b into the element at a"),
        "atomic_or": Opcode(_UPDATE, "ors b into the element at a"),
        "atomic_xor": Opcode(_UPDATE, "xors b into the element at a"),
        "atomic_exchange": Opcode(_UPDATE, "sets the element at a to b"),
        "atomic_cas": Opcode("offset element element -> element", "sets the element at a to c if it has the bits of b"),
    },
    effect=Effect.WRITES,
    uniformity=Uniformity.NEVER,
)

# An offset counts in `Buffer.unit` bytes. At the high level, one into a global buffer is the result of `element`.
MEMORY = _each(
    {
        "load": Opcode("offset -> element", "the element at a", effect=Effect.READS),
        "store": Opcode("offset element", "sets the element at a to b", effect=Effect.WRITES),
        "clear": Opcode("", "zeroes the whole of a local buffer", effect=Effect.WRITES),
        **ATOMICS,
    },
    attribute="buffer",
)
ATOMICS = {name: MEMORY[name] for name in ATOMICS}

# A run is `RUN` neighbouring elements, which a GPU loads or stores at once if it starts at a multiple of its size.
RUN, WIDEST_ACCESS = 4, 16
RUNS = _each(
    {
        "starts_run": Opcode(
            "offset -> bool", "whether a run at a is aligned to its size, or to `WIDEST_ACCESS` bytes"
        ),
        "run_start": Opcode("offset -> offset", "a, with the promise that it `starts_run`", effect=Effect.PINNED),
    },
    attribute="buffer",
)

HIGH = _each(
    {
        "element": Opcode(
            "... -> int64",
            "the offset of a global buffer's element at these indices: one for each axis, within its length, and then "
            "0 or 1 for the part if the buffer is complex",
            attribute="buffer",
        ),
        "complex": Opcode("part part -> complex?", "the number with the real part a and the imaginary part b"),
        "real": Opcode("complex -> part", "the real part of a"),
        "imag": Opcode("complex -> part", "the imaginary part of a"),
        "call": Opcode("... -> any?", "the first result of a function of the operands", attribute="callee"),
        "result": Opcode("any -> any?", "a further result of the call that gave a, counted from 0", attribute="number"),
        "differentiated": Opcode("-> bool", "false, but true in every program that is derived from this one"),
        "active": Opcode("float -> bool", "false, but in a derived program whether a result's derivative needs a's"),
        "surrogate": Opcode("any any -> any", "a, with the derivative of b", derivative=("", "d")),
        "scale": Opcode(
            "float float -> float", "a * b, or 0 if a is 0 whatever b is", derivative=("d * b", "scale(a, d)")
        ),
        # The front end's own passes remove these two.
        "big_int": Opcode("-> int64", "a Python int beyond int64. It is always `unbounded`", attribute="number"),
        "sentinel": Opcode("float -> float", "a, a rounded integer: computing with it is a fault", attribute="site"),
    },
    level=Level.HIGH,
)

# Small arrays, until "promote-arrays" has turned them into plain values or into stores.
SMALL_ARRAYS = _each(
    {
        "new": Opcode("...", "gives a new local buffer all its elements", attribute="buffer"),
        "set": Opcode("...", "gives a local buffer all its elements again", attribute="buffer"),
        "copies": Opcode("", "notes the buffers that now stand for other arrays", attribute="copies"),
    },
    level=Level.HIGH,
    effect=Effect.WRITES,
)

# After a fault the work-item does nothing more, and the launch ends promptly.
REPORTS = _each(
    {
        "check": Opcode("bool ...", "faults unless a holds, reporting the other operands", attribute="site"),
        "speculate": Opcode("bool", "deoptimises unless a holds: the general version starts the work-item afresh"),
        "index": Opcode(
            "offset offset ... -> offset",
            "a + b if a is negative, else a. With a site, it faults unless -b <= a < b, reporting a and the operands "
            "after b. Without one, a is promised to be in that range",
            attribute="optional site",
            level=Level.COMPOSITE,
        ),
        "print": Opcode("...", "reports its operands", attribute="site"),
        # Only passes make these.
        "attempt": Opcode("-> bool", "false. A `speculate` in the block that a branch on it leaves, leaves that too"),
        "poll": Opcode("bool", "ends the work-item, with no report, if a holds and any item of the launch has faulted"),
        "fault": Opcode(
            "...", "reports a fault with its operands. Unlike after `check`, the item goes on", attribute="site"
        ),
        "launch_faulted": Opcode("-> bool", "whether any item of the launch has faulted", uniformity=Uniformity.NEVER),
    },
    effect=Effect.REPORTS,
)

# Items that tie share it equally.
_OF_AN_EXTREME: dict[str, Any] = {
    "derivative": ("group_sum(select(eq(a, r), d, 0)) * (1 / group_sum(select(eq(a, r), 1, 0)))",),
    "transpose": ("select(eq(a, r), group_sum(d) * (1 / group_sum(select(eq(a, r), 1, 0))), 0)",),
}

# They order no memory.
COLLECTIVES = _each(
    {
        "group_sum": Opcode("number -> number", "the sum of a over the group", derivative=("group_sum(d)",)),
        "group_min": Opcode("real -> real", "the least a in the group; a NaN wins", **_OF_AN_EXTREME),
        "group_max": Opcode("real -> real", "the greatest a in the group; a NaN wins", **_OF_AN_EXTREME),
        "group_any": Opcode("bool -> bool", "whether a holds for any item"),
        "group_all": Opcode("bool -> bool", "whether a holds for every item"),
        "group_broadcast": Opcode(
            "any offset -> any",
            "the a of the item at the uniform b, which counts in C order",
            derivative=("group_broadcast(d, b)",),
            transpose=("select(eq(item(), b), group_sum(d), 0)",),
        ),
    },
    level=Level.COMPOSITE,
    uniformity=Uniformity.ALWAYS,
) | {
    "group_scan": Opcode(
        "number -> number",
        "the sum of a over this item and those before it, in C order",
        level=Level.COMPOSITE,
        uniformity=Uniformity.NEVER,
        derivative=("group_scan(d)",),
        transpose=("scan_backwards(d)",),
    )
}

# What collectives are lowered to, where `TargetInfo` has them. A sub-group is a warp or wave, in C order.
GROUP_INSTRUCTIONS = {
    "barrier_all": Opcode("bool -> bool", "a barrier that tells whether a holds for all", uniformity=Uniformity.ALWAYS),
    "shuffle_xor": Opcode("number int32 -> number", "the a of the sub-group's lane whose number is this one's ^ b"),
    "shuffle_up": Opcode("number int32 -> number", "the a of the lane b below this one; any value if there is none"),
}

GROUP = _each(
    {"barrier": Opcode("", "waits for the group, and orders its shared and global accesses")}
    | COLLECTIVES
    | GROUP_INSTRUCTIONS,
    effect=Effect.SYNCHRONISES,
)

# At the vector level, the operations above work lane by lane, on operands that all have the same lanes.
LANES = _each(
    {
        "splat": Opcode("any -> any", "a in every lane"),
        "constant": Opcode("-> integer?", "a vector of these numbers", attribute="numbers"),
        "pack": Opcode("any ... -> any", "a vector of the operands"),
        "extract": Opcode("any int64 -> any", "lane b of a"),
        "shuffle": Opcode("any ... -> any", "these lanes of a, counting on through b if given", attribute="numbers"),
        "permute": Opcode("int32 any -> any", "for each lane, the one of b that a names, which b must have"),
        "reinterpret": Opcode("real -> real?", "the bits of a, in lanes of another size"),
        "any": Opcode("bool -> bool", "whether a holds in any lane"),
        "all": Opcode("bool -> bool", "whether a holds in every lane"),
        "mask_bits": Opcode("bool -> int64", "a bit for each lane of a"),
        "lowest_bit": Opcode("int64 -> int64", "the number of the lowest bit that is set in a, or 64"),
        "estimate_root": Opcode("float32 -> float32", "1 / sqrt(a), to 12 bits"),
        "add_pairs": Opcode("float32 uint32 uint32 -> float32", "a plus the products of the bfloat16s in b and c"),
    },
    level=Level.VECTOR,
)

# An address lies b bytes after the element at the offset a. Lanes whose mask is off touch nothing, and read 0.
VECTOR_MEMORY = _each(
    {
        "address": Opcode("-> int64", "the address of the buffer's first element"),
        "read": Opcode("offset int64 bool -> real?", "the run at the address, under the mask c", effect=Effect.READS),
        "reread": Opcode("offset int64 -> real?", "likewise, but never merged with a write", effect=Effect.READS),
        "gather": Opcode("offset int64 bool -> real?", "what is at each lane's address, under c", effect=Effect.READS),
        "write": Opcode("offset int64 real bool", "sets the run at the address to c, under d", effect=Effect.WRITES),
        "stream": Opcode("offset int64 real bool", "likewise, aligned, and past the cache", effect=Effect.WRITES),
        "scatter": Opcode("offset int64 real bool", "writes at each lane's address, in order", effect=Effect.WRITES),
        "prefetch": Opcode("offset int64", "hints that the address, which may be any, is next", effect=Effect.WRITES),
        "read_rows": Opcode("int64 int64", "transposes b elements from each address in a", effect=Effect.WRITES),
        "write_rows": Opcode("int64 int64", "transposes them back out of the buffer", effect=Effect.WRITES),
    },
    level=Level.VECTOR,
    attribute="buffer",
)

# What a vectorised program exchanges with the thread pool.
BOXES = _each(
    {
        "box_start": Opcode("-> int64", "the first position of the box that is to run", attribute="axis"),
        "box_stop": Opcode("-> int64", "the position after its last", attribute="axis"),
        "is_copied": Opcode("-> bool", "whether the thread has its own copy of that summed array", attribute="number"),
        "may_stream": Opcode("-> bool", "whether the launch's output should bypass the cache"),
        "run_box": Opcode(
            "...", "has that version run the box with these six bounds", effect=Effect.REPORTS, attribute="function"
        ),
        "report": Opcode(
            "bool ...", "reports a position and values; as a fault if a", effect=Effect.REPORTS, attribute="site"
        ),
    },
    level=Level.VECTOR,
)

TABLE = (
    ARITHMETIC
    | COMPARISONS
    | CONVERSIONS
    | INPUTS
    | COMPOSITE
    | OVERFLOW_TESTS
    | MEMORY
    | RUNS
    | HIGH
    | SMALL_ARRAYS
    | REPORTS
    | GROUP
    | LANES
    | VECTOR_MEMORY
    | BOXES
)

PURE = frozenset(name for name, opcode in TABLE.items() if opcode.effect in (Effect.NONE, Effect.PINNED))
PINNED = frozenset(name for name, opcode in TABLE.items() if opcode.effect is Effect.PINNED)
WRITES = frozenset(name for name, opcode in MEMORY.items() if opcode.effect is Effect.WRITES)
ARGUMENTS = frozenset({"argument", "length", "stride"})  # each reads `Op.word` of the argument block
CHECKS = frozenset({"check", "speculate"})
IN_FUNCTIONS = PURE - {"call"} | {"index"}  # what a `Callee` may hold. Its `index` has no site
