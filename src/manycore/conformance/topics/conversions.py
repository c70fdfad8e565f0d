"""Casts, stores into other types, and promotion, between every two element types."""

import math

import numpy as np

import manycore as mc
from manycore.conformance import values
from manycore.conformance.catalogue import case
from manycore.conformance.values import COMPLEX, ELEMENTS, FLOATS, LINE, SIGNED, blank, edges, noise, table

EVERY_TYPE = "ieee int64 float16 float64"


def cast_and_store(x, targets):
    i = mc.global_id(0)
    for target in targets:
        target[0, i] = target.dtype.type(x[i])
        target[1, i] = x[i]


@case(EVERY_TYPE, each=ELEMENTS)
def casts(trial, dtype):
    x = values.conversion_edges(dtype)
    targets = COMPLEX if dtype in COMPLEX else ELEMENTS
    trial.agrees(cast_and_store, x, tuple(table(x.size, target, 2) for target in targets), grid=x.size)


def cast_python_numbers(whole, real, targets):
    i = mc.global_id(0)
    for target in targets:
        target[0, i] = target.dtype.type(int(whole[i]))
        target[1, i] = target.dtype.type(float(real[i]))
        target[2, i] = target.dtype.type(i % 2 == 0)
        target[3, i] = target.dtype.type(i * 37 - 1000)
        target[5, i] = i % 128
        if np.isfinite(real[i]):
            target[4, i] = float(real[i])


@case(EVERY_TYPE)
def casts_of_python_numbers(trial):
    real = values.conversion_edges(np.dtype(np.float64))
    whole = np.resize(edges(np.int64), real.size)
    targets = tuple(table(real.size, dtype, 6) for dtype in ELEMENTS)
    trial.agrees(cast_python_numbers, whole, real, targets, grid=real.size)


