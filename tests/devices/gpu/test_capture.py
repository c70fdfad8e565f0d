"""Work in a graph that another library captures: through the driver's own calls, and through the real PyTorch."""

import contextlib
import functools
import gc
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc
from manycore.runtime.memory import pool


class Library:
    """Captures a stream as PyTorch does: a non-blocking one, in the global mode, keeping only the executable graph."""

    def __init__(self, gpu):
        if gpu.backend == "cuda":
            from cuda.bindings import driver as api
        else:
            from rocm.bindings import hip as api
        self.api, self.prefix, self.context = api, gpu.backend.removesuffix("da"), gpu._workspace().driver._context
        self.handle, self.graphs = self.context.create_stream(), []

    def call(self, name, *arguments):
        """Without manycore's relaxed mode."""
        previous = self.context.enter()
        try:
            return self.context.invoke(getattr(self.api, self.prefix + name), *arguments)
        finally:
            self.context.leave(previous)

    @contextlib.contextmanager
    def capturing(self):
        mode = self.api.CUstreamCaptureMode if self.prefix == "cu" else self.api.hipStreamCaptureMode
        self.call("StreamBeginCapture", self.handle, mode(0))
        try:
            yield
        finally:
            graph = int(self.call("StreamEndCapture", self.handle))
            with self.context.current():
                self.graphs.append(self.context.instantiate(graph))
            self.context.destroy_graph(graph)

    def replay(self, times=1):
        for _ in range(times):
            self.call("GraphLaunch", self.graphs[-1], self.handle)
        self.call("StreamSynchronize", self.handle)

    def order(self, first, second):
        event = self.context.create_event(timed=False)
        self.context.record_event(event, first)
        self.context.wait_in_stream(second, event)
        self.context.destroy_event(event)

    def drop(self):
        while self.graphs:
            self.context.destroy_executable(self.graphs.pop())


class Foreign:
    """Another library's array, which names that library's current stream."""

    def __init__(self, array, handle):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__ | {"stream": handle}


@pytest.fixture
def library(gpu):
    library = Library(gpu)
    yield library  # like PyTorch, it never destroys its stream
    library.drop()


@pytest.fixture
def stream(library):
    return mc.Stream.from_native(library.handle)


@mc.kernel
def fold(cells, n):
    i = mc.global_id(0)
    cells[i] = cells[i] * 5 + n


@mc.kernel
def gather(indices, x, out):
    i = mc.global_id(0)
    out[i] = x[indices[i]]


@functools.cache
def increment(backend):
    source = 'extern "C" __global__ void increment(long long *x) { x[threadIdx.x] += 1; }'
    return mc.Program(source, backend).kernel("increment")


@mc.kernel
def tell(cells):
    print(cells[0])


@pytest.mark.parametrize("how", ["named", "current", "current before"])
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_launch_runs_at_each_replay_and_not_before(library, stream, how, is_warm):
    kernel, cells = mc.kernel(fold.function), mc.zeros(3, np.int64)
    for _ in range(2 * is_warm):
        kernel(cells, 0, grid=3, stream=stream)
    before, inside = (stream if how == each else contextlib.nullcontext() for each in ("current before", "current"))
    with before, library.capturing(), inside:
        for n in (1, 2):
            kernel(cells, n, grid=3, stream=stream if how == "named" else None)
    assert not cells.numpy().any()
    library.replay(2)
    kernel(cells, 3, grid=3, stream=stream)
    assert cells.numpy().tolist() == [(7 * 25 + 7) * 5 + 3] * 3


