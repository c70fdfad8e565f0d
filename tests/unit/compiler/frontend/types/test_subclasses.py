"""Subclasses of numbers, arrays and tuples mean what they do in Python, or are refused."""

import enum
import math

import numpy as np
import pytest

import manycore as mc


class Cell(enum.IntEnum):
    AIR = 0
    ROCK = 2
    SAND = 3

    def doubled(self):
        return 2 * self


class Flag(enum.IntFlag):
    A = 1
    B = 2
    C = 4


class Metres(float):
    pass


class Odd(float):
    def __mul__(self, other):
        return 123.0


class Pair(tuple):
    def __getitem__(self, index):
        return 7


STEP = Metres(0.1)
WITH_ARRAY = (np.ones(1), Cell.ROCK)


def promotion(u, x, cell, flags, step):
    v = np.array((u[0], u[1]))
    return (
        *(u[0] * Cell.ROCK, Cell.ROCK * u[0], u[0] * cell, u[0] * WITH_ARRAY[1], (v * cell)[0], u[0] << cell),
        *(x[0] * STEP, step * x[0], x[1] == STEP, x[1] > step, x[1] in (STEP,), STEP * np.float64(x[0]) * x[0]),
        *(np.multiply(u[0], cell), np.minimum(x[0], step), np.where(u[0] < 0, x[0], STEP), divmod(u[0], cell)[0] * 9),
        *(sum((u[0], cell, u[0])), v.clip(Cell.AIR, cell)[0] * 200, u[0] * max(cell, Cell.ROCK)),
        math.prod((x[0], step)),
    )


def plain_results(u, x, cell, flags, step):
    return (
        *(x[0] * (step * 1), x[0] * +step, x[0] * float(step), x[0] * step.real, x[0] * abs(STEP), math.floor(step)),
        *(u[1] - int(cell), u[1] - cell.value, u[1] - Cell.SAND.value, u[1] - (cell + 0), Cell.ROCK.doubled()),
    )


def identity(u, x, cell, flags, step):
    chosen = Cell.ROCK if u[0] > 5 else Cell.SAND
    return (
        *(cell is Cell.SAND, cell is not Cell.ROCK, chosen is Cell.ROCK, chosen is cell, Cell.ROCK is Flag.B),
        *(isinstance(cell, Cell), isinstance(cell, int), type(chosen) is Cell, isinstance(cell + 1, Cell)),
        *(cell is None, u[0] * chosen, u[0] * (Cell.AIR, Cell.ROCK)[u[1]]),
    )


def flag_operators(u, x, cell, flags, step):
    gathered = Flag.A
    for k in range(u[1] + 1):
        gathered |= 2 * k
    return (
        *(~Flag.A, ~(Flag.A | Flag.B), ~flags, 255 & ~flags, ~(flags ^ Flag.C), ~(int(u[1]) & Flag.A), ~gathered),
        *(Flag.A in flags, Flag.B not in flags, Flag.A | -4, ~cell, ~(cell & Flag.A), u[0] * (flags & Flag.C)),
        *(u[0] & ~Flag.A, (flags & Flag.A) is Flag.A),
    )


def merging(u, x, cell, flags, step):
    either = step if u[0] > 5 else x[0]
    state = Cell.AIR
    for _ in range(u[1] + 1):
        state = Cell.ROCK if state is Cell.AIR else Cell.SAND
    return either, u[0] * state, min(x[0], step)


def evaluate(function, out, *arguments):
    for k, value in enumerate(function(*arguments)):
        out[k] = value


def arguments(cell=Cell.SAND, flags=Flag.A | Flag.C, step=STEP):
    return np.array([200, 1], np.uint8), np.array([3, 0.1], np.float32), cell, flags, step


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("function", [promotion, plain_results, identity, flag_operators, merging])
def test_python_agrees(function, device):
    kernel = mc.kernel(evaluate)
    for given in (arguments(), arguments(Cell.ROCK, Flag.B, Metres(0.7))):
        wanted, out = np.zeros((2, 32))
        evaluate(function, wanted, *given)
        kernel(function, out, *given, grid=1, device=device)
        assert out.tolist() == wanted.tolist()


@mc.kernel
def first(value, out):
    out[0] = value[0]


def test_an_argument_keeps_its_class_in_warm_launches():
    @mc.kernel
    def scale(u, by, out):
        out[0] = u[0] * by

    out = np.zeros(1)
    for by, wanted in [(2, 144), (Cell.ROCK, 400)] * 3:
        scale(np.array([200], np.uint8), by, out, grid=1)
        assert out[0] == wanted


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda: Odd(2), lambda: np.matrix([[1.0]]), lambda: Pair((1, 2))])
def test_own_operators_are_refused(make):
    value = make()

    @mc.kernel
    def closed(out):
        out[0] = value[0]

    with pytest.raises(mc.LaunchError, match="has its own"):
        first(value, np.zeros(1), grid=1)
    with pytest.raises(mc.CompileError, match="has its own"):
        closed(np.zeros(1), grid=1)


def test_a_subclass_that_changes_nothing_is_an_array():
    class Labelled(np.ndarray):
        def __array_finalize__(self, source):
            self.label = "x"

    out = np.zeros(1).view(Labelled)
    first(np.ones(1).view(Labelled), out, grid=1)
    assert out[0] == 1


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda u, x, cell, flags, step: (u[0] * (cell if u[1] else 2),), "Cell or int"),
        (lambda u, x, cell, flags, step: (~(flags if u[1] else 2),), "Flag or int"),
        (lambda u, x, cell, flags, step: (flags | -int(u[0]),), "negative"),
        (lambda u, x, cell, flags, step: (~(flags | 8),), "no name"),
        (lambda u, x, cell, flags, step: print(repr(cell)), "its own way"),
    ],
)
def test_what_a_kernel_cannot_follow(function, words):
    with pytest.raises(mc.Error, match=words):
        mc.kernel(evaluate)(function, np.zeros(1), *arguments(), grid=1)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_the_operators_of_arrays():
    for host in arguments()[:2]:
        array = mc.asarray(host)
        for number in (2, Cell.ROCK, Cell.SAND, 0.1, STEP, Metres(0.7)) * 3:
            np.testing.assert_array_equal((array * number).numpy(), host * number, strict=True)
            np.testing.assert_array_equal((array == number).numpy(), host == number, strict=True)
        for other in (Odd(2), np.matrix([[1.0], [2.0]])):
            with pytest.raises(ValueError, match="has its own"):
                array * other
