"""`mc.grad` and its like: their arguments and results, and what the tape follows."""

import collections
import dataclasses
import math
import types

import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp

X = np.array([0.5, -1.5, 2.0, 3.0], np.float32)


@mc.kernel
def multiply_into(x, y):
    x[mc.global_id(0)] *= y[mc.global_id(0)]


@mc.kernel
def accelerate(stiffness, x, v):
    i = mc.global_id(0)
    v[i] -= 0.1 * stiffness * x[i]


def cubes(x):
    return (x * x * x).sum()


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=2e-5, atol=1e-6)


def test_kernels_in_place_and_arithmetic(device):
    def simulate(stiffness, x):
        v = xp.zeros_like(x)
        for _ in range(3):
            accelerate(stiffness, x, v, grid=len(x))
            x += 0.1 * v
        return (x * x).sum()

    def by_hand(stiffness):
        x, v = X.astype(complex), 0
        for _ in range(3):
            v = v - 0.1 * stiffness * x
            x = x + 0.1 * v
        return (x * x).sum()

    x = mc.asarray(X, device=device)
    loss, (of_stiffness, of_x) = mc.value_and_grad(simulate, (0, 1))(2.0, x)
    exact = by_hand(2 + 1e-20j)
    assert (type(of_stiffness), of_x.device, loss.dtype) == (float, device, np.float32)
    close(loss, exact.real)
    close(of_stiffness, exact.imag * 1e20)
    close(of_x, 2 * X * exact.real / (X * X).sum())
    close(mc.jvp(simulate, (2.0, x), (1.0, None))[1], of_stiffness)
    assert x.tolist() == X.tolist()


def test_overlapping_copies_fills_and_broadcasts(device):
    def shuffle(x):
        x[1:] = x[:-1]
        x[2] = 7
        grid = xp.broadcast_to(x[::-1], (2, 4)).copy()
        grid.T[0] = x[1]
        return grid[:, ::3], grid[1, 1:3]

    with device:
        _, pullback = mc.vjp(shuffle, X)
        close(pullback((np.array([[1, 2], [4, 8]]), np.array([16, 32])))[0], [47, 0, 0, 0])
        close(pullback((None, [1, 2]))[0], [2, 0, 0, 0])
        ends, middle = mc.jvp(shuffle, (X,), (X + 1,))[1]
    close(ends, np.full((2, 2), 1.5))
    close(middle, [0, 1.5])


def test_an_overlapping_copy_reads_before_it_writes(device):
    def spread(x):
        x[::2] = x[:4]
        return x

    x = mc.asarray(np.arange(8, dtype=np.float32), device=device)
    result, pullback = mc.vjp(spread, x)
    assert pullback(x)[0].tolist() == [0, 3, 4, 9, 0, 5, 0, 7]
    assert result.tolist() == spread(x).tolist() == [0, 1, 1, 3, 2, 5, 3, 7]


def test_second_derivatives(device):
    def loss(x):
        multiply_into(x, x.copy(), grid=4)
        return x @ x

    with device:
        slope, product = mc.jvp(mc.grad(loss), (X,), (X + 1,))
    close(slope, 4 * X**3)
    close(product, 12 * X**2 * (X + 1))


def test_an_inner_gradient_is_not_confused_with_an_outer():
    def outer(x):
        return x * mc.grad(lambda y: x * y + y)(1.0)

    assert mc.jvp(outer, (3.0,), (1.0,)) == (12, 7)
    assert mc.grad(lambda x: mc.jvp(lambda y: y * y * x, (x,), (1.0,))[1])(3.0) == 12


def test_nested_arguments_keep_their_kinds():
    Pair = collections.namedtuple("Pair", "scale shift")

    def loss(parameters, count, *, data):
        assert type(count) is int and isinstance(data, mc.Array)
        pair = parameters["pair"]
        return (parameters["w"][0] * data * pair.scale).sum() * count + pair.shift, "note"

    parameters = {"w": [X, mc.asarray(X), None], "pair": Pair(2.0, np.float32(1))}
    found, aux = mc.grad(loss, has_aux=True)(parameters, 3, data=X)
    assert aux == "note" and found["pair"] == Pair(3 * (X * X).sum(), 1)
    assert [*map(type, (*found["w"], *found["pair"]))] == [np.ndarray, mc.Array, type(None), float, np.float32]
    close(found["w"][0], 6 * X)
    close(found["w"][1], 0 * X)


@dataclasses.dataclass(frozen=True, slots=True)
class Layer:
    weights: object
    shift: object


