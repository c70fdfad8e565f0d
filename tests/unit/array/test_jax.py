import numpy as np
import pytest

import manycore as mc

jax = pytest.importorskip("jax")


@mc.kernel
def double(x, y):
    y[mc.global_id(0)] = 2 * x[mc.global_id(0)]


def test_a_jax_array_is_read_but_never_written(device):
    frozen, host = jax.numpy.ones(4), np.zeros(4, np.float32)
    writes = (lambda x, y: double(x, y, grid=4), lambda x, y: mc.ops.add(x, x, out=y), lambda x, y: mc.copy(y, x))
    with device:
        for write in writes * 2:
            host[:] = 0
            write(frozen, host)
            assert host.all()
            with pytest.raises(mc.LaunchError, match=r"read-only.*JAX.*copy"):
                write(host * 3, frozen)
    assert frozen.tolist() == [1] * 4


def test_an_array_that_shares_its_memory_is_read_only():
    frozen = jax.numpy.ones(4)
    with pytest.raises(mc.LaunchError, match="read-only"):
        mc.from_dlpack(frozen)[1:].fill(0)
    mc.asarray(frozen, copy=True).fill(0)
    assert frozen.tolist() == [1] * 4


def doubled(x):
    y = np.empty(4, np.float32)
    double(x, y, grid=4)
    return y


@pytest.mark.parametrize("function", [doubled, mc.asarray, mc.from_dlpack, mc.ops.sum])
def test_a_tracer_is_refused(function):
    for traced in (jax.jit(function), jax.grad(function), jax.vmap(function)):
        with pytest.raises(mc.LaunchError, match="pure_callback"):
            traced(jax.numpy.ones(4))


def test_a_callback_is_the_way_out():
    traced = jax.jit(lambda x: jax.pure_callback(doubled, x, x))
    assert [traced(jax.numpy.full(4, value, np.float32)).tolist() for value in (1, 5)] == [[2] * 4, [10] * 4]
