"""`mc.capture` as the driver's own graphs."""

import threading

import numpy as np
import pytest

import manycore as mc

INCREMENT = 'extern "C" __global__ void increment(long long *x, int by) { x[threadIdx.x] += by; }'


@mc.kernel
def fold(cells, n):
    i = mc.global_id(0)
    cells[i] = (cells[i] * 5 + n) % 1_000_003


@mc.kernel
def refuse(cells, number, every):
    cells[0] += 1
    assert cells[0] % every, f"number {number} at {cells[0]}"


@mc.kernel
def tell(cells):
    print(cells[0])


def first_lines(errors):
    return [str(error).splitlines()[0].partition("number ")[2] for error in errors]


def named(calls, part):
    return sum(count for name, count in calls.items() if part in name)


@pytest.mark.parametrize("times", [1, 3, 100])
def test_launches_copies_and_native_kernels_keep_their_order(gpu, times):
    increment = mc.Program(INCREMENT, gpu.backend).kernel("increment")
    a, b, expected = mc.zeros(4, np.int64), mc.zeros(4, np.int64, memory="pinned"), 0
    with mc.capture() as graph:
        fold(a, 1, grid=4)
        mc.copy(b, a)
        increment(b, 7, grid=4, group=4)
        fold(b, 2, grid=4)
        mc.copy(a, b)
    for _ in range(3):
        graph.replay(times)
    for _ in range(3 * times):
        expected = (((expected * 5 + 1) % 1_000_003 + 7) * 5 + 2) % 1_000_003
    assert a.numpy().tolist() == [expected] * 4


def test_a_grid_in_pieces():
    @mc.kernel
    def count(out):
        out[mc.global_id(0), mc.global_id(1)] += 1

    out = mc.zeros((65537, 1), np.int32)
    with mc.capture() as graph:
        for _ in range(2):
            count(out, grid=out.shape, group=(1, 1))
    graph.replay(1)
    graph.replay(32)
    assert (out.numpy() == 66).all()


def test_a_replay_is_one_launch_of_a_graph_and_gives_it_back(mock_driver):
    cells = mc.zeros(4, np.int64)
    fold(cells, 0, grid=4)
    live = mock_driver.live()
    with mc.capture() as graph:
        for n in range(10):
            fold(cells, n, grid=4)
    graph.replay(2)
    with mock_driver.counting() as calls:
        graph.replay()
    assert (named(calls, "GraphLaunch"), named(calls, "LaunchKernel"), named(calls, "GraphAdd")) == (1, 0, 0)
    del graph
    assert mock_driver.live() == live


@pytest.mark.parametrize(("launches", "times", "every"), [(1, 2500, 1), (5, 600, 7), (300, 10, 1)])
def test_no_fault_is_lost_repeated_or_out_of_order(launches, times, every):
    errors, cells = [], mc.zeros(1, np.int64)
    stream = mc.Stream(on_error=errors.append)
    with mc.capture() as graph:
        for number in range(launches):
            refuse(cells, number, every, grid=1)
    for _ in range(2):
        refuse(cells, -1, every, grid=1, stream=stream)
        graph.replay(times, stream)
    stream.synchronize()
    numbers = [-1, *range(launches)] + [*range(launches)] * (times - 1)
    assert first_lines(errors) == [f"{n} at {at}" for at, n in enumerate(numbers * 2, 1) if at % every == 0]


def test_a_fault_goes_to_the_thread_that_replayed(held):
    stream, graphs, seen = mc.Stream(), [], {}
    for number in range(2):
        cells = mc.zeros(1, np.int64)
        with mc.capture() as graph:
            for _ in range(4):
                refuse(cells, number, 12, grid=1)
        graph.replay(2, stream)
        graphs.append(graph)
    queued, opened = threading.Barrier(3), threading.Barrier(3)

    def work(number):
        graphs[number].replay(stream=stream)
        queued.wait()
        opened.wait()
        try:
            stream.synchronize()
        except mc.KernelError as error:
            seen[number] = first_lines([error]), getattr(error, "__notes__", [])
        queued.wait()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(2)]
    with held(stream):
        for thread in threads:
            thread.start()
        queued.wait()
    opened.wait()
    queued.wait()
    for thread in threads:
        thread.join()
    assert seen == {0: (["0 at 12"], []), 1: (["1 at 12"], [])}


def test_prints_run_between_graphs(capsys):
    cells = mc.zeros(1, np.int64)
    with mc.capture() as graph:
        for _ in range(4):
            refuse(cells, 0, 1000, grid=1)
        tell(cells, grid=1)
    graph.replay(3)
    mc.synchronize()
    assert capsys.readouterr().out == "4\n8\n12\n"


def test_a_graph_is_ordered_with_other_streams(held):
    first, second, cells = mc.Stream(), mc.Stream(), mc.zeros(1, np.int64)
    with mc.capture() as graph:
        for _ in range(4):
            refuse(cells, 0, 1000, grid=1)
    graph.replay(2, second)
    fold(cells, 0, grid=1)
    with held(first):
        fold(cells, 0, grid=1, stream=first)
        graph.replay(stream=second)
        fold(cells, 0, grid=1)
        assert not second.record().done
    assert cells.numpy()[0] == (8 * 25 + 4) * 5


@pytest.mark.parametrize("step", ["GraphCreate", "GraphAddKernelNode", "GraphInstantiateWithFlags"])
def test_a_graph_that_the_driver_refuses_runs_launch_by_launch(gpu, mock_driver, caplog, step):
    cells = mc.zeros(1, np.int64)
    with mc.capture() as graph:
        refuse(cells, 0, 1000, grid=1)
    with mock_driver.failing(gpu.backend.removesuffix("da") + step, 2):
        graph.replay(200)
    graph.replay(200)
    assert cells.numpy()[0] == 400 and caplog.text.count("one by one") == 1