def named_casts(x, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = np.bool_(a)
    out[1, i] = np.int8(a)
    out[2, i] = np.uint8(a)
    out[3, i] = np.int16(a)
    out[4, i] = np.uint16(a)
    out[5, i] = np.int32(a)
    out[6, i] = np.uint32(a)
    out[7, i] = np.int64(a)
    out[8, i] = np.uint64(a)
    out[9, i] = np.float16(a)
    out[10, i] = np.float32(a)
    out[11, i] = np.float64(a)
    out[12, i] = np.complex64(a).real
    out[13, i] = np.float64(np.float32(np.float64(a)))
    out[14, i] = np.int32(np.float32(np.int32(a)))
    out[15, i] = np.uint8(np.int8(np.int32(a)))


@case(EVERY_TYPE)
def casts_by_name(trial):
    x = values.conversion_edges(np.dtype(np.float64))
    trial.agrees(named_casts, x, table(x.size, float), grid=x.size)


def to_python_numbers(x, whole, real):
    i = mc.global_id(0)
    a = x[i]
    if -(2.0**63) <= float(a) < 2.0**63:
        whole[0, i] = int(a)
        whole[1, i] = round(a)
        whole[2, i] = math.floor(a)
        whole[3, i] = math.ceil(a)
        whole[4, i] = math.trunc(a)
        whole[6, i] = math.floor(a) + 1
    whole[5, i] = bool(a)
    real[0, i] = float(a)
    real[1, i] = float(a) * 0.1
    real[2, i] = np.floor(a)
    real[3, i] = np.ceil(a)
    real[4, i] = np.trunc(a)
    real[5, i] = np.rint(a)


@case("ieee int64 float64", each=FLOATS)
def rounding(trial, dtype):
    x = values.conversion_edges(dtype)
    trial.agrees(to_python_numbers, x, table(x.size, np.int64, 7), table(x.size, float, 6), grid=x.size)


def promote(x, others, whole, real, truth):
    i = mc.global_id(0)
    for row, other in enumerate(others):
        a, b = x[i], other[i]
        total = a + b
        if total.dtype.kind in "biu":
            whole[0, row, i] = total
            whole[1, row, i] = a * b
            whole[2, row, i] = a ^ b
        else:
            real[0, row, i] = total
            real[1, row, i] = a * b
        real[2, row, i] = a / b
        truth[0, row, i] = a < b
        truth[1, row, i] = a == b


@case(EVERY_TYPE, each=values.REALS)
def promotion(trial, dtype):
    def may_meet(other):
        return not (np.uint64 in (dtype, other) and (dtype in SIGNED or other in SIGNED))

    def column(dtype, seed):
        return np.concatenate([np.random.default_rng(seed).choice(edges(dtype), 60), noise(dtype, 11, seed)])

    others = tuple(column(other, 1 + seed) for seed, other in enumerate(values.REALS) if may_meet(other))
    shape = len(others), 71
    outputs = table(shape, np.int64, 3), table(shape, float, 3), table(shape, bool, 2)
    trial.agrees(promote, column(dtype, 0), others, *outputs, grid=71)


def promote_to_complex(z, others, out):
    i = mc.global_id(0)
    for row, other in enumerate(others):
        out[0, row, i] = z[i] + other[i]
        out[1, row, i] = other[i] - z[i]


@case(EVERY_TYPE, each=COMPLEX)
def complex_promotion(trial, dtype):
    others = tuple(noise(other, 71, 1) for other in ELEMENTS)
    trial.agrees(promote_to_complex, noise(dtype, 71), others, table((len(others), 71), complex, 2), grid=71)


def meet_python_numbers(arrays, flag, whole, real, out):
    i = mc.global_id(0)
    for row, x in enumerate(arrays):
        a = x[i]
        out[0, row, i] = a + whole
        out[1, row, i] = a * real
        out[2, row, i] = a * 0.1
        out[3, row, i] = a + i
        out[4, row, i] = a + flag
        out[5, row, i] = a / whole
        out[6, row, i] = a < real
        out[7, row, i] = a + (i + 0.1)


@case(EVERY_TYPE)
def python_numbers_are_weak(trial):
    arrays = tuple(noise(dtype, 71) for dtype in values.REALS)
    trial.agrees(meet_python_numbers, arrays, True, 100, 0.3, table((len(arrays), 71), float, 8), grid=71)


def compare_exactly(arrays, wide, truth):
    i = mc.global_id(0)
    n = int(wide[i])
    for row, x in enumerate(arrays):
        truth[0, row, i] = x[i] < n
        truth[1, row, i] = x[i] == n
        truth[2, row, i] = n <= x[i]


@case("int64")
def comparisons_with_python_ints_are_exact(trial):
    _, wide = values.pairs(np.int64)
    arrays = tuple(np.resize(np.repeat(edges(dtype), len(edges(np.int64))), wide.size) for dtype in values.INTEGERS)
    trial.agrees(compare_exactly, arrays, wide, table((len(arrays), wide.size), bool, 3), grid=wide.size)


def store_scalars(scalars, targets):
    i = mc.global_id(0)
    for scalar, target in zip(scalars, targets):  # noqa: B905
        target[0, i] = scalar
        target[1, i] = target.dtype.type(scalar + scalar)


@case(EVERY_TYPE)
def scalar_arguments(trial):
    for position in (0, 1, -2, -1):
        scalars = (*(edges(dtype)[position] for dtype in ELEMENTS), True, -(2**63) - position * 2**40 * (position < 0))
        scalars += (0.1 * position, 1.5 - 2j)
        targets = tuple(table(5, np.asarray(scalar).dtype, 2) for scalar in scalars)
        trial.agrees(store_scalars, scalars, targets, grid=5)


def reinterpret(bits16, bits32, bits64, out16, out32, out64):
    i = mc.global_id(0)
    out16[0, i] = mc.bitcast(-mc.bitcast(bits16[i], np.float16), np.uint16)
    out16[1, i] = mc.bitcast(bits16[i], np.int16) >> 3
    out32[0, i] = mc.bitcast(mc.bitcast(bits32[i], np.float32) * 2, np.uint32)
    out32[1, i] = mc.bitcast(bits32[i], np.int32) >> 3
    out64[0, i] = mc.bitcast(mc.bitcast(bits64[i], np.float64) * 2, np.uint64)
    out64[1, i] = mc.bitcast(i / 8, np.uint64)


@case(EVERY_TYPE)
def bitcasts(trial):
    bits = [noise(f"f{size}", LINE).view(f"u{size}") for size in (2, 4, 8)]
    trial.agrees(reinterpret, *bits, *(table(LINE, array.dtype, 2) for array in bits), grid=LINE)


def widen_and_narrow(x, wide, back):
    row = mc.global_id(0)
    for column in range(x.shape[1]):
        wide[row, column] = x[row, column]
        back[row, column] = np.float32(x[row, column]) * 1.25


@case("ieee", each=values.HALVES)
def every_16_bit_float(trial, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 64)
    wide, back = blank(x.shape, np.float32), blank(x.shape, dtype)
    trial.launch(widen_and_narrow, x, wide, back, grid=len(x))
    with np.errstate(all="ignore"):
        trial.same(wide, x.astype(np.float32))
        trial.same(back, (x.astype(np.float32) * 1.25).astype(dtype))
