"""Each way by which a tracked value could leave the tape's sight is an error."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp

X = np.array([0.5, -1.5, 2.0, 3.0], np.float32)


@mc.kernel
def double(x, out):
    out[mc.global_id(0)] = 2 * x[mc.global_id(0)]


def in_another_thread(x):
    double(mc.asarray(X), out := mc.asarray(X), grid=4)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(double, x, out, grid=4).result()


def lent_before(x):
    out = mc.asarray(X)
    view = np.asarray(out)
    out[...] = x
    return view


def capture(x):
    with mc.capture():
        pass


def replay(x):
    buffer = mc.asarray(X)
    with mc.runtime.recording.paused(), mc.capture() as graph:
        double(buffer, buffer, grid=4)
    buffer[...] = x
    graph.replay()


ESCAPES = {
    "float": (lambda x: float(x[0]), "a copy on the host"),
    "numpy": (lambda x: x.numpy(), "a copy on the host"),
    "tolist": (lambda x: x.tolist(), "a copy on the host"),
    "pickle": (pickle.dumps, "a copy on the host"),
    "asarray": (np.asarray, "a view for NumPy"),
    "fallback": (np.i0, "a view for NumPy"),
    "list": (lambda x: np.sum([x[0], x[1]]), "a view for NumPy"),
    "assignment": (lambda x: X.copy().__setitem__(..., x), "a view for NumPy"),
    "DLPack": (np.from_dlpack, "by DLPack"),
    "pointer": (lambda x: x.ptr, "`.ptr`"),
    "host output": (lambda x: double(x, X.copy(), grid=4), "writes a tracked value to a host array"),
    "host out": (lambda x: xp.cumsum(x, out=X.copy()), "a copy on the host"),
    "shared output": (lambda x: double(x, mc.from_dlpack(X.copy()), grid=4), "another library can see"),
    "lent": (lent_before, "another library can see"),
    "integers": (lambda x: x.view(np.int32) + 1, "float32 can't be used as int32"),
    "integer copy": (lambda x: x.view(np.int32).copy(), "can't be used as int32"),
    "integer fill": (lambda x: x.view(np.uint8)[3:4].fill(0), "can't be used as uint8"),
    "wider floats": (lambda x: x.view(np.float64).sum(), "can't be used as float64"),
    "thread": (in_another_thread, "another thread"),
    "capture": (capture, "can't capture"),
    "replay": (replay, "a graph's replay"),
    "option": (lambda x: xp.sum(x, initial=x[0]), "no derivative with respect to `initial`"),
}


@pytest.mark.parametrize("name", ESCAPES)
@pytest.mark.parametrize("transform", [mc.vjp, lambda f, x: mc.jvp(f, (x,), (x,))], ids=["vjp", "jvp"])
def test_escapes(name, transform):
    escape, message = ESCAPES[name]
    kept = []
    with mc.device("cpu"), pytest.raises(mc.LaunchError, match=message):
        transform(lambda x: kept.append(x) or escape(x), X)
    assert kept[0].tolist() == X.tolist()


def test_a_native_program_has_no_derivative(device):
    if device.backend != "opencl":
        pytest.skip("the program is in OpenCL C")
    source = "__kernel void twice(__global float *x) { x[get_global_id(0)] *= 2; }"
    twice = mc.Program(source, "opencl").kernel("twice")
    with device, pytest.raises(mc.LaunchError, match="`twice` is no Python kernel"):
        mc.vjp(lambda x: twice(x, grid=4, group=4), X)


def test_a_fault_that_is_swallowed_ends_the_gradient():
    def loss(x):
        with pytest.raises(mc.KernelError):
            double(x, x[:2], grid=4)
        return x.sum()

    with mc.device("cpu"), pytest.raises(mc.LaunchError, match="went on after"):
        mc.grad(loss)(X)


def test_a_queued_fault_is_raised_before_the_way_back(lazy):
    def faulty(x):
        double(x, out := xp.empty_like(x[:2]), grid=4)
        return out

    pullback = mc.vjp(faulty, mc.asarray(X, device=lazy))[1]
    with pytest.raises(mc.KernelError, match="out of range"):
        pullback(None)
    with pytest.raises(mc.LaunchError, match="has failed"):
        pullback(None)


def test_threads_take_gradients_side_by_side():
    weights = mc.asarray(X)
    gradient = mc.grad(lambda x: (x * x * weights).sum())
    with ThreadPoolExecutor(3) as pool:
        found = [*pool.map(gradient, [n * X for n in range(9)])]
    assert np.array_equal(found, [2 * n * X * X for n in range(9)])
