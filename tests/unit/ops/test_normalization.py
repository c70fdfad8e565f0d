"""`softmax`, `layer_norm` and `gelu`, and each way in which lines are shared out."""

import numpy as np
import pytest

import manycore as mc
from tests.unit.ops import references
from tests.unit.ops.floats import assert_close, dtype, exact, matches, normal, seeded  # noqa: F401
from tests.unit.ops.samples import on_few_devices, on_the_cpu

# ruff: noqa: F811

extended = pytest.mark.extended


@extended
@on_the_cpu
def test_every_float_type(dtype, size):
    shape = 3, min(size, 1100)
    matches(mc.ops.softmax, references.softmax, lambda: [normal(*shape, dtype=dtype, scale=3)], dtype)
    matches(mc.ops.gelu, references.gelu, lambda: [normal(*shape, dtype=dtype, scale=3)], dtype)
    matches(
        mc.ops.layer_norm,
        references.layer_norm,
        lambda: (normal(*shape, dtype=dtype, scale=300), normal(shape[1]), normal(3, 1, dtype=dtype)),
        dtype,
    )


@extended
@on_the_cpu
def test_layouts(size):
    """Rows in pieces, short rows, and columns whole and in pieces."""
    for shape, axis in [((3 * size,), 0), ((2, 5, 3), -1), ((2, 7, 17), 1), ((size // 5, 17), 0)]:
        x = normal(*shape, scale=3)
        assert_close(mc.ops.softmax(x, axis), references.softmax(exact(x), axis))
    for name in ("layer_norm", "rms_norm"):
        assert_close(getattr(mc.ops, name)(x.T), getattr(references, name)(exact(x.T)))


@extended
def test_kernels_stay_in_bounds_and_do_not_race(watched):
    x = normal(131, 2)
    assert_close(mc.ops.softmax(x, 0), references.softmax(exact(x), 0))
    assert_close(mc.ops.layer_norm(x[:, 0]), references.layer_norm(exact(x[:, 0])))


@extended
@on_few_devices
def test_softmax_of_special_values(size):
    x = exact(normal(5, size * 2)).astype(np.float32)
    x[0, :-3], x[1], x[2, -1], x[3, 5], x[4, ::2] = -np.inf, -np.inf, np.nan, np.inf, 3e38
    with np.errstate(all="ignore"):
        expected = references.softmax(exact(x))
    on_device = mc.asarray(x)
    assert mc.ops.softmax(on_device, out=on_device) is on_device
    assert_close(on_device, expected)


@extended
@on_few_devices
def test_layer_norm_of_a_large_mean(size):
    for length in (1, 37, size * 2):
        x = (exact(normal(3, length)) * [[1], [0], [1]] + [[1e5], [1234.567], [0]]).astype(np.float32)
        x[2, -1] = np.nan
        assert_close(mc.ops.layer_norm(x), references.layer_norm(exact(x)))


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_matches_pytorch_far_into_its_tails(cpu, torch, approximate):
    x = torch.tensor([*np.linspace(-4, 12, 97), 0, -1e30, 1e30, np.nan], dtype=torch.float32)
    expected = torch.nn.functional.gelu(x.double(), approximate=approximate)
    torch.testing.assert_close(mc.ops.gelu(x, approximate), expected.float(), rtol=4e-6, atol=0, equal_nan=True)


def test_empty_arrays(cpu):
    for operator in (mc.ops.softmax, mc.ops.layer_norm, mc.ops.gelu):
        assert [operator(np.ones(shape, np.float16)).shape for shape in [(0, 3), (3, 0)]] == [(0, 3), (3, 0)]


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("softmax", (X, 2), "axis 2 is out of range"),
        ("softmax", (X.astype(int),), "`x` is int64"),
        ("layer_norm", (X, None, X.T), r"a bias that broadcasts.*`bias` is float32 \(3, 2\)"),
        ("layer_norm", (X, None, None, -1), "`eps`"),
        ("gelu", (X, "erf"), "not 'erf'"),
    ],
)
def test_errors(name, arguments, words):
    with pytest.raises(mc.LaunchError, match=words):
        getattr(mc.ops, name)(*arguments)


def test_a_users_operator_keeps_its_name_and_its_own_arguments():
    def own(x, temperature, *, dim):
        return temperature, dim

    mc.ops.register("softmax", dtype=np.float32)(own)
    try:
        assert mc.ops.softmax(X, 0.5, dim=1) == (0.5, 1)
    finally:
        mc.ops.unregister("softmax", own)
