"""Cooperative kernels on the CPU, where one thread runs a whole group from barrier to barrier."""

import numpy as np
import pytest

import manycore as mc


def test_a_loop_sees_its_own_writes_to_a_local_array():
    @mc.kernel
    def accumulate(x, out):
        i = mc.global_id(0)
        totals = mc.local(2, np.int64)
        totals[0] = i
        for k in range(len(x)):
            totals[0] += x[k]
        out[i] = mc.group_max(totals[0])

    out = np.zeros(16, np.int64)
    accumulate(np.arange(20), out, grid=16, group=8)
    np.testing.assert_array_equal(out, np.repeat([197, 205], 8))


@pytest.mark.parametrize("columns", [1, 3, 9])
def test_a_group_that_is_one_column_reads_only_its_own(columns):
    @mc.kernel
    def scale(factors, out):
        i, j = mc.global_id(0), mc.global_id(1)
        assert factors[j] > 0
        out[i, j] = mc.group_sum(factors[j] * i)

    factors, out = np.pad(np.arange(1, columns + 1), 8)[8:-8], np.zeros((4, columns), np.int64)
    scale(factors, out, grid=out.shape, group=(4, 1))
    np.testing.assert_array_equal(out, np.broadcast_to(6 * factors, out.shape))


@pytest.mark.parametrize("rows", [1, 4])
def test_a_group_that_is_one_column_branches_on_it(rows):
    @mc.kernel
    def count(out):
        i, j = mc.global_id(0), mc.global_id(1)
        for _ in range(j):
            out[i, j] += mc.group_sum(1)
        if j % 2 == 1:
            mc.barrier()
            out[i, j] += 100

    out, j = np.zeros((4, 7), np.int64), np.arange(7)
    count(out, grid=out.shape, group=(rows, 1))
    np.testing.assert_array_equal(out, np.broadcast_to(rows * j + j % 2 * 100, out.shape))


@pytest.mark.parametrize("stop", [2, 99])
def test_the_group_returns_from_a_loop_whose_rounds_some_items_skip(stop):
    @mc.kernel
    def count(n, stop, out):
        i = mc.global_id(0)
        for k in range(n):
            if k == stop:
                return
            if i % 2 == 0:
                if k == 1:
                    continue
                out[i] += 10
            out[i] += 1
        out[i] = mc.group_sum(out[i])

    out = np.zeros(16, np.int64)
    count(4, stop, out, grid=16, group=8)
    np.testing.assert_array_equal(out, [11, 2] * 8 if stop == 2 else [4 * (33 + 4)] * 16)


def test_a_count_of_rounds_that_some_items_skipped_is_still_uniform():
    @mc.kernel
    def count(out):
        i = mc.global_id(0)
        rounds = 0
        while rounds < 100:
            if mc.group_any(out[i] > 30):
                break
            rounds += 1
            if i % 2 == 0:
                if out[i] > 0:
                    continue
                out[i] += 1
            out[i] += 10
        steps = 0
        for _ in range(rounds):
            steps += mc.group_sum(1)
        if rounds > 9:
            return
        mc.barrier()
        out[i] += steps

    out = np.zeros(16, np.int64)
    count(out, grid=16, group=8)
    np.testing.assert_array_equal(out, [11 + 32, 40 + 32] * 8)


def test_a_value_is_still_uniform_if_the_other_path_raises():
    def rounds_for(value, n):
        if value >= 0:
            return n + 1
        raise ValueError("negative")

    @mc.kernel
    def count(n, out):
        i = mc.global_id(0)
        rounds, total = rounds_for(out[i], n), 0
        for _ in range(rounds):
            total += mc.group_sum(1)
        if rounds > 9:
            return
        mc.barrier()
        out[i] = total

    out = np.zeros(16, np.int64)
    count(2, out, grid=16, group=8)
    np.testing.assert_array_equal(out, 24)
