"""The five programs for JAX, each compiled whole, with `lax.scan` over its steps."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.gradients.array_steps import Steps

STEPS = Steps(jnp, jnp.int32, lambda size, index, rows: jax.ops.segment_sum(rows, index, size))


def _differentiated(loss, count, inputs):
    arguments = [jnp.asarray(each) if isinstance(each, np.ndarray) else each for each in inputs]
    static = [n for n, each in enumerate(inputs) if isinstance(each, int)]
    both = jax.jit(jax.value_and_grad(loss, argnums=tuple(range(count))), static_argnums=static)
    return lambda: jax.block_until_ready(both(*arguments))


def _repeated(step, state, steps, *constants):
    return jax.lax.scan(lambda now, _: (step(*now, *constants), None), state, length=steps)[0]


def smoke(*inputs):
    def error(wind, smoke, target, steps):
        return ((_repeated(STEPS.smoke, (wind, smoke), steps)[1] - target) ** 2).mean()

    return _differentiated(error, 1, inputs)


def springs(*inputs):
    def error(rest, ends, x, target, steps):
        return ((_repeated(STEPS.springs, (x, jnp.zeros_like(x)), steps, rest, *ends.T)[0] - target) ** 2).mean()

    return _differentiated(error, 1, inputs)


def mpm(*inputs):
    def error(v, x, target, steps):
        state = x, v, jnp.zeros((len(x), 2, 2)), jnp.tile(jnp.eye(2), (len(x), 1, 1))
        return ((_repeated(STEPS.mpm, state, steps)[0] - target) ** 2).mean()

    return _differentiated(error, 1, inputs)


def splats(*inputs):
    return _differentiated(STEPS.splats_error, 3, inputs)


def scan(*inputs):
    def error(x, steps, a, b, c):
        by_time = [each.swapaxes(0, 1) for each in (x, steps, b, c)]
        _, y = jax.lax.scan(lambda state, now: STEPS.scan(state, a, *now), jnp.zeros((len(x), *a.shape)), by_time)
        return (y**2).mean()

    return _differentiated(error, 5, inputs)