def test_operators_keep_their_temporaries_tables_and_code(gpu, library, stream):
    def work(x):
        spectrum = mc.numpy.fft.fft(mc.numpy.sort(x * 2 + 1))
        return abs(spectrum) + x.sum() + mc.full((2, 2, 2, 3), 2, np.float32)[:, ::-1, :, ::2].sum()

    x = mc.zeros(24, np.float32)
    with stream:
        for _ in range(6):
            x * 2 + 1  # leaves blocks in the pool, with work on the stream
        with library.capturing():
            result = work(x)
    gpu.platform.default_context.release_programs()
    gc.collect()
    mc.empty_cache()
    values = np.random.default_rng(0).random(24, np.float32)
    x[...] = values
    library.replay()
    expected = abs(np.fft.fft(np.sort(values * 2 + 1))) + values.sum() + 32
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5)


def test_a_gradient_and_a_replay_are_captured(library, stream):
    x, cells = mc.asarray(np.array([1, 2], np.float32)), mc.zeros(1, np.int64)
    with mc.capture() as graph:
        fold(cells, 1, grid=1)
    with library.capturing(), stream:
        gradient = mc.grad(lambda x: (x * x).sum())(x)
        graph.replay(2)
    x += 1
    mc.synchronize()
    library.replay()
    assert gradient.numpy().tolist() == [4, 6] and cells.numpy()[0] == 6


def test_each_replay_reports_its_own_fault(library, stream):
    indices, x, out = mc.asarray([1, 0]), mc.asarray([5, 7]), mc.zeros(2, np.int64)
    with library.capturing():
        gather(indices, x, out, grid=2, stream=stream)
    for index in (2, 3):
        indices[0] = index
        mc.synchronize()
        library.replay()
        with pytest.raises(mc.KernelError, match=f"index {index} is out of range"):
            out.numpy()
    library.replay(600)
    with pytest.raises(mc.KernelError, match="index 3") as caught:
        mc.synchronize()
    assert caught.value.__notes__[-1] == "So did 251 more launches"
    indices[0] = 0
    mc.synchronize()
    library.replay()
    assert out.numpy().tolist() == [5, 5]


def close_during_a_replay(backend):
    gpu = mc.device(backend)
    library, x, driver = Library(gpu), mc.asarray([5], device=gpu), gpu._workspace().driver
    with library.capturing(), mc.Stream.from_native(library.handle, gpu):
        gather(x, x, x, grid=1)
    mc.synchronize()

    def synchronize():
        library.replay()  # as if it ended only during this wait
        library.drop()
        library.context.destroy_stream(library.handle)

    driver.synchronize = synchronize
    with pytest.raises(mc.KernelError, match="index 5"):
        gpu.platform.default_context.close()


def test_closing_the_context_raises_the_fault_of_a_replay_under_way(gpu):
    script = f"from tests.devices.gpu.test_capture import *; close_during_a_replay({gpu.backend!r})"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], check=True, timeout=120)


def test_memory_and_code_go_with_the_graph(gpu, library, stream, mock_driver):
    if gpu.backend == "hip":
        pytest.skip("HIP's are kept until the context closes")

    def capture():
        with library.capturing(), stream:
            mc.kernel(gather.function)(mc.zeros(2, np.int64), mc.zeros(2, np.int64), mc.empty(2, np.int64), grid=2)
        mock_driver.live()
        library.replay()
        library.drop()
        mock_driver.live()
        return mock_driver.live()

    assert capture() == capture()


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda cells: cells.numpy(), "reading an array"),
        (lambda cells: fold(np.zeros(1, np.int64), 1, grid=1), "host array `cells`"),
        (lambda cells: tell(cells, grid=1), "a kernel that prints"),
        (lambda cells: mc.Generator(1).random(4), "`seed` needs the host|`draw` needs the host"),
        (lambda cells: mc.synchronize(), "waiting for a stream"),
        (lambda cells: mc.current_stream().record(), "recording an event"),
        (lambda cells: mc.capture().__enter__(), "Capture first"),
    ],
)
def test_what_needs_the_host_is_refused_and_spoils_nothing(library, stream, work, cause):
    cells = mc.zeros(1, np.int64)
    with library.capturing(), stream:
        with pytest.raises(mc.LaunchError, match=cause):
            work(cells)
        fold(cells, 1, grid=1)
    library.replay(2)
    assert cells.numpy()[0] == 6


