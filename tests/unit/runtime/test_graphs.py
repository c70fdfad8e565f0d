import _thread
import dataclasses
import gc
import itertools
import pickle
import sys
import threading
import weakref

import numpy as np
import pytest

import manycore as mc

SHIFT = 1.0


@mc.kernel
def add(x, amount):
    x[mc.global_id(0)] += amount


@mc.kernel
def rotate(target, source):
    i = mc.global_id(0)
    target[i] = source[(i + 1) % len(source)]


@mc.kernel
def add_global(x):
    x[mc.global_id(0)] += SHIFT


@mc.kernel
def count_at(x, place):
    x[place[0]] += 1


@mc.kernel
def show(x):
    print("x is", x[0])


def numbers(device, count=16):
    return mc.asarray(np.arange(count, dtype=np.float32), device=device)


def test_a_capture_runs_nothing_and_a_replay_runs_it_again(device):
    def step(u, v):
        rotate(v, u, grid=16)
        u += 0.5 * v
        u[1:] = u[:-1]
        v[::2].fill(2)
        mc.copy(u[:4], v[4:8])
        return mc.ops.cumsum(u) + mc.ops.sum(v) + mc.ones(16, np.float32, device=device)

    u, v, own_u, own_v = (numbers(device) for _ in range(4))
    for _ in range(3):  # so that the capture meets warm paths
        expected = step(own_u, own_v)
    with mc.capture() as graph:
        result = step(u, v)
    assert graph.device is device and u.numpy().tolist() == list(range(16))
    graph.replay()
    graph.replay(times=2)
    graph.replay(times=0)
    for found, wanted in ((u, own_u), (v, own_v), (result, expected)):
        np.testing.assert_array_equal(found.numpy(), wanted.numpy())


@pytest.mark.parametrize("launches", [1, 3, 70])
@pytest.mark.parametrize("size", [4, 3000])
def test_long_replays_keep_their_order(compiling_device, launches, size):
    x, y = numbers(compiling_device, size), numbers(compiling_device, size)
    with mc.capture() as graph:
        for _ in range(launches):
            rotate(y, x, grid=size)
            rotate(x, y, grid=size)
    with mc.capture() as adding:
        for amount in range(launches):
            add(x, float(amount), grid=size)
    graph.replay(times=11)
    adding.replay(times=301)
    expected = np.roll(np.arange(size), -22 * launches) + 301 * sum(range(launches))
    np.testing.assert_array_equal(x.numpy(), expected)


@mc.kernel
def mix(cube, plane):
    z, y, x = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    cube[z, y, x] = cube[z, y, x] * 3 + plane[y, x] + z


@mc.kernel
def flip(plane, cube):
    y, x = mc.global_id(0), mc.global_id(1)
    plane[y, x] = cube[1, 4 - y, 6 - x] + y


def check_a_mixture_of_small_launches(device, caplog):
    def step(cube, plane, *lines):
        mix(cube, plane, grid=cube.shape)
        flip(plane, cube, grid=plane.shape)
        for line, other in itertools.pairwise(lines):  # more than a chain binds
            mc.ops.sub(other[::-1], line, out=line)
        mc.ops.add(lines[0][:7], plane[2], out=lines[-1][7:14])
        mc.copy(lines[1], lines[0])
        mc.ops.add(lines[2][:4], lines[2][4:8], out=lines[2][:4])

    def arrays():
        shapes = [((3, 5, 7), np.int32), ((5, 7), np.int16), *[((300,), np.int32)] * 30]
        random = np.random.default_rng(0)
        return [mc.asarray(random.integers(0, 9, shape, dtype), device=device) for shape, dtype in shapes]

    found, expected = arrays(), arrays()
    with mc.capture() as graph:
        step(*found)
    for times in (1, 20, 3):
        graph.replay(times)
    for _ in range(24):
        step(*expected)
    assert [array.numpy().tolist() for array in found] == [array.numpy().tolist() for array in expected]
    assert not caplog.records


def test_a_mixture_of_small_launches(compiling_device, caplog):
    check_a_mixture_of_small_launches(compiling_device, caplog)


@pytest.mark.extended
def test_the_chains_that_opencl_writes_for_a_gpu(require_backend, caplog, monkeypatch):
    device = require_backend("opencl")[0]
    builder = device._workspace().driver._chains
    monkeypatch.setattr(builder, "_target", dataclasses.replace(builder._target, is_cpu=False))
    check_a_mixture_of_small_launches(device, caplog)


def test_numbers_and_globals_are_those_of_the_capture_and_arrays_are_read(device, monkeypatch):
    x, factor = mc.zeros(2, np.float32, device=device), mc.full((), 2, np.float32, device=device)
    with mc.capture() as graph:
        add_global(x, grid=2)
        x *= factor
    monkeypatch.setattr(sys.modules[__name__], "SHIFT", 100.0)
    graph.replay()
    factor.fill(3)
    graph.replay()
    add_global(x, grid=2)
    assert x.numpy().tolist() == [109, 109]


