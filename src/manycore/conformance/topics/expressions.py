"""Expressions, tuples, helpers and compile-time constants."""

import math
from typing import NamedTuple

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, between, blank, noise, table


def note(log, i, digit, result):
    """Leaves a trace of the order in which calls happen."""
    log[i] = log[i] * 10 + digit
    return result


def order_of_evaluation(x, logs, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = note(logs[0], i, 1, a > 2) and note(logs[0], i, 2, a < 7) or note(logs[0], i, 3, a == 8)  # noqa: RUF021
    out[1, i] = note(logs[1], i, 1, 2) < note(logs[1], i, 2, a) < note(logs[1], i, 3, 7) != note(logs[1], i, 4, i)
    out[2, i] = note(logs[2], i, 1, a) if note(logs[2], i, 2, a % 2) else note(logs[2], i, 3, -a)
    out[note(logs[3], i, 1, 3), i] = note(logs[3], i, 2, a) - note(logs[3], i, 3, i)
    out[note(logs[4], i, 1, 4), i] += note(logs[4], i, 2, a)
    out[5, i] = difference(right=note(logs[5], i, 1, a), left=note(logs[5], i, 2, i))
    out[6, i] = logs[6, i] + note(logs[6], i, 1, a) + logs[6, i]
    logs[7, i] += note(logs[7], i, 5, a)
    out[7, i] = a + (a := a * 2) + a
    b = 0
    if i % 2 and (b := i + 1) > 50:
        b += 1000
    out[8, i] = b


def difference(left, right):
    return left - right


@case()
def evaluation_order(trial):
    trial.agrees(order_of_evaluation, between(0, 10, LINE), np.zeros((8, LINE), np.int32), table(LINE), grid=LINE)


def use_builtins(x, cube, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = len(x) + len(cube) * 1000 + len(cube[0]) * 10_000
    out[1, i] = cube.shape[0] * 100 + cube.shape[1] * 10 + cube.shape[-1]
    out[2, i] = cube.size * 10 + cube.ndim
    depth, height, width = cube.shape
    out[3, i] = cube[i % depth][i % height][i % width] + cube[i % depth, 1][2] + cube[1][0, 1]
    out[4, i] = cube.dtype.type(i * 5)
    out[5, i] = x.dtype == np.int32 and cube.dtype != np.int32
    out[6, i] = min(a, i, 3) + max(a, -i, -3)
    out[7, i] = min((a, 2)) + max((i, 100, a))
    out[8, i] = abs(a - i) + pow(a, 2) + divmod(i, 7)[1]
    out[9, i] = round(np.float32(a) / 2)
    out[10, i] = a in (1, 3, i)
    out[11, i] = a not in (0, -2)
    out[12, i] = int(a > 0) - int(True) + bool(i)
    out[13, i] = -(-a) + (not a) - +i  # noqa: B002
    out[14, i] = 0x10 + 0b11 + 0o7 + 1_000 + 2**10 // 3
    out[15, i] = (a or i or 5) + (a and i and 7)


@case()
def builtins(trial):
    trial.agrees(use_builtins, between(-9, 9, LINE), between(0, 99, (2, 3, 4), np.int8), table(LINE), grid=LINE)


class Point(NamedTuple):
    x: int
    y: int = 9


class Scene(NamedTuple):
    origin: Point
    heights: np.ndarray
    scale: int


def moved(point, step):
    return Point(point.x + step, y=point.y - step)


def use_tuples(scene, pair, out):
    i = mc.global_id(0)
    a = scene.heights[i]
    triple = (a, i, (a + i, 4))
    out[0, i] = triple[0] + triple[-2] + triple[2][0] * len(triple)
    out[1, i] = (10, 20, 30, 40)[i % 4] + (a, a + 1, a * 2)[-1 - i % 3]
    point = moved(scene.origin, i) if a > 0 else Point(i)
    out[2, i] = point.x * scene.scale + point[1]
    for _ in range(i % 4):
        point = moved(point, 2)
    x, y = point
    out[3, i] = x - y
    values, (low, high) = pair
    out[4, i] = values[i] * low + high
    inner = Scene(point, values, 2)
    out[5, i] = int(inner.heights[i]) + inner.origin.y
    index = (6, i)
    out[index] = triple[:2][1]
    out[7, i] = (a, i) == (1, i)


@case()
def tuples(trial):
    scene = Scene(Point(3, -4), between(-5, 5, LINE), 7)
    trial.agrees(use_tuples, scene, (between(0, 9, LINE, np.uint8), (np.int16(-3), 100)), table(LINE), grid=LINE)


def affine(value, scale=2, *, offset=1):
    return value * scale + offset


def twice(function, value):
    return function(function(value))


def find(array, wanted, start):
    for k in range(start, len(array)):
        if array[k] == wanted:
            return k, True
        if k > start + 5:
            break
    return -1, False


def store_if_odd(row, i, value):
    if value % 2 == 0:
        return
    row[i] = value


def overwrite_own_parameter(value):
    value += 1
    return value


def sign_name(value):
    if value < 0:
        return 1
    elif value == 0:
        return 2
    return 3


def or_default(value, fallback=None):
    return value if fallback is None else fallback


def call_helpers(x, function, out, bias=5):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = affine(a) + affine(a, 3) + affine(offset=i, value=a) + bias
    out[1, i] = twice(affine, a) + twice(function, a)
    position, found = find(x, 3, i)
    out[2, i] = position * 2 + found
    store_if_odd(out[3], i, a)
    out[4, i] = overwrite_own_parameter(a) + a
    total = 0
    for k in range(i % 4):
        if a > k:
            total += find(x, k, i // 2)[0] + sign_name(a - 2)
    out[5, i] = total
    out[6, i] = or_default(a) + or_default(a, i)
    out[7, i] = affine(np.uint8(a), 100)


@case()
def helpers(trial):
    x = between(-2, 7, LINE)
    trial.agrees(call_helpers, x, sign_name, table(LINE), grid=LINE)
    trial.agrees(call_helpers, x, affine, table(LINE), -1, grid=LINE)


RADIUS = 2
TAPS = (1, -2, 4)
NARROW = np.uint8
LOOKUP = np.arange(16, dtype=np.int32) ** 2
ORIGIN = Point(1, 2)
MODE = "wrap"


def use_constants(x, width: mc.Const[int], flipped: mc.Const[bool], out):
    i = mc.global_id(0)
    window = mc.local(width + RADIUS, np.int32)
    for k, tap in enumerate(TAPS):
        window[k] = tap * x[i]
    out[0, i] = window[0] + window[2] + window[-1] + len(window)
    out[1, i] = NARROW(x[i] * 50) + ORIGIN.y
    out[2, i] = LOOKUP[i % 16] + LOOKUP.shape[0]
    out[3, i] = int(math.pi * 1000) + np.iinfo(np.int16).max
    # The side that isn't taken would not compile.
    if x.ndim == 2:
        out[4, i] = x[i, 0]
    if MODE == "wrap":
        out[5, i] = 1
    narrow = np.uint8(200) if flipped else np.int32(200)
    out[6, i] = narrow + narrow


@case()
def constants(trial):
    for width, flipped in ((1, False), (3, True)):
        trial.agrees(use_constants, between(0, 9, LINE), width, flipped, table(LINE), grid=LINE)


def scaler(factor, offsets):
    def scale(x, out):
        i = mc.global_id(0)
        out[i] = x[i] * factor + offsets[i % 2]

    def change(new_factor, new_offsets):
        nonlocal factor, offsets
        factor, offsets = new_factor, new_offsets

    return scale, change


@case()
def closures(trial):
    x, offsets = noise(np.float32, 9), np.array([0, 1], np.float32)
    (double, change), (triple, _) = scaler(2, offsets), scaler(3, offsets)
    for kernel in (double, triple, double):
        trial.agrees(kernel, x, blank(9, np.float32), grid=9, ulps=1)
    offsets[1] = 5
    trial.agrees(double, x, blank(9, np.float32), grid=9, ulps=1)
    for factor in (0.0, -0.0, 0.5, 0.25, 0.125, 8.0, 16.0, 32.0, 4):
        change(factor, np.array([-0.0, factor], np.float32))
        trial.agrees(double, x, blank(9, np.float32), grid=9, ulps=1)


class Holder:
    @staticmethod
    def in_a_class(x: "mc.Array[np.int32, 1]", step: "mc.Const[int]", out: "mc.Array[np.int32, 1]") -> None:
        """A docstring, and annotations that are strings."""
        größe = mc.global_id(0)
        out[größe] = x[größe] + step


@case()
def kernels_in_classes(trial):
    trial.agrees(Holder.in_a_class, between(0, 9, LINE), 3, blank(LINE), grid=LINE)
    trial.rejects(Holder.in_a_class, blank(3, np.int8), 3, blank(3), grid=3, error=mc.LaunchError, says=["int32"])


def main(double, kernel, restrict, out):
    """Its names are reserved in other languages."""
    threadIdx = mc.global_id(0)
    half, local, signed = double[threadIdx], kernel, restrict
    out[threadIdx] = half * local + signed


@case()
def names_that_c_reserves(trial):
    trial.agrees(main, between(0, 9, LINE), 2, 3, blank(LINE), grid=LINE)
