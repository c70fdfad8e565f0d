"""Python's ints have 64 bits, whatever a compiler narrows them to, and grids and arrays may be of any size."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, PLANE, blank, edges, noise, table

# With an id added, each of these crosses a limit in the middle of the grid.
BASES = (0, -100, 2**15 - 100, 2**31 - 100, -(2**31) - 100, 2**32 - 100, 2**53 - 100, 2**63 - 100, -(2**63))


def near_a_limit(base, out):
    i = mc.global_id(0)
    n = int(np.int64(base + i))
    out[0, i] = n
    out[1, i] = np.int64(base - i)
    out[2, i] = np.int64(n * 2)
    out[3, i] = np.int64(n * n)
    out[4, i] = n // 3
    out[5, i] = n % 1000
    out[6, i] = n % (base | 1)
    out[7, i] = n >> 31
    out[8, i] = np.int64(n << 1)
    out[9, i] = np.int64(-n)
    out[10, i] = abs(n | 1)
    out[11, i] = n > 0
    out[12, i] = n >= base
    out[13, i] = n < 2**31
    out[14, i] = min(n, base + 50)
    out[15, i] = max(n, 0)
    out[16, i] = n & 0xFFFFFFFF
    out[17, i] = np.int32(n)
    out[18, i] = np.uint32(n)
    out[19, i] = np.int16(n) < 0
    out[20, i] = np.int32(base) + np.int32(i) > np.int32(base)
    out[21, i] = np.float32(np.int64(n))
    out[22, i] = i * (base >> 8) // 7


@case("int64")
def ids_near_limits(trial):
    for base in BASES:
        trial.agrees(near_a_limit, base, table(LINE, np.int64, 23), grid=LINE)


def wrap_along_the_grid(x, signed, unsigned, out):
    i = mc.global_id(0)
    for row, n in enumerate((signed + np.int32(i), unsigned + np.uint32(i), unsigned - np.uint32(i) * 2)):
        out[0, row, i] = n
        out[1, row, i] = n % 64
        out[2, row, i] = n // 64
        out[3, row, i] = n >> 6
        out[4, row, i] = n % len(x)
        out[5, row, i] = min(n, 50)
        out[6, row, i] = max(n, 50)
        out[7, row, i] = x[n & 127]
        out[8, row, i] = x[n] if 0 <= n < len(x) else -1


@case("int64")
def numpy_ints_that_wrap_between_neighbours(trial):
    for start in (-70, 70, 2**31 - 70):
        signed, unsigned = np.int32(start), np.uint32(start % 2**32)
        out = table((3, LINE), np.int64, 9)
        trial.agrees(wrap_along_the_grid, noise(np.int32, 150), signed, unsigned, out, grid=LINE)


def grow(x, u, n, out):
    i, j = mc.global_id(0), mc.global_id(1)
    a, b = int(x[j]), int(u[j])
    out[0, i, j] = a + a
    out[1, i, j] = a * i - b
    out[2, i, j] = -a
    out[3, i, j] = abs(a)
    out[4, i, j] = a // -1
    out[5, i, j] = b + 1
    out[6, i, j] = j << 28
    out[7, i, j] = i * j * 2_000_000
    out[8, i, j] = j**5
    out[9, i, j] = (i * 73_856_093 ^ j * 19_349_663) % 1_000_003
    out[10, i, j] = (a & 0xFFFF) * (b & 0xFFFF)
    power, total = 1, 0
    for _ in range(n + j % 3):
        power *= 1000
        total += 2**29
    out[11, i, j] = power
    out[12, i, j] = total
    count = j
    while count < 2**33:
        count += 2**31 - 1
    out[13, i, j] = count


@case("int64")
def small_ints_that_grow(trial):
    x, u = np.resize(edges(np.int32), PLANE[1]), np.resize(edges(np.uint32), PLANE[1])
    trial.agrees(grow, x, u, 3, table(PLANE, np.int64, 14), grid=PLANE)


def count_iterations(start, stop, step, out):
    i = mc.global_id(0)
    iterations = last = 0
    for k in range(start, stop, step):
        iterations += 1
        last = k
    out[0, i], out[1, i] = iterations, last
    for k in range(start + i % 3, stop, step):
        iterations += 1
        last = k
    out[2, i], out[3, i] = iterations, last


@case("int64")
def ranges_near_limits(trial):
    top, bottom = 2**63 - 1, -(2**63)
    for start, stop, step in (
        (2**31 - 3, 2**31 + 3, 1),
        (2**31 - 9, 2**31 - 1, 5),
        (-(2**31) + 3, -(2**31) - 3, -2),
        (0, 2**34, 2**32),
        (top - 5, top, 3),
        (bottom + 5, bottom, -3),
        (bottom, top, 2**62),
        (top - 2, bottom, bottom),
        (top - 2, bottom, 1),
    ):
        trial.agrees(count_iterations, start, stop, step, blank((4, 70), np.int64), grid=70)


BITS = 64


def mix(x, out):
    i = mc.global_id(0)
    z = x[i] + 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    out[0, i] = z ^ (z >> 31)
    out[1, i] = z & 0xFFFFFFFFFFFFFFFF
    out[2, i] = z > 2**63
    out[4, i] = z % ((1 << BITS) - 59)
    out[3, i] = (np.uint64(np.uint32(z)) * np.uint64(0xD2511F53)) >> 32


@case("int64")
def uint64_hashes(trial):
    trial.agrees(mix, noise(np.uint64, LINE), table(LINE, np.uint64, 5), grid=LINE)


def number_groups(axis: mc.Const[int], out):
    out[mc.global_id(axis)] += mc.group_id(axis) + mc.num_groups(axis)


@case(each=(0, 1, 2))
def over_65535_groups_on_an_axis(trial, axis):
    out, grid = np.zeros(66_000, np.int32), tuple(66_000 if other == axis else 1 for other in range(3))
    trial.launch(number_groups, axis, out, grid=grid, group=(1, 1, 1))
    trial.same(out, np.arange(66_000) + 66_000)


def visit_line(out):
    i = mc.global_id(0)
    out[i] += np.uint8(1 + (i >> 31))


def visit_plane(out):
    out[mc.global_id(0), mc.global_id(1)] += 1


@case(huge=True)
def over_2_to_the_31_elements(trial):
    rows, columns = 2**15 + 1, 2**16 + 3
    trial.require_memory(rows * columns)
    out = np.zeros(rows * columns, np.uint8)
    trial.launch(visit_line, out, grid=out.size)
    trial.launch(visit_plane, out.reshape(rows, columns), grid=(rows, columns))
    low, high = out[: 2**31], out[2**31 :]
    trial.same(np.array([low.min(), low.max(), high.min(), high.max()]), [2, 2, 3, 3])


def scale_and_shift(x, out):
    i = mc.global_id(0)
    out[i] = x[i] * 2 + 1


@case(huge=True)
def outputs_larger_than_any_cache(trial):
    size = 2**27 + 77
    trial.require_memory(4 * size)
    x = np.resize(np.arange(1001, dtype=np.int16), size)
    for start in (0, 3):
        out = np.zeros(size + 8, np.int16)
        trial.launch(scale_and_shift, x, out[start:], grid=size)
        trial.same(out, np.pad(x * 2 + 1, (start, 8 - start)))


def reach_far(x, picks, out):
    i = mc.global_id(0)
    x[picks[i]] = i + 1
    out[i] = x[picks[i]] + x[i * 10_600_000]


@case("int64", huge=True)
def offsets_of_over_32_bits(trial):
    size = 2**31 + 1000
    trial.require_memory(2 * size)
    x, out = np.zeros(size, np.int16), blank(LINE)
    picks = np.arange(LINE) + np.resize([2**30 - 100, 2**31 - 100, -500], LINE)
    trial.launch(reach_far, x, picks, out, grid=LINE)
    trial.same(x[picks], np.arange(LINE) + 1)
    trial.same(out, np.arange(LINE) + 1)
