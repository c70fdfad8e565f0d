"""The debug device reports races and reads of unset memory, and nothing else."""

import itertools
import random

import numpy as np
import pytest

import manycore as mc
from manycore.interpreter import races

GLOBAL_CELLS = np.zeros(4, np.int32)


def report(kernel, *arguments, **how):
    with pytest.raises(mc.KernelError) as raised:
        kernel(*arguments, device="debug", **how)
    return str(raised.value)


def ints(*shape):
    return np.zeros(shape, np.int32)


@mc.kernel
def neighbour(step, first_barrier, second_barrier, out):
    me = mc.local_id(0)
    slots = mc.shared(4, np.int32)
    for turn in range(2):
        slots[me] = me + turn
        if first_barrier:
            mc.barrier()
        out[mc.global_id(0)] = slots[(me + step) % 4]
        if second_barrier:
            mc.barrier()


@pytest.mark.parametrize(("step", "barriers"), [(1, (0, 1)), (-1, (0, 1)), (1, (1, 0)), (-1, (1, 0))])
def test_a_missing_barrier_shows_both_lines_and_both_items(step, barriers):
    message = report(neighbour, step, *barriers, ints(8), grid=8, group=4)
    assert message.startswith("data race on element")
    assert "`slots`" in message
    assert "slots[me] = me + turn" in message
    assert "out[mc.global_id(0)] = slots[(me + step) % 4]" in message
    assert "write by work-item" in message and "read by work-item" in message
    assert "mc.barrier()" in message


def test_both_barriers_leave_no_race():
    out = ints(8)
    neighbour(1, 1, 1, out, grid=8, group=4, device="debug")
    assert out.tolist() == [2, 3, 4, 1] * 2


def test_a_barrier_does_not_order_two_groups():
    @mc.kernel
    def across(x, out):
        i = mc.global_id(0)
        x[i] = i
        mc.barrier()
        out[i] = x[i - 1] if i else 0

    message = report(across, ints(8), ints(8), grid=8, group=4)
    assert "element [3] of `x`: the read by work-item 4 conflicts with the write by work-item 3" in message
    assert "two launches" in message


def test_a_collective_orders_no_memory():
    @mc.kernel
    def after_a_sum(x):
        value = mc.group_sum(x[0])
        if mc.local_id(0) == 0:
            x[0] = value

    assert "write by work-item 0 conflicts with the read by work-item 1" in report(
        after_a_sum, ints(1), grid=4, group=4
    )


def test_items_of_several_axes_are_named():
    @mc.kernel
    def row_totals(x, out):
        i, j = mc.global_id(0), mc.global_id(1)
        out[i] += x[i, j]

    message = report(row_totals, ints(2, 3), ints(2), grid=(2, 3))
    assert "read by work-item (0, 1) conflicts with the write by work-item (0, 0)" in message


def test_stores_race_only_if_their_values_differ():
    @mc.kernel
    def store(x, out):
        out[0] = x[mc.global_id(0)]

    x, out = np.full(50, 3, np.int32), ints(1)
    store(x, out, grid=50, device="debug")
    assert out[0] == 3
    x[40] = 4
    assert "write by work-item 40" in report(store, x, out, grid=50)


def test_atomics_race_with_plain_accesses():
    @mc.kernel
    def count_and_look(counter, out):
        mc.atomic_add(counter, 0, 1)
        out[mc.global_id(0)] = counter[0]

    assert "atomic update by work-item 1" in report(count_and_look, ints(1), ints(2), grid=2)


def test_a_plain_read_may_start_a_swap_loop():
    @mc.kernel
    def double(cell):
        old = cell[0]
        while (seen := mc.atomic_cas(cell, 0, old, old * 2)) != old:
            old = seen

    cell = np.ones(1, np.int32)
    double(cell, grid=5, device="debug")
    assert cell[0] == 32


def test_races_are_seen_through_overlapping_arguments():
    @mc.kernel
    def copy(source, target):
        i = mc.global_id(0)
        target[i] = source[i]

    x = ints(9)
    assert "data race" in report(copy, x[:-1], x[1:], grid=8)
    assert "data race" in report(copy, x, x.view(np.uint8)[5:], grid=2)
    copy(x[:8:2], x.view(np.uint8)[5::8], grid=4, device="debug")


