import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st
from numpy.testing import assert_array_equal

import manycore as mc
from manycore.runtime.memory import pool

DTYPES = [*["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"], ml_dtypes.bfloat16]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def numbered(*shape, dtype=np.int32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_making_arrays(device, dtype):
    value = 3 + 2j if np.dtype(dtype).kind == "c" else 3
    array = mc.full((5, 3), value, dtype, device=device)
    expected = np.full((5, 3), value, dtype)
    assert (array.shape, array.dtype, array.strides, array.device) == ((5, 3), dtype, expected.strides, device)
    array[::2, 1].fill(0)
    expected[::2, 1] = 0
    assert array.numpy().tobytes() == expected.tobytes()
    del array
    assert not mc.zeros((5, 3), dtype, device=device).numpy().any()
    assert mc.asarray(expected.T, device=device).T.numpy().tobytes() == expected.tobytes()


def test_numpy_defaults_and_orders(device):
    with device:
        assert mc.empty(3).dtype == mc.zeros([3]).dtype == np.float64
        assert mc.full(2, 7).dtype == mc.asarray([1, 2]).dtype == np.int64
        assert mc.asarray(np.arange(3, dtype=">i4")).numpy().tolist() == [0, 1, 2]
        assert mc.asarray(2.5, np.float32).item() == 2.5
        assert mc.empty((2, 3), np.int8, "F").strides == (1, 2)
        assert mc.asarray(numbered(2, 3).T, order="K").strides == (4, 12)
        assert mc.full((2, 2), [1, 2]).numpy().tolist() == [[1, 2], [1, 2]]
        assert mc.zeros((0, 3)).numpy().shape == (0, 3)
        assert mc.zeros_like(numbered(2, 3)).numpy().tolist() == [[0] * 3] * 2


def test_asarray_copies_host_data_only(device):
    data = numbered(4)
    array = mc.asarray(data, device=device)
    data[0] = array.numpy()[1] = 9
    assert array.numpy().tolist() == [0, 1, 2, 3]
    assert mc.asarray(array) is array.to(device) is array
    assert mc.asarray(array, np.float32).numpy().tolist() == [0.0, 1.0, 2.0, 3.0]
    assert pickle.loads(pickle.dumps(array)).device is device


@seeded
@given(st.data(), numpy_st.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
def test_views_match_numpy(data, shape):
    expected = numbered(*shape)
    array = mc.asarray(expected, device="cpu")
    for _ in range(2):
        key = data.draw(numpy_st.basic_indices(expected.shape, allow_newaxis=True))
        expected, array = np.asarray(expected[key]), array[key]
        order = data.draw(st.permutations(range(expected.ndim)))
        expected, array = expected.transpose(order), array.transpose(order)
        assert_array_equal(array.numpy(), expected, strict=True)
    divisors = [n for n in range(1, 13) if expected.size % n == 0]
    new_shape = (data.draw(st.sampled_from(divisors)), 1, -1)
    reshaped = array.reshape(new_shape)
    assert_array_equal(reshaped.numpy(), expected.reshape(new_shape), strict=True)
    if expected.size:
        assert (reshaped._block is array._block) == np.shares_memory(expected.reshape(new_shape), expected)


def test_view_as_another_dtype(device):
    data = numbered(3, 4)
    array = mc.asarray(data, device=device)
    for dtype in (np.float32, np.uint8, np.int64):
        assert_array_equal(array[::2].view(dtype).numpy(), data[::2].view(dtype))
    odd = array.reshape(-1).view(np.uint8)[1:-3].view(np.int32)[::2]
    assert_array_equal(odd.numpy(), data.ravel().view(np.uint8)[1:-3].view(np.int32)[::2])
    odd.fill(-2)
    assert odd.numpy().tolist() == [-2] * 6


CUTS = [
    (np.s_[:], np.s_[:]),
    (np.s_[1:], np.s_[:-1]),
    (np.s_[:-1], np.s_[1:]),
    (np.s_[::-1], np.s_[:]),
    (np.s_[:, 1:, ::2], np.s_[::-1, :-1, 1::2]),
    (np.s_[0, :, 0, 0], np.s_[:, 0, 1, 1]),
    (np.s_[::2, ::2, ::2, ::2], np.s_[1::2, ::-2, 1::2, 1::2]),
    (np.s_[1, 1, 1, 1, ...], np.s_[2, 2, 2, 2, ...]),
    (np.s_[:0], np.s_[4:]),
]


@pytest.mark.parametrize(("to", "origin"), CUTS)
def test_copies_between_views_give_numpys_result(device, to, origin):
    data = numbered(4, 4, 4, 4)
    overlapping, apart, down = data.copy(), -data, -data
    overlapping[to] = apart[to] = data[origin]
    array, up, across = (
        mc.asarray(data, device=device),
        mc.asarray(-data, device=device),
        mc.asarray(-data, device=device),
    )
    mc.copy(up[to], data[origin])
    mc.copy(down[to], array[origin])
    mc.copy(across[to], array[origin])
    mc.copy(array[to], array[origin])
    for result in (up.numpy(), down, across.numpy()):
        assert_array_equal(result, apart)
    assert_array_equal(array.numpy(), overlapping)


def test_copies_between_devices(device, lazy):
    data = numbered(6, 4)
    there = mc.asarray(data, device=device).T.to(lazy)
    back = mc.zeros((4, 12), np.int32, device=device)
    mc.copy(back[:, ::2], there[::-1])
    assert_array_equal(back.numpy()[:, ::2], data.T[::-1])


def test_assignment_converts_and_broadcasts(device):
    expected, array = np.zeros((2, 4, 3, 2, 2), np.float32), mc.zeros((2, 4, 3, 2, 2), np.float32, device=device)
    for key, value in [
        (0, 5),
        (np.s_[1, ::2], [1, 2]),
        (np.s_[1, 1], numbered(1, 3, 2, 2)),
        (np.s_[:, ::3, ::2, :, 0], 8),
    ]:
        array[key] = expected[key] = value
    array[1, 3] = mc.asarray(numbered(2), device="cpu")
    array[0, 1:] = array[1, 1]
    expected[1, 3], expected[0, 1:] = numbered(2), expected[1, 1]
    assert_array_equal(array.numpy(), expected)


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda a: mc.empty(-1), mc.LaunchError, "negative"),
        (lambda a: mc.empty((-2, -2)), mc.LaunchError, "negative"),
        (lambda a: mc.empty(2.0), mc.LaunchError, "shape"),
        (lambda a: mc.empty(2**43), mc.OutOfMemoryError, "can't allocate"),
        (lambda a: mc.zeros((2**40, 2**40)), MemoryError, "too large"),
        (lambda a: mc.zeros((0, 10**30)), mc.OutOfMemoryError, "too large"),
        (lambda a: mc.empty(1, object), mc.LaunchError, "dtype"),
        (lambda a: mc.empty(1, "abacus"), mc.LaunchError, "dtype"),
        (lambda a: mc.empty(1, ">f4"), mc.LaunchError, "byte order"),
        (lambda a: mc.empty(1, memory="shared"), mc.LaunchError, "memory"),
        (lambda a: mc.empty(1, alignment=48), mc.LaunchError, "power of two"),
        (lambda a: mc.asarray(["x"]), mc.LaunchError, "dtype"),
        (lambda a: mc.asarray([[1], [1, 2]]), mc.LaunchError, "list"),
        (lambda a: mc.copy(a, numbered(3, 2)), mc.LaunchError, r"\(2, 3\) from \(3, 2\)"),
        (lambda a: mc.copy(a, numbered(2, 3, dtype="f4")), mc.LaunchError, "dtypes"),
        (lambda a: mc.copy([0], a), mc.LaunchError, "destination"),
        (lambda a: mc.copy(np.broadcast_to(np.int32(0), (2, 3)), a), mc.LaunchError, "read-only"),
        (lambda a: mc.copy(a, a, stream=1), mc.DeviceError, "mc.Stream"),
        (lambda a: a.fill(2**40), mc.LaunchError, "int32"),
        (lambda a: a.fill([1, 2]), mc.LaunchError, "one number"),
        (lambda a: a.__setitem__(0, [1, 2]), mc.LaunchError, "broadcast"),
        (lambda a: a[2], IndexError, "out of range"),
        (lambda a: a[0, 0, 0], IndexError, "too many"),
        (lambda a: a[0.5], mc.LaunchError, "indexed by"),
        (lambda a: a[::0], mc.LaunchError, "zero"),
        (lambda a: a.reshape(4, -1), mc.LaunchError, "reshaped"),
        (lambda a: a.T.view(np.uint8), mc.LaunchError, "contiguous"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_leaks_nothing_and_leaves_the_device_usable(device, act, error, message):
    with device:
        array = mc.asarray(numbered(2, 3))
        used = device.memory_info().used
        with pytest.raises(error, match=message) as caught:
            act(array)
        assert isinstance(caught.value, mc.Error)
        assert device.memory_info().used <= used
        assert_array_equal(array.numpy(), numbered(2, 3))


def test_pointers_and_alignment(device):
    array = mc.asarray(numbered(4, 4), device=device, alignment=4096)
    assert_array_equal(array.numpy(), numbered(4, 4))
    if device.has("pointers"):
        assert array.ptr % 4096 == 0 and array[1, 1:].ptr == array.ptr + 20
    else:
        for export in (lambda: array.ptr, array.__dlpack__):
            with pytest.raises(mc.DeviceError, match="no pointers"):
                export()


def test_repr(device):
    small, large = numbered(2, 2), numbered(50, 7, 40)
    for data in (small, large):
        array = mc.asarray(data, device=device)
        elements = np.array2string(data, separator=", ", prefix="Array(")
        assert repr(array) == f"Array({elements}, shape={data.shape}, dtype=int32, device='{device}')"


def test_repr_never_waits(lazy):
    assert repr(mc.zeros(2, device=lazy)).startswith("Array(<work pending>")


def test_the_pool_reuses_memory_and_gives_it_back(lazy):
    for _ in range(10):
        view = mc.empty(1000, device=lazy)[5:]
        assert lazy.memory_info()[2:] == (8192, 0)
        del view
    assert lazy.log.count(("allocate", 8192)) == 1
    assert lazy.memory_info()[2:] == (0, 8192)
    mc.empty_cache()
    assert lazy.memory_info()[2:] == (0, 0) and lazy._opened.used == 0


def test_a_full_device_empties_the_pool_and_tries_again(lazy):
    mc.zeros(600_000, np.uint8, device=lazy)
    kept = mc.full(700_000, 7, np.uint8, device=lazy)
    with pytest.raises(mc.OutOfMemoryError):
        mc.empty(400_000, np.uint8, device=lazy)
    exact = mc.empty(2**20 - lazy._opened.used - 1, np.uint8, device=lazy)  # its size class would not fit
    assert exact.size and (kept.numpy() == 7).all()


def test_a_missing_kind_of_memory_is_named(lazy):
    with pytest.raises(mc.DeviceError, match="no unified memory"):
        mc.empty(1, device=lazy, memory="unified")


def test_the_pool_does_not_hoard_as_sizes_grow(lazy, monkeypatch):
    monkeypatch.setattr(pool, "SPARE_BYTES", 0)
    for size in range(1000, 50_000, 1000):
        mc.empty(size, np.uint8, device=lazy)
    assert lazy.memory_info().cached <= 3 * 53_248


def test_an_array_is_a_sequence():
    array = mc.asarray([1, 2, 3], device="cpu")
    assert [int(each) for each in reversed(array)] == [3, 2, 1]
    with pytest.raises(TypeError, match="no len"):
        len(array[0])
