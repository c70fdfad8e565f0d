"""Lists, comprehensions, generator expressions, inner functions, `match`, `operator` and `slice`."""

import enum
import functools
import math
import operator

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import between, blank, noise

ITEMS = 37


class Cell(enum.IntEnum):
    AIR = 0
    SAND = 1
    ROCK = 2


def bump(counts, k):
    if k < 0:
        return
    counts[k % len(counts)] += 1


def aliases(x, out):
    i = mc.global_id(0)
    a, b = [0] * 4, [1, 2, 3, 4]
    same, apart = a, a[:]
    either = a if x[i, 0] > 0 else b
    either[x[i, 1] % 4] = 9
    for value in x[i]:
        bump(same, value)
    b[1:3] = b[2], b[1]
    b.reverse()
    first, *rest = b
    rest[-1] += first
    out[i, :4], out[i, 4:8], out[i, 8:12] = a, b, apart
    out[i, 12:15] = rest
    out[i, 15] = (3 in a) + 2 * (a == apart) + 4 * (a < b) + 8 * len(a + b)


def rows(x, out):
    i = mc.global_id(0)
    table, repeated = [[0] * 3 for _ in range(2)], [[0] * 3] * 2
    for r in range(2):
        row = table[r]
        for c in range(3):
            row[c] += x[i, r + c]
            repeated[r][c] += x[i, c]
    table[0], table[1] = table[1], table[0]
    table[x[i, 0] % 2][-1] = 50
    out[i, :6] = [value for row in table for value in row]
    out[i, 6:9] = repeated[0]
    out[i, 9] = (np.array(table, np.int32) @ [1, 2, 3])[1]


def carried(x, out):
    i = mc.global_id(0)
    old, new = [0, 0, 0], [1, 1, 1]
    first = best = [-99, 0]
    pair, before = [0, 1], [5, 5]
    for k in range(x.shape[1]):
        for c in range(3):
            new[c] = old[c - 1] + x[i, k]
        old, new = new, old
        before, pair = pair, [pair[1], pair[0] + pair[1]]
        before[0] += 1
        if x[i, k] > best[0]:
            best = [x[i, k], k]
        if x[i, k] == 7:
            break
    best[1] += 100
    out[i, :12] = old + new + best + pair + before
    out[i, 12] = first[1]


def stack(x, out):
    i = mc.global_id(0)
    pending, top = [0] * 6, 0

    def push(value):
        nonlocal top
        pending[top] = value
        top += 1

    for value in x[i]:
        if value > 0:
            push(value)
        elif top:
            top -= 1
    out[i, :6], out[i, 6] = pending, top


def generators(x, out):
    i = mc.global_id(0)
    row, n, k = x[i], i % 6, 1000
    out[i, 0] = sum(row[k] * k for k in range(n))
    out[i, 1] = sum((row[a] - row[b] for a in range(n) for b in range(a) if row[a] > 0 if b != 1), k)
    out[i, 2] = max(row[k] for k in range(n + 1))
    out[i, 3] = min((row[k] for k in range(n) if row[k] % 2), default=-50)
    out[i, 4] = any(row[k] > -99 for k in range(100 * n))  # it stops before the index is out of range
    out[i, 5] = all(a <= b for a, b in zip(row[:n], row[::-1], strict=False))
    out[i, 6] = min(range(n + 1), key=lambda k: abs(row[k]))
    out[i, 7], out[i, 8] = max((value % 3, k) for k, value in enumerate(row))
    out[i, 9] = next((k for k in range(n) if row[k] < 0), -1)
    out[i, 10] = math.prod(k + 1 for k in range(n))
    out[i, 11] = sum(y * y for k in range(n) if (y := row[k] - 1) > 0)
    out[i, 12] = sum(row) + max(row) + sum(range(n)) + all(row)
    out[i, 13], out[i, 14] = (sum(k * c for k in range(3)) for c in (i, 2))
    out[i, 15] = functools.reduce(lambda a, b: 2 * a - b, row)


def adder(amount):
    def add(value):
        return value + amount

    amount *= 2
    return add


def twice(function, value):
    return function(function(value))


def closures(x, out):
    i = mc.global_id(0)
    scale = 1

    def scaled(value, /, shift=x[i, 0], *, sign=1):
        if value < 0:
            return shift
        return sign * value * scale

    out[i, 0] = scaled(x[i, 1])
    for k in range(i % 4):
        scale += k
        out[i, 1] += twice(scaled, x[i, k])
    if x[i, 2] > 0:
        scale = -3
    out[i, 2] = scaled(x[i, 3], 8, sign=-1)
    late, early = [lambda: k for k in range(3)], [lambda k=k: k for k in range(3)]  # noqa: B023
    out[i, 3:9] = [function() for function in late + early]
    out[i, 9] = adder(x[i, 4])(i)
    out[i, 10] = (lambda *values: (lambda: sum(values) + scale)())(i, x[i, 5])


