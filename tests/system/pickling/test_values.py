import copy
import pickle

import cloudpickle
import numpy as np
import pytest

import manycore as mc


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda array: pickle.loads(pickle.dumps(array))])
def test_a_view_becomes_an_array_of_its_own(device, clone):
    elements = np.arange(12, dtype=np.int32).reshape(3, 4)
    array = mc.asarray(elements, device=device)
    twin = clone(array.T[::-2])
    array.fill(0)
    assert twin.device is device
    np.testing.assert_array_equal(twin.numpy(), elements.T[::-2], strict=True)


def test_an_array_whose_device_is_absent_goes_to_the_current_one():
    saved = pickle.dumps(mc.full(3, 1.5, "bfloat16", device="debug")).replace(b"debug", b"hip:9")
    for spec in ("cpu", "debug"):
        with mc.device(spec) as current:
            array = pickle.loads(saved)
        assert array.device is current
        assert (array.dtype.name, array.numpy().tolist()) == ("bfloat16", [1.5] * 3)


@mc.kernel
def overrun(x):
    x[mc.global_id(0) + 1] = 0


@mc.kernel
def unreadable(x):
    x[0] = {}


@pytest.mark.parametrize(
    "fail",
    [
        lambda: overrun(np.zeros(2), grid=2),
        lambda: overrun(np.zeros(2), grid=2, device="debug"),
        lambda: unreadable(np.zeros(2), grid=2),
        lambda: overrun(grid=2),
        lambda: mc.device("cpu").has("wings"),
        lambda: mc.empty(2**62, device="cpu"),
        lambda: mc.empty(-1, device="cpu"),
        lambda: mc.empty(1, device="cpu")[5],
        lambda: mc.ops.sum(np.zeros(2), axis=3),
    ],
)
def test_an_error_keeps_its_type_and_its_text(fail):
    with pytest.raises(mc.Error) as caught:
        fail()
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (type(twin), str(twin)) == (caught.type, str(caught.value))


def test_a_function_that_lists_the_back_ends_travels_by_value():
    twin = pickle.loads(cloudpickle.dumps(lambda: mc.backends()))
    assert twin() == mc.backends()
