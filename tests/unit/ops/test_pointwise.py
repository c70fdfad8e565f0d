import itertools
import operator

import numpy as np
import pytest

import manycore as mc
from tests.unit.ops import references
from tests.unit.ops.floats import assert_close, dtype, exact, matches, normal, seeded  # noqa: F401
from tests.unit.ops.samples import BFLOAT16, DTYPES, assert_same, awkward, whole

RULES = {
    "add": (np.add, 2),
    "sub": (np.subtract, 2),
    "mul": (np.multiply, 2),
    "clip": (np.clip, 3),
    "relu": (references.relu, 1),
    "softplus": (references.softplus, 1),
    "swiglu": (references.swiglu, 2),
    "rearrange": (np.copy, 1),
}


@pytest.mark.parametrize("name", RULES)
def test_matches_numpy(name, dtype):  # noqa: F811
    rule, count = RULES[name]
    matches(getattr(mc.ops, name), rule, lambda: [normal(3, 37, dtype=dtype, scale=4) for _ in range(count)], dtype)


@pytest.mark.parametrize("name", RULES)
def test_special_values(name, size):
    rule, count = RULES[name]
    values = [np.nan, np.inf, -np.inf, 0, 1, -80, 100, -1e9]
    columns = np.array(list(itertools.product(values, repeat=count)), np.float32).T
    matches(getattr(mc.ops, name), rule, lambda: [mc.asarray(column) for column in columns])


def test_strides_and_broadcasting(size):
    matches(mc.ops.sub, np.subtract, lambda: (normal(5, 70)[::-1, ::2], normal(5, 1)))
    matches(mc.ops.sub, np.subtract, lambda: (normal(2, 1, 3, 1, 4), normal(3, 1, 2, 1)))


@pytest.mark.parametrize(
    "shapes", [((), ()), ((0, 3), (3,)), ((1,), (4, 0)), ((1, 1), ()), ((3, 1, 5), (4, 1)), ((2, 3), ())], ids=str
)
def test_shapes(shapes, watched):
    matches(mc.ops.sub, np.subtract, lambda: [normal(*shape) for shape in shapes])


def test_numbers_as_operands(watched):
    matches(mc.ops.clip, np.clip, lambda: (normal(9), -0.5, None))
    matches(mc.ops.clip, np.clip, lambda: (normal(9), None, 1))
    matches(mc.ops.softplus, references.softplus, lambda: (normal(9), 2.5, 1.0))
    assert_same(mc.ops.clip(np.uint8([1, 200]), -5, 1000), np.uint8([1, 200]))
    assert_same(mc.ops.add(1, 2.5), np.float64(3.5))
    assert_same(mc.ops.mul([1, 2], np.float32(3)), np.float64([3, 6]))


@pytest.mark.parametrize("watched", ["by_items"], indirect=True)
def test_promotion_is_numpys(watched):
    for first, second in itertools.product(DTYPES, [*DTYPES, True, 2, 2.5, 1j]):
        a, b = whole(2, first), whole(2, second, seed=1) if isinstance(second, np.dtype) else second
        if first == BFLOAT16 and not isinstance(second, np.dtype):  # Python's numbers are weak here too
            assert (mc.asarray(a) * b).dtype == (np.complex64 if b == 1j else BFLOAT16)
        else:
            assert_same(mc.asarray(a) * b, a * b)


@pytest.mark.parametrize("element", [np.int8, np.uint64, np.bool_, np.complex64])
def test_other_types(element, size):
    a, b = whole(40, element), whole(40, element, seed=1)
    assert_same(mc.asarray(a) * mc.asarray(b), a * b)


