"""Where a kernel departs from CPython. The right values are written out, so these cases check the oracle too."""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, between, blank, noise, table

INF, NAN = math.inf, math.nan
TENTH = float(np.float32(0.1))


def raise_nothing(zero, one, out):
    out[0] = one / zero
    out[1] = -one / zero
    out[2] = zero / zero
    out[3] = one // zero
    out[4] = one % zero
    out[5] = math.sqrt(-one)
    out[6] = math.log(zero)
    out[7] = math.log(-one)
    out[8] = math.exp(one * 1000)
    out[9] = math.acos(one + one)
    out[10] = (one * 10) ** 400
    out[11] = zero**-one
    out[12] = (-one) ** (one / 2)
    out[13] = int(one) / int(zero)


@case("ieee float64")
def float_errors_give_inf_or_nan(trial):
    out = blank(14, float)
    trial.launch(raise_nothing, 0.0, 1.0, out, grid=1)
    trial.same(out, [INF, -INF, NAN, INF, NAN, NAN, -INF, NAN, INF, NAN, INF, INF, NAN, INF])


def keep_type(x, out):
    out[0] = math.sqrt(x[0])
    out[1] = math.fabs(x[0]) * 0.1
    out[2] = math.floor(x[0]) * 0.1
    out[3] = math.ceil(x[0]) + 2**40


@case("ieee float64")
def math_keeps_the_type(trial):
    out = blank(4, float)
    trial.launch(keep_type, np.float32([2]), out, grid=1)
    trial.same(out, [np.sqrt(np.float32(2)), np.float32(0.2), 0.2, 2**40 + 2])


def tenth_or(x, taken):
    if taken:
        return x
    return 0.1


def paths_meet(narrow, wide, small, no, out):
    """`no` is false, so each result comes from the path on which nothing has the promoted type."""
    a = 0.1
    if no:
        a = narrow[0]
    out[0] = a
    out[1] = narrow[0] if no else 0.1
    out[2] = tenth_or(narrow[0], no)
    b = 0.1
    for _ in range(no):
        b += narrow[0]
    out[3] = b
    c = 0.1
    while no:
        c = narrow[0]
        break
    out[4] = c
    out[5] = min(0.1, narrow[0])
    out[6] = max(-narrow[0], 0.1)
    d, e = (narrow[0], 1) if no else (0.1, wide[0])
    out[7] = d
    out[8] = e / 10
    f = wide[0] if no else narrow[0]
    out[9] = f / 10
    g = small[0] if no else 200
    out[10] = g + g
    h = small[0]
    if no:
        h = np.int16(0)
    out[11] = h + h
    out[12] = max(small[0], np.int8(-1)) * 2
    total = 0.1
    for k in range(2):
        out[13 + k] = total
        total = total * narrow[0]


@case("ieee float64")
def paths_promote(trial):
    out = blank(15, float)
    trial.launch(paths_meet, np.float32([1]), np.float64([1]), np.uint8([200]), 0, out, grid=1)
    trial.same(out, [*[TENTH] * 8, 0.1, 0.1, 144, 400, 400, TENTH, TENTH])


def divergent_types(narrow, wide, small, out):
    i = mc.global_id(0)
    value = i
    if i % 3 == 0:
        value = small[i]
    out[0, i] = value + value
    if i % 5 == 0:
        value = narrow[i]
    out[1, i] = value / 3
    for k in range(i % 4):
        if k == 2:
            value = wide[i]
            break
        value = value * 0.1
    out[2, i] = value / 3
    out[3, i] = (narrow[i] > 0 and narrow[i]) or 0.1
    mean = 0
    for k in range(i % 3):
        mean += narrow[k] / 3
    out[4, i] = mean + 0.1


@case("ieee float64")
def divergent_paths_promote(trial):
    arrays = noise(np.float32, LINE), noise(np.float64, LINE), noise(np.uint8, LINE)
    trial.agrees(divergent_types, *arrays, table(LINE, float), grid=LINE)


def meet_a_python_int(small, n, way, out):
    i = mc.global_id(0)
    number = n if i == 70 else 1
    if way == 0:
        out[i] = small[i] + number
    elif way == 1:
        out[i] = small[i] if i < 5 else number
    elif way == 2:
        out[i] = max(small[i], number)
    else:
        out[i] = small[i] < number


def add_a_large_constant(small, out):
    out[0] = small[0] + 300


def join_a_large_constant(small, out):
    out[0] = small[0] if small[1] else -1


