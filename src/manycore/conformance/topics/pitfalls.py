"""Mistakes that other kernel compilers have made. Operands arrive at run time, so that nothing is folded."""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import INTEGERS, LINE, between, blank, noise, pairs, table


def divide(a, b, x, y, out):
    out[0] = a[0] // b[0]
    out[1] = a[1] % b[1]
    out[2] = a[2] % b[2]
    out[3] = x % y
    out[4] = int(a[0]) // int(b[0])
    out[5] = int(a[2]) % int(b[2])


@case()
def division_rounds_down(trial):
    out = blank(6, np.float32)
    trial.launch(divide, np.int32([-7, -6, 6]), np.int32([2, 5, -5]), np.float32(-7.5), np.float32(2), out, grid=1)
    trial.same(out, [-4, 4, -4, 0.5, -4, -4])


def times_a_tenth(x, out):
    i = mc.global_id(0)
    out[i] = x[i] * 0.1


@case("ieee float64")
def literals_keep_their_precision(trial):
    x, out = noise(float, LINE), blank(LINE, float)
    trial.launch(times_a_tenth, x, out, grid=LINE)
    trial.same(out, x * 0.1)


def normalise(x, divisor, out):
    i = mc.global_id(0)
    out[0, i] = x[i] / 255
    out[1, i] = x[i] / divisor


@case("ieee")
def division_is_not_by_a_reciprocal(trial):
    x, out = np.arange(256, dtype=np.float32), blank((2, 256), np.float32)
    trial.launch(normalise, x, 255, out, grid=256)
    trial.same(out, x / 255)


def beyond_32_bits(i, j, start, out):
    out[0] = i * j
    for k in range(start, start + 4):
        out[1] += 1
        out[2] = k
    for k in range(3_000_000_000, 3_000_000_004):
        out[3] += 1
        out[4] = k


@case("int64")
def python_ints_have_64_bits(trial):
    out = np.zeros(5, np.int64)
    trial.launch(beyond_32_bits, 65_536, 65_536, 3_000_000_000, out, grid=1)
    trial.same(out, [4_294_967_296, 4, 3_000_000_003, 4, 3_000_000_003])


def index_by_uint64(a, u, out):
    i = mc.global_id(0)
    out[i] = a[u[i] + i]


@case("int64")
def uint64_plus_an_id_is_an_index(trial):
    a, u, out = noise(np.int32, LINE + 5), between(0, 5, LINE, np.uint64), blank(LINE)
    trial.launch(index_by_uint64, a, u, out, grid=LINE)
    trial.same(out, a[u.astype(int) + np.arange(LINE)])


def unsigned_casts(small, real, as_real, as_unsigned):
    as_real[0] = np.float32(small[0])
    as_unsigned[0] = np.uint32(real[0])
    as_real[1] = np.float32(as_unsigned[0])


@case()
def unsigned_casts_have_no_sign(trial):
    as_real, as_unsigned = blank(2, np.float32), blank(1, np.uint32)
    trial.launch(unsigned_casts, np.uint8([200]), np.float32([3e9]), as_real, as_unsigned, grid=1)
    trial.same(as_real, [200, 3e9])
    trial.same(as_unsigned, 3_000_000_000)


def truth_values(yes, x, whole, out):
    out[0] = int(yes)
    out[1] = bool(x[0])
    out[2] = bool(x[1])
    out[3] = 1 if x[1] else 0
    out[4] = bool(whole[0])
    out[5] = int(x[0] > 0)


@case()
def truth(trial):
    out = blank(6)
    trial.launch(truth_values, True, np.float32([0.5, math.nan]), np.int32([256]), out, grid=1)
    trial.same(out, 1)


def guarded(a, n, out):
    i = mc.global_id(0)
    out[0, i] = 1 if i < n and a[i] > 0 else 0
    out[1, i] = 0 if i >= n or a[i] <= 0 else 1


