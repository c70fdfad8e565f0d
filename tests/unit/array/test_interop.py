import ctypes
import gc
import struct
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manycore as mc
from manycore._native import launch as native
from manycore.runtime.memory import pool


@mc.kernel
def add(out, value):
    out[mc.global_id(0)] += value


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldDLPack(OnlyDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("wrap", [OnlyDLPack, OldDLPack])
def test_dlpack_shares_with_numpy_both_ways(dtype, wrap):
    data = np.arange(24).astype(dtype).reshape(4, 6)[::-1, 1::2]
    array = mc.from_dlpack(wrap(data))
    back = np.from_dlpack(wrap(array.T))
    assert array.ptr == back.ctypes.data == data.ctypes.data and array.device is mc.device("cpu")
    assert_array_equal(back, data.T, strict=True)


def test_read_only_stays_read_only():
    array = mc.from_dlpack(OnlyDLPack(np.broadcast_to(1.0, 4)))
    assert not np.from_dlpack(array).flags.writeable and not np.asarray(array).flags.writeable
    for act in (lambda: add(array, 1.0, grid=1), lambda: array.fill(0)):
        with pytest.raises(mc.LaunchError, match="read-only"):
            act()
    with pytest.raises(BufferError, match="read-only"):
        array.__dlpack__()


def test_owners_live_as_long_as_they_are_needed():
    data = np.zeros(4)
    alive, array = weakref.ref(data), mc.from_dlpack(data)
    capsule = array.__dlpack__()
    del data, array
    assert alive() is not None
    del capsule
    assert alive() is None


def test_exported_memory_stays_out_of_the_pool():
    view = np.from_dlpack(mc.full(100, 1.0, device="cpu"))
    others = [mc.full(100, 2.0, device="cpu") for _ in range(10)]
    mc.empty_cache()
    assert view.sum() == 100 and others


def test_copies_on_request(device):
    array = mc.asarray(np.arange(4), device=device)
    copied = np.from_dlpack(array, device="cpu", copy=True)
    copied[0] = np.array(array)[1] = 9
    assert np.asarray(array).tolist() == [0, 1, 2, 3] and copied.tolist() == [9, 1, 2, 3]


def test_numpy_gets_a_read_only_copy_of_memory_that_it_cannot_reach(lazy):
    array = mc.ones(2, device=lazy)
    assert not np.asarray(array).flags.writeable
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(array, copy=False)
    assert not hasattr(mc.ones(2, device="cpu"), "__cuda_array_interface__")


def test_tensors_are_used_in_place(torch, device):
    weights = torch.ones(3, 4, requires_grad=True)
    halves = torch.ones(4, dtype=torch.bfloat16)
    for _ in range(2):
        with torch.no_grad():
            add(weights[:, 1], 2.0, grid=3, device=device)
        add(halves, 0.5, grid=4, device=device)
    assert weights.tolist() == [[1, 5, 1, 1]] * 3 and halves.tolist() == [2] * 4


def test_dlpack_shares_with_torch_both_ways(torch):
    tensor = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    for array in (mc.from_dlpack(tensor), mc.from_dlpack(OnlyDLPack(tensor))):
        back = torch.from_dlpack(array)
        assert array.dtype == ml_dtypes.bfloat16 and back.data_ptr() == tensor.data_ptr() and back.equal(tensor)
    with mc.Stream("cpu"):
        add(array[1], 10, grid=2)
        assert tensor[1].tolist() == [11, 14]


def test_tensors_that_are_not_plain_memory_are_refused(torch):
    for tensor in (
        torch.ones(2, dtype=torch.complex64).conj(),
        torch.ones(2).to_sparse(),
        torch.ones(2, device="meta"),
    ):
        with pytest.raises(mc.LaunchError, match="`out`"):
            add(tensor, 1, grid=2)


def test_warm_launches_read_tensors_natively(torch, slow_launches):
    tensor = torch.nn.Parameter(torch.zeros(4, 2, dtype=torch.complex64))
    for _ in range(2):
        slow_launches.clear()
        with torch.no_grad():
            add(tensor[1:, 1], 1j, grid=3)
        add(tensor.detach().imag[0], 2.0, grid=2)
    assert not slow_launches and tensor.tolist() == [[4j, 4j], [0, 2j], [0, 2j], [0, 2j]]
    for marked, value in ((tensor.conj()[1:, 1], 1j), (tensor.conj().imag[0], 2.0)):
        with pytest.raises(mc.LaunchError, match="plain"):
            add(marked, value, grid=2)


class Foreign:
    """Another library's array on the lazy device, whose current stream is 5000."""

    def __init__(self, device, stream=5000):
        self.data = np.zeros(4, np.int32)
        self.queue = device.default_stream and device._opened.queue(native=5000)
        self.__cuda_array_interface__ = self.data.__array_interface__ | {"stream": stream}
        self.__dlpack_device__ = lambda: device._adapter.dlpack


def test_launches_are_ordered_with_the_librarys_stream_before_and_after(lazy):
    foreign = Foreign(lazy)
    for _ in range(2):
        foreign.queue.tasks.append(lambda: foreign.data.fill(5))
        add(foreign, 1, grid=4)
        foreign.queue.tasks.append(lambda: np.multiply(foreign.data, 2, out=foreign.data))
    assert not foreign.data.any()
    foreign.queue.record().wait()
    assert foreign.data.tolist() == [12] * 4


def test_tensors_stay_native_only_on_their_librarys_stream(lazy, slow_launches, monkeypatch):
    """DLPack's table of C functions, for a device that PyTorch's CPU build doesn't have."""
    foreign, (kind, number) = Foreign(lazy), lazy._adapter.dlpack
    axes = np.array([4, 1])
    described = struct.pack(
        "PiiiBBHPPQ", foreign.data.ctypes.data, kind, number, 1, 0, 32, 1, axes.ctypes.data, axes[1:].ctypes.data, 0
    )

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def describe(value, tensor):
        ctypes.memmove(tensor, described, len(described))
        return 0

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    def current_stream(kind, number, stream):
        stream[0] = 5000
        return 0

    table = np.array([1, 0, 0, 0, 0, *(ctypes.cast(f, ctypes.c_void_p).value for f in (describe, current_stream))])
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    name = b"dlpack_exchange_api"
    monkeypatch.setitem(
        native.exchange_apis, Foreign, make(("PyCapsule_New", ctypes.pythonapi))(table.ctypes.data, name, None)
    )
    monkeypatch.setitem(native.tensor_dtypes, 32, np.dtype(np.int32))
    monkeypatch.setitem(native.guest_blocks, kind << 32 | number, lazy._workspace().pool.foreign)
    foreign.is_neg = lambda: False

    with mc.Stream.from_native(5000, lazy):
        add(foreign, 1, grid=4)
        slow_launches.clear()
        add(foreign, 1, grid=4)
        assert not slow_launches
    add(foreign, 1, grid=4)
    assert slow_launches
    foreign.queue.record().wait()
    assert foreign.data.tolist() == [3] * 4


def test_a_copy_of_a_foreign_array_comes_before_its_librarys_later_work(lazy):
    foreign = Foreign(lazy)
    snapshot = mc.asarray(foreign, copy=True)
    foreign.queue.tasks.append(lambda: foreign.data.fill(5))
    foreign.queue.record().wait()
    assert not snapshot.numpy().any()


def test_an_array_without_a_known_stream_is_done_with_on_return(lazy):
    foreign, out = Foreign(lazy, stream=None), mc.zeros(4, np.int32, device=lazy)
    del foreign.__dlpack_device__
    with lazy:
        add(foreign, 1, grid=4)
        assert foreign.data.tolist() == [1] * 4
        mc.copy(out, foreign)
    foreign.data.fill(9)
    assert out.numpy().tolist() == [1] * 4


def test_two_imports_of_one_memory_are_ordered_and_keep_it_alive(lazy):
    foreign, stream = Foreign(lazy), mc.Stream(lazy)
    first, second, alive = mc.from_dlpack(foreign), mc.from_dlpack(foreign), weakref.ref(foreign)
    add(first, 3, grid=4, stream=stream)
    assert second.numpy().tolist() == [3] * 4
    add(first, 3, grid=4, stream=stream)
    del foreign, first, second
    gc.collect()
    assert alive() is not None
    mc.synchronize()
    assert alive() is None


def test_exports_order_the_borrowers_stream(lazy):
    array, borrower = mc.zeros(4, np.int32, device=lazy), Foreign(lazy).queue
    add(array, 1, grid=4, stream=(stream := mc.Stream(lazy)))
    event = stream.record()
    array.__dlpack__(stream=5000)
    borrower.record().wait()
    assert event.done

    add(array, 1, grid=4, stream=stream)
    event, interface = stream.record(), array[::2].__cuda_array_interface__
    assert (interface["data"], interface["strides"], interface["typestr"]) == ((array.ptr, False), (8,), "<i4")
    lazy._opened.queue(native=interface["stream"]).record().wait()
    assert event.done


def test_a_round_trip_keeps_the_order(lazy):
    array = mc.zeros(4, np.int32, device=lazy)
    again = mc.from_dlpack(OnlyDLPack(array))
    add(again, 2, grid=4, stream=mc.Stream(lazy))
    assert array.numpy().tolist() == [2] * 4


def test_lent_memory_is_reused_only_after_the_borrowers_work(lazy, monkeypatch):
    array, borrower = mc.zeros(4, device=lazy), Foreign(lazy).queue
    address = array.ptr
    array.__dlpack__(stream=5000)
    borrower.tasks.append(lambda: None)
    del array
    other = mc.empty(4, device=lazy)
    assert other.ptr != address and borrower.tasks
    monkeypatch.setattr(pool, "MAX_QUARANTINE", 0)
    assert mc.empty(4, device=lazy).ptr == address and not borrower.tasks


def test_a_ufunc_at_indices_changes_the_array(device):
    array = mc.zeros(4, np.float32, device=device)
    np.add.at(array[1:], [0, 0, 2], 1)
    assert array.numpy().tolist() == [0, 2, 0, 1]
