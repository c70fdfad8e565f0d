import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp
from tests.unit.frameworks import samples

jax = pytest.importorskip("jax")
jnp = jax.numpy
layer, in_place, plain = mc.jax_op(samples.layer), mc.jax_op(samples.in_place), samples.layer_in(jnp)


@pytest.fixture(autouse=True)
def cpu():
    with mc.device("cpu"):
        yield


def inputs():
    return tuple(map(jnp.asarray, samples.inputs()))


def close(found, right):
    def compare(a, b):
        assert isinstance(a, jax.Array) and (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(np.asarray(a, np.complex128), np.asarray(b, np.complex128), rtol=1e-5, atol=1e-5)

    jax.tree.map(compare, found, right)


def both(function):
    return jax.value_and_grad(lambda x, w: (function(x, w) ** 2).sum(), argnums=(0, 1))


def test_values_and_gradients_on_each_device(device):
    with device:
        close(both(layer)(*inputs()), both(plain)(*inputs()))
        close(jax.jit(both(layer))(*inputs()), both(plain)(*inputs()))


def test_derivatives_by_a_python_number():
    square = mc.jax_op(xp.square)
    assert (jax.grad(square)(3.0), *jax.jvp(square, (3.0,), (2.0,)), jax.hessian(square)(3.0)) == (6, 9, 12, 2)


TRANSFORMS = {
    "nothing": lambda f, x, w: f(x, w),
    "jit": lambda f, x, w: jax.jit(f)(x, w),
    "grad of jit": lambda f, x, w: both(jax.jit(f))(x, w),
    "vmap": lambda f, x, w: jax.vmap(f, (1, None))(jnp.stack([x, 2 * x], 1), w),
    "grad of vmap": lambda f, x, w: both(jax.vmap(f, (None, 0)))(x, x),
    "per sample": lambda f, x, w: jax.jit(jax.vmap(both(f), (None, 0)))(x, x),
    "jvp": lambda f, x, w: jax.jvp(f, (x, w), (x, w)),
    "hessian": lambda f, x, w: jax.hessian(lambda w: f(x, w).sum())(w),
    "grad of grad": lambda f, x, w: both(lambda x, w: both(f)(x, w)[1][0])(x, w),
    "checkpoint": lambda f, x, w: both(jax.checkpoint(f))(x, w),
    "empty": lambda f, x, w: jax.jit(both(f))(x[:0], w),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    close(
        TRANSFORMS[name](in_place, *(given := inputs())), jax.jit(TRANSFORMS[name], static_argnums=0)(plain, *inputs())
    )
    close(given, inputs())


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_only_what_is_written_is_copied(wrap):
    seen = []

    def watched(x, w):
        seen[:] = x._address, w._address
        return samples.in_place(x, w)

    x, w = inputs()
    wrap(mc.jax_op(watched))(x, w).block_until_ready()
    assert seen[0] != x.unsafe_buffer_pointer() and seen[1] == w.unsafe_buffer_pointer()


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_containers_and_integers(wrap):
    operation, (x, w) = mc.jax_op(samples.nested), inputs()
    close(wrap(lambda x, w: operation({"x": x, "w": w}, power=3))(x, w), (x.argmax(1), [x**3, w, w.sum()]))
    close(wrap(both(lambda x, w: operation({"x": x, "w": w}, power=3)[1][0]))(x, w), both(lambda x, w: x**3)(x, w))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_other_floats(wrap):
    x, w = inputs()
    half, z = jnp.asarray([1, 2], jnp.bfloat16), w + 1j * x[0]
    close(wrap(both(mc.jax_op(xp.multiply)))(half, half), both(jnp.multiply)(half, half))
    close(wrap(both(mc.jax_op(lambda z, w: abs(z * z + w))))(z, w), jax.jit(both(lambda z, w: abs(z * z + w)))(z, w))
    close(wrap(both(mc.jax_op(lambda x, w: x.astype(np.float64) * w)))(x, w), both(jnp.multiply)(x, w))


def test_numpys_arrays_are_taken_as_jax_takes_them():
    x, w = samples.inputs(np.float64)
    close(jax.jit(lambda: layer(x, w))(), plain(*inputs()))
    close(both(layer)(x, w), both(plain)(*inputs()))
    close(jax.jit(jax.grad(lambda w: layer(x, w).sum()))(w), jax.grad(lambda w: plain(x, w).sum())(w))


def test_a_number_that_jit_traces_arrives_as_an_array():
    close(jax.jit(layer)(*inputs(), 0.5), plain(*inputs(), 0.5))


@pytest.mark.parametrize(("function", "cause"), [(samples.noisy, "generator"), (samples.reading, "needs values")])
def test_a_function_that_cant_be_repeated_is_not_transformed(function, cause):
    operation, (x, _) = mc.jax_op(function), inputs()
    assert operation(x).shape == x.shape
    for transformed in (jax.jit(operation), jax.grad(lambda x: operation(x).sum())):
        with pytest.raises(mc.LaunchError, match=cause):
            transformed(x)


def test_a_fault_is_reported_with_its_line():
    x, w = inputs()
    with pytest.raises(Exception, match=r"(?s)out of range.*samples\.py"):
        jax.jit(layer)(x, w[:2]).block_until_ready()


def test_a_pullback_keeps_the_arguments_and_refuses_a_changed_global():
    ones, table = np.ones(2, np.float32), np.array([1, 2], np.float32)
    host, own = 3 * ones, mc.asarray(5 * ones)
    operation = mc.jax_op(lambda x, host, own: x * host * own * table)
    pullback = jax.vjp(lambda x: operation(x, host, own), ones)[1]
    host[...] = own[...] = 0
    assert pullback(ones)[0].tolist() == [15, 30]
    table[0] = 7
    with pytest.raises(mc.LaunchError, match="`table`, which has changed"):
        pullback(ones)
