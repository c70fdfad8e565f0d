import threading

import numpy as np
import pytest

import manycore as mc

RING = 8 * 256  # the launches after which a stream uses a page for faults again


@mc.kernel
def count(out):
    out[mc.global_id(0), mc.global_id(1), mc.global_id(2)] += 1


@mc.kernel
def gather(indices, x, out):
    i = mc.global_id(0)
    out[i] = x[indices[i]]


@mc.kernel
def refuse(number):
    assert number < 0, f"number {number}"


@mc.kernel
def tell(number):
    print(f"told {number}")
    assert number != 2, f"number {number}"


def numbers_in(errors):
    return [int(str(error).splitlines()[0].rpartition(" ")[2]) for error in errors]


@pytest.mark.parametrize("grid", [(1, 1, 1), (1, 1, 1000), (1, 1000, 3), (70, 3, 1), (3, 5, 33), (2, 300, 65)])
@pytest.mark.parametrize("group", [None, (1, 1, 1), (2, 3, 7), (64, 1, 1)])
def test_every_item_runs_once_whatever_the_block(grid, group):
    out = mc.zeros(np.add(grid, 1), np.int32)
    count(out, grid=grid, group=group)
    assert np.array_equal(out.numpy(), np.pad(np.ones(grid), (0, 1)))


@pytest.mark.parametrize("grid", [(65535 * 2 + 1, 2, 1), (2, 65536, 3), (1, 1, 2**22 + 5)])
def test_a_grid_of_too_many_blocks_is_split(grid):
    out = mc.zeros(grid, np.int32)
    count(out, grid=grid, group=(1, 1, 1))
    assert (out.numpy() == 1).all()


def test_launches_that_can_fault_do_not_wait(held):
    stream = mc.Stream()
    indices, x, out = mc.asarray([1, 0]), mc.asarray([5, 7]), mc.zeros(2, np.int64)
    gather(indices, x, out, grid=2, stream=stream)
    with held(stream):
        for _ in range(600):
            gather(indices, x, out, grid=2, stream=stream)
        assert not stream.record().done
    assert out.numpy().tolist() == [7, 5]


def test_a_fault_is_delivered_while_later_work_still_runs(held):
    stream, other = mc.Stream(), mc.Stream()
    refuse(-1, grid=1, stream=stream)
    with held(other):
        refuse(7, grid=1, stream=stream)
        faulted = stream.record()
        stream.wait(other.record())
        later = stream.record()
        with pytest.raises(mc.KernelError, match="number 7"):
            faulted.synchronize()
        assert not later.done
    stream.synchronize()


def test_no_fault_is_lost_or_repeated_as_the_pages_come_round():
    errors = []
    stream = mc.Stream(on_error=errors.append)
    numbers = [n if n % 3 == 0 or 256 <= n < 600 else -1 for n in range(2 * RING + 300)]
    for number in numbers:
        refuse(number, grid=70, stream=stream)
    stream.synchronize()
    assert numbers_in(errors) == [number for number in numbers if number >= 0]


def test_full_pages_of_faults_come_in_order(held):
    errors = []
    stream = mc.Stream(on_error=errors.append)
    refuse(-1, grid=1, stream=stream)
    with held(stream):
        for number in range(700):
            refuse(number, grid=1, stream=stream)
    stream.synchronize()
    assert numbers_in(errors) == list(range(700))


def test_threads_that_share_a_stream_lose_no_fault():
    errors = []
    stream = mc.Stream(on_error=errors.append)

    def launch(first):
        for number in range(first, first + RING // 2):
            refuse(number, grid=3, stream=stream)

    threads = [threading.Thread(target=launch, args=(n * RING // 2,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    stream.synchronize()
    assert sorted(numbers_in(errors)) == list(range(2 * RING))


def test_prints_and_faults_keep_their_order(capsys):
    errors = []
    stream = mc.Stream(on_error=errors.append)
    for kernel, number in ((refuse, 0), (tell, 1), (tell, 2), (refuse, 3), (tell, 4)):
        kernel(number, grid=1, stream=stream)
    stream.synchronize()
    assert capsys.readouterr().out == "told 1\ntold 2\ntold 4\n"
    assert numbers_in(errors) == [0, 2, 3]


def test_a_warm_launch_is_one_call_of_the_driver(gpu, mock_driver):
    out = mc.zeros((2, 2, 2), np.int32)
    count(out, grid=out.shape)
    with mock_driver.counting() as calls:
        for _ in range(100):
            count(out, grid=out.shape)
    switches = ("cuCtx", "hipGetDevice")
    launch = {"cuda": "cuLaunchKernel", "hip": "hipModuleLaunchKernel"}[gpu.backend]
    assert {name: made for name, made in calls.items() if not name.startswith(switches)} == {launch: 100}


def test_a_fault_is_read_without_a_copy(mock_driver):
    """A copy could queue behind other work, and HIP might give it what a running kernel has since overwritten."""
    refuse(-1, grid=1)
    with mock_driver.counting() as calls, pytest.raises(mc.KernelError, match="number 3"):
        refuse(3, grid=1)
        mc.synchronize()
    assert not [name for name in calls if "Memcpy" in name]
