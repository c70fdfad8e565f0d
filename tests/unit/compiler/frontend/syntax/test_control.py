"""Statements, joins and views, against CPython."""

import itertools
from typing import Any, Final, NamedTuple

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import agrees, codes, translate


def test_a_reused_name_neither_promotes_nor_faults():
    def kernel(small, out):
        i = mc.global_id(0)
        if i % 2:
            v = small[0]
            out[i] = v
        else:
            v = 1000 + i
            out[i] = v
        for k in range(i):
            v = small
            v = v[0] + 1
            out[i] += int(v) * k

    agrees(kernel, np.array([7], np.uint8), np.zeros(5, int), grid=5)


def test_what_is_surely_set_can_be_read():
    def kernel(a, out):
        i = mc.global_id(0)
        for k in range(3):
            last = a[k]
        while True:
            found = a[i]
            if found >= 0:
                break
        if i > 0 and (before := a[i - 1]) > 1 and before < 4:
            out[i] = before
        if not (i < 2 or (twice := 2 * a[i]) > 9):
            out[i] += twice
        for row in range(i + 1):
            for column in range(row + 1):  # noqa: B007
                pass
        out[i] += last + found + 100 * column + 1000 * k

    agrees(kernel, np.arange(6), np.zeros(6, int), grid=6)


def test_loops_that_never_go_round():
    def first(a):
        for value in a:
            return value
        return -1

    def third(a):
        for k in range(2, 5):
            return a[k]

    def kernel(a, out):
        i = mc.global_id(0)
        out[i] = first(a[i:]) + third(a)
        for _ in range(0):
            out[i] = out
        else:
            out[i] += 1

    agrees(kernel, np.arange(4) + 5, np.zeros(6, int), grid=6)


def test_narrow_values_that_are_not_summed_are_fine():
    def kernel(a, out):
        best = parity = last = 0
        wrapped = np.uint8(0)
        for value in a:
            best = max(best, value + 1)
            parity ^= value
            last = value + a[last % 2]
            wrapped += value
        out[0], out[1], out[2], out[3] = best, parity, last, wrapped

    agrees(kernel, np.array([200, 100, 7], np.uint8), np.zeros(4, int), grid=1)


def test_ranges_at_the_limits():
    def kernel(bounds, out):
        i = mc.global_id(0)
        start, stop, step = int(bounds[i, 0]), int(bounds[i, 1]), int(bounds[i, 2])
        for number, value in enumerate(range(start, stop, step)):
            out[i, 0], out[i, 1] = number, value
        for value in reversed(range(start, stop, step)):
            out[i, 2] = value
        out[i, 3] = len(range(start, stop, 2**62)) + 10 * len(range(start, stop, -(2**62)))
        out[i, 4] = (0 in range(start, stop, step)) + 2 * (start in range(start, stop, step))

    ends = (-(2**63), -(2**62), -1, 0, 5, 2**62 + 1, 2**63 - 1)
    bounds = np.array(list(itertools.product(ends, ends, (2**61 + 1, 2**63 - 1, -(2**62), -(2**63)))))
    agrees(kernel, bounds, np.zeros((len(bounds), 5), int), grid=len(bounds))


def test_slices_with_run_time_bounds():
    def digits(view):
        total = 0
        for value in view:
            total = total * 10 + int(value)
        return total

    def kernel(a, bounds, out):
        i = mc.global_id(0)
        start, stop, step = bounds[i, 0], bounds[i, 1], bounds[i, 2]
        for k, view in enumerate((a[start:stop:step], a[start::step], a[:stop:step], a[start:stop], a[::step][1:])):
            out[i, k] = digits(view)

    ends = (-(2**63), -7, -5, -2, 0, 1, 4, 5, 2**63 - 1)
    bounds = np.array(list(itertools.product(ends, ends, (1, 2, 9, 2**63 - 1, -1, -3, -(2**63)))))
    agrees(kernel, np.arange(1, 6), bounds, np.zeros((len(bounds), 5), int), grid=len(bounds))


def test_views_of_different_buffers_and_layouts():
    def kernel(dense, strided, unaligned, out):
        i = mc.global_id(0)
        own = mc.local(3, np.complex64)
        own[1] = 2j
        first, second, third, fourth = dense, strided, unaligned, own
        for _ in range(i):
            first, second, third, fourth = second, third, fourth, first
        out[i] = first[1] + (dense, own, strided)[i % 3][-2]

    values = (np.arange(6) * (1 + 3j)).astype(np.complex64)
    unaligned = np.zeros(25, np.uint8)[1:].view(np.complex64)
    unaligned[:] = values[3:]
    agrees(kernel, values[:3], values[::-2], unaligned, np.zeros(9, np.complex64), grid=9)


def test_a_local_is_zeroed_in_every_round():
    def kernel(out):
        i = mc.global_id(0)
        for k in range(i):
            scratch = mc.local((2, 2), np.int32)
            scratch[k % 2, 1] += k
            out[i] += scratch.T[1, 0] + 10 * scratch[..., 1][1] + scratch[None].size

    agrees(kernel, np.zeros(5, int), grid=5)


def test_arrays_without_axes():
    def kernel(total, out):
        total += 2
        total[...] = total * 3
        out[0] = total[()] + total

    agrees(kernel, np.array(1.5), np.zeros(1), grid=1)


