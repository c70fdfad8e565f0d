"""Launches that are gathered into one submission, or into one dispatch."""

import numpy as np
import pytest

import manycore as mc

pytestmark = pytest.mark.usefixtures("vulkan")


@pytest.fixture
def dispatches(vulkan, monkeypatch):
    from wgpu.backends.wgpu_native import GPUComputePassEncoder

    seen, real = [], GPUComputePassEncoder.dispatch_workgroups

    def dispatch(self, *counts):
        seen.append(counts)
        real(self, *counts)

    monkeypatch.setattr(GPUComputePassEncoder, "dispatch_workgroups", dispatch)
    return seen


@mc.kernel
def mirror(source, target, n):
    i = mc.global_id(0)
    target[i] = source[source.size - 1 - i] * np.uint32(3) + np.uint32(n + i)


@pytest.mark.parametrize(("width", "chains"), [(1, True), (200, True), (300, False)])
def test_each_repeat_sees_what_other_items_wrote_in_the_last(dispatches, width, chains):
    rows, expected = mc.zeros((2, width), np.uint32), np.zeros((2, width), np.uint32)
    for n in range(900):
        mirror(rows[n % 2], rows[1 - n % 2], n, grid=width)
        expected[1 - n % 2] = expected[n % 2, ::-1] * 3 + n + np.arange(width)
    assert np.array_equal(rows.numpy(), expected)
    assert (len(dispatches) < 450) == chains


@mc.kernel
def fold(cells, at, n):
    cells[at] = cells[at] * np.uint32(5) + np.uint32(n)


def test_other_work_keeps_its_place_among_repeats(dispatches):
    cells, other, expected = mc.zeros(2, np.uint32), mc.zeros(2, np.uint32), 0
    for n in range(1200):
        fold(cells, 0, n, grid=1)
        expected = (expected * 5 + n) % 2**32
        if n % 101 == 0:
            mirror(cells[:1], other[:1], 0, grid=1)
            mc.copy(cells[:1], other[:1])
            expected = expected * 3 % 2**32
        if n % 67 == 0:
            mirror(cells[:1], cells[:1], 1, grid=1)
            expected = (expected * 3 + 1) % 2**32
    assert cells.numpy().tolist() == [expected, 0]
    assert len(dispatches) < 600


@mc.kernel
def count(cells, places, n):
    cells[places[n]] += 1


def test_each_fault_among_repeats_is_reported_once(dispatches):
    errors, places = [], np.zeros(700, np.int32)
    wrong = [300, 301, 450, 699]
    places[wrong] = wrong
    stream, cells, places = mc.Stream(on_error=errors.append), mc.zeros(1, np.int32), mc.asarray(places)
    for n in range(700):
        count(cells, places, n, grid=1, stream=stream)
    stream.synchronize()
    assert [int(str(error).split()[1]) for error in errors] == wrong
    assert cells.numpy().tolist() == [696]
    assert len(dispatches) < 350


def test_a_failed_submission_leaves_the_next_batch_all_its_slots(monkeypatch):
    from wgpu import GPUOutOfMemoryError
    from wgpu.backends.wgpu_native import GPUQueue

    def refuse(*_):
        raise GPUOutOfMemoryError("no staging memory")

    cells, places = mc.zeros(1, np.int32), mc.zeros(1, np.int32)
    mc.synchronize()
    with monkeypatch.context() as patch:
        patch.setattr(GPUQueue, "write_buffer", refuse)
        with pytest.raises(mc.OutOfMemoryError):
            [count(cells, places, 0, grid=1) for _ in range(256)]
    for _ in range(600):
        count(cells, places, 0, grid=1)
    assert cells.numpy().tolist() == [600]


def test_timed_events_keep_their_own_times():
    stream, cells, events = mc.Stream(), mc.zeros(2, np.uint32), []
    for n in range(4):
        events.append(stream.record())
        fold(cells, 0, n, grid=1, stream=stream)
    stream.synchronize()
    spans = [event.elapsed(events[0]) for event in events[::-1]]
    assert spans[0] > spans[1] > spans[2] > spans[3] == 0


def test_a_replay_is_one_submission_that_starts_at_once(monkeypatch):
    from wgpu.backends.wgpu_native import GPUQueue

    width, submitted, real = 2**16, [], GPUQueue.submit
    a, b, expected = mc.zeros(width, np.uint32), mc.zeros(width, np.uint32), np.zeros(width, np.uint32)
    with mc.capture() as graph:
        mirror(a, b, 1, grid=width)
        mc.copy(a, b)
    graph.replay()
    mc.synchronize()
    monkeypatch.setattr(GPUQueue, "submit", lambda self, buffers: submitted.append(real(self, buffers)))
    graph.replay(5)
    assert len(submitted) == 1
    for _ in range(6):
        expected = expected[::-1] * 3 + 1 + np.arange(width, dtype=np.uint32)
    assert np.array_equal(a.numpy(), expected)
