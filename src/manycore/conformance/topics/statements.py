"""Every statement, with neighbouring work-items taking different paths."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, PLANE, between, blank, table

CHECKS = ("checked", "unchecked")


def assign(x, out):
    i = mc.global_id(0)
    a = b = x[i]
    b += 1
    (c, d), e = (a * 2, b * 3), i
    a, b = b, a + b
    f: int = i + 1
    g: np.int32
    g = a - c
    out[0, i], out[1, i] = a, b
    out[2, i] = out[3, i] = d - e
    out[0, i], out[1, i] = out[1, i], out[0, i]
    a = a > 0
    out[4, i] = a
    a = f * g
    out[5, i] = a
    pass
    k = 7
    k, out[k, i] = 8, 5
    out[k - 2, i] = k


def augment(x, out):
    i = mc.global_id(0)
    a = x[i]
    a += 5
    a -= i
    a *= 3
    a //= 2
    a %= 1000
    a **= 2
    a <<= 2
    a >>= 1
    a &= 0xFFFF
    a |= 3
    a ^= i
    out[0, i] = a
    out[0, i] += x[i]
    out[1, i] -= x[i]
    out[2, i] *= x[i]
    out[3, i] //= -3
    out[4, i] %= i + 1
    out[5, i] **= 2
    out[6, i] <<= i % 5
    out[7, i] >>= i % 5
    out[8, i] &= x[i]
    out[9, i] |= x[i]
    out[10][i] ^= x[i]


@case()
def assignments(trial):
    x = between(-50, 50, LINE)
    trial.agrees(assign, x, table(LINE), grid=LINE)
    trial.agrees(augment, x, table(LINE), grid=LINE)


def branch(x, mode, out):
    i, j = mc.global_id(0), mc.global_id(1)
    a = x[i, j]
    if a < 10:
        kind = 1
    elif a < 30:
        kind = 2 if j % 2 else 3
    elif mode > 0:
        if i % 2:
            kind = 4
        elif a % 3 == 0 and j > 70:
            return
        else:
            kind = 5
    else:
        kind = 6
    out[0, i, j] = kind
    if j == 64:
        out[1, i, j] = a
    if a > 1000:
        out[2, i, j] = 1
    if i > 4 and not a & 1:
        return
    b = a
    if mode:
        b = -a
        if b < -40:
            b = b + 100
            out[3, i, j] = b
    out[4, i, j] = b


@case(each=CHECKS)
def branches(trial, checks):
    for mode in (-1, 0, 1):
        out = table(PLANE, rows=5)
        trial.agrees(branch, between(0, 60, PLANE), mode, out, grid=PLANE, checked=checks == "checked")


def while_forms(x, out):
    i = mc.global_id(0)
    n, steps = int(x[i]), 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    out[0, i] = steps

    k = total = 0
    while True:
        k += 1
        if k % 3 == i % 3:
            continue
        if k > x[i] % 17:
            break
        total += k
    out[1, i] = total * 100 + k

    k = 0
    while k < i % 7:
        k += 1
        if x[i] % 5 == k:
            break
    else:
        k = -k
    out[2, i] = k

    while (k := k + 2) < 5:
        total -= k
    out[3, i] = total
    while i < 0:
        total = 0
    a, b = 0, 1
    while a < x[i]:
        a, b = b, a + b
    out[4, i] = a + total


@case()
def while_loops(trial):
    trial.agrees(while_forms, between(1, 100, LINE), table(LINE), grid=LINE)


def range_forms(starts, stops, steps, n, out):
    i = mc.global_id(0)
    start, stop, step = starts[i], stops[i], steps[i]
    sums = mc.local(10, np.int32)
    for k in range(stop):
        sums[0] += k
    for k in range(start, stop):
        sums[1] = sums[1] * 3 + k
    for k in range(start, stop, step):
        sums[2] = sums[2] * 3 + k
    for k in range(stop, start, -2):
        sums[3] = sums[3] * 3 + k
    for k in reversed(range(start, stop, step)):
        sums[4] = sums[4] * 3 + k
    for k in range(i, n, 64):
        sums[5] += k
    for k in range(n, -n, -37):
        sums[6] = sums[6] * 3 + k
    for k in range(3):
        k *= 5
        sums[7] += k
    for _ in range(stop):
        stop -= 1
        sums[8] += 1
    for _ in range(5, 5):
        sums[9] = 1
    for row, total in enumerate(sums):
        out[row, i] = total
    k = -99
    for k in range(start, stops[i], step):  # noqa: B007
        pass
    out[10, i] = k


@case()
def ranges(trial):
    starts, stops = between(-9, 9, LINE, seed=1), between(-9, 14, LINE, seed=2)
    steps = np.resize(np.array([1, -1, 2, -3, 5, 100, -100], np.int32), LINE)
    for n in (0, 150):
        trial.agrees(range_forms, starts, stops, steps, n, table(LINE), grid=LINE)


def iterate(x, short, rows, weights, out):
    i = mc.global_id(0)
    a = b = c = d = e = f = g = h = np.int32(0)
    for v in short:
        a = a * 3 + v * i
    for k, v in enumerate(rows[i], 2):
        b += k * v
    for u, v in zip(short, x[i:]):  # noqa: B905
        c += u * v
    for v in reversed(rows[i]):
        d = d * 2 + v
    for k, (u, v) in enumerate(zip(reversed(short), rows[i, ::2])):  # noqa: B905
        e += k * u - v
    for w in weights:
        if w == i % 5:
            continue
        if w > x[i]:
            break
        f += w
    else:
        f = -f
    for u, v in ((1, x[i]), (i, 2), (3, 4)):
        g = g * 5 + u * v
    for k, w in enumerate(reversed(weights)):
        h += k * w
    for row, v in enumerate((a, b, c, d, e, f, g, h)):
        out[row, i] = v


@case()
def iterables(trial):
    x, rows = between(0, 12, LINE), between(-9, 9, (LINE, 7))
    for length in (0, 5):
        trial.agrees(iterate, x, between(-9, 9, length), rows, (1, 4, 2, 9), table(LINE), grid=LINE)


def nest(x, n, out):
    i, j = mc.global_id(0), mc.global_id(1)
    a, total = int(x[i, j]), 0
    for p in range(n):
        if (a + p) % 4 == 0:
            continue
        for q in range(a % 5 + 1):
            if q == j % 4:
                break
            r = 0
            while r < 3:
                r += 1
                if (a + r) % 3 == 0:
                    continue
                if a + p + q + r == 31:
                    out[1, i, j] = total
                    return
                if r > i:
                    break
                total += p + q * r
            else:
                total += 100
                if a % 7 == 0:
                    break
                continue
            total -= 1
        else:
            total *= 2
            if total > 700:
                break
        total += 3
    else:
        total = -total
    out[0, i, j] = total


@case(each=CHECKS)
def nested_loops(trial, checks):
    trial.agrees(nest, between(0, 40, PLANE), 4, table(PLANE, rows=2), grid=PLANE, checked=checks == "checked")


def leave_with_uniform_values(x, n, out):
    """Each value is the same for all items that are still looping, and differs once they have left."""
    i = mc.global_id(0)
    count, last = 0, -1
    for k in range(n):
        last = x[k]
        if k == x[i]:
            break
        count += 2
    out[0, i] = count
    out[1, i] = last
    out[2, i] = x[count // 2]
    flag = 0
    if x[i] % 2:
        for k in range(n):
            flag = k
    out[3, i] = flag
    skipped = 0
    for k in range(n):
        if x[i] > k:
            continue
        skipped += 1
    out[4, i] = skipped
    position = i
    for _ in range(x[i] % 4):
        position += 1
    out[5, i] = x[position % len(x)]


@case()
def values_after_divergent_exits(trial):
    trial.agrees(leave_with_uniform_values, between(0, 14, LINE), 10, table(LINE), grid=LINE)


def idle_paths(x, zero, far, out):
    """No item takes the paths that would fault or never end, though their operands are the same for all."""
    i = mc.global_id(0)
    a = x[i]
    if a > 100:
        out[0, i] = x[far] + 7 // zero
        out[1, 0] = 1
        while zero == 0:
            a += 1
    for _ in range(a - 100):
        out[2, i] = x[far]
    if a > 0:
        out[3, i] = 100 // a + x[a - 1]
    out[4, i] = x[i + far] if a > 100 else a
    assert a <= 100 or x[far] == 0


@case(each=CHECKS)
def paths_that_no_item_takes(trial, checks):
    trial.agrees(idle_paths, between(-3, 9, LINE), 0, 2**30, table(LINE), grid=LINE, checked=checks == "checked")


def one_item_acts(x, chosen, out):
    i = mc.global_id(0)
    if i == chosen:
        for k in range(len(x)):
            out[0] += x[k]
    if x[i] > 5:
        out[1] = 1
    if i >= chosen:
        return
    out[2 + i] = i


@case()
def stores_to_one_place(trial):
    for chosen in (0, 63, 64, LINE - 1):
        trial.agrees(one_item_acts, between(0, 7, LINE), chosen, blank(LINE + 2), grid=LINE)


def escape(limit, out):
    row, column = mc.global_id(0), mc.global_id(1)
    cx = np.float32(column) * 0.02 - 2
    cy = np.float32(row) * 0.1 - 0.5
    x = y = np.float32(0)
    n = 0
    while n < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        n += 1
    out[0, row, column], out[1, row, column] = n, x


@case("ieee")
def escape_times(trial):
    trial.agrees(escape, 12, table(PLANE, np.float32, 2), grid=PLANE)


def count_far(n, out):
    i = mc.global_id(0)
    state = np.uint32(i)
    for _ in range(n):
        state = state * 1664525 + 1013904223
    out[i] = state


@case()
def loops_of_over_65535_iterations(trial):
    trial.agrees(count_far, 66_000, blank(1, np.uint32), grid=1)