class Ray(NamedTuple):
    origin: tuple
    speed: float = 2.0

    def at(self, time):
        return self.origin[0] + time * self.speed

    @property
    def is_fast(self):
        return self.speed > 2


def test_tuples():
    def kernel(a, out):
        i = mc.global_id(0)
        ray = Ray((a[i], i))
        for _ in range(i):
            ray = ray._replace(speed=ray.speed + 0.5)
        head, *middle, tail = (*ray.origin, 1, 2) + (3,) * 2
        out[i, 0] = ray.at(2) + ray.is_fast + head + len(middle) + middle[0] + tail
        out[i, 1] = ((i, 1) < (2, i)) + 2 * ((i, 2) == (2, i)) + 4 * (i in (1, 3)) + 8 * ((i,) >= (1, 0))
        for weight, value in zip((1, 2.5, 4), a[i:], strict=False):
            out[i, 2] += weight * value
        out[i, 3] = (10, 20.5, 30)[i % 3 - 1] + sum((i, 2), 3) + any((i > 3, 0)) + all((i, 1)) + max((i, 2, 1))

    agrees(kernel, np.arange(5.0), np.zeros((5, 4)), grid=5)


def test_annotations_that_hold():
    def kernel(a):
        i: int = mc.global_id(0)
        x: np.floating = a[i]
        y: "np.float32 | None" = x  # noqa: UP037
        pair: tuple[int, Any] = (i, y)
        many: Final[tuple[float, ...]] = (1.0, 2.0)
        view: mc.Array[np.float32, 1] = a
        same: a.dtype.type = view[i]
        a[i] = pair[1] + many[1] + same

    agrees(kernel, np.arange(3, dtype=np.float32), grid=3)


def never_set(a, n):
    for k in range(n):  # noqa: B007
        pass
    a[0] = k


def uneven(a, n):
    for _ in zip(a, range(n), strict=True):
        pass


def stands_still(a, n):
    a[0] = len(range(0, 5, n))


def slices_by_zero(a, n):
    a[0] = len(a[::n])


def huge_index(a, n):
    a[np.uint64(n) - 1] = 1


def past_a_tuple(a, n):
    a[0] = (1, 2)[n + 2]


def constant_past_a_tuple(a, n):
    if n == 0:
        a[0] = (1, 2)[2]


def divides_constants(a, n):
    if n == 0:
        a[0] = 1 // 0


def raises(a, n):
    raise IndexError(f"{n=} of {a.shape}, {a[0]:.1f}")


def outgrows(a, n):
    a[0] = np.int8(1) + (n + 200)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (never_set, "`k` was never set"),
        (uneven, "unequal lengths"),
        (stands_still, "step can't be zero"),
        (slices_by_zero, "step can't be zero"),
        (huge_index, f"index {2**64 - 1} is out of range for axis 0 of `a`, shape (2,)"),
        (past_a_tuple, "index 2 is out of range for `(1, 2)`, a tuple of 2"),
        (constant_past_a_tuple, "index 2 is out of range"),
        (divides_constants, "division by zero"),
        (raises, "IndexError: n=0 of (2,), 0.0"),
        (outgrows, "the Python int 200 doesn't fit int8"),
    ],
)
def test_faults(kernel, words):
    with pytest.raises(mc.KernelError) as caught:
        mc.kernel(kernel)(np.zeros(2), 0, grid=1, device="cpu")
    assert words in str(caught.value)


def test_unchecked_keeps_only_assert_and_raise():
    def kernel(a, n):
        a[n] = 5 // n + (1 << n) + n**n + (np.int8(1) + n)
        assert n > 0
        if n > 5:
            raise ValueError

    unchecked = translate(kernel, np.zeros(2), 1, checked=False)
    assert codes(unchecked).count("check") == len(unchecked.program.sites) == 2


def test_print_writes_what_python_does(capfd):
    def kernel(a, n):
        print("n", n, a[0], (n, a[0]), Ray((n,)), None, sep="; ", end="!\n")
        print(f"{a[0]} {a[0]!r} {n:+05d} {n / 7:{10}.{3}e} {{{n > 2}}}", "100%" + str(n * 1j))

    arguments = (np.array([0.1], np.float32), 3)
    kernel(*arguments)
    expected = capfd.readouterr().out
    mc.kernel(kernel)(*arguments, grid=1, device="cpu")
    assert capfd.readouterr().out == expected


def test_each_use_of_a_loop_has_its_own_types():
    def total(a, wide):
        found = a[0]
        for k in range(1, len(a)):
            found = found + (np.float64(a[k]) if wide else a[k])
        return found

    def kernel(out, *arrays):
        for _ in range(len(out[0])):
            for number, a in enumerate(arrays):
                for wide in (True, False):
                    out[number, int(wide)] = total(a, wide)

    dtypes = ["f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "f2", "i1", "u1"]
    arrays = [np.array([100.1, 100.2, 100.3]).astype(dtype) for dtype in dtypes]
    out, expected = np.zeros((2, len(arrays), 2))
    with np.errstate(all="ignore"):
        kernel(expected, *arrays)
    mc.kernel(kernel)(out, *arrays, grid=1, device="cpu")
    assert out.tolist() == expected.tolist()