def test_another_librarys_array_brings_the_work_after_it_into_the_capture(gpu, library):
    if gpu.backend == "hip":
        pytest.skip("HIP's arrays have no CUDA array interface")
    theirs, ours = Foreign(mc.zeros(2, np.int64), library.handle), mc.zeros(2, np.int64)
    fold(theirs, 0, grid=2)
    with library.capturing():
        fold(theirs, 1, grid=2)
        mc.copy(ours, theirs)
        fold(ours, 2, grid=2)
    library.replay(2)
    fold(ours, 0, grid=2)
    assert ours.numpy().tolist() == [160, 160]


def test_branches_and_threads_make_one_sequence(library, stream):
    branch, cells = mc.Stream(), mc.zeros(1, np.int64)
    with library.capturing():
        library.order(library.handle, branch.native)
        fold(cells, 1, grid=1, stream=stream)
        thread = threading.Thread(target=fold, args=(cells, 2), kwargs={"grid": 1, "stream": branch})
        thread.start()
        thread.join()
        fold(cells, 3, grid=1, stream=stream)
    library.replay()
    assert cells.numpy()[0] == 38


@pytest.fixture
def current(gpu, monkeypatch):
    """Lends an array to a stand-in for PyTorch, whose current stream is `current.stream`."""
    current = SimpleNamespace(stream=0)
    torch = SimpleNamespace(
        cuda=SimpleNamespace(is_initialized=lambda: True),
        version=SimpleNamespace(**{gpu.backend: "1"}),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda device: current.stream),
    )
    array, state = mc.zeros(1), gpu._default_state()
    del state.guest
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", torch)
        array.__dlpack__()
    yield current
    del state.guest


def test_work_on_our_own_arrays_follows_pytorchs_current_stream(library, current):
    branch, cells = mc.Stream(), mc.zeros(1, np.int64)
    for _ in range(2):
        fold(cells, 0, grid=1)
        cells *= 2
    with library.capturing():
        library.order(library.handle, branch.native)
        current.stream = branch.native
        fold(cells, 1, grid=1)
        library.order(branch.native, library.handle)
        current.stream = library.handle
        fold(cells, 2, grid=1)  # on the branch, it would never be joined
    assert cells.numpy()[0] == 0
    library.replay()
    assert cells.numpy()[0] == 7


@pytest.mark.parametrize(
    "work",
    [
        lambda a, b: fold(a, 1, grid=4),
        lambda a, b: mc.copy(a, b),
        lambda a, b: a.fill(3),
        lambda a, b: a.__setitem__(..., b),
        lambda a, b: a.__iadd__(b),
        lambda a, b: mc.ops.cumsum(b, out=a),
        lambda a, b: mc.copy(a, b + b),
        lambda a, b: increment(a.device.backend)(a, grid=4, group=4),
    ],
)
def test_no_warm_path_slips_past_the_capture(library, current, work):
    a, b, expected = (mc.full(4, 2, np.int64) for _ in range(3))
    for _ in range(4):
        work(a, b)
    a.fill(-1), expected.fill(-1), work(expected, b)
    current.stream = library.handle
    with library.capturing():
        work(a, b)
    assert a.numpy().tolist() == [-1] * 4
    library.replay()
    assert a.numpy().tolist() == expected.numpy().tolist()


def test_a_result_is_lent_in_the_capture(library, stream):
    x = mc.asarray([1, 2])
    with library.capturing(), stream:
        result = mc.from_dlpack(x * 3)
        assert result.__dlpack__(stream=library.handle, max_version=(1, 0))
        fold(result, 1, grid=2)
    library.replay(2)
    assert result.numpy().tolist() == [16, 31]


