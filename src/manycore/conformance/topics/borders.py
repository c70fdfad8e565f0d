"""One border to a kernel.

A compiler may run faster code where all of a kernel's border tests go one way. With several in a kernel, the strictest
would hide a mistake of one element in any other. The check of an index is such a test too.
"""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, blank, noise

READS = {
    "ahead_modulo": lambda x, i, n: (i + n) % len(x),
    "behind_modulo": lambda x, i, n: (i - n) % len(x),
    "turn_modulo": lambda x, i, n: (i + len(x) - n) % len(x),
    "constant_modulo": lambda x, i, n: (i + n) % 200,
    "negative_index": lambda x, i, n: x[i - n],
    "from_the_end": lambda x, i, n: x[n - i],
    "min": lambda x, i, n: min(i + n, len(x) - 1),
    "max": lambda x, i, n: max(i - n, 0),
    "less": lambda x, i, n: x[i] if i + n < len(x) else -1,
    "at_most": lambda x, i, n: x[i] if i + n <= len(x) - 1 else -1,
    "greater": lambda x, i, n: x[i] if i > n else -1,
    "at_least": lambda x, i, n: x[i] if i >= n else -1,
    "not_first": lambda x, i, n: x[i] if i != n else -1,
    "not_last": lambda x, i, n: -1 if i == len(x) - 1 - n else x[i],
    "doubled": lambda x, i, n: x[i] if 2 * i + n < 2 * len(x) - 2 else -1,
    "abs": lambda x, i, n: abs(i - n),
    "floor_division": lambda x, i, n: (i - n) // 3,
    "remainder": lambda x, i, n: (i - n) % 3,
    "past_32_bits": lambda x, i, n: (i + n + (2**31 - LINE)) // 3,
    "slice": lambda x, i, n: len(x[i : i + n + 1]),
}


def read_once(read, x, n, out):
    i = mc.global_id(0)
    out[i] = read(x, i, n)


def read_by_one(read, x, out):
    i = mc.global_id(0)
    out[i] = read(x, i, 1)


@case(each=READS)
def reads(trial, name):
    # Other elements lie on both sides, so that a stray read shows.
    x = noise(np.int32, 3 * LINE)[LINE:-LINE]
    for n in (0, 1, 2, 64):
        trial.agrees(read_once, READS[name], x, n, blank(LINE), grid=LINE)
    trial.agrees(read_by_one, READS[name], x, blank(LINE), grid=LINE)


def skip_the_ends(first, last, out):
    i = mc.global_id(0)
    if i < first:
        return
    if i <= last:
        out[i] = i


@case()
def branches_around_all_the_work(trial):
    for first, last in ((0, LINE - 1), (1, LINE - 1), (0, LINE - 2), (64, 127), (65, 128), (100, 100)):
        trial.agrees(skip_the_ends, first, last, blank(LINE), grid=LINE)
