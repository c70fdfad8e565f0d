"""Exchange by DLPack, with no library that needs a real GPU."""

import ctypes

import numpy as np
import pytest

import manycore as mc
from manycore._native import launch as native
from manycore.runtime.memory import imports


@mc.kernel
def double(x):
    x[mc.global_id(0)] *= 2


def place_in(capsule):
    return native.import_tensor(capsule)[2]


def test_pinned_memory_is_lent_as_the_hosts(gpu):
    x = mc.asarray([1, 2], memory="pinned")
    double(x, grid=2)
    assert x.__dlpack_device__() == place_in(x.__dlpack__()) == (1, 0)
    assert np.from_dlpack(x).tolist() == [2, 4]
    exact = {"cuda": 3, "hip": 11}[gpu.backend], 0
    assert place_in(x.__dlpack__(dl_device=exact)) == exact


def test_pytorch_shares_pinned_memory():
    x = mc.asarray([1, 2], memory="pinned")
    double(x, grid=2)
    tensor = pytest.importorskip("torch").from_dlpack(x)
    assert tensor.tolist() == [2, 4] and tensor.data_ptr() == x.ptr


def test_unified_memory_is_lent_as_the_devices(gpu):
    if not gpu.has("unified_memory"):
        pytest.skip("needs unified memory")
    x, place = mc.asarray([1, 2], memory="unified"), mc.zeros(1).__dlpack_device__()
    double(x, grid=2)
    assert x.__dlpack_device__() == place_in(x.__dlpack__(stream=gpu.default_stream.native)) == place
    assert np.from_dlpack(x, device=None if gpu.backend == "cuda" else "cpu").tolist() == [2, 4]


def pointer_in(capsule, name):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


class Tensor:
    """Offers DLPack's table of C functions as PyTorch does, whose current stream is at first the null stream."""

    def __init__(self, array):
        self.array, self.capsule, self.asked = array, array.__dlpack__(), 0

    def is_neg(self):
        return False

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **keywords):
        self.asked += 1
        return self.array.__dlpack__(**keywords)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def describe(tensor, out):
    ctypes.memmove(out, pointer_in(tensor.capsule, b"dltensor"), 48)
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
def null_stream(kind, number, out):
    out[0] = None
    return 0


def test_a_tensor_on_the_null_stream_is_launched_without_python(gpu, monkeypatch):
    table = (ctypes.c_void_p * 7)(1, *[None] * 4, *(ctypes.cast(f, ctypes.c_void_p) for f in (describe, null_stream)))
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    name = b"dlpack_exchange_api"
    x = mc.asarray([1, 2])
    tensor, (kind, number), foreign = Tensor(x), x.__dlpack_device__(), imports.foreign_block(gpu)
    monkeypatch.setitem(native.exchange_apis, Tensor, new(("PyCapsule_New", ctypes.pythonapi))(table, name, None))
    monkeypatch.setitem(native.guest_blocks, kind << 32 | number, foreign)
    monkeypatch.setitem(native.tensor_dtypes, 64, x.dtype)
    double(tensor, grid=2)
    monkeypatch.setattr(foreign, "lent_high", 0)  # as if the memory were the library's own
    asked = tensor.asked
    double(tensor, grid=2)
    assert tensor.asked == asked
    assert x.numpy().tolist() == [4, 8]
