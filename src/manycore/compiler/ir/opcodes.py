"""Every operation of the IR, with its meaning.

Operands have one type, which is also the result's, unless an entry says otherwise. Integers wrap. Floats follow
IEEE 754 unless the operation is marked `relaxed`. No operation traps.
"""

ARITHMETIC = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "neg": "-a",
    "div": "a / b, of floats",
    "quot": "a / b of integers, rounded towards zero. Never reached with b == 0, or with the lowest value and -1",
    "rem": "what `quot` leaves, under the same promise",
    "min": "the smaller of two integers",
    "max": "the larger of two integers",
    "and": "a & b, of integers or bools",
    "or": "a | b, of integers or bools",
    "xor": "a ^ b, of integers or bools",
    "not": "~a of an integer, the opposite of a bool",
    "shl": "a << b. Any value if b is negative or at least the width",
    "shr": "a >> b, keeping the sign of a signed type. Any value if b is negative or at least the width",
    "popcount": "the number of bits set",
    "abs": "a float without its sign",
    "copysign": "the float a with the sign of b",
    "sqrt": "the square root",
    "floor": "a float rounded down",
    "ceil": "a float rounded up",
    "trunc": "a float rounded towards zero",
    "rint": "a float rounded to the nearest whole number, ties to even",
    "fma": "a * b + c, rounded once",
    "muladd": "a * b + c, rounded once or twice, whichever is faster",
    "select": "b if the bool a, else c",
}

COMPARISONS = {
    "eq": "a == b",
    "ne": "a != b, so true for NaN",
    "lt": "a < b, of numbers",
    "le": "a <= b, of numbers",
}

# The result's type is given with the operation.
CONVERSIONS = {
    "cast": "a as another number type. A bool gives 0 or 1. A float made an integer is cut; any value if out of range",
    "bitcast": "the bits of a, as another number type of the same size",
    "unpack_half": "the F32 that the U16 a stands for as a float16",
    "pack_half": "the F32 a rounded to a float16, as a U16",
}

# `detail` is a word of the argument block for `argument`, else an axis from 0 to 2. Positions are I64.
INPUTS = {
    "argument": "the low bits of a word of the argument block",
    "global_id": "the work-item's position in the grid",
    "local_id": "the work-item's position in its group",
    "group_id": "the group's position among the groups",
}

# The front end may use these. The passes turn them into the operations above, but for those that a target keeps.
COMPOSITE = {
    "floordiv": "a // b of integers, as in NumPy: 0 if b is 0",
    "mod": "a % b of integers, as in NumPy: 0 if b is 0",
    "sub_sat": "a - b of I64, held at the type's limits",
    "saturate": "the float a cut to the result's integer type, held at its limits; 0 for NaN",
    "bounded": "a, with the promise that b <= a <= c",
    "math": "the function of `mathlib` that `detail` names, of F32 or F64",
}

# Composite too. Each tells whether the exact result of that operation on I64 fits in I64.
OVERFLOW_TESTS = {
    "add_fits": "of a + b",
    "sub_fits": "of a - b",
    "mul_fits": "of a * b",
    "shl_fits": "of a << b, for any b that is not negative",
}

# `detail` is a `Buffer` and a is an integer offset into it, in `Buffer.unit` bytes: an I64, or an I32 after the passes.
MEMORY = {
    "load": "the element at a",
    "store": "sets the element at a to b",
    "clear": "zeroes the whole of a local buffer; it has no operands",
    "atomic_add": "adds b to the element at a. Like every atomic it is relaxed, and gives the old value",
    "atomic_min": "keeps the smaller of the element at a and b; of floats, a NaN wins",
    "atomic_max": "keeps the larger of the element at a and b; of floats, a NaN wins",
    "atomic_and": "ands b into the element at a",
    "atomic_or": "ors b into the element at a",
    "atomic_xor": "xors b into the element at a",
    "atomic_exchange": "sets the element at a to b",
    "atomic_cas": "sets the element at a to c if it has the bits of b",
}

# `detail` is a `Site`. After a fault the work-item does nothing more, and the launch ends promptly.
REPORTS = {
    "check": "faults unless the bool a holds, reporting the other operands. Without a site, see `passes.retreats`",
    "index": "a + b if a is negative, else a, of I64. With a site, it faults unless -b <= a < b, reporting a and "
    "the operands after b. Without one, a is promised to be in that range. Composite: lowered unless a target keeps it",
    "print": "reports its operands",
}

# Every item of the group reaches the same one. All but `barrier` are composite, and order no memory.
GROUP = {
    "barrier": "waits for the group, and orders its shared and global accesses",
    "group_sum": "the sum of a over the group",
    "group_min": "the least a in the group; a NaN wins",
    "group_max": "the greatest a in the group; a NaN wins",
    "group_any": "whether the bool a holds for any item",
    "group_all": "whether the bool a holds for every item",
    "group_scan": "the sum of a over this item and those before it, in C order",
    "group_broadcast": "the a of the item at the uniform I64 b, which is in range and counts in C order",
}

# These depend on their operands alone, so equal ones may be merged and unused ones dropped.
PURE = frozenset(ARITHMETIC | COMPARISONS | CONVERSIONS | INPUTS | COMPOSITE | OVERFLOW_TESTS)
# Pure, but resting on a promise that holds only where they stand.
PINNED = frozenset({"quot", "rem", "bounded"})
ATOMICS = frozenset(name for name in MEMORY if name.startswith("atomic_"))
WRITES = ATOMICS | {"store", "clear"}
ALL = PURE | frozenset(MEMORY | REPORTS | GROUP)
