"""Arrays of any strides, alignment, rank and overlap."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, PLANE, between, blank, noise

HEIGHT, WIDTH = 6, 71
SOME_TYPES = tuple(map(np.dtype, ("uint8", "float32", "complex128")))


def laid_out(dtype, seed):
    """Arrays of one shape, in every kind of layout that can be written."""
    shape = HEIGHT, WIDTH
    yield noise(dtype, shape, seed)
    yield noise(dtype, shape[::-1], seed).T
    yield noise(dtype, shape, seed)[::-1]
    yield noise(dtype, shape, seed)[:, ::-1]
    yield noise(dtype, (HEIGHT + 2, WIDTH + 5), seed)[1:-1, 3:-2]
    yield noise(dtype, (2 * HEIGHT, 3 * WIDTH), seed)[::-2, 1::3]
    yield unaligned(noise(dtype, shape, seed), padding=0)
    yield unaligned(noise(dtype, shape, seed), padding=1)


def unaligned(array, padding):
    """A copy at an odd address, with `padding` bytes after each element."""
    step = array.itemsize + padding
    memory = np.full(array.size * step + 1, 77, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, 1, (array.shape[1] * step, step))
    copy[...] = array
    return copy


def accumulate(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    if (i + j) % 5:
        out[i, j] += x[i, j] + x[i, j] - x[-1 - i, j // 2]


@case(each=SOME_TYPES)
def strides(trial, dtype):
    for x, out in zip(laid_out(dtype, 1), laid_out(dtype, 2), strict=True):
        trial.agrees(accumulate, x, out, grid=out.shape)


def halve(x, out):
    out[0, mc.global_id(0)] = x[mc.global_id(0)] / 2


@case("float16")
def rounded_halves_are_stored_bytewise(trial):
    trial.agrees(halve, noise(np.float16, LINE), unaligned(blank((1, LINE), np.float16), padding=0), grid=LINE)


@case()
def mixed_and_broadcast(trial):
    shape = HEIGHT, WIDTH
    trial.agrees(accumulate, noise(np.float32, shape[::-1]).T, blank(shape, np.float32), grid=shape)
    trial.agrees(accumulate, noise(np.float32, shape), blank(shape[::-1], np.float32).T, grid=shape)
    for source in ((WIDTH,), (HEIGHT, 1), ()):
        x = np.broadcast_to(noise(np.float32, source), shape)
        trial.agrees(accumulate, x, blank(shape, np.float32), grid=shape)
    windows = np.lib.stride_tricks.sliding_window_view(noise(np.float32, HEIGHT + WIDTH - 1), WIDTH)
    trial.agrees(accumulate, windows, blank(shape, np.float32), grid=shape)


@case()
def unusable_arrays_are_refused(trial):
    x, frozen = blank(PLANE, np.float32), blank(PLANE, np.float32)
    frozen.flags.writeable = False
    trial.rejects(accumulate, x, frozen, grid=PLANE, error=mc.LaunchError, says=["out"])
    swapped = x.astype(x.dtype.newbyteorder())
    trial.rejects(accumulate, swapped, x, grid=PLANE, error=mc.LaunchError, says=["byte order"])


def odd_ranks(scalar, empty, hollow, deep, total, out):
    i = mc.global_id(0)
    value = scalar[()] + len(empty) + hollow.shape[0] + hollow.size + scalar.ndim + scalar.size
    for element in empty:
        value += element
    out[i] = value + deep[i % 2, i % 3, 0, i % 4, -1, i % 5]
    if i == 100:
        total[()] = value


@case()
def no_axes_no_elements_and_many_axes(trial):
    x = between(0, 9, LINE)
    deep = noise(np.int32, (5, 2, 4, 1, 3, 2)).T
    trial.agrees(odd_ranks, x[5, ...], x[:0], np.zeros((3, 0), np.int32), deep, blank(()), blank(LINE), grid=LINE)


def read_after_writing(a, b, out):
    i = mc.global_id(0)
    before = b[i]
    a[i] = before + 1
    out[0, i] = b[i]
    for k in range(3):
        a[i] += b[i] + k
    b[i] = 5
    a[i] *= 2
    out[1, i] = b[i] - before


@case()
def one_array_passed_twice(trial):
    x = between(0, 9, LINE)
    trial.agrees(read_after_writing, x, between(0, 9, LINE), blank((2, LINE)), grid=LINE)
    trial.agrees(read_after_writing, x, x, blank((2, LINE)), grid=LINE)
    out = between(0, 9, (2, LINE))
    trial.agrees(read_after_writing, out[0], out[1], out, grid=LINE)
    both = between(0, 9, 2 * LINE)
    trial.agrees(read_after_writing, both[::2], both[1::2], blank((2, LINE)), grid=LINE)
    trial.agrees(read_after_writing, both[::2], both[::2], blank((2, LINE)), grid=LINE)


def carry_along(source, target):
    i = mc.global_id(0)
    for k in range(source.shape[1]):
        target[i, k] = source[i, k] + target[i, k] % 3


@case()
def overlapping_views(trial):
    rows = between(0, 99, (LINE, 38))
    trial.agrees(carry_along, rows[:, :-1], rows[:, 1:], grid=LINE)
    trial.agrees(carry_along, rows[:, 1:], rows[:, :-1], grid=LINE)
    trial.agrees(carry_along, rows[:, ::-1], rows, grid=LINE)
    trial.agrees(carry_along, rows.copy(), rows, grid=LINE)


def through_other_types(real, bits, octets, out):
    i = mc.global_id(0)
    real[i] = i
    out[0, i] = bits[i]
    octets[4 * i + 3] ^= 0x80
    out[1, i] = real[i]
    bits[i] += 1 << 23
    out[2, i] = real[i]


@case()
def one_memory_as_several_types(trial):
    real = blank(LINE, np.float32)
    trial.agrees(through_other_types, real, real.view(np.int32), real.view(np.uint8), blank((3, LINE)), grid=LINE)


def read_bools(flags, out):
    i = mc.global_id(0)
    out[0, i] = flags[i]
    out[1, i] = ~flags[i]
    out[2, i] = flags[i] == (i >= 0)


@case()
def bools_are_true_for_any_byte_but_zero(trial):
    octets, out = np.arange(LINE, dtype=np.uint8), blank((3, LINE))
    trial.launch(read_bools, octets.view(bool), out, grid=LINE)
    trial.same(out, [octets != 0, octets == 0, octets != 0])
