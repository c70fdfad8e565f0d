"""What a tape saves, when it saves it, and when it lets go."""

import random
import threading

import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp

X = np.array([0.5, -1.5, 2.0, 3.0], np.float32)
LARGE = 2**16


@mc.kernel
def product(x, y, out):
    out[mc.global_id(0)] = x[mc.global_id(0)] * y[mc.global_id(0)]


def bytes_in_use():
    pool = mc.device("cpu")._workspace().pool
    return pool.reserved - pool.cached()


def peak_arrays(function):
    """The most arrays of LARGE floats that the pool held at once."""
    x, pool = mc.ones(LARGE, np.float32, device="cpu"), mc.device("cpu")._workspace().pool
    mc.empty_cache()
    before = pool.reserved
    function(x)
    return (pool.reserved - before) // x.nbytes


def in_another_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def by_graph(array):
    with mc.capture() as graph:
        array.fill(9)
    return graph.replay


WRITERS = {
    "fill": lambda array: lambda: array.fill(9),
    "from the host": lambda array: lambda: mc.copy(array, 9 * X),
    "part": lambda array: lambda: array[::2].fill(9),
    "kernel": lambda array: lambda: product(array, array, array, grid=4),
    "operator": lambda array: lambda: array.__imul__(array),
    "sort": lambda array: array.sort,
    "NumPy": lambda array: lambda: np.asarray(array).fill(9),
    "thread": lambda array: lambda: in_another_thread(lambda: product(array, array, array, grid=4)),
    "graph": by_graph,
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("wrap", [lambda function: function, mc.checkpoint], ids=["plain", "checkpoint"])
def test_a_constant_may_change_after_it_was_read(writer, wrap):
    weights = mc.asarray(X)
    write = WRITERS[writer](weights)
    write()  # so that the native paths know it

    def early(x):
        y = x * weights
        write()
        return y

    for function, later in ((early, lambda: None), (lambda x: x * weights, write)):
        weights[...] = X
        _, pullback = mc.vjp(wrap(function), X)
        later()
        assert weights.tolist() != X.tolist()
        assert pullback(np.ones(4))[0].tolist() == pullback(np.ones(4))[0].tolist() == X.tolist()


@pytest.mark.parametrize("share", [lambda host: host, mc.from_dlpack], ids=["host", "shared"])
def test_a_host_array_may_change_after_it_was_read(share):
    def loss(x):
        host, total = np.ones(4, np.float32), 0
        for _ in range(3):
            product(x, share(host), y := xp.empty_like(x), grid=4)
            total += y.sum() + x @ share(host)
            host *= 2
        return total

    assert mc.grad(loss)(X).tolist() == mc.grad(mc.checkpoint(loss))(X).tolist() == [14] * 4


def test_a_result_may_change_before_the_pullback(device):
    result, pullback = mc.vjp(lambda x: mc.ops.softmax(x), mc.asarray(X, device=device))
    expected = pullback(X)[0].tolist()
    result.fill(0)
    assert pullback(X)[0].tolist() == expected != [0] * 4


def test_columns_are_saved_apart(device):
    def loss(x):
        table = xp.zeros((4, 40), dtype=x.dtype)
        table[:, 0] = x
        for step in range(3):
            product(table[:, step], table[:, 0], table[:, step + 1], grid=4)
        total = table[:, 3].sum()
        table[...] = 0
        return total

    with device:
        assert mc.grad(loss)(X).tolist() == (4 * X**3).tolist()


def test_linear_steps_save_nothing():
    def loss(x):
        for _ in range(30):
            x = x + 0.5 * x
            x *= 0.5
        return x.sum()

    assert peak_arrays(mc.grad(loss)) <= 5


def test_memory_goes_with_the_pullback():
    x = mc.asarray(X, device="cpu")
    before = bytes_in_use()
    pullback = mc.vjp(mc.checkpoint(lambda x: (x * x * x).sum()), x)[1]
    pullback(1.0)
    assert bytes_in_use() > before
    del pullback
    assert bytes_in_use() == before


def test_a_block_that_is_used_again_is_not_tracked():
    def loss(x):
        x * 2
        assert mc.asarray(X).tolist() == X.tolist()
        y = x * 2
        y.fill(1)
        return x.sum() * float(y[0])

    assert mc.grad(loss)(X).tolist() == [1] * 4


# Checkpoints


@pytest.mark.parametrize("in_place", [False, True])
def test_memory_grows_as_the_square_root(in_place):
    def simulation(side, wrap):
        def steps(x):
            for _ in range(side):
                x = xp.multiply(x, x, out=x if in_place else None)
            return x

        def loss(x):
            for _ in range(side):
                x = wrap(steps)(x)
            return x.sum()

        return mc.grad(loss)

    assert peak_arrays(simulation(8, lambda steps: steps)) >= 64
    assert peak_arrays(simulation(4, mc.checkpoint)) <= 3 * 4 + 4
    assert peak_arrays(simulation(10, mc.checkpoint)) <= 3 * 10 + 4


@pytest.mark.extended
def test_checkpoints_change_no_derivative(lazy):
    def derivatives(wrap):
        def loss(x):
            generator, state = mc.Generator(1), x.copy()

            @wrap
            def step():
                product(state, x * scale + generator.random(4, np.float32), state, grid=4)
                state[0] = mc.stop_gradient(state[1]) + xp.sort(state)[2]

            @wrap
            def two_steps():
                step()
                step()
                return state @ state

            total = 0
            for scale in (0.5, 0.25):  # noqa: B007
                total += two_steps()
            return total

        with lazy:
            return mc.jvp(mc.grad(loss), (X,), (X,))

    np.testing.assert_allclose(derivatives(mc.checkpoint), derivatives(lambda function: function), rtol=1e-6)


def test_what_depends_on_the_order_of_atomics_is_not_done_again():
    @mc.kernel
    def shuffle(x, count, out):
        out[mc.atomic_add(count, 0, 1)] = x[mc.global_id(0)]

    def loss(x):
        shuffle(x, mc.zeros(1, np.int32), out := xp.empty_like(x), grid=4)
        return (out * out).sum()

    def launches(loss):
        with mc.profile() as profile:
            assert mc.grad(loss)(X).tolist() == (2 * X).tolist()
        return [record.name for record in profile.records if record.name.startswith("shuffle")]

    launches(loss)  # which compiles
    assert launches(mc.checkpoint(loss)) == launches(loss)


def random_program(seed, wrap):
    """Copies, fills, launches and operators, on views of three arrays that overlap in many ways."""

    def loss(x):
        choices, arrays = random.Random(seed), [x, xp.full_like(x, 0.7), xp.zeros_like(x)]

        def part(number=None):
            array, start = arrays[choices.randrange(3) if number is None else number], choices.randrange(5)
            return choices.choice([array[start : start + 4], array[start : start + 4][::-1], array[start % 2 :: 2]])

        @wrap
        def steps(depth):
            for _ in range(4):
                n = choices.randrange(3)
                match choices.randrange(9):
                    case 0:
                        part(n)[...] = part(choices.choice([n, None]))
                    case 1:
                        part().fill(0.3)
                    case 2:
                        product(part((n + 1) % 3), part((n + 2) % 3), part(n), grid=4)
                    case 3:
                        arrays[n] = choices.choice(arrays) * choices.choice(arrays)
                    case 4:
                        xp.cumsum(part(), out=part())
                    case 5:
                        part()[...] = part() @ part()
                    case 6:
                        arrays[n][...] = np.arange(8) / 8
                    case 7:
                        part().__iadd__(part()[1])
                    case _ if depth < 2:
                        steps(depth + 1)

        for _ in range(3):
            steps(0)
        return arrays[0] @ arrays[1] + arrays[2] @ arrays[0]

    return loss


@pytest.mark.extended
def test_random_programs_agree_with_differences():
    x, direction = np.linspace(0.2, 0.9, 8), np.cos(np.arange(8))
    for seed in range(40):
        plain, frugal = random_program(seed, lambda steps: steps), random_program(seed, mc.checkpoint)
        with mc.device("cpu"):
            ahead, behind = (float(plain(mc.asarray(x + step * direction))) for step in (1e-6, -1e-6))
            found = mc.grad(plain)(x) @ direction, mc.grad(frugal)(x) @ direction, mc.jvp(plain, [x], [direction])[1]
        np.testing.assert_allclose(found, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6, err_msg=f"seed {seed}")