def test_a_graph_keeps_its_arrays_alive_and_then_frees_them(device):
    gc.collect()
    with mc.Context(device) as context, mc.Stream(device, context):
        used = device.memory_info().used
        x, y = numbers(device), mc.zeros(16, np.float32)
        with mc.capture() as graph:
            y += x
        del x
        other = mc.full(16, 7, np.float32)
        graph.replay(2)
        assert y.numpy().tolist() == list(range(0, 32, 2))
        gone = weakref.ref(graph)
        del graph, y, other
        assert gone() is None
        gc.collect()  # the interpreter leaves cycles
        assert device.memory_info().used == used


def test_the_temporaries_of_a_capture_share_memory(device):
    x = mc.ones(4096 if device.backend != "debug" else 8, np.float32, device=device)
    used = device.memory_info().used
    with mc.capture() as graph:
        first = x * 2.0
        for _ in range(20):
            x += first * 0.5
    assert device.memory_info().used - used <= 2 * max(x.nbytes, 256)
    graph.replay()
    assert set(first.numpy()) == {2} and set(x.numpy()) == {21}


def test_fills_of_any_type_are_recorded(device):
    records = mc.empty(3, [("a", "i4"), ("b", "f4")], device=device)
    with mc.capture(device) as graph:
        records[...] = np.array((1, 2.5), records.dtype)[()]
        made = mc.full((2, 2), 1 + 2j, np.complex64)
    graph.replay()
    assert records.numpy().tolist() == [(1, 2.5)] * 3 and (made.numpy() == 1 + 2j).all()


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda x: x.numpy(), "reading an array"),
        (lambda x: float(x[0]), "reading an array"),
        (lambda x: np.asarray(x), "NumPy|reading an array"),
        (lambda x: add(np.zeros(4), 1.0, grid=4), "host array `x` of kernel add"),
        (lambda x: x + np.zeros(16, np.float32), "host array"),
        (lambda x: mc.ops.sum(np.zeros(4)), "host array"),
        (lambda x: x.__setitem__(slice(1), np.zeros(1)), "host array"),
        (lambda x: mc.asarray([1, 2]), "host array"),
        (lambda x: mc.ops.compress(x > 1, x), "reading an array"),
        (lambda x: x.to("debug" if x.device.backend == "cpu" else "cpu"), "a copy from"),
    ],
)
def test_what_needs_the_host_is_refused(device, work, cause):
    x = numbers(device)
    work(x)
    with pytest.raises(mc.LaunchError, match=cause), mc.capture(device) as graph:
        work(x)
    with pytest.raises(mc.LaunchError, match="incomplete"):
        graph.replay()
    assert x.numpy()[1] == 1


def test_misuse_is_named():
    x = numbers("cpu")
    with pytest.raises(mc.LaunchError, match="nothing yet"):
        mc.capture().replay()
    with mc.capture() as graph:
        add(x, 1.0, grid=1)
        with pytest.raises(mc.LaunchError, match="still being captured"):
            graph.replay()
        with pytest.raises(mc.LaunchError, match="capturing already"), mc.capture():
            pass
        with pytest.raises(mc.LaunchError, match="captured on cpu"):
            mc.zeros(1, device="debug")
    with pytest.raises(mc.LaunchError, match="only once"), graph:
        pass
    for times in (-1, 1.0, True, None, 2**63):
        with pytest.raises(mc.LaunchError, match="`times`"):
            graph.replay(times)
    with pytest.raises(mc.LaunchError, match="the stream is on debug"):
        graph.replay(stream=mc.Stream("debug"))
    with pytest.raises(TypeError, match="can't be pickled"):
        pickle.dumps(graph)
    with mc.capture() as empty:
        pass
    empty.replay(5)


def test_a_fault_is_raised_as_that_of_a_launch(device):
    x, place = mc.zeros(2, np.int32, device=device), mc.full(1, 5, np.int32, device=device)
    with mc.capture() as graph:
        add(x, 10, grid=2)
        count_at(x, place, grid=1)
        add(x, 100, grid=2)
    with pytest.raises(mc.KernelError, match=r"index 5 is out of range(.|\n)*in kernel count_at"):
        graph.replay()
        x.numpy()
    after = 10 if device.backend in ("cpu", "debug") else 110  # queued work goes on after a fault
    place.fill(1)
    graph.replay()
    assert x.numpy().tolist() == [after + 110, after + 111]


def test_a_stream_gets_the_fault_of_each_replayed_launch(device):
    x, place, errors = mc.zeros(2, np.int32, device=device), mc.full(1, 5, np.int32, device=device), []
    with mc.capture() as graph:
        count_at(x, place, grid=1)
    stream = mc.Stream(device, on_error=errors.append)
    graph.replay(300, stream)
    stream.synchronize()
    assert len(errors) == 300


def test_prints_come_in_order(device, capsys):
    x = mc.zeros(1, np.int32, device=device)
    with mc.capture() as graph:
        add(x, 1, grid=1)
        show(x, grid=1)
    graph.replay(3)
    mc.synchronize()
    assert capsys.readouterr().out == "x is 1\nx is 2\nx is 3\n"


