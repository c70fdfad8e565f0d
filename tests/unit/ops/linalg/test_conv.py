import numpy as np
import pytest

import manycore as mc
from tests.unit.ops import references
from tests.unit.ops.linalg.references import BFLOAT16, assert_close, check_conv, exact, normal


def test_on_every_device(compiled):
    for _ in range(2):  # the second call is replayed
        x, w, bias = (mc.asarray(normal(*shape)) for shape in [(2, 6, 19, 23), (14, 3, 3, 2), (14,)])
        check_conv(x, w, bias, stride=(1, 2), padding=(2, 1), dilation=(2, 1))
    check_conv(normal(2, 3, 50, dtype=BFLOAT16), normal(3, 1, 5, dtype=BFLOAT16), padding=1)
    check_conv(normal(1, 2, 5, 6, 7, dtype=np.float16), normal(5, 2, 2, 3, 2, dtype=np.float16), stride=2, padding=1)


@pytest.mark.parametrize("filters", [1, 5])
def test_kernels_stay_in_bounds_and_do_not_race(watched, filters):
    check_conv(normal(1, 2, 4, 5), normal(filters, 2, 2, 3), normal(filters), stride=(2, 1), padding=1)
    check_conv(normal(1, 1, 2, 4), normal(filters, 1, 2, 2), padding=1)


@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((2, 40, 9, 70), (30, 40, 3, 3), {"padding": 1}),
        ((2, 20, 9, 11), (30, 20, 1, 1), {}),
        ((1, 4, 30), (6, 4, 4), {"padding": "same", "dilation": 3}),
        ((3, 2, 4), (6, 2, 4), {"padding": "valid"}),
        ((1, 1, 2), (1, 1, 3), {"padding": 4, "stride": 3}),
        ((2, 3, 5, 12, 20), (7, 3, 2, 3, 2), {"padding": (1, 0, 1), "dilation": (2, 1, 2)}),
        ((2, 4, 3, 9, 20), (4, 2, 2, 3, 2), {"padding": (1, 0, 1), "stride": (1, 2, 1)}),
        ((0, 2, 4), (6, 2, 4), {}),
    ],
)
def test_shapes(cpu, x, w, options):
    for _ in range(2):
        check_conv(normal(*x), normal(*w), normal(w[0]), **options)


def test_strided_float64(cpu):
    x, w = normal(2, 9, 12, 4, dtype=np.float64), normal(3, 3, 4, 12, dtype=np.float64)
    check_conv(x.transpose(0, 3, 1, 2)[..., ::-1], w.T[::2], normal(12, dtype=np.float64)[::-2], padding=1)


def test_out_may_be_the_input(cpu):
    x, w = normal(2, 5, 30), normal(5, 5, 3)
    expected = references.conv(exact(x), exact(w), padding=1)
    assert mc.ops.conv(x, w, padding=1, out=x) is x
    assert_close(x, expected, np.float32)


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        ((normal(2, 3), normal(4, 3)), {}, r"1 to 3 further axes.*`x` is float32 \(2, 3\)"),
        ((normal(1, 3, 5), normal(4, 2, 3)), {}, r"1 group,.*\(1, 3, 5\).*\(4, 2, 3\)"),
        ((normal(1, 4, 5), normal(4, 2, 3)), {"groups": 1}, "1 group,"),
        ((normal(1, 4, 5), normal(3, 2, 3)), {}, "2 groups"),
        ((normal(1, 2, 5), normal(4, 2, 3), normal(3)), {}, r"`bias` is float32 \(3,\)"),
        ((normal(1, 2, 5), normal(4, 2, 3)), {"dilation": 3}, r"input of \(7,\)"),
        ((normal(1, 2, 5), normal(4, 2, 3)), {"stride": 0}, "`stride`.*not 0"),
        ((normal(1, 2, 5), normal(4, 2, 3)), {"padding": (1, 1)}, r"`padding`.*\(1, 1\)"),
        ((normal(1, 2, 5), normal(4, 2, 3)), {"padding": "same", "stride": 2}, "no stride"),
        ((np.ones((1, 2, 5), np.int32), normal(4, 2, 3)), {}, "`x` is int32"),
        ((normal(1, 2, 5), normal(4, 2, 3)), {"out": np.zeros((1, 4, 3), np.int32)}, "float32.*`out` is int32"),
    ],
)
def test_errors_show_shapes_and_types(arguments, keywords, words):
    with pytest.raises(mc.LaunchError, match=words):
        mc.ops.conv(*arguments, **keywords)
