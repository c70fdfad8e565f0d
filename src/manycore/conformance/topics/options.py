"""`fastmath`, `float32` and `checked`."""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, WIDE_FLOATS, blank, noise, table


def relaxed(x, y, picks, out):
    i = mc.global_id(0)
    a, b = x[picks[i]], y[i]
    out[0, i] = a * b + a
    out[1, i] = a / b
    out[2, i] = a / 3
    out[3, i] = math.sqrt(a)
    out[4, i] = 1 / math.sqrt(a)
    out[5, i] = math.exp(a)
    out[6, i] = math.log(a + 2)
    out[7, i] = math.sin(a)
    out[8, i] = math.cos(a / 4)
    out[9, i] = math.tanh(a)
    out[10, i] = a**b
    out[11, i] = math.sqrt(a - a)
    total = 0.0
    for k in range(3):
        total += y[k] * a
    out[12, i] = total


@case(each=WIDE_FLOATS)
def fastmath(trial, dtype):
    x, y = (abs(noise(dtype, LINE, seed)) % 2 + 0.25 for seed in (1, 2))
    picks, out = np.arange(LINE, dtype=np.int32), table(LINE, dtype, 13)
    # No result takes more than two operations, of 16 ULP each, but for the short sum.
    trial.agrees(relaxed, x, y, picks, out, grid=LINE, fastmath=True, ulps=32)
    picks[70] = LINE
    trial.faults(relaxed, x, y, picks, out, grid=LINE, fastmath=True, item=70, says=[f"index {LINE} "])


def at_the_poles(x, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = 1 / math.sqrt(a)
    out[1, i] = 3 / math.sqrt(a + a)
    out[2, i] = 1 / (3 * math.sqrt(a))
    out[3, i] = a**-1.5
    out[4, i] = 1 / math.hypot(a, a)
    out[5, i] = mc.rsqrt(a)
    out[6, i] = math.sqrt(a)
    out[7, i] = 3 / a


@case(each=WIDE_FLOATS)
def fastmath_keeps_zero_and_infinity(trial, dtype):
    x = np.resize(np.array([0, math.inf, 4], dtype), LINE)
    trial.agrees(at_the_poles, x, table(LINE, dtype, 8), grid=LINE, fastmath=True, ulps=32)


def narrowed(x, whole, scale, width, out):
    i = mc.global_id(0)
    out[0, i] = (i + 0.5) / width
    out[1, i] = i / 7
    out[2, i] = scale * i + 0.1
    out[3, i] = whole[i] * x[i]
    out[4, i] = whole[i] / 3
    out[5, i] = whole[i] * 0.1
    out[6, i] = math.sqrt(i)
    out[7, i] = float(whole[i]) + 0.3


@case("ieee")
def float32(trial):
    x, whole, out = noise(np.float32, LINE), noise(np.int32, LINE), blank((8, LINE), np.float32)
    trial.launch(narrowed, x, whole, 0.3, 77, out, grid=LINE, float32=True)
    i, real = np.arange(LINE, dtype=np.float32), whole.astype(np.float32)
    trial.same(out, [(i + 0.5) / 77, i / 7, 0.3 * i + 0.1, real * x, real / 3, real * 0.1, np.sqrt(i), real + 0.3])


def stays_wide(wide, out):
    i = mc.global_id(0)
    out[0, i] = wide[i] / 3
    out[1, i] = np.float64(i) / 3
    out[2, i] = i / 3


@case("ieee float64")
def float32_leaves_float64_that_was_asked_for(trial):
    wide, out = noise(float, LINE), blank((3, LINE), float)
    trial.launch(stays_wide, wide, out, grid=LINE, float32=True)
    trial.same(out, [wide / 3, np.arange(LINE) / 3, np.arange(LINE, dtype=np.float32) / 3])


def unchecked_arithmetic(x, real, out):
    i = mc.global_id(0)
    out[0, i] = x[i - 100]
    out[1, i] = x[i] // -7 + x[i] % (i + 1)
    out[2, i] = x[i] << (i % 40)
    out[3, i] = np.int8(real[i] * 20)
    out[4, i] = x[i:][-1] + len(x[i - 5 : i + 500])


@case()
def unchecked_changes_nothing_else(trial):
    x, real = noise(np.int32, LINE), noise(np.float32, LINE)
    trial.agrees(unchecked_arithmetic, x, real, table(LINE), grid=LINE, checked=False)
