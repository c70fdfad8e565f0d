"""Faults and prints. test_oclgrind.py runs this file again where a diverging barrier or a stray access is noticed."""

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.targets.gpu import reports

GROUP = 8


@mc.kernel
def gather(index, out):
    out[mc.global_id(0)] = out[index[mc.global_id(0)]]


def test_every_queued_fault_is_delivered_once_and_later_launches_run(opencl):
    errors = []
    stream = mc.Stream(opencl, on_error=errors.append)
    launches = reports.FAULT_SLOTS + 20
    indices = mc.asarray(np.repeat(100 + np.arange(launches), 4).reshape(launches, 4))
    out = mc.asarray(np.arange(8))
    for launch in range(launches):
        gather(indices[launch], out, grid=4, stream=stream)
    gather(mc.asarray(np.arange(4, 8)), out, grid=4, stream=stream)
    stream.synchronize()
    assert [str(error).split()[1] for error in errors] == [str(100 + n) for n in range(launches)]
    assert out.numpy().tolist() == [4, 5, 6, 7] * 2


def test_a_fault_ends_other_items_endless_loops(opencl):
    @mc.kernel
    def spin(a, rounds):
        i = mc.global_id(0)
        assert i != 0, "first"
        for _ in range(rounds):
            while a[i] >= 0:
                a[i] ^= 1

    with pytest.raises(mc.KernelError, match="first"):
        spin(np.zeros(4, np.int32), 2**62, grid=4, group=1)


def test_no_item_passes_a_barrier_that_a_faulted_one_never_reached(opencl):
    @mc.kernel
    def rotate(a, index, out):
        me = mc.local_id(0)
        tile = mc.shared(GROUP, np.int64)
        tile[me] = a[index[mc.global_id(0)]]
        mc.barrier()
        out[mc.global_id(0)] = tile[(me + 1) % GROUP]

    index = np.arange(GROUP)
    index[3] = 10**9
    out = mc.full(GROUP, -1)
    with pytest.raises(mc.KernelError, match=r"index 1000000000 .*\n.*work-item \(?3"):
        rotate(mc.asarray(np.arange(GROUP)), mc.asarray(index), out, grid=GROUP, group=GROUP)
        mc.synchronize()
    assert (out.numpy() == -1).all()


def count_from_memory(control, bad, out):
    me = mc.local_id(0)
    total = bad[bad[me]]
    for _ in range(control[0]):
        total += mc.group_sum(me)
    out[me] = total


def break_on_a_load(control, bad, out):
    me = mc.local_id(0)
    k = 0
    while True:
        out[me] += bad[bad[me]]
        if control[k] == 0:
            break
        mc.barrier()
        k += 1


def loop_until_all_agree(control, bad, out):
    me = mc.local_id(0)
    while mc.group_any(out[me] < control[0]):
        out[me] += 1 + bad[bad[me]]


def bound_found_by_a_loop(control, bad, out):
    me = mc.local_id(0)
    out[me] = bad[bad[me]]
    k = 0
    while control[k] != 0:
        k += 1
    for _ in range(k):
        out[me] += mc.group_scan(1)


def return_before_the_barrier(control, bad, out):
    me = mc.local_id(0)
    if bad[me] != 0:
        raise ValueError("bad item")
    if control[3] == 1:
        return
    mc.barrier()
    if me % 2:
        return
    out[me] = 1


def branch_on_a_quotient(control, bad, out):
    me = mc.local_id(0)
    step = 12 // (1 - min(bad[me], 1))
    if 12 // control[0] == 4:
        out[me] = mc.group_max(step + me)
    else:
        mc.barrier()


EXPECTED = {
    count_from_memory: [84] * GROUP,
    break_on_a_load: [0] * GROUP,
    loop_until_all_agree: [3] * GROUP,
    bound_found_by_a_loop: [3 * (me + 1) for me in range(GROUP)],
    return_before_the_barrier: [1, 0] * (GROUP // 2),
    branch_on_a_quotient: [19] * GROUP,
}


@pytest.mark.parametrize("function", EXPECTED, ids=lambda function: function.__name__)
def test_a_group_stays_together_whichever_items_fault(opencl, function):
    kernel, control = mc.kernel(function), np.array([3, 2, 1, 0])
    for faulting in ([0], [5], range(GROUP)):
        bad = np.zeros(GROUP, np.int64)
        bad[list(faulting)] = 10**9
        with pytest.raises(mc.KernelError):
            kernel(control, bad, np.zeros(GROUP, np.int64), grid=GROUP, group=GROUP)
    out = np.zeros(GROUP, np.int64)
    kernel(control, np.zeros(GROUP, np.int64), out, grid=GROUP, group=GROUP)
    assert out.tolist() == EXPECTED[function]


def test_prints_keep_the_order_of_their_launches(opencl, capsys):
    @mc.kernel
    def say(number, a):
        print(number, a[0])

    a = mc.asarray(np.array([0.5], np.float32))
    for number in range(12):
        say(number, a, grid=2)
    mc.synchronize()
    assert capsys.readouterr().out.splitlines() == [f"{number} 0.5" for number in range(12) for _ in range(2)]


def test_prints_beyond_the_buffer_are_counted_and_hide_no_fault(opencl, capsys, monkeypatch):
    monkeypatch.setattr(reports, "PRINT_WORDS", 6 * 10 + 3)

    @mc.kernel
    def flood(a):
        for k in range(len(a) + 24):
            print(k)
        a[a[0]] = 63  # no other kernel has this text, so none shares its smaller buffer through the cache

    with pytest.warns(RuntimeWarning, match="10 prints are shown and 15 were dropped"), pytest.raises(mc.KernelError):
        flood(np.array([7]), grid=1)
    assert capsys.readouterr().out.split() == [str(k) for k in range(10)]


@mc.kernel
def join_nearest(weights, cost, done, parent):
    latest = 0
    for _ in range(len(cost) - 1):
        done[latest] = 1
        best, nearest = np.float32(1e30), 0
        for v in range(len(cost)):
            if done[v]:
                continue
            if weights[latest, v] < cost[v]:
                cost[v], parent[v] = weights[latest, v], latest
            if cost[v] < best:
                best, nearest = cost[v], v
        latest = nearest


def test_one_work_item_runs_nested_loops_that_look_for_faults(opencl):
    """Intel's vectoriser would crash on this."""
    places = np.array([0, 7, 3, 8], np.float32)
    weights, cost, parent = abs(places[:, None] - places), np.full(4, 99, np.float32), np.zeros(4, np.int32)
    join_nearest(weights, cost, np.zeros(4, np.uint8), parent, grid=1)
    assert (parent.tolist(), cost[1:].tolist()) == ([0, 2, 0, 1], [4, 3, 1])