@case()
def conditions_short_circuit(trial):
    a, out = between(-5, 5, LINE), blank((2, LINE + 70))
    trial.launch(guarded, a, LINE, out, grid=LINE + 70)
    trial.same(out, np.pad(a > 0, (0, 70)))


def next_slot(counter):
    counter[0] += 1
    return counter[0] - 1


def bump_slots(counters, a):
    i = mc.global_id(0)
    a[i, next_slot(counters[i])] += 1
    a[i][next_slot(counters[i])] += 2


@case()
def an_index_is_evaluated_once(trial):
    counters, a = np.zeros((LINE, 1), np.int32), np.zeros((LINE, 4), np.int32)
    trial.launch(bump_slots, counters, a, grid=LINE)
    trial.same(counters, 2)
    trial.same(a, [1, 2, 0, 0])


def fibonacci(out):
    i = mc.global_id(0)
    a, b = 0, 1
    for _ in range(i):
        a, b = b, a + b
    out[i] = a


@case()
def the_right_side_comes_first(trial):
    out = blank(10)
    trial.launch(fibonacci, out, grid=10)
    trial.same(out, [0, 1, 1, 2, 3, 5, 8, 13, 21, 34])


def extremes(nan, one, out):
    out[0] = min(nan, one)
    out[1] = min(one, nan)
    out[2] = np.minimum(one, nan)
    out[3] = max(nan, one)
    out[4] = max(one, nan)
    out[5] = np.maximum(nan, one)


@case()
def min_and_max_of_nan(trial):
    out = blank(6, np.float32)
    trial.launch(extremes, np.float32(math.nan), np.float32(1), out, grid=1)
    trial.same(out, [math.nan, 1, math.nan] * 2)


def leave_the_inner_loop(limits, n, out):
    i = mc.global_id(0)
    count = 0
    for _ in range(n):
        for k in range(n):
            if k == limits[i]:
                break
            count += 1
        count += 100
    out[i] = count


@case()
def break_leaves_one_loop(trial):
    limits, out = between(0, 8, LINE), blank(LINE)
    trial.launch(leave_the_inner_loop, limits, 5, out, grid=LINE)
    trial.same(out, 5 * (np.minimum(limits, 5) + 100))


def halve(x, out):
    i = mc.global_id(0)
    out[i] = x[i] * 0.5


@case("ieee")
def denormals_survive(trial):
    x, out = np.full(LINE, 1e-40, np.float32), blank(LINE, np.float32)
    for fastmath in (True, False):
        trial.launch(halve, x, out, grid=LINE, fastmath=fastmath)
        trial.holds((x[0] * 1).view(np.uint32) != 0, "after a launch, the host flushes denormals")
    trial.same(out.view(np.uint32), x.view(np.uint32) // 2)


def negate_among_extremes(x, y, out):
    i = mc.global_id(0)
    a, b, c = x[i], y[i], y[-1 - i]
    out[0, i] = max(abs(a), b)
    out[1, i] = min(a, -b, c)
    out[2, i] = max(c, a, -c)


def negate_otherwise(x, y, out):
    i = mc.global_id(0)
    a, b, c = x[i], y[i], y[-1 - i]
    out[0, i] = max(a, 0 - b, c)
    out[1, i] = min(a, b, c - c - c)
    out[2, i] = ~a + 1
    out[3, i] = max(b, c, a - 2 * a)


@case(each=[dtype for dtype in INTEGERS if dtype.itemsize in (2, 4)])
def negations_survive_minima_and_maxima(trial, dtype):
    x, y = pairs(dtype)
    for kernel in (negate_among_extremes, negate_otherwise):
        trial.agrees(kernel, x, y, table(x.size, np.int32), grid=x.size)


def read_either_array(x, written, out):
    i = mc.global_id(0)
    written[0, i] = 1
    out[i] = x[i] if i % 3 else written[i % 2, i]


@case()
def a_load_from_either_of_two_arrays_sees_a_store(trial):
    trial.agrees(read_either_array, noise(np.int32, LINE), blank((2, LINE)), blank(LINE), grid=LINE)