def test_a_stream_that_is_dropped_in_the_capture_and_other_threads_work_spoil_nothing(library):
    cells, sums = mc.zeros(1, np.int64), []
    with library.capturing():
        with mc.Stream.from_native(library.handle):
            fold(cells, 1, grid=1)
        thread = threading.Thread(target=lambda: sums.append(mc.full(12345, 1, device=cells.device).numpy().sum()))
        thread.start()
        thread.join()
        mc.empty_cache()
    library.replay(2)
    mc.synchronize()
    assert cells.numpy()[0] == 6 and sums == [12345]


def test_a_stream_that_warmed_up_is_captured(gpu, library):
    """HIP lets nobody ask about a stream's earlier events during its capture."""
    cells, other = mc.zeros(1, np.int64), mc.Stream()
    with mc.Stream.from_native(library.handle) as dropped:
        fold(cells, 1, grid=1)
        cells + 1  # leaves a block in the pool, with work on the stream
        earlier = dropped.record()
    with library.capturing(), mc.Stream.from_native(library.handle):
        fold(cells + 1, 2, grid=1)
        fold(cells, 2, grid=1)
        if gpu.backend == "hip":
            assert not earlier.done
            with pytest.raises(mc.LaunchError, match="waiting for a stream"):
                other.wait(earlier)
    library.replay()
    assert cells.numpy()[0] == 7


@pytest.mark.parametrize("work", [mc.empty_cache, mc.synchronize, mc.Stream, lambda: mc.empty(777_777)])
def test_nothing_is_given_back_during_a_capture_even_before_work_has_met_it(
    library, current, mock_driver, monkeypatch, work
):
    monkeypatch.setattr(pool, "SPARE_BYTES", 0)
    monkeypatch.setattr(pool, "SPARE_TIMES_PEAK", 0)
    cells = mc.zeros(1, np.int64)
    mc.kernel(fold.function)(cells, 0, grid=1)
    mc.empty(1000).__dlpack__(stream=-1), mc.empty(3000), cells.numpy(), gc.collect()
    current.stream = library.handle
    with library.capturing(), mock_driver.counting() as calls:
        work()
    assert not [name for name, count in calls.items() if count and ("Free" in name or "Unload" in name)]


def test_a_warm_launch_on_a_borrowed_stream_asks_the_driver_once(stream, mock_driver):
    cells = mc.zeros(1, np.int64)
    fold(cells, 0, grid=1, stream=stream)
    with mock_driver.counting() as calls:
        fold(cells, 0, grid=1, stream=stream)
    assert sorted(count for name, count in calls.items() if "Capt" in name or "Launch" in name) == [1, 1]


@pytest.mark.parametrize("is_warm", [False, True])
def test_pytorch_captures_launches_and_operators(torch, is_warm):
    kernel, graph = mc.kernel(gather.function), torch.cuda.CUDAGraph()
    indices, x = torch.tensor([1, 0], device="cuda"), torch.tensor([5.0, 7.0], device="cuda")
    if is_warm:
        kernel(indices, x, torch.empty_like(x), grid=2)
    with torch.cuda.graph(graph):
        out = torch.empty_like(x)
        kernel(indices, x + 1, out, grid=2)
        result = mc.ops.cumsum(out) * 2
    x += 10
    graph.replay()
    assert result.tolist() == [36, 68]
    indices[0] = 2
    graph.replay()
    with pytest.raises(mc.KernelError, match="index 2 is out of range"):
        mc.synchronize()


def test_pytorch_captures_a_torch_op_and_its_gradient(torch):
    operation = mc.torch_op(lambda x: x * x + 1)
    graphed = torch.cuda.make_graphed_callables(
        lambda x: operation(x), (torch.ones(4, device="cuda", requires_grad=True),)
    )
    x = torch.arange(4.0, device="cuda", requires_grad=True)
    result = graphed(x)
    result.sum().backward()
    assert result.tolist() == [1, 2, 5, 10] and x.grad.tolist() == [0, 2, 4, 6]
