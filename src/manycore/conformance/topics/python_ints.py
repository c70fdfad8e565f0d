"""A Python int gives CPython's result or a fault, though a device computes it in 64 bits."""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, blank, noise

MASK = 2**64 - 1
LARGEST = 2**63 - 1
EXTREMES = (0, 1, -1, 3, 64, -(2**31), 3_037_000_500, 2**62, LARGEST, -LARGEST - 1)

GROWING = {
    "add": lambda a, b: (a + b) // 2,
    "sub": lambda a, b: (a - b) // 2,
    "mul": lambda a, b: a * b % 1_000_003,
    "neg": lambda a, b: -a > b,
    "abs": lambda a, b: abs(a) > b,
    "floordiv": lambda a, b: a // (b or 1) > 0,
    "shl": lambda a, b: (a << abs(b) % 70) // 4096 % 1_000_003,
    "pow": lambda a, b: a ** (b % 5) % 1_000_003,
    "lcm": lambda a, b: math.lcm(a, b) % 1_000_003,
    "round": lambda a, b: round(a, -1) // 4,
    "shr": lambda a, b: (a * b >> 40) & 0xFFFFFFFF,
}


def apply(function, a, b, out):
    out[0] = function(a, b)


@case("int64", each=GROWING)
def never_wrap(trial, name):
    for a in EXTREMES:
        for b in EXTREMES:
            right = GROWING[name](a, b)
            out = np.int64([right + 1 if right < 0 else right - 1 if right <= LARGEST else 0])
            run = trial.agrees if max(abs(a), abs(b)) <= 3 else trial.agrees_or_faults
            if -LARGEST - 1 <= right <= LARGEST:
                run(apply, GROWING[name], a, b, out, grid=1)
            else:
                trial.faults(apply, GROWING[name], a, b, out, grid=1)


def factorials(out):
    i = mc.global_id(0)
    product = 1
    for k in range(2, i + 1):
        product *= k
    out[i] = product


@case("int64")
def overflow_names_its_item(trial):
    trial.agrees(factorials, blank(21, np.int64), grid=21)
    trial.faults(factorials, blank(22, np.int64), grid=22, item=21, says=["Python int"])
    for beyond in (2**64, -(2**63) - 1):
        trial.rejects(apply, max, beyond, 0, blank(1), grid=1, error=mc.LaunchError, says=["`a`"])


def accumulate(x, start, out):
    i = mc.global_id(0)
    total, place = start, -1
    for row in range(len(x)):
        for k in range(i % 7):
            if x[row, k] > 0:
                total += int(x[row, k])
                place = 7 * row + k
            else:
                total -= 3
    out[0, i], out[1, i] = total // 2, place


@case("int64")
def sums_in_loops(trial):
    x, out = np.full((5, 7), 2**31 - 1, np.int32), blank((2, LINE), np.int64)
    for start in (0, 2**31 - 9, -LARGEST + 99):
        trial.agrees(accumulate, noise(np.int32, (5, 7)), start, out, grid=LINE)
    trial.agrees(accumulate, x, LARGEST - 30 * (2**31 - 1), out, grid=LINE)
    trial.agrees_or_faults(accumulate, x, LARGEST - 30 * (2**31 - 1) + 1, out, grid=LINE, says=["outgrown"])


def splitmix(z):
    z = (z + 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) % 2**64
    return z ^ (z >> 31)


def hashes(data, bits, out):
    i = mc.global_id(0)
    mixed = splitmix(i)
    out[0, i] = mixed
    out[1, i] = ((mixed << 17) | (mixed >> 47)) & MASK
    out[2, i] = mixed % 1000 + (mixed > LARGEST)
    fnv, polynomial, congruential = 0xCBF29CE484222325, i, i
    for byte in data:
        fnv = ((fnv ^ int(byte)) * 0x100000001B3) & MASK
        polynomial = polynomial * 1_000_003 + int(byte)
        congruential = (congruential * 6364136223846793005 + 1) & ((1 << bits) - 1)
    out[3, i] = fnv
    out[4, i] = (polynomial >> 8) & 0xFFFFFFFF
    out[5, i] = np.uint32(polynomial)
    out[6, i] = congruential
    out[7, i] = int(out[0, i]) // 10