def test_a_dataclass_is_a_container():
    def loss(layers):
        (layer,) = layers
        return (layer.weights * mc.stop_gradient(layer).weights).sum() + layer.shift**2

    (found,) = mc.grad(loss)([Layer(X, 3.0)])
    assert (type(found), found.weights.tolist(), found.shift) == (Layer, X.tolist(), 6)
    close(mc.jvp(loss, ([Layer(X, 3.0)],), ([Layer(None, 2.0)],))[1], 12)
    result, pullback = mc.vjp(lambda layer: Layer(layer.shift, layer.weights**2), Layer(2.0, 3.0))
    assert (result, pullback(Layer(5.0, 1.0))) == (Layer(3, 4), (Layer(4, 5),))


def test_a_float_stays_a_value():
    def loss(rate):
        first = rate
        rate *= 3
        return first * rate

    assert mc.value_and_grad(loss)(2.0) == (12, 12)


def test_tensors_give_tensors(torch):
    value, slope = mc.value_and_grad(cubes)(torch.from_numpy(X))
    assert isinstance(value, torch.Tensor) and torch.equal(slope, torch.from_numpy(3 * X * X))


def test_results_that_depend_on_nothing():
    assert mc.value_and_grad(lambda x: 1.0)(2.0) == (1.0, 0.0)
    assert mc.grad(lambda x: x.sum())(np.zeros((0, 3))).shape == (0, 3)
    assert mc.grad(cubes)(np.zeros(0, np.float32)).shape == (0,)
    (_, _), (of_ones, of_order) = mc.jvp(lambda x: (xp.ones(2), xp.argsort(x)), (X,), (X,))
    assert of_ones.tolist() == [0, 0] and of_order is None


@pytest.mark.extended
def test_python_may_branch_on_values_and_print_them():
    def loss(x):
        while x.sum() > 1 and x[0] and int(x[3]) >= 0:
            x = x * 0.5
        assert f"{x[0]:.3f} {x[2]}" == "0.125 0.5" and "0.125" in repr(x)
        return x[x > 0].sum() * float(mc.stop_gradient(x[2]))

    close(mc.grad(loss)(X), [0.125, 0, 0.125, 0.125])


def test_complex_gradients_follow_jax():
    assert mc.grad(lambda z: (z * z.conj()).real)(3 + 4j) == 6 - 8j
    assert mc.vjp(lambda z: z * z, 3 + 4j)[1](1j) == (1j * (6 + 8j),)


def test_a_complex_number_that_is_broadcast_gets_both_parts():
    with mc.device("cpu"):
        assert mc.vjp(lambda z: z * np.array([1 + 2j, 4 + 8j]), 1j)[1]([1, 1]) == (5 + 10j,)


def test_launches_that_repeat_stay_on_the_native_path(compiling_device, slow_launches):
    def loss(x):
        table = xp.concat((x, x))
        for step in range(8):  # in two ways by turns, of which each has its own offsets and number
            first, second = (table[:4], table[4:])[:: (-1) ** step]
            accelerate(0.5 + step % 2, first * first, second, grid=4)
            multiply_into(first, second, grid=4)
        return table.sum()

    def by_hand(first):
        second = first
        for step in range(8):
            second = second - 0.1 * (0.5 + step % 2) * first * first
            first, second = second, first * second
        return first + second

    x, expected = mc.asarray(X / 4, device=compiling_device), by_hand(X.astype(float) / 4 + 1e-20j).imag * 1e20
    for _ in range(3):
        slow_launches.clear()
        close(mc.grad(loss)(x), expected)
        close(mc.jvp(loss, (x,), (X,))[1], expected @ X)
    assert not slow_launches


def test_records(device):
    @mc.kernel
    def energy(bodies, out):
        body = bodies[mc.global_id(0)]
        out[mc.global_id(0)] = body["count"] * body["v"][0] * body["v"][1]

    def loss(bodies):
        energy(bodies.copy(), out := mc.empty(2, np.float32), grid=2)
        return out.sum()

    bodies = np.array([((1, 2), 3), ((4, 5), 6)], [("v", "f4", 2), ("count", "i4")])
    with device:
        found = mc.grad(loss)(bodies)
    assert found["v"].tolist() == [[6, 3], [30, 24]] and not found["count"].any()


def test_copies_between_devices(lazy):
    close(mc.grad(lambda x: cubes(x.to(lazy)[::2]).to("cpu") + x[1])(X), [0.75, 1, 12, 0])


