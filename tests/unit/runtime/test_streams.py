import gc
import random
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manycore as mc


@mc.kernel
def mix(target, source, salt):
    i = mc.global_id(0)
    target[i] = target[i] * 3 + source[i] + salt


@mc.kernel
def put(out, value):
    out[mc.global_id(0)] = value


def ints(size, device, **keywords):
    return mc.zeros(size, np.int32, device=device, **keywords)


def run_random_program(device, seed, steps):
    """Launches, copies, fills and replaces arrays on three streams, and compares with NumPy in program order."""
    rng = random.Random(seed)
    streams = [device.default_stream, mc.Stream(device), mc.Stream(device)]
    arrays, models = [ints(200, device) for _ in range(3)], [np.zeros(200, np.int32) for _ in range(3)]
    for step in range(steps):
        a, b = rng.sample(range(3), 2)
        size = rng.choice([2, 2, 10, 100])
        to, origin = (slice(start, start + size) for start in (rng.randrange(200 - size), rng.randrange(200 - size)))
        action, stream = rng.random(), rng.choice(streams)
        if action < 0.6:
            mix(arrays[a][to], arrays[b][origin], step, grid=size, stream=stream)
            models[a][to] = models[a][to] * 3 + models[b][origin] + step
        elif action < 0.8:
            b = rng.randrange(3)
            mc.copy(arrays[a][to], arrays[b][origin], stream)
            models[a][to] = models[b][origin]
        elif action < 0.9:
            arrays[a][to].fill(step, stream)
            models[a][to] = step
        elif action < 0.97:
            arrays[a] = None
            with stream:
                arrays[a] = mc.full(200, step, np.int32)
            models[a][:] = step
        else:
            assert_array_equal(arrays[a][to].numpy(), models[a][to])
    for array, model in zip(arrays, models, strict=True):
        assert_array_equal(array.numpy(), model)


@pytest.mark.parametrize("seed", range(10))
def test_results_are_those_of_program_order_however_late_work_runs(lazy, seed):
    run_random_program(lazy, seed, 400)


def test_results_are_those_of_program_order(device):
    run_random_program(device, 0, 150)


def test_many_ranges_of_one_block_stay_ordered(lazy):
    array, stream = ints(100, lazy), mc.Stream(lazy)
    for start in range(0, 100, 2):
        put(array[start : start + 1], start, grid=1, stream=stream)
    assert len(array._block.uses()) < 20
    assert array[60].item() == 60


def test_independent_work_does_not_wait(lazy):
    array, shared, first, second = ints(12, lazy), ints(4, lazy), mc.Stream(lazy), mc.Stream(lazy)
    mc.synchronize()
    mix(array[:4], shared, 1, grid=4, stream=first)
    mix(array[8:], shared, 1, grid=4, stream=first)
    behind = first.record()
    mix(array[4:8], shared, 2, grid=4, stream=second)
    assert array[4:8].numpy().tolist() == [2] * 4
    assert not behind.done


def test_cpu_streams_run_beside_the_caller_and_the_default_one_in_it():
    stream, gate, array = mc.Stream("cpu"), threading.Event(), ints(4, "cpu")
    stream.native.put(gate.wait)
    try:
        put(array[:2], 1, grid=2, stream=stream)
        event = stream.record()
        put(array[2:], 2, grid=2)
        assert mc.current_stream("cpu").record().done and not event.done
        assert array._on_host().tolist() == [0, 0, 2, 2]
    finally:
        gate.set()
    assert array.numpy().tolist() == [1, 1, 2, 2]


def test_a_dropped_array_lives_until_its_work_is_done(lazy):
    first, second, out = mc.Stream(lazy), mc.Stream(lazy), ints(4, lazy)
    for round in range(10):  # more than the pool sets aside
        dropped = mc.full(4, round, np.int32, device=lazy)
        mix(out, dropped, 0, grid=4, stream=first)
        del dropped
        with second:
            mc.full(4, -1, np.int32)
        second.synchronize()
    mc.empty_cache()
    assert out.numpy().tolist() == [sum(round * 3 ** (9 - round) for round in range(10))] * 4


def test_events(device):
    first, second, array = mc.Stream(device), mc.Stream(device), ints(1000, device)
    start = first.record()
    put(array, 1, grid=1000, stream=first)
    stop = first.record()
    second.wait(stop)
    second.record().synchronize()
    assert stop.done and start.done and stop.elapsed(start) >= 0


def test_waiting_for_an_event_orders_unrelated_work(lazy):
    first, second = mc.Stream(lazy), mc.Stream(lazy)
    for waiter in (second, mc.Stream("lazy:1"), mc.device("cpu").default_stream):
        put(ints(1, lazy), 1, grid=1, stream=first)
        event = first.record()
        assert not event.done
        waiter.wait(event)
        waiter.synchronize()
        assert event.done
    with pytest.raises(mc.DeviceError, match="lazy:0"):
        event.elapsed(mc.Stream("cpu").record())