@case()
def python_ints_must_fit(trial):
    small = between(0, 9, LINE, np.uint8)
    for way in range(3):
        trial.agrees(meet_a_python_int, small, 255, way, blank(LINE), grid=LINE)
        for n in (256, -1):
            trial.faults(meet_a_python_int, small, n, way, blank(LINE), grid=LINE, item=70, says=[str(n), "uint8"])
    trial.agrees(meet_a_python_int, small, 256, 3, blank(LINE), grid=LINE)
    trial.rejects(add_a_large_constant, small, blank(1), grid=1, says=["300", "uint8"])
    trial.rejects(join_a_large_constant, small, blank(1), grid=1, says=["-1", "uint8"])


def sum_from_zero(x, out):
    total = 0
    for value in x:
        total += value
    out[0] = total


@case("float16")
def narrow_sums_are_refused(trial):
    trial.rejects(sum_from_zero, blank(9, np.uint8), blank(1), grid=1, says=["np.int32(0)"])
    trial.rejects(sum_from_zero, blank(9, np.float16), blank(1), grid=1, says=["np.float32(0)"])
    trial.agrees(sum_from_zero, blank(9, np.int32), blank(1), grid=1)


def make_integers(x, small, unsigned, whole):
    i = mc.global_id(0)
    small[i] = x[i]
    unsigned[i] = np.uint32(x[i])
    whole[i] = np.int64(x[i])


@case("ieee int64")
def floats_saturate(trial):
    x = np.float32([NAN, INF, -INF, 300.5, -300.5, -0.9, 1e30])
    small, unsigned, whole = blank(7, np.int8), blank(7, np.uint32), blank(7, np.int64)
    trial.launch(make_integers, x, small, unsigned, whole, grid=7)
    trial.same(small, [0, 127, -128, 127, -128, 0, 127])
    trial.same(unsigned, [0, 2**32 - 1, 0, 300, 0, 0, 2**32 - 1])
    trial.same(whole, [0, 2**63 - 1, -(2**63), 300, -300, 0, 2**63 - 1])


def narrow_integers(n, x, small, out):
    small[0] = np.uint8(n)
    small[1] = x[0]
    small[2] = np.uint8(-n)
    out[0] = np.int8(n)
    out[1] = np.uint16(x[0])


def store_a_large_literal(small):
    small[0] = 256


def cast_a_large_literal(out):
    out[0] = np.int8(200)


@case()
def integers_wrap(trial):
    small, out = blank(3, np.uint8), blank(2)
    trial.launch(narrow_integers, 456, np.int32([-2]), small, out, grid=1)
    trial.same(small, [200, 254, 56])
    trial.same(out, [-56, 65534])
    trial.rejects(store_a_large_literal, small, grid=1, says=["256", "uint8"])
    trial.rejects(cast_a_large_literal, out, grid=1, says=["200", "int8"])


def add(x, y, out):
    out[0] = x[0] + y[0]


@case("int64")
def uint64_with_signed_is_refused(trial):
    for signed in (np.int8, np.int64):
        trial.rejects(add, blank(1, np.uint64), blank(1, signed), blank(1), grid=1, says=["uint64", "x[0] + y[0]"])


def third_of_an_id(out):
    i = mc.global_id(0)
    out[i] = (i + 0.5) / 3


def third_of_an_argument(scale, out):
    out[mc.global_id(0)] *= scale / 3 / len(out)


@case()
def float64_is_needed_only_for_work_on_the_device(trial):
    out = blank(9, np.float32)
    if trial.has("float64"):
        trial.agrees(third_of_an_id, out, grid=9)
    else:
        trial.rejects(third_of_an_id, out, grid=9, says=["float64", "(i + 0.5) / 3"])
    trial.agrees(third_of_an_argument, 0.1, out, grid=9, ulps=1)


def unset_on_one_path(x, out):
    if x[0] > 0:
        found = 1
    out[0] = found


def unset_without_a_round(x, out):
    for k in range(x[0]):
        last = k
    out[0] = last


def read_the_counter(x, out):
    i = mc.global_id(0)
    for k in range(x[i]):  # noqa: B007
        pass
    out[i] = k


@case()
def unset_names(trial):
    trial.rejects(unset_on_one_path, blank(1), blank(1), grid=1, says=["found", "out[0] = found"])
    trial.rejects(unset_without_a_round, blank(1), blank(1), grid=1, says=["last", "out[0] = last"])
    x, out = between(1, 9, LINE), blank(LINE)
    trial.launch(read_the_counter, x, out, grid=LINE)
    trial.same(out, x - 1)
    x[130] = 0
    trial.faults(read_the_counter, x, out, grid=LINE, item=130, says=["out[i] = k"])