def test_a_gradient_can_be_captured(device):
    x = mc.asarray(X, device=device)
    with mc.capture() as graph:
        slope = mc.grad(mc.checkpoint(cubes))(x)
    for scale in (1, 2):
        x[...] = scale * X
        graph.replay()
        close(slope, 3 * (scale * X) ** 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mc.grad(3), "takes a function"),
        (lambda: mc.grad(cubes, "x"), "must be an int or a tuple"),
        (lambda: mc.grad(cubes, 1)(X), "has 1 positional"),
        (lambda: mc.grad(cubes, (0, -1))(X), "twice"),
        (lambda: mc.grad(cubes)(3), "with respect to floats"),
        (lambda: mc.grad(cubes)(np.arange(3)), "names int64"),
        (lambda: mc.grad(lambda x: x)(X), r"returned float32 \(4,\)"),
        (lambda: mc.grad(lambda x: None)(X), "returned None"),
        (lambda: mc.grad(lambda x: (x[0], x[1]))(X), "returned a tuple"),
        (lambda: mc.grad(cubes, has_aux=True)(X), "must return a pair"),
        (lambda: mc.vjp(lambda x: collections.deque([x]), X), "not a deque"),
        (lambda: mc.vjp(lambda x: x, X)[1](X[:2]), r"must be float32 \(4,\)"),
        (lambda: mc.vjp(lambda x: (x, x), X)[1]([X]), r"nested as \(\*, \*\)"),
        (lambda: mc.jvp(cubes, X, X), "must be tuples or lists"),
        (lambda: mc.jvp(xp.multiply, (2, X), (1, X)), "tangent of int must be None"),
        (lambda: mc.jvp(cubes, (mc.zeros(4, np.int32),), (mc.asarray(X),)), "tangent of int32 must be None"),
        (lambda: mc.jvp(lambda p: p.x, *[(types.SimpleNamespace(x=X),)] * 2), "tangent of SimpleNamespace"),
        (lambda: mc.vjp(lambda p: p.x, types.SimpleNamespace(x=X)), "inside this SimpleNamespace"),
        (lambda: mc.jvp(lambda p: p.shift, (Layer(X, X),), ((X, X),)), r"nested as Layer\(weights=\*"),
    ],
)
def test_wrong_calls(call, message):
    with pytest.raises(mc.LaunchError, match=message):
        call()


def test_an_integer_may_have_a_tangent_of_zeros():
    places = np.array([1, 2])
    close(mc.jvp(lambda n, at, x: n * x[at], (2, places, X), (0, 0 * places, X))[1], 2 * X[places])


def test_second_derivatives_of_a_large_launch_where_the_gradient_is_zero(device):
    @mc.kernel
    def line(w, x, y):
        i = mc.global_id(0)
        y[i] = w[0] * x[i] + w[-1]
        if x[i] < 0:
            y[i] += w[-(10**9) // (len(w) - 2)]

    def loss(w):
        line(w, xp.ones(4096, np.float32), y := xp.zeros(4096, np.float32), grid=4096)
        return (y * y).sum()

    with device:
        close(mc.jvp(mc.grad(loss), (0 * X[:2],), (X[:2],))[1], [-8192] * 2)


def test_a_deterministic_gradient_repeats_or_is_refused(compiling_device):
    @mc.kernel
    def look_up(table, places, out):
        out[mc.global_id(0)] = table[places[mc.global_id(0)]]

    def looked_up(table):
        look_up(table, places, out := xp.empty(len(places), np.float32), grid=len(places))
        return out

    random, count = np.random.default_rng(0), 2**20 if compiling_device.backend == "cpu" else 256
    places, weights = random.integers(0, 4, count, np.int32), random.random(count, np.float32)
    with compiling_device:
        pullback = mc.vjp(looked_up, X)[1]
        for _ in range(3):
            np.testing.assert_allclose(pullback(weights)[0], np.bincount(places, weights), rtol=1e-3)
        found = set()
        for threads in (1, 3, 4) if compiling_device.backend == "cpu" else ():
            with mc.settings.override(deterministic=True, num_threads=threads):
                found.add(pullback(weights)[0].tobytes())
        assert len(found) <= 1
        if not found:
            with mc.settings.override(deterministic=True), pytest.raises(mc.DeviceError, match="no fixed order"):
                pullback(weights)


# The user's own rules


def test_tracked_arrays_inside_objects_are_not_overlooked():
    rounded = mc.custom_vjp(lambda state: xp.round(state.parts[0]))
    rounded.defvjp(lambda state: (rounded(state), None), lambda _, g: (g,))

    def loss(x, use, is_tracked=True):
        state = types.SimpleNamespace(parts=[x if is_tracked else xp.asarray(X)], device=x.device, code=lambda: x)
        state.itself = state
        return (use(state) * x).sum()

    for use, constant in [(rounded, X.round()), (lambda state: mc.stop_gradient(state).parts[0], X)]:
        close(mc.grad(loss)(X, use, False), constant)
        with pytest.raises(mc.LaunchError, match="inside this SimpleNamespace"):
            mc.grad(loss)(X, use)


def test_a_custom_rule_may_use_the_host(device):
    @mc.custom_vjp
    def exponential(x, scale=2):
        return np.exp(scale * x.numpy())

    exponential.defvjp(
        lambda x, scale: (y := exponential(x, scale), {"slope": mc.asarray(y), "scale": scale}),
        lambda kept, g: (g * kept["slope"] * kept["scale"], None),
    )

    def loss(x):
        y = exponential(x=x)
        y *= x
        return y.sum()

    with device:
        close(mc.grad(loss)(X), np.exp(2 * X) * (1 + 2 * X))
        close(mc.jvp(exponential, (X,), (X,))[1], 2 * X * np.exp(2 * X))


def test_forward_mode_goes_through_a_custom_rule_under_a_gradient():
    sine = mc.custom_vjp(lambda x: xp.sin(x))
    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (3 * g * xp.cos(x),))
    assert mc.jvp(mc.grad(sine), (1.0,), (1.0,)) == pytest.approx((3 * math.cos(1), -3 * math.sin(1)))