def test_the_current_stream(device):
    stream = mc.Stream(device)
    with stream:
        assert mc.current_stream() is stream and mc.current_device() is stream.device is device
        with mc.device("cpu"), device:
            assert mc.current_stream() is stream
    assert mc.current_stream(device) is device.default_stream
    assert mc.Stream.from_native(stream.native) is stream
    assert mc.Stream.from_native(device.default_stream.native, device) is device.default_stream
    with pytest.raises(mc.DeviceError):
        mc.Stream.from_native("no handle", device)


WAITS = {
    "stream": lambda stream, array: stream.synchronize(),
    "event": lambda stream, array: stream.record().synchronize(),
    "device": lambda stream, array: mc.synchronize(stream.device),
    "read": lambda stream, array: array.numpy(),
    "launch": lambda stream, array: put(array, 2, grid=4, stream=stream),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_queued_error_is_raised_once(device, wait):
    stream, array = mc.Stream(device), ints(4, device)
    put(array, 1, grid=5, stream=stream)
    event = stream.record()
    while not event.done:
        pass
    with pytest.raises(mc.KernelError, match="index 4"):
        WAITS[wait](stream, array)
    put(array, 3, grid=4, stream=stream)
    mc.synchronize()
    assert array.numpy().tolist() == [3] * 4


def test_later_errors_come_with_the_first(lazy):
    array = ints(4, lazy)
    for _ in range(9):
        put(array, 1, grid=5)
    with pytest.raises(mc.KernelError) as caught:
        array.numpy()
    assert caught.value.__notes__[-1] == "So did 5 more launches"
    mc.synchronize()


def test_handlers_take_errors(device):
    by_stream, by_context = [], []
    with mc.Context([device], on_error=by_context.append) as context:
        array = ints(4, device)
        for stream in (mc.Stream(context=context, on_error=by_stream.append), mc.Stream(context=context)):
            for _ in range(2):
                put(array, 1, grid=5, stream=stream)
            stream.synchronize()
            stream.synchronize()
    assert [type(error) for error in by_stream] == [type(error) for error in by_context] == [mc.KernelError] * 2


def test_a_dropped_stream_finishes_keeps_its_error_and_is_freed(lazy):
    put(ints(4, lazy), 1, grid=5, stream=mc.Stream(lazy))
    gc.collect()
    mc.Stream(lazy)
    with pytest.raises(mc.KernelError):
        mc.synchronize()
    mc.synchronize()
    assert lazy.log.count(("close queue",)) == 2


def test_dropped_cpu_streams_end_their_threads():
    array, before = ints(1, "cpu"), threading.active_count()
    for value in range(20):
        put(array, value, grid=1, stream=mc.Stream("cpu"))
    mc.synchronize()
    assert threading.active_count() <= before and array.item() == 19


def test_an_error_is_not_lost_at_exit(python, device):
    script = """
        @mc.kernel
        def stray(a):
            a[9] = 1

        stray(mc.empty(2, np.int32), grid=1, stream=mc.Stream())
    """
    assert python(script, check=False, MANYCORE_DEVICE=str(device)).stderr.count("KernelError: index 9") == 1


@pytest.mark.parametrize("memory", ["pinned", "unified"])
def test_work_on_an_array_that_the_host_views_is_complete_on_return(device, memory):
    if not device.has(f"{memory}_memory"):
        pytest.skip(f"no {memory} memory")
    with mc.Stream(device):
        array = mc.full(4, 1, np.int32, memory=memory)
        view = np.asarray(array)
        assert view.tolist() == [1] * 4
        view[0] = 2
        mix(array, array, 0, grid=4)
        assert view.tolist() == [8, 4, 4, 4]
        mix(view, array, 0, grid=4)
        assert view.tolist() == [32, 16, 16, 16]


def test_host_views_and_explicit_streams(lazy):
    array, stream = ints(4, lazy, memory="pinned"), mc.Stream(lazy)
    view, out = np.asarray(array), np.zeros(4, np.int32)
    mix(out, view, 0, grid=4)
    for act in (
        lambda: put(array, 5, grid=4),
        lambda: array.fill(5),
        lambda: mc.copy(array, mc.full(4, 5, "i4", device=lazy)),
    ):
        view[:] = 0
        act()
        assert view.tolist() == [5] * 4
    put(array, 6, grid=4, stream=stream)
    assert view.tolist() == [5] * 4
    mix(out, view, 0, grid=4)  # a launch that takes the view still comes after that work
    assert out.tolist() == [6] * 4
    del view
    put(array, 7, grid=4)
    assert not lazy.default_stream.record().done
