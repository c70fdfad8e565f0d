"""What may keep the host waiting, and what ends a wait."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
from manycore.backends.common.cudalike.staging import STAGED_BYTES


@mc.kernel
def add_one(x, at):
    x[at] += 1


@mc.kernel
def tell(x):
    print(x[0])


@pytest.fixture
def ctrl_c():
    """Calling it sends an interrupt a little later."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.2)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


WAITS = {
    "stream": lambda stream, x: stream.synchronize(),
    "event": lambda stream, x: stream.record().synchronize(),
    "small read": lambda stream, x: x[:1].numpy(),
    "large read": lambda stream, x: x.numpy(),
    "small write": lambda stream, x: mc.copy(x[1:3], np.array([0, 1], np.int8)),
    "large write": lambda stream, x: mc.copy(x[1:], np.zeros(x.size - 1, np.int8)),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_and_the_work_goes_on(held, ctrl_c, wait):
    with mc.Stream() as stream:
        x = mc.asarray(np.zeros(2 * STAGED_BYTES, np.int8))
        add_one(x, 0, grid=1)
        assert x[:1].numpy() == 1
        with held(stream):
            add_one(x, 0, grid=1)
            with pytest.raises(KeyboardInterrupt):
                ctrl_c()
                WAITS[wait](stream, x)
            assert not stream.record().done
        assert x[:2].numpy().tolist() == [2, 0]


@pytest.mark.parametrize("size", [1, STAGED_BYTES, STAGED_BYTES + 1])
def test_copies_are_the_same_in_every_thread(gpu, size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    with ThreadPoolExecutor(1) as pool:
        assert np.array_equal(pool.submit(mc.asarray(data).numpy).result(), data)
        assert np.array_equal(pool.submit(mc.asarray, data, device=gpu).result().numpy(), data)


def test_short_lived_streams_share_their_buffers_and_no_reports(mock_driver, capsys):
    x = mc.zeros(1, np.int32)

    def use_a_stream(at):
        errors = []
        stream = mc.Stream(on_error=errors.append)
        add_one(x, at, grid=1, stream=stream)
        tell(x, grid=1, stream=stream)
        stream.synchronize()
        return len(errors)

    use_a_stream(1)
    with mock_driver.counting() as calls:
        assert [use_a_stream(at) for at in (0, 1, 1, 0)] == [0, 1, 1, 0]
    assert not [name for name in calls if "alloc" in name.lower() or "Free" in name]
    assert capsys.readouterr().out.split() == ["0", "1", "1", "1", "2"]