TABLE = X.copy()


@mc.kernel
def multiply_by_table(x):
    x[mc.global_id(0)] *= TABLE[mc.global_id(0)]


class Scaler:
    def __init__(self):
        self.factors, self.unread = {"first": mc.asarray(X)}, X.copy()

    @property
    def factor(self):
        return self.factors["first"]

    def backward(self, _, g):
        return (g * self.factor,)


def with_backward(backward):
    function = mc.custom_vjp(lambda x: x * X)
    function.defvjp(lambda x: (function(x), None), backward)
    return function


def test_a_backward_rule_may_not_read_what_has_changed(device):
    def by_kernel(_, g):
        multiply_by_table(g := g.copy(), grid=4)
        return (g,)

    def count():
        nonlocal step
        step += 1

    def check(backward, change, name):
        pullback = mc.vjp(with_backward(backward), X)[1]
        scaler.unread += 1
        close(pullback(X)[0], X * X)
        change()
        with pytest.raises(mc.LaunchError, match=f"reads `{name}.*`, which has changed"):
            pullback(X)

    with device:
        own, host, step, steps, scaler = mc.asarray(X), X.copy(), 1, [*range(20)], Scaler()
        check(lambda _, g: (g * own,), lambda: multiply_into(own, own, grid=4), "own")
        check(lambda _, g, held=host: (g * held,), lambda: host.fill(0), "held")
        check(lambda _, g: (g * X * step,), count, "step")
        check(lambda _, g: (g * X * steps[1],), steps.reverse, "steps")
        check(scaler.backward, lambda: scaler.factors.update(first=own), "self.factors")
        try:
            check(by_kernel, lambda: TABLE.fill(0), "TABLE")
        finally:
            TABLE[...] = X


def test_a_backward_rule_may_keep_notes():
    total, calls = mc.zeros(4, np.float32), 0

    def backward(_, g):
        nonlocal total, calls
        total += g
        calls += 1
        return (g * X,)

    scale = with_backward(backward)
    pullback = mc.vjp(lambda x: scale(scale(x)), X)[1]
    for _ in range(2):
        close(pullback(X)[0], X**3)
    close(total, 2 * (X + X * X))
    assert calls == 4


def test_wrong_custom_rules():
    def with_rule(forward, backward=lambda _, g: (g,)):
        function = mc.custom_vjp(lambda x: x)
        function.defvjp(forward, backward)
        return function

    def overwrite(x):
        x[...] = 0
        return x, None

    into = mc.custom_vjp(lambda x, out: xp.square(x, out=out))
    into.defvjp(lambda x, out: (into(x, out), x), lambda x, g: (2 * x * g, None))

    for loss, message in [
        (mc.custom_vjp(cubes), "has no rule"),
        (with_rule(lambda x: x), "must return a pair"),
        (with_rule(overwrite), "read-only"),
        (lambda x: into(x, xp.zeros(())), "read-only"),
        (lambda x: into(x, np.zeros(())), "read-only"),
        (with_rule(lambda x: (x, types.SimpleNamespace(x=x))), "can't keep the array inside"),
        (lambda y: with_rule(lambda x: (x * y, None))(y), "not among its arguments"),
        (with_rule(lambda x: (x, None), lambda _, g: g), "must be a tuple"),
        (with_rule(lambda x: (x, None), lambda _, g: (X,)), r"must be float64 \(\)"),
    ]:
        with pytest.raises(mc.LaunchError, match=message):
            mc.grad(loss)(1.0)


@pytest.mark.extended
def test_no_gradient_loads_nothing(python):
    python(
        "import sys, manycore.numpy as xp\nxp.ones(3).sum()\nassert not any('autodiff' in name for name in sys.modules)"
    )
