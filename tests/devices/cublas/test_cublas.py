"""These need a CUDA device and cuBLAS. Without them they are skipped here, and run on the mock drivers."""

import ctypes
import gc
import os

import numpy as np
import pytest

import manycore as mc
from manycore.ops import registry
from tests.devices.gpu.test_capture import Library
from tests.unit.ops.linalg.references import BFLOAT16, check_gemm, normal


@pytest.fixture(autouse=True)
def cublas(monkeypatch):
    if not mc.device_count("cuda"):
        pytest.skip("needs a CUDA device")
    from manycore.ops.linalg import cublas

    if "MOCK_CUBLAS" not in os.environ and cublas._library() is None:
        pytest.skip("needs cuBLAS")
    monkeypatch.setattr(cublas, "_LEAST_WORK", 1)
    registry.forget()
    with mc.device("cuda:0"):
        yield
    registry.forget()


@pytest.fixture
def mock_driver():
    if "MOCK_CUBLAS" not in os.environ:
        pytest.skip("needs the mock cuBLAS")
    return ctypes.CDLL(os.environ["MOCK_CUBLAS"])


def there(*shape, dtype=np.float32):
    return mc.asarray(normal(*shape, dtype=dtype))


def uses_cublas(*arguments, **keywords):
    with mc.profile() as profile:
        check_gemm(*arguments, **keywords)
    names = {record.name for record in profile.records if record.kind == "kernel"}
    return "cuBLAS gemm" in names and not any(name.startswith("multiply") for name in names)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, BFLOAT16])
def test_types(dtype):
    for _ in range(2):
        c = there(5, 9, dtype=dtype)
        assert uses_cublas(there(5, 7, dtype=dtype), there(9, 7, dtype=dtype).T, c, alpha=2, beta=3, out=c)


def test_a_bias_is_added_before_rounding():
    assert uses_cublas(there(7, 5, dtype=np.float16).T, there(7, 9, dtype=np.float16), there(9, dtype=np.float16), 2)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers(dtype):
    a = (np.arange(12).reshape(3, 4) * (1 + 2j)).astype(dtype)
    np.testing.assert_array_equal(mc.ops.gemm(a, a.T, alpha=1j), 1j * a @ a.T, strict=True)


def test_layouts():
    assert uses_cublas(there(2, 1, 5, 9)[..., :7], there(3, 7, 9))
    assert uses_cublas(there(7), there(3, 7, 9))
    assert uses_cublas(there(3, 5, 7), there(7))
    assert uses_cublas(there(5, 1), there(1, 9))
    assert uses_cublas(there(5, 14)[::-1, ::2], normal(7, 9), out=there(5, 12)[::-1, :9])


def test_the_setting_turns_it_off():
    a, b = there(5, 7), there(7, 9)
    with mc.settings.override(vendor_libraries=False):
        assert not uses_cublas(a, b)
    assert uses_cublas(a, b)


@mc.kernel
def fill_slowly(out, rounds):
    x = 0.0
    for _ in range(rounds):
        x = x * 0.5 + 0.5
    out[mc.global_id(0), mc.global_id(1)] = x


def test_it_is_ordered_with_work_on_any_stream():
    first, second = mc.Stream(), mc.Stream()
    for stream in (first, second):
        a = mc.zeros((5, 8), np.float32)
        fill_slowly(a, 1_000_000, grid=a.shape, stream=first)
        with stream:
            product = mc.ops.gemm(a, a.T)
        assert stream._state in dict(product._block.uses(product._low, product._high, False))
        assert (product.numpy() == 8).all()


def test_one_handle_for_each_device_and_stream(mock_driver):
    a = normal(5, 5)
    places = [mc.Stream("cuda:0"), mc.Stream("cuda:0"), mc.Stream("cuda:1")]
    before = mock_driver.mock_created()
    for number, place in enumerate(places * 2):
        with place:
            check_gemm(a, a)
        assert mock_driver.mock_created() == before + min(number + 1, 3)
    live = mock_driver.mock_live()
    for _ in range(20):
        with mc.Stream():
            check_gemm(a, a)
        gc.collect()
    assert mock_driver.mock_live() <= live + 2


def test_failures(mock_driver):
    a, b = there(5, 7), there(7, 9)
    mock_driver.mock_fail(13)
    with pytest.raises(mc.DeviceError, match=r"CUBLAS_STATUS_EXECUTION_FAILED.*vendor_libraries"):
        mc.ops.gemm(a, b)
    mock_driver.mock_fail(15)  # not supported, so our own kernels take over
    assert not uses_cublas(a, b)


def test_a_warm_product_in_another_librarys_graph_uses_our_kernels():
    library, a, b = Library(mc.device("cuda:0")), there(5, 6), there(6, 7)
    stream = mc.Stream.from_native(library.handle)
    with stream:
        for _ in range(3):
            a @ b
        with library.capturing():
            product = a @ b
    library.replay()
    library.drop()
    np.testing.assert_allclose(product.numpy(), a.numpy() @ b.numpy(), atol=1e-5)
