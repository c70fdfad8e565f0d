"""Access patterns that a compiler may treat apart in the interior of a grid and at its borders."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, PLANE, between, blank, noise, table

SHAPES = (PLANE, (1, 1), (2, 3), (70, 2), (5, 65))


def guarded_cross(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i, j] + 2 * u[i - 1, j] + 3 * u[i + 1, j] + 5 * u[i, j - 1] + 7 * u[i, j + 1]


def early_return(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    height, width = u.shape
    if i == 0 or j == 0 or i == height - 1 or j >= width - 1:
        out[i, j] = -1
        return
    out[i, j] = u[i - 1, j - 1] - u[i + 1, j + 1]


def clamped(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    total = np.int32(0)
    for di in range(-1, 2):
        for dj in range(-2, 3):
            total = total * 3 + u[min(max(i + di, 0), u.shape[0] - 1), max(0, min(u.shape[1] - 1, j + dj))]
    out[i, j] = total


def periodic(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    height, width = u.shape
    total = u[i - 1, j - 1]
    for di, dj in ((-1, 0), (1, 0), (0, -1), (0, 1), (3, -70)):
        total = total * 3 + u[(i + di) % height, (j + dj) % width]
    out[i, j] = total + u[(i + height - 1) % height, j + 1 if j + 1 < width else 0]


def mirrored(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    last = u.shape[1] - 1
    total = np.int32(0)
    for dj in (-1, 0, 1):
        k = abs(j + dj)
        if k > last:
            k = max(2 * last - k, 0)
        total = total * 3 + u[i, k]
    out[i, j] = total


def skipping(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    total = np.int32(0)
    for y in range(i - 1, i + 2):
        for x in range(j - 1, j + 2):
            if y < 0 or x < 0 or y >= u.shape[0] or x >= u.shape[1] or (y == i and x == j):
                continue
            total = total * 3 + u[y, x]
    out[i, j] = total


def trimmed_ranges(u, out):
    i, j = mc.global_id(0), mc.global_id(1)
    total = np.int32(0)
    for y in range(max(i - 1, 0), min(i + 2, u.shape[0])):
        for x in range(max(j - 2, 0), min(j + 2, u.shape[1])):
            total = total * 3 + u[y, x]
    out[i, j] = total


BORDERS = {
    kernel.__name__: kernel
    for kernel in (guarded_cross, early_return, clamped, periodic, mirrored, skipping, trimmed_ranges)
}


@case(each=BORDERS)
def borders(trial, name):
    for shape in SHAPES:
        # The smallest grids have no interior, so the guarded kernel would write nothing.
        if name != "guarded_cross" or min(shape) > 2:
            trial.agrees(BORDERS[name], noise(np.int32, shape), blank(shape), grid=shape)


@case()
def a_grid_other_than_the_array(trial):
    u = noise(np.int32, PLANE)
    for grid in ((7, 100), (14, 210)):
        for kernel in (guarded_cross, clamped, skipping):
            trial.agrees(kernel, u, blank(grid), grid=grid)


def offset_by_arguments(x, shift, period, low, high, out):
    i = mc.global_id(0)
    k = i + shift
    out[0, i] = x[k % len(x)]
    out[1, i] = k % period
    out[2, i] = k // period
    out[3, i] = min(max(k, low), high)
    out[4, i] = abs(k - low)
    out[5, i] = x[k] if 0 <= k < len(x) else -1
    out[6, i] = x[k] if -len(x) <= k < 0 else -1
    out[7, i] = low <= i < high
    out[8, i] = i != low and k != 100
    out[9, i] = 2 * i > high or high - i > 150
    out[10, i] = (i & 63) + (k & 255) + (k >> 6) + (k | 1)
    out[11, i] = k * period < low * 3


@case()
def run_time_offsets(trial):
    x = noise(np.int32, LINE)
    for shift, period, low, high in (
        (0, 1000, 0, LINE),
        (1, LINE, 1, LINE - 1),
        (-1, 64, 64, 128),
        (-70, -50, -5, 5),
        (100, -1000, 150, 70),
        (-LINE, 1, -1000, 1000),
        (-300, 7, 1000, -1000),
    ):
        trial.agrees(offset_by_arguments, x, shift, period, low, high, table(LINE, rows=12), grid=LINE)


def blur(u, radius, weights, out):
    i, j = mc.global_id(0), mc.global_id(1)
    total = 0.0
    for d in range(-radius, radius + 1):
        total += weights[d + radius] * u[i, min(max(j + d, 0), u.shape[1] - 1)]
        if 0 <= i + d < u.shape[0]:
            total -= u[i + d, j]
    out[i, j] = total


@case("ieee")
def a_run_time_radius(trial):
    u = noise(np.float32, PLANE)
    for radius in (0, 2):
        trial.agrees(blur, u, radius, noise(np.float32, 2 * radius + 1), blank(PLANE, np.float32), grid=PLANE)


def volume(u, out):
    z, y, x = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    depth, height, width = u.shape
    if z > 0 and y < height - 1:
        out[z, y, x] = u[z - 1, y, x] + 2 * u[z, y + 1, x - 1] + 3 * u[(z + 1) % depth, y, min(x + 1, width - 1)]


@case()
def three_axes(trial):
    for shape in ((3, 7, 70), (9, 9, 3)):
        trial.agrees(volume, noise(np.int32, shape), blank(shape), grid=shape)


def flat(u, width, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[0, i * width + j] = u[i * width + j] + u[i * width + j - 1] + u[(i * width + j) // 3]
    out[1, j * mc.grid_size(0) + i] = u[i * width + j]


def unflattened(u, out):
    k = mc.global_id(0)
    i, j = divmod(k, u.shape[1])
    out[j, i] = u[i, j] + u[k // u.shape[1], (k + 1) % u.shape[1]]


@case()
def flat_indices(trial):
    u = noise(np.int32, PLANE)
    trial.agrees(flat, u.ravel(), PLANE[1], blank((2, u.size)), grid=PLANE)
    trial.agrees(unflattened, u, blank(PLANE[::-1]), grid=u.size)


def channels(image, grey, swapped):
    i, j = mc.global_id(0), mc.global_id(1)
    red, green, blue = image[i, j, 0], image[i, j, 1], image[i, j, 2]
    grey[i, j] = (77 * int(red) + 150 * int(green) + 29 * int(blue)) >> 8
    for c in range(3):
        swapped[i, j, 2 - c] = image[i, j, c]


@case()
def interleaved_channels(trial):
    for count in (3, 4):
        image = noise(np.uint8, (*PLANE, count))
        trial.agrees(channels, image, blank(PLANE, np.uint8), blank(image.shape, np.uint8), grid=PLANE)


def walk_rows(a, v, out, running):
    i = mc.global_id(0)
    total = dot = a.dtype.type(0)
    best = 0
    for k in range(a.shape[1]):
        total += a[i, k]
        dot += a[i, k] * v[k]
        running[i, k] = total
    for k in range(1, a.shape[1]):
        if a[i, k] > a[i, best]:
            best = k
    out[0, i], out[1, i], out[2, i] = total, dot, best


@case("ieee", each=map(np.dtype, ("int8", "int16", "float32", "float64")))
def row_sums(trial, dtype):
    for shape in ((139, 37), (67, 0), (67, 1), (65, 16), (3, 130)):
        outputs = blank((3, shape[0]), dtype), blank(shape, dtype)
        trial.agrees(walk_rows, noise(dtype, shape), noise(dtype, shape[1], 1), *outputs, grid=shape[0])


@case()
def rows_longer_than_a_tile(trial):
    a = noise(np.int32, (70, 131))
    trial.agrees(walk_rows, a, noise(np.int32, 131, 1), blank((3, 70)), blank(a.shape), grid=70)


def nearest_centre(points, centres, out):
    i = mc.global_id(0)
    best, least = -1, np.int32(2**30)
    for c in range(len(centres)):
        distance = np.int32(0)
        for k in range(points.shape[1]):
            distance += (points[i, k] - centres[c, k]) ** 2
        if distance < least:
            best, least = c, distance
    out[0, i], out[1, i] = best, least


@case()
def rows_walked_again_and_again(trial):
    for count, width in ((139, 9), (67, 70)):
        points, centres = between(0, 99, (count, width)), between(0, 99, (3, width), seed=1)
        trial.agrees(nearest_centre, points, centres, blank((2, count)), grid=count)


def transpose_by_loads(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] = x[j, i]


def transpose_by_stores(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[j, i] = x[i, j]


def swap_across_the_diagonal(x):
    i, j = mc.global_id(0), mc.global_id(1)
    if i < j:
        x[i, j], x[j, i] = x[j, i], x[i, j]


@case(each=map(np.dtype, ("uint8", "float16", "float32", "int64")))
def transposes(trial, dtype):
    x, tall = noise(dtype, (19, 139)), noise(dtype, (139, 19))
    trial.agrees(transpose_by_loads, tall, blank(x.shape, dtype), grid=x.shape)
    trial.agrees(transpose_by_stores, x, blank(tall.shape, dtype), grid=x.shape)
    trial.agrees(swap_across_the_diagonal, noise(dtype, (35, 35)), grid=(35, 35))


def walk_parts_of_rows(a, lengths, flat, out):
    i = mc.global_id(0)
    width = a.shape[1]
    sums = mc.local(7, np.int32)
    for k in range(lengths[i]):
        sums[0] += a[i, k]
    for k in range(width - 1, -1, -1):
        sums[1] = sums[1] * 3 + a[i, k]
    for k in range(1, width - 1, 2):
        sums[2] += a[i, k + 1] - a[i, k - 1]
    for k in range(width):
        if a[i, k] > 95:
            break
        sums[3] += a[i, k]
    for k in range(width):
        sums[4] += flat[i * width + k] * k
    if i % 3 and i + 1 < len(a):
        for k in range(width):
            sums[5] += a[i + 1, k]
    for k in range(width):
        sums[6] += a[i, k - 3]
    for row in range(7):
        out[row, i] = sums[row]


@case()
def partial_rows(trial):
    a = between(0, 100, (139, 21))
    trial.agrees(walk_parts_of_rows, a, between(0, 22, 139), a.ravel(), blank((7, 139)), grid=139)


def multiply(a, b, out):
    i, j = mc.global_id(0), mc.global_id(1)
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


def multiply_transposed(a, b, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] = 0
    for k in range(a.shape[1]):
        out[i, j] += a[i, k] * b[j, k]


@case("ieee")
def matrix_products(trial):
    for height, depth, width in ((13, 5, 139), (5, 19, 67), (4, 0, 64)):
        a, b = noise(np.float32, (height, depth), 1), noise(np.float32, (depth, width), 2)
        out = blank((height, width), np.float32)
        trial.agrees(multiply, a, b, out, grid=out.shape)
        trial.agrees(multiply_transposed, a, b.T.copy(), out, grid=out.shape)


def sparse_product(offsets, columns, entries, v, out):
    row = mc.global_id(0)
    total = np.int32(0)
    for k in range(offsets[row], offsets[row + 1]):
        total += entries[k] * v[columns[k]]
    out[row] = total


@case()
def ragged_rows(trial):
    offsets = np.cumsum(between(0, 6, LINE + 1), dtype=np.int32)
    columns, entries = between(0, 50, offsets[-1]), noise(np.int32, offsets[-1])
    trial.agrees(sparse_product, offsets, columns, entries, noise(np.int32, 50), blank(LINE), grid=LINE)
