"""Forward mode through control flow, each kind of memory and the group, and the launches that carry it."""

import math

import numpy as np
import pytest

import manycore as mc
from manycore.runtime import recording
from manycore.runtime.launch.derivatives.flows import flow
from tests.unit.compiler.passes.autodiff.support import Mapping, differences, noise

X = np.array([0.3, -1.2, 2.5, 0.9, -0.4, 1.7, 0.1, -2.2])


@mc.kernel(float32=True)
def everything(x, out):
    i, me = mc.global_id(0), mc.local_id(0)
    board, own = mc.shared(4, x.dtype), mc.local(3, x.dtype)
    board[me] = x[i] * x[i]
    mc.barrier()
    total, k = board[3 - me], 0
    while total < 9:
        total, k = total * 1.5 + 0.5, k + 1
        if k == 2:
            continue
        own[k % 3] += math.sin(total)
        if k > 4:
            break
    total += mc.group_scan(x[i]) * mc.group_max(x[i]) + mc.group_broadcast(own[1], 2) - mc.group_sum(own[0])
    mc.atomic_add(out, i // 2, total)


def test_forward_mode_takes_the_whole_language(device):
    v = noise(X, 0)
    expected = differences(Mapping(everything, group=4).value, X, v)
    tangent = Mapping(everything, device=device, group=4).forward(X.astype(np.float32), v.astype(np.float32))[1]
    np.testing.assert_allclose(tangent, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.extended
def test_collectives_to_the_second_order():
    Mapping(everything, group=4).check(X, order=2)


def test_a_scan_keeps_the_small_cotangents_behind_a_large_one():
    @mc.kernel
    def scan(x, out):
        out[mc.global_id(0)] = mc.group_scan(x[mc.global_id(0)])

    assert Mapping(scan, group=4).reverse(np.ones(4), np.array([1e30, 1, 1, 1])).tolist() == [1e30, 3, 2, 1]


@mc.kernel
def relay(source, first, second, target, counts):
    first[0] = 2 * source[0]
    target[0] = second[0]
    counts[0] = int(source[0])


def tracked_after(first, second, counts=None):
    source, target = mc.ones(1), mc.ones(1)
    with mc.capture():
        relay(source, first, second, target, mc.zeros(1, np.int64) if counts is None else counts, grid=1)
        launch = recording.current().commands[-1]
    return flow(launch, [True, False, False, False, False]).tracked_after


def test_tracking_passes_between_arguments_only_where_their_elements_overlap():
    both = mc.zeros(4)
    assert tracked_after(both[::2], both[1::2]) == (True, True, False, False, False)
    assert tracked_after(both[:2], both[1:]) == (True, True, True, True, False)


def test_a_view_of_tracked_floats_as_another_type_is_refused():
    both = mc.zeros(2)
    with pytest.raises(mc.LaunchError, match="views the tracked float64s of `first` as float32s"):
        tracked_after(both, both.view(np.float32))
    with pytest.raises(mc.CompileError, match="`counts` views tracked floats as integers"):
        tracked_after(both, mc.zeros(1), both.view(np.int64))


@mc.kernel
def cube(x, out):
    i = mc.global_id(0)
    out[i] = x[i + int(x[i] > 99)] ** 3


def test_a_derived_launch_can_be_captured_and_reports_faults(device):
    mapping = Mapping(cube, device=device)
    x, v = mapping.array(np.ones(2, np.float32)), mapping.array(np.ones(2, np.float32))
    with mc.capture() as graph:
        tangent = mc.jvp(mapping, (x,), (v,))[1]
    x[...] = 2
    graph.replay()
    assert tangent.numpy().tolist() == [12, 12]
    with pytest.raises(mc.KernelError, match="index 2 is out of range"):
        mapping.forward(np.full(2, 100, np.float32), np.ones(2, np.float32))