def test_races_are_seen_in_global_arrays_and_helpers():
    def bump(slot):
        GLOBAL_CELLS[slot] += 1

    @mc.kernel
    def tally():
        bump(mc.global_id(0) % 4)

    message = report(tally, grid=5)
    assert "`GLOBAL_CELLS`" in message and "bump(mc.global_id(0) % 4)" in message


def test_unset_shared_memory():
    @mc.kernel
    def half_filled(out):
        me = mc.local_id(0)
        slots = mc.shared(4, np.int32)
        if me < 2 or mc.group_id(0) == 0:
            slots[me] = me
        mc.barrier()
        out[mc.global_id(0)] = slots[me]

    message = report(half_filled, ints(8), grid=8, group=4)
    assert message.startswith("read of element [2] of `slots`, which was never written")
    assert "work-item 6" in message
    assert "= slots[me]" in message and "slots = mc.shared(4, np.int32)" in message


@mc.kernel
def increment(x):
    x[mc.global_id(0)] += 1


@mc.kernel
def number(x):
    x[mc.global_id(0)] = mc.global_id(0)


def test_unset_device_memory_even_from_the_pool():
    for _ in range(3):
        x = mc.empty(8, np.int32, device="debug")
        number(x, grid=5)
        assert "element [5] of `x`, which was never written" in report(increment, x, grid=8)
        x.fill(0)
        del x


def test_reading_an_array_on_the_host_does_not_set_it():
    x = mc.empty(8, np.int32, device="debug")
    x.numpy()
    assert "never written" in report(increment, x, grid=8)


def test_an_unset_global_array():
    table = mc.empty(4, np.int32, device="debug")

    @mc.kernel
    def look_up(out):
        out[0] = table[2]

    assert "element [2] of `table`, which was never written" in report(look_up, ints(1), grid=1)
    table.fill(7)
    out = ints(1)
    look_up(out, grid=1, device="debug")
    assert out[0] == 7


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.fill(1),
        lambda x: x.__setitem__(slice(None), 1),
        lambda x: mc.copy(x, np.ones(4, np.int32)),
        lambda x: mc.copy(x, mc.full(4, 1, np.int32, device="cpu")),
        lambda x: np.asarray(x).fill(1),
        lambda x: np.from_dlpack(x).fill(1),
    ],
)
def test_the_host_sets_just_the_elements_that_it_writes(write):
    whole = mc.empty(8, np.int32, device="debug")
    write(whole[::-2])
    increment(whole[1::2], grid=4)
    assert whole[1::2].numpy().tolist() == [2] * 4
    assert "never written" in report(increment, whole[::2], grid=4)


def test_an_unset_read_is_reported_before_the_fault_that_it_causes():
    @mc.kernel
    def follow(links, out):
        out[links[0] % 2 + 5] = 1

    assert "never written" in report(follow, mc.empty(1, np.int32, device="debug"), ints(1), grid=1)


def test_short_histories_find_the_first_race_that_whole_ones_do():
    generator = random.Random(0)
    outcomes = set()
    for _ in range(4000):
        kinds = generator.choice([["write"], ["read"] * 6 + ["write"], ["atomic", "read", "cas"]])
        history, everything = [], []
        for group, barriers in itertools.product(range(2), range(4)):
            items = generator.sample(range(3), generator.choice([0, 1, 1, 1, 2, 3]))
            for item in generator.choices(items, k=2 * len(items)) if items else ():
                kind = generator.choice(kinds)
                stored = generator.choice([b"a"] * 5 + [b"b", b"c"]) if kind == "write" else None
                access = races.Access(kind, (group, item), group, barriers, stored, None, 0)
                expected = any(races.record([earlier], access) for earlier in everything)
                assert (races.record(history, access) is not None) == expected
                outcomes.add(expected)
                if expected:
                    history, everything = [], []
                else:
                    everything.append(access)
    assert outcomes == {False, True}