@case("int64")
def low_bits_are_kept(trial):
    trial.agrees(hashes, noise(np.uint8, 12), 48, blank((8, LINE), np.uint64), grid=LINE)


def fill_64_bits(words, bits, out):
    i = mc.global_id(0)
    a, b = int(words[i]), int(words[-1 - i])
    out[0, i] = a << 32 | b
    out[1, i] = 1 << i % 64
    out[2, i] = (a * 0xD2511F53) >> 32
    out[3, i], out[4, i] = divmod(a * b, 2**32)
    out[5, i] = a * b % (2**32 - 5)
    out[6, i] = (a * 6364136223846793005 + 1) & ((1 << bits) - 1)
    out[7, i] = -a * -b + (-a * b < -(2**63))
    packed = 0
    for k in range(8):
        packed = (packed << 8) | (int(words[k]) >> i % 24) & 255
    out[8, i] = packed


def store_a_product(a, b, out):
    out[0] = a * b
    out[1] = a << 33


@case("int64")
def results_may_fill_a_uint64(trial):
    for bits in (40, 64):
        trial.agrees(fill_64_bits, noise(np.uint32, LINE), bits, blank((9, LINE), np.uint64), grid=LINE)
    out = blank(2, np.uint64)
    trial.agrees(store_a_product, 2**31 - 1, 2**33, out, grid=1)
    for a, b in ((2**31, 1), (2**30, 2**34), (-1, 1), (3, LARGEST), (1, -LARGEST)):
        trial.faults(store_a_product, a, b, out, grid=1, says=["Python int"])


def store_a_float(x, out):
    out[0] = x


@case("float64")
def only_finite_floats_are_stored_as_integers(trial):
    trial.agrees(store_a_float, -2.5, blank(1), grid=1)
    for x in (math.nan, -math.inf):
        trial.faults(store_a_float, x, blank(1), grid=1, says=[str(x), "int32"])


def show_a_hash(seeds):
    print(splitmix(int(seeds[0])), -splitmix(int(seeds[1])))


@case("int64")
def wide_ints_print_whole(trial):
    trial.prints(show_a_hash, np.int32([0, 1]), grid=1)


def store(n, way, out):
    i = mc.global_id(0)
    number = n if i == 70 else 1
    if way == 0:
        out[i, 0] = number
    elif way == 1:
        out[i, :2] = number
    elif way == 2:
        out[i, :2] = np.array([number, 1], out.dtype)
    else:
        mc.atomic_add(out, (i, 0), number)


@case("int64")
def stored_ints_must_fit(trial):
    for way in range(4):
        out = np.zeros((LINE, 2), np.uint32)
        trial.agrees(store, 2**32 - 1, way, out, grid=LINE)
        for n in (2**32, -1):
            trial.faults(store, n, way, out, grid=LINE, item=70, says=[str(n), "uint32"])


ROUNDINGS = {"int": int, "round": round, "floor": math.floor, "ceil": math.ceil, "trunc": math.trunc}


def make_whole(rounding, x, out):
    i = mc.global_id(0)
    out[i] = rounding(x[i])


@case("int64", each=ROUNDINGS)
def only_finite_floats_become_ints(trial, name):
    x, out = noise(np.float32, LINE), blank(LINE, np.int64)
    x[:2] = -(2.0**63), 2.0**62
    trial.agrees(make_whole, ROUNDINGS[name], x, out, grid=LINE)
    for x[70] in (math.nan, math.inf, -math.inf, 2.0**63):
        trial.faults(make_whole, ROUNDINGS[name], x, out, grid=LINE, item=70, says=["Python int"])


def least(x, out):
    best = math.inf
    for value in x:
        if value < best:
            best = value
    out[0] = best


def least_by_min(x, out):
    best = math.inf
    for value in x:
        best = min(best, int(value))
    out[0] = best


@case("float64 int64")
def merges_never_round_an_integer(trial):
    for function in (least, least_by_min):
        trial.agrees(function, np.int64([2**60, 2**53, 2**62]), blank(1, np.int64), grid=1)
        trial.agrees_or_faults(function, np.int64([2**60 + 1, 2**62]), blank(1, np.int64), grid=1, says=["rounded"])
