"""A barrier is reached by every item of its group or refused, and a fault never hangs it."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import between, blank


def after_a_return(x, n):
    i = mc.global_id(0)
    if i >= n:
        return
    mc.barrier()
    x[i] = 1


def in_a_branch(x, n):
    if mc.local_id(0) < n:
        mc.barrier()
    x[0] = 1


def in_a_ragged_loop(x, n):
    for _ in range(mc.local_id(0)):
        mc.barrier()
    x[0] = 1


def after_a_break(x, n):
    for k in range(n):
        if x[mc.global_id(0)] == k:
            break
        mc.barrier()


def after_a_continue(x, n):
    for k in range(n):
        if mc.local_id(0) == k:
            continue
        mc.barrier()


def wait():
    mc.barrier()


def in_a_helper(x, n):
    if mc.global_id(0) % 2:
        wait()


def under_a_written_array(x, n):
    if x[0] > 0:
        mc.barrier()
    x[0] = 1


def under_a_scan(x, n):
    if mc.group_scan(1) > n:
        x[0] = mc.group_sum(1)


def under_a_tainted_name(x, n):
    iterations = 1
    if mc.local_id(0) == 0:
        iterations = 2
    for _ in range(iterations):
        mc.barrier()


def after_a_short_circuit(x, n):
    x[0] = mc.local_id(0) > n and mc.group_any(True)


@case()
def divergent_barriers_are_refused(trial):
    for kernel, says in (
        (after_a_return, ["i >= n", "uard"]),
        (in_a_branch, ["mc.local_id(0) < n"]),
        (in_a_ragged_loop, ["range(mc.local_id(0))"]),
        (after_a_break, ["x[mc.global_id(0)] == k"]),
        (after_a_continue, ["mc.local_id(0) == k"]),
        (in_a_helper, ["mc.global_id(0) % 2"]),
        (under_a_written_array, ["x[0] > 0"]),
        (under_a_scan, ["mc.group_scan(1) > n"]),
        (under_a_tainted_name, ["range(iterations)"]),
        (after_a_short_circuit, ["mc.local_id(0) > n"]),
    ):
        trial.rejects(kernel, blank(16), 3, grid=16, group=8, says=says)


def exchange(x, picks, slots_read, iterations, out):
    i, me = mc.global_id(0), mc.local_id(0)
    slots = mc.shared(mc.group_size(0), np.int32)
    value = x[picks[i]]
    for step in range(iterations):
        slots[me] = value
        mc.barrier()
        value += slots[slots_read[i] * step]
        mc.barrier()
    assert value >= 0
    out[i] = mc.group_sum(value)


@case(each=(5, 96))
def faults_before_barriers(trial, size):
    n = 3 * size
    x, picks, zeros, out = between(0, 9, n), np.arange(n, dtype=np.int32), np.zeros(n, np.int32), blank(n)
    for item in (0, size + 3, n - 1):
        only = (picks == item).astype(np.int32)
        how = {"grid": n, "group": size, "item": item}
        trial.faults(exchange, x, picks + only * n, zeros, 2, out, says=["`x`"], **how)
        trial.faults(exchange, x, picks, only * (size - 1), 3, out, says=["`slots`", f"({size},)"], **how)
        trial.faults(exchange, x - only * 99, picks, zeros, 0, out, says=["assert value >= 0"], **how)
    trial.agrees(exchange, x, picks, zeros, 2, out, grid=n, group=size)


def until_all_have_found(a, out):
    i = mc.global_id(0)
    k, found = i, False
    while not mc.group_all(found):
        found = a[k] == 5
        if not found:
            k += 1
    out[i] = k


def wait_for_the_first(a, far, out):
    done = False
    while not mc.group_any(done):
        if mc.local_id(0) == 0:
            done = a[far] >= 0
        mc.barrier()
    out[mc.global_id(0)] = 1


@case()
def faults_end_loops_that_vote(trial):
    a = between(0, 5, 90)
    trial.faults(until_all_have_found, a, blank(80), grid=80, group=40, says=["index 90 "])
    trial.faults(wait_for_the_first, a, 90, blank(80), grid=80, group=40, says=["index 90 "])
    a[[30, -1]] = 5
    trial.agrees(until_all_have_found, a, blank(80), grid=80, group=40)


def broadcast_from(source, out):
    i = mc.global_id(0)
    out[i] = mc.group_broadcast(i, source)


@case()
def a_broadcast_from_outside_the_group_faults(trial):
    trial.faults(broadcast_from, 8, blank(16), grid=16, group=8, says=["mc.group_broadcast(i, source)"])


def hoard(length: mc.Const[int], out):
    slots = mc.shared(length, np.int32)
    slots[mc.local_id(0)] = 1
    mc.barrier()
    out[mc.global_id(0)] = slots[0]


@case()
def groups_must_fit(trial):
    trial.rejects(hoard, 8, blank(20), grid=20, error=mc.Error, says=["group"])
    trial.rejects(hoard, 8, blank(20), grid=20, group=8, error=mc.LaunchError, says=["24"])
    items, size = trial.limit("group_items", 1024), trial.limit("shared_memory", 2**15)
    trial.rejects(hoard, 8, blank(8), grid=2 * items, group=2 * items, error=mc.Error, says=[str(items)])
    trial.rejects(hoard, size // 4 + 1, blank(8), grid=8, group=8, error=mc.Error, says=["shared", str(size)])