def matches(x, out):
    i = mc.global_id(0)
    match x[i, 0]:
        case 0:
            found = 10
        case 1 | 2 | -3 as small:
            found = small
        case large if large > 4:
            found = 2 * large
        case _:
            found = -1
    out[i, 0] = found
    match Cell.SAND if x[i, 1] > 0 else Cell.ROCK:
        case Cell.AIR | Cell.SAND:
            out[i, 1] = 1
        case None:
            out[i, 1] = 2
    for k in range(3):
        match x[i, k] % 3, x[i, k + 1] % 2, k:
            case (0, other, _) | (other, 0, 1):
                out[i, 2] += other
            case 1, *_:
                continue
            case [_, *middle, int()]:
                out[i, 3] += middle[0]
                break


def functions_of_operators(x, out):
    i = mc.global_id(0)
    a, b = x[i, 0], x[i, 1] | 1
    for k, function in enumerate((operator.add, operator.floordiv, operator.xor, operator.lt, operator.isub)):
        out[i, k] = function(a, b)
    out[i, 5] = operator.neg(a) + operator.abs(b) + operator.inv(a) + operator.not_(a) + operator.index(b)
    out[i, 6] = functools.reduce(operator.mul, (a, b, 3), 2) + operator.contains((1, 3), b)
    out[i, 7] = max([(a, 1), (b, 2)], key=operator.itemgetter(0))[1]
    part = slice(1, None, 2) if a > 0 else slice(0, None, 3)
    out[i, 8] = sum(x[i, part]) + part.step + operator.getitem(x, (i, slice(2)))[1]
    out[i, 9:11] = [a, b, 3][slice(1, 3)]


OF_INTEGERS = {
    kernel.__name__: kernel
    for kernel in (aliases, rows, carried, stack, generators, closures, matches, functions_of_operators)
}


@case(each=OF_INTEGERS)
def of_integers(trial, name):
    trial.agrees(OF_INTEGERS[name], between(-4, 9, (ITEMS, 6)), blank((ITEMS, 16)), grid=ITEMS)


def promotes(x, out):
    i = mc.global_id(0)
    sums, total = [0.1] * 3, 0.1

    def add(value):
        nonlocal total
        total += value

    for k in range(i % 5):
        sums[k % 3] += x[i, k]
        add(x[i, k])
    vectors = [x[i, :2] * k for k in (1, 2)]
    vectors[i % 2] += x[i, 2:4]
    out[i, :3] = [value * 3.3 for value in sums]
    out[i, 3] = total * 3.3
    out[i, 4] = sum((x[i, k] for k in range(i % 5)), 0.1) * 3.3
    out[i, 5] = max(x[i, k] if k % 2 else 0.1 for k in range(i % 5 + 1)) * 3.3
    out[i, 6:8] = sum(vector * 2 for vector in vectors)


@case()
def promotions(trial):
    trial.agrees(promotes, noise(np.float32, (ITEMS, 6)), blank((ITEMS, 8), np.float32), grid=ITEMS)


def cooperates(x, out):
    i, t = mc.global_id(0), mc.local_id(0)
    tiles = [mc.shared([2, 8], np.int32) for _ in range(2)]

    def neighbours(k, value):
        tiles[k][1, t] = value
        mc.barrier()
        return tiles[k][1, t ^ 1]

    out[i, :2] = [neighbours(k, x[i, k]) for k in range(2)]
    out[i, 2] = tiles[0][1, 0] - tiles[1][1, 0]
    out[i, 3] = sum(mc.group_max(value) for value in x[i])


@case()
def cooperation(trial):
    trial.agrees(cooperates, between(-4, 9, (16, 6)), blank((16, 4)), grid=16, group=8)


def stores_past_the_end(out):
    items = [1, 2, 3]
    items[mc.global_id(0)] = 4
    out[mc.global_id(0)] = items[0]


def takes_the_least_of_nothing(out):
    out[mc.global_id(0)] = min(k + 5 for k in range(3 - mc.global_id(0)))


@case()
def faults(trial):
    trial.faults(stores_past_the_end, blank(4), grid=4, item=3, says=["out of range", "items[mc.global_id(0)] = 4"])
    trial.faults(takes_the_least_of_nothing, blank(4), grid=4, item=3, says=["min()", "empty"])
