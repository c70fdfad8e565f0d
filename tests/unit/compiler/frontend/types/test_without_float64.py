"""On a device without float64, Python's arithmetic on arguments still gives float64's results."""

import itertools
import math

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import frontend, ir, runner
from manycore.compiler.frontend.prelude import doubles
from manycore.compiler.frontend.syntax.inlining import prelude_function
from tests.unit.compiler.frontend.builtins.test_numbers import SPECIAL, integers
from tests.unit.compiler.support import assert_same, translate

EDGES = [*SPECIAL, 5e-324, -1.5e-323, 2.0**-1022, 1.7976931348623157e308, 2.0**-150, 2.0**128 - 2.0**103, 2.0**63, 1.5]


def on_bits(a, b, n, bits, truths, singles, wholes):
    i = mc.global_id(0)
    x, y = a[i], b[i]
    for k, function in enumerate((doubles.add, doubles.sub, doubles.mul, doubles.div)):
        bits[k, i] = function(x, y)
    for k, function in enumerate((doubles.sqrt, doubles.rint, doubles.trunc, doubles.floor, doubles.ceil), 4):
        bits[k, i] = function(x)
    for k, function in enumerate((doubles.eq, doubles.ne, doubles.lt, doubles.le)):
        truths[k, i] = function(x, y)
    singles[i] = doubles.to_single(x)
    for k, number in enumerate((singles[i], n[i], np.uint64(n[i]), n[i] > 0), 9):
        bits[k, i] = doubles.from_number(number)
    for k, integer in enumerate((np.int64, np.uint64, np.int8)):
        wholes[0, k, i], wholes[1, k, i] = doubles.saturate(x, integer), integer(mc.bitcast(x, np.float64))


def test_arithmetic_on_bits():
    random = np.random.default_rng(0)
    a, b = np.array(list(itertools.product(EDGES, EDGES))).T
    anything = random.integers(0, 2**64, (2, 4000), np.uint64).view(float)
    near = np.ldexp([integers(1000).astype(float), integers(1000, 1).astype(float)], random.integers(-90, 20, 3007))
    a, b = np.concatenate([[a, b], anything, near, near * 2.0**-540, near * 2.0**-1040], axis=1)
    n = np.resize(integers(1000), len(a))
    floats, truths = np.zeros((13, len(a))), np.zeros((4, len(a)), bool)
    singles, wholes = np.zeros(len(a), np.float32), np.zeros((2, 3, len(a)), np.int64)
    unsigned = [array.view(np.uint64) for array in (a, b)]
    mc.kernel(on_bits)(*unsigned, n, floats.view(np.uint64), truths, singles, wholes, grid=len(a), device="cpu")
    with np.errstate(all="ignore"):
        expected = [a + b, a - b, a * b, a / b, np.sqrt(a), np.rint(a), np.trunc(a), np.floor(a), np.ceil(a)]
        assert_same(floats, np.array([*expected, singles, n, n.view(np.uint64), n > 0], float))
        assert_same(singles, a.astype(np.float32))
    assert_same(truths, np.array([a == b, a != b, a < b, a <= b]))
    assert_same(wholes[0], wholes[1])


def scale(rate, n, x):
    i = mc.global_id(0)
    step = 3.0 / x.shape[0] if rate > 0.25 else 1 / n
    x[i] = x[i] * (rate + 0.5 * rate**2) + step + math.ceil(n / 4) + np.float16(1 / math.sqrt(n))


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_arithmetic_on_arguments(monkeypatch, rate):
    x = np.linspace(1, 2, 7, dtype=np.float32)
    expected = x.copy()
    mc.kernel(scale)(rate, 11, expected, grid=7, device="cpu")
    assert "float64" not in ir.to_text(runner.lower(translate(scale, rate, 11, x, features=()).program))
    whole = frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *arguments, features: whole(*arguments, features=()))
    mc.kernel(scale)(rate, 11, x, grid=7, device="cpu")
    assert_same(x, expected)


def test_arithmetic_on_positions_is_refused():
    def kernel(x):
        middle = mc.global_id(0) + 0.5
        x[0] = middle / len(x)

    with pytest.raises(mc.CompileError, match=r"float64[\s\S]*middle = mc.global_id"):
        translate(kernel, np.zeros(1, np.float32), features=())
    translate(kernel, np.zeros(1, np.float32), features=(), float32=True)


def depth(node):
    inner = (each for region in node.regions for each in region.nodes if not isinstance(each, ir.Op))
    return max((1 + depth(each) for each in inner), default=0)


def test_the_limit_on_nesting_allows_for_the_deepest_function():
    functions = [prelude_function(f, *[ir.U64] * f.__code__.co_argcount) for f in doubles.OPERATIONS.values()]
    functions += [prelude_function(doubles.from_number, type) for type in (ir.F32, ir.I64)]
    functions += [prelude_function(doubles.to_single, ir.U64), prelude_function(doubles.saturate, ir.U64, np.int64)]
    assert max(depth(function.body) for function in functions) == doubles.MAX_DEPTH