@pytest.mark.parametrize("symbol", ["add", "sub", "mul", "matmul"])
def test_array_operators(symbol, cpu):
    plain, in_place = getattr(operator, symbol), getattr(operator, f"i{symbol}")
    a, b = whole((4, 4)), whole((4, 4), seed=1)
    for other in [b, mc.asarray(b), b.tolist()] + [2, np.float32(2)] * (symbol != "matmul"):
        host = other.numpy() if isinstance(other, mc.Array) else other
        for found, expected in [
            (plain(mc.asarray(a), other), plain(a, host)),
            (plain(other, mc.asarray(a)), plain(host, a)),
        ]:
            assert isinstance(found, mc.Array)
            assert_same(found, expected)
        changed = mc.asarray(a)
        assert in_place(changed, other) is changed
        assert_same(changed, plain(a, host).astype(np.float32))
    changed = a.copy()
    assert in_place(changed, mc.asarray(b)) is changed
    assert_same(changed, plain(a, b))
    with pytest.raises(TypeError):
        plain(mc.asarray(a), {})


def test_other_ufuncs_are_still_numpys(cpu):
    a = whole(4)
    assert_same(np.maximum(mc.asarray(a), 0), np.maximum(a, 0))
    assert_same(a / mc.full(4, 2, np.float32), a / 2)
    assert np.add.reduce(mc.asarray(a)) == a.sum()


OVERLAPS = {
    "same": lambda x: (x, x[:], x),
    "shifted": lambda x: (x[:-1], x[1:], x[1:]),
    "reversed": lambda x: (x[::-1], x, x),
    "transposed": lambda x: (x.T, x, x),
    "broadcast": lambda x: (x, x[0], x),
    "interleaved": lambda x: (x[:, ::2], x[:, ::2], x[:, 1::2]),
}


@pytest.mark.parametrize("views", OVERLAPS.values(), ids=OVERLAPS)
@pytest.mark.parametrize("place", [mc.asarray, np.array])
def test_overlaps_give_numpys_result(views, place, size):
    for seed in range(2):
        expected = whole((6, 6), seed=seed)
        found = place(expected)
        np.subtract(*views(expected))
        a, b, out = views(found)
        assert mc.ops.sub(a, b, out=out) is out
        assert_same(found, expected)


def test_out_may_be_wider_or_of_another_float_type(watched):
    a, out = normal(3), mc.zeros((2, 3), np.float16)
    assert_close(mc.ops.relu(a, out=out), np.broadcast_to(references.relu(exact(a)), (2, 3)), np.float16)


@pytest.mark.parametrize(("shape", "order"), [((2, 37, 45), (0, 2, 1)), ((20, 2, 3, 17), (3, 2, 1, 0))], ids=str)
def test_rearrange_keeps_the_bits(shape, order, size):
    for seed in range(2):
        x = awkward(np.prod(shape), np.float16, seed).reshape(shape)
        assert_same(
            mc.ops.rearrange(mc.asarray(x).transpose(order)).view(np.uint16), x.transpose(order).view(np.uint16)
        )


def test_rearrange_into_strides(watched):
    x, expected = whole((5, 7)), np.zeros((9, 11), np.float32)
    found = mc.asarray(expected)
    expected[7:0:-1, 2:7] = x.T
    mc.ops.rearrange(mc.asarray(x), out=found[7:0:-1, 2:7].T)
    assert_same(found, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: normal(2, 3) + normal(4), r"broadcast.*`a` is float32 \(2, 3\), `b` is float32 \(4,\)"),
        (lambda: mc.ops.add(normal(3), 1, out=normal(2)), r"float32 \(3,\).*`out` is float32 \(2,\)"),
        (lambda: operator.imul(mc.asarray([1]), 0.5), "float64.*`out` is int64"),
        (lambda: mc.asarray(np.uint8([1])) + 256, "256 doesn't fit uint8"),
        (lambda: mc.asarray([True]) - True, "subtract takes no bool"),
        (lambda: mc.ops.swiglu([1], [2]), "floats.*int64"),
        (lambda: mc.ops.relu([1j]), "real.*complex128"),
        (lambda: mc.ops.add(None, 1), "not None"),
        (lambda: mc.ops.add("1", 1), "dtype"),
        (lambda: mc.ops.softplus(normal(1), 0), "`beta`"),
        (lambda: mc.ops.rearrange(normal(2), out=normal(3)), r"\(2,\).*\(3,\)"),
        (lambda: normal(1) + mc.zeros(1, device="debug"), "cpu and debug"),
    ],
)
def test_mistakes(call, message, cpu):
    with pytest.raises(mc.LaunchError, match=message):
        call()
