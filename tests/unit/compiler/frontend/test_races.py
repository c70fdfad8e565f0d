"""The data races that are faults on every device, and the correct kernels that look like them."""

import numpy as np
import pytest

import manycore as mc

N = 512


def total(x, out, n):
    out[0] += x[mc.global_id(0)]


def spelled_out(x, out, n):
    out[n - 1] = x[mc.global_id(0)] + out[n - 1]


def pasted_loop(x, out, n):
    for i in range(n):
        out[i] += 1


def pasted_while(x, out, n):
    i = 0
    while i < n:
        out[int(x[i])] *= 2
        i += 1


def pasted_reversal(x, out, n):
    for i in range(n // 2):
        out[i], out[n - 1 - i] = out[n - 1 - i], out[i]


def grid_stride(x, out, n):
    i = mc.global_id(0)
    while i < len(x):
        out[0] += x[i]
        i += mc.grid_size(0)


def until_a_negative(x, out, n):
    for k in range(mc.global_id(0), len(x), mc.grid_size(0)):
        if x[k] < 0:
            break
        out[0] += x[k]


def through_another_element(x, out, n):
    out[1] = out[0] + 1
    out[0] = out[1]


def through_a_loop(x, out, n):
    s = out[0]
    for k in range(n):
        s += x[k]
    out[0] = s


def guarded(x, out, n):
    i = mc.global_id(0)
    if 0 < i < n - 1:
        out[0] += x[i]


def returns_early(x, out, n):
    i = mc.global_id(0)
    if i >= n:
        return
    out[0] -= x[i]


def strided(x, out, n):
    for k in range(mc.global_id(0), n, mc.grid_size(0)):
        out[0] += x[k]


def counts(x, out, n):
    if x[mc.global_id(0)] > 0:
        out[0] += 1


def greatest(x, out, n):
    out[0] = max(out[0], x[mc.global_id(0)])


def greatest_by_a_branch(x, out, n):
    i = mc.global_id(0)
    if x[i] > out[0]:
        out[0] = x[i]


def row(x, out, n):
    out[:3] += x[mc.global_id(0)]


def by_group(x, out, n):
    out[mc.group_id(0)] += x[mc.global_id(0)]


def by_leaders(x, out, n):
    s = mc.group_sum(x[mc.global_id(0)])
    if mc.local_id(0) == 0:
        out[0] += s


def in_shared(x, out, n):
    s = mc.shared(1, np.float32)
    s[0] = 0
    mc.barrier()
    s[0] += x[mc.global_id(0)]
    mc.barrier()
    out[mc.global_id(0)] = s[0]


RACING = [
    total,
    spelled_out,
    pasted_loop,
    pasted_while,
    pasted_reversal,
    through_a_loop,
    grid_stride,
    until_a_negative,
    through_another_element,
    guarded,
    returns_early,
]
RACING += [strided, counts, greatest, greatest_by_a_branch, row, by_group, by_leaders, in_shared]


def arguments():
    return np.arange(1, N + 1, dtype=np.float32) % N, np.zeros(N, np.float32), N


@pytest.mark.parametrize("function", RACING)
def test_a_race_is_a_fault(function, device):
    kernel = mc.kernel(function)
    kernel(*arguments(), grid=1, group=1, device=device)
    with pytest.raises(mc.KernelError, match=r"(?s)data race.*(atomic|grid=1)"):
        kernel(*arguments(), grid=N, group=64, device=device)


def test_a_warm_launch_on_a_larger_grid():
    kernel, (x, out, n) = mc.kernel(pasted_loop), arguments()
    for _ in range(3):
        kernel(x, out, n, grid=1)
    kernel(x, out, 0, grid=N)
    with pytest.raises(mc.KernelError, match="never reads its position"):
        kernel(x, out, n, grid=2)
    assert (out == 3).all()


def test_an_axis_that_the_index_ignores():
    @mc.kernel
    def sums(x, out):
        out[mc.global_id(0)] += x[mc.global_id(0), mc.global_id(1)]

    out = np.zeros(4)
    sums(np.ones((4, 2)), out, grid=(4, 1))
    assert (out == 1).all()
    with pytest.raises(mc.KernelError, match="data race"):
        sums(np.ones((4, 2)), out, grid=(4, 2))


def first_only(x, out, n):
    if mc.global_id(0) == 0:
        out[0] += 1


def others_return(x, out, n):
    if mc.global_id(0) > 0:
        return
    out[0] += 1


def last_only(x, out, n):
    i = mc.global_id(0)
    if i >= n - 1 and x[i] == 0:
        out[0] += 1


def one_match(x, out, n):
    if x[mc.global_id(0)] == 64:
        out[0] += 1


def each_takes_its_own(x, out, n):
    for k in range(3):
        if k != mc.global_id(0):
            continue
        out[k] += k == 0


def others_break(x, out, n):
    for k in range(2):
        if k == 1:
            out[0] += 1
        if mc.global_id(0) > 0:
            break


def one_round(x, out, n):
    for _ in range(1 - mc.global_id(0)):
        out[0] += 1


def index_in_local(x, out, n):
    own = mc.local(100, np.int32)
    own[n % 7] = mc.global_id(0)
    out[own[n % 7]] += mc.global_id(0) == 0


def one_item_loops(x, out, n):
    i = mc.global_id(0) * 4
    while i < 4:
        out[0] += 0.25
        i += 1


def overwrites_first(x, out, n):
    out[1] = 0.5
    out[0] = out[1] * 2


def one_value(x, out, n):
    out[0] = max(out[0], 1)


def never_loads(x, out, n):
    out[0] = (out[0] if n < 0 else 0) + 1


def reads_another(x, out, n):
    out[0] = out[1] + 1


def by_ticket(x, out, n):
    if mc.atomic_add(out, 1, 1) == 0:
        out[0] += 1


def in_turns(x, out, n):
    for turn in range(64):
        if mc.local_id(0) == turn:
            out[mc.group_id(0)] += 1 / 64
        mc.barrier()


def all_read_first(x, out, n):
    old = out[mc.group_id(0)]
    mc.barrier()
    out[mc.group_id(0)] = old + 1


CORRECT = [first_only, others_return, last_only, one_match, each_takes_its_own, others_break, one_round]
CORRECT += [one_item_loops, overwrites_first]
CORRECT += [index_in_local, one_value, never_loads, reads_another, by_ticket, in_turns, all_read_first]


@pytest.mark.parametrize("function", CORRECT)
def test_a_correct_kernel_runs(function):
    x, out, n = arguments()
    mc.kernel(function)(x, out, n, grid=N, group=64)
    assert out[0] == 1


def test_a_last_group_of_one_item():
    @mc.kernel
    def last_group(out):
        if mc.group_id(0) == 1:
            out[0] += 1

    out = np.zeros(1)
    last_group(out, grid=65, group=64)
    assert out[0] == 1
    with pytest.raises(mc.KernelError, match="data race"):
        last_group(out, grid=66, group=64)