def test_replays_are_ordered_with_other_streams(lazy):
    x, y, first, second = numbers(lazy), numbers(lazy), mc.Stream(lazy), mc.Stream(lazy)
    with mc.capture() as graph:
        rotate(y, x, grid=16, stream=first)
    add(x, 1.0, grid=16, stream=first)
    graph.replay(stream=second)
    x.fill(0)
    mc.current_stream(lazy).synchronize()
    del graph
    assert y.numpy().tolist() == [*range(2, 17), 1]


def test_a_replay_loads_released_code_again_and_refuses_a_closed_context(compiling_device):
    with mc.Context(compiling_device) as context, mc.Stream(compiling_device, context):
        x = mc.zeros(2, np.float32)
        with mc.capture() as graph:
            add(x, 1.0, grid=2)
        graph.replay()
        context.release_programs()
        graph.replay()
        graph.replay(stream=compiling_device.default_stream)
        assert x.numpy().tolist() == [3, 3]
    with pytest.raises(mc.DeviceError, match="closed"):
        graph.replay()


def test_only_the_capturing_thread_is_recorded():
    x = mc.zeros(1, device="cpu")
    with mc.capture() as graph:
        thread = threading.Thread(target=lambda: add(x, 1.0, grid=1))
        thread.start()
        thread.join()
        add(x, 10.0, grid=1)
    assert x.item() == 1
    threads = [threading.Thread(target=graph.replay, args=(5000,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x.item() == 150_001


def test_a_replay_can_be_captured(device):
    x = mc.zeros(1, np.int32, device=device)
    with mc.capture() as inner:
        x += 1
    with mc.capture() as outer:
        inner.replay(3)
        x *= 2
    del inner
    outer.replay(2)
    assert x.item() == 18


def test_each_replay_draws_new_random_numbers(device):
    generator, twin = mc.Generator(1, device), mc.Generator(1, device)
    with mc.capture() as graph:
        drawn = generator.random(6)
    for _ in range(2):
        graph.replay()
        np.testing.assert_array_equal(drawn.numpy(), twin.random(6).numpy())


def test_a_product_by_a_library_is_recorded(device, monkeypatch):
    monkeypatch.setattr("manycore.ops.linalg.blas.suits", lambda request: True)
    monkeypatch.setattr("manycore.ops.linalg.autotuning._winners", {})
    a = mc.asarray(np.eye(4, dtype=np.float32), device=device)
    for autotune in (False, True):
        with mc.settings.override(autotune=autotune), mc.capture() as graph:
            product = (a + a) @ a
        a *= 2
        graph.replay()
        np.testing.assert_array_equal(product.numpy(), 2 * a.numpy() ** 2)


def test_a_profile_sees_each_command(device):
    x, y = numbers(device), numbers(device)
    with mc.capture() as graph:
        add(x, 1.0, grid=16)
        mc.copy(y, x)
    with mc.profile() as profile:
        graph.replay(2)
    assert sorted(record.name for record in profile.records) == ["add"] * 2 + ["within the device"] * 2


def test_ctrl_c_ends_a_replay(compiling_device):
    x = mc.zeros(1, np.int32, device=compiling_device)
    with mc.capture() as graph:
        add(x, 1, grid=1)
    graph.replay(1000)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        graph.replay(2**62)
    before = x.item()
    graph.replay(2)
    assert x.item() == before + 2


def test_a_native_kernel_is_recorded():
    source = "void twice(float *x) { x[get_global_id(0)] *= 2; }"
    twice, x = mc.Program(source, "c").kernel("twice"), numbers("cpu", 2)
    twice(x, grid=2, group=1)
    with mc.capture() as graph:
        twice(x, grid=2, group=1)
    graph.replay(3)
    assert x.numpy().tolist() == [0, 16]


def test_seeding_in_a_capture_happens_at_each_replay(device):
    def draws():
        own = mc.Generator(3, device)
        first = own.random(4)
        own.state = (5, 0)
        mc.seed(7)
        return first, own.random(4), mc.default_generator(device).random(4)

    expected = [array.numpy() for array in draws()]
    with mc.capture(device) as graph:
        arrays = draws()
    for _ in range(2):
        graph.replay()
        np.testing.assert_array_equal([array.numpy() for array in arrays], expected)
    mc.seed()


def test_a_histogram_with_a_range_is_captured(device):
    x = mc.zeros(5, np.float32, device=device)
    with mc.capture() as graph:
        counts, edges = mc.ops.histogram(x, 2, (0, 4))
    x[:2].fill(3)
    graph.replay(2)
    assert (counts.numpy().tolist(), edges.numpy().tolist()) == ([3, 2], [0, 2, 4])


def test_a_captured_replay_has_a_limit():
    with mc.capture("cpu") as inner:
        mc.zeros(1)
    with pytest.raises(mc.LaunchError, match="Pass `times` to the outer"), mc.capture("cpu"):
        inner.replay(2**62)
