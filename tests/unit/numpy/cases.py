"""Array code with strategies for its arguments. Each name of the namespace that is no ufunc should be in some case."""

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np

from tests.unit.numpy.oracle import arrays

CASES = {}


def add(names, code, *strategies, ulps=0):
    """`code` gets the namespace's function of each name, and then the arguments."""
    for name in names.split():
        function = name.partition(":")[0]
        CASES[name] = (lambda xp, *args, function=function: code(getattr(xp, function), *args)), strategies, ulps


def call(function, *args):
    return function(*args)


def shapes(*ndims, least=0, most=4):
    return hnp.array_shapes(min_dims=min(ndims), max_dims=max(ndims), min_side=least, max_side=most)


def one_of(*values):
    return st.sampled_from(values)


ANY, REAL, FLOATS = arrays("? i1 u8 f2 f4 c16"), arrays("? i1 u8 f4 f8"), arrays("i2 f4 f8")
PLAIN, LINE = arrays("i2 f8"), arrays("i1 u8 f4", shapes(1, most=9))
SOLID, MATRIX = arrays("i2 f8", shapes(2, 3, least=1)), arrays("i2 f8", shapes(2))
BROAD = arrays("? u1 i8 f4", one_of((), (3,), (2, 1), (2, 3), (0, 3), (2,)))
NUMBER = one_of(True, -1, 3, 2.5, np.float32(0.1), np.int8(-3))
SMALL, FLAG = st.integers(-3, 4), st.booleans()
AXIS = one_of(0, -1, 1, 0, -1, 2, -4)
AXIS_OR_NONE = one_of(None, 0, -1, 1, 2)
AXES = one_of(None, 0, -1, 1, (0, 1), (2, 0), (), (0, 0))
DTYPE = one_of(None, np.int32, np.float32, np.float64)

# Making arrays
SHAPE = one_of((), 3, (2, 0), [2, 3], -1)
add("zeros ones", call, SHAPE, one_of(None, bool, np.int8, np.complex64), one_of("C", "F"))
add("full", call, SHAPE, NUMBER | arrays("i2 f8", one_of((), (3,)), special=False), DTYPE)
add("zeros_like ones_like", lambda f, x, t, shape: f(x, t, shape=shape), ANY, DTYPE, one_of(None, (2, 1)))
add("full_like", call, PLAIN, NUMBER, DTYPE)
add("empty_like", lambda f, x: (f(x).shape, f(x).dtype), ANY)
add("arange", call, SMALL | one_of(0.1, -2.5, -0.0), st.integers(-9, 40), one_of(1, 3, -2, 0.1, -0.7), DTYPE)
END = SMALL | one_of(0.1, 1e-320, np.float32(0.3)) | arrays("f4 f8", one_of((), (2,)), special=False)
add("linspace", lambda f, a, b, n, e: f(a, b, n, e), END, END, st.integers(-1, 9), FLAG, ulps=4)
add("linspace:typed", lambda f, a, b, n, t: f(a, b, n, dtype=t), SMALL, st.integers(-9, 40), st.integers(0, 9), DTYPE)
add("eye", call, SMALL, st.none() | SMALL, SMALL, one_of(None, bool, np.complex64))
add("identity", call, SMALL, DTYPE)
add("tril triu", call, PLAIN, SMALL)
add(
    "meshgrid",
    lambda f, xs, i, s: tuple(f(*xs, indexing=i, sparse=s)),
    st.lists(LINE, min_size=1, max_size=3),
    one_of("xy", "ij", "x"),
    FLAG,
)
add("array asarray ascontiguousarray", call, arrays("i2 f8", special=False), DTYPE)
add("array:nested", lambda f, x, y: f([[x, y], [y, x]]), BROAD, BROAD)
add("astype", call, ANY, one_of(bool, np.float16, np.float64, np.complex64))
add(
    "astype:integers",
    call,
    arrays("i8 f4", special=False).map(lambda x: np.asarray(x * 99)),
    one_of("i1", "u1", "u4", "i8", "u8"),
)
add("copy", call, ANY)
add("linspace:step", lambda f, a, n: float(f(a, stop=2, num=n, retstep=True)[1]), SMALL, one_of(2, 5))
add("logspace", call, SMALL, one_of(2, 0.5), one_of(0, 1, 4), FLAG, one_of(10.0, 2), ulps=8)
add("indices", call, one_of((), (3,), (2, 0), [2, 1, 3]), one_of(int, np.float32), FLAG)
add("fromfunction", lambda f, t: f(lambda i, j, by: i * by + j, (2, 3), dtype=t, by=10), one_of(float, np.int8))
RANGE = st.builds(slice, one_of(None, -1, 0.5), one_of(2, 3.5), one_of(None, 2, 0.3, 1j, 4j))
add("mgrid ogrid", lambda grid, key: grid[key], RANGE | st.tuples(RANGE) | st.tuples(RANGE, RANGE), ulps=2)
add("triu_indices tril_indices", call, st.integers(0, 4), SMALL, one_of(None, 0, 2))
add("ix_", call, arrays("? i1", shapes(1)), arrays("? i8", shapes(1, 1, 2)))
PLACES = arrays("i1 u4 f4", shapes(0, 2, least=1, most=2), special=False).map(lambda x: np.asarray(abs(x)))
add("unravel_index", call, PLACES, one_of(3, (2, 3), (5, 1, 2)))

# Shapes
add("iscomplexobj isscalar", call, ANY | NUMBER)
add("rot90", call, SOLID, SMALL, one_of((0, 1), (-1, 0), (0, 0), (0,)))
add("fliplr flipud", call, SOLID)
add("shape ndim size real imag matrix_transpose atleast_1d atleast_2d", call, ANY)
add("reshape", call, PLAIN, one_of(-1, (1, -1), (2, -1), (-1, 2, 1), (), (0, 3), (-1, -1)), one_of("C", "F"))
add("ravel", call, PLAIN, one_of("C", "F"))
add("permute_dims transpose", call, PLAIN, one_of(None, (0,), (1, 0), (-1, 0, 1), (0, 0)))
add("swapaxes moveaxis", call, PLAIN, AXIS, AXIS)
add("moveaxis:several", call, SOLID, one_of((0, 1), (-1, 0)), one_of((-1, -2), (0, 1), (0,)))
add("squeeze flip", call, arrays("f4", shapes(0, 3, most=2)), AXES)
add("expand_dims", call, PLAIN, AXIS | one_of((0, -1), (1, 2), (0, 0)))
add("unstack", lambda f, x, axis: f(x, axis=axis), SOLID, AXIS)
add("split array_split", call, SOLID, one_of(1, 2, 3, [1], [3, 1, 9], []), one_of(0, -1))
add("broadcast_to", call, BROAD, one_of((), 3, (2, 3), (4, 2, 3), (0, 3), (-1,)))
add("broadcast_arrays", call, BROAD, BROAD)
add("broadcast_shapes", call, shapes(0, 2, most=2), shapes(0, 2, most=2))
add("diagonal trace", call, SOLID, SMALL, AXIS, AXIS)
add("diag", call, PLAIN, SMALL)

# Joining
PARTS = st.lists(arrays("u1 f4", one_of((2, 3), (2, 3), (2, 3), (0, 3), (2, 1), (2,), ())), max_size=3)
add("concat concatenate", call, PARTS, AXIS_OR_NONE)
add("stack", call, PARTS, AXIS)
add("vstack hstack dstack column_stack", call, PARTS)
add("append", call, BROAD, BROAD | NUMBER, one_of(None, None, 0))
add("kron", call, BROAD, BROAD)
add("tile", call, PLAIN.filter(np.size), one_of(0, 1, 2, (2, 1), (1, 2, 2), (), -1))
add("repeat", call, SOLID, SMALL | one_of([2], [1, 0], [0, 3, 1], [1, -1]), AXIS_OR_NONE)
add("roll", call, SOLID | LINE, st.integers(-9, 9) | one_of((1, -2)), one_of(None, 0, -1, (0, 1), (0, 0), 3))
WIDTHS = one_of(0, 1, (2, 11), ((0, 1), (3, 0)), -1)
add("pad", lambda f, x, w, v: f(x, w, constant_values=v), MATRIX | LINE, WIDTHS, one_of(0, (1, 2), ((1, 2), (3, 4))))
add("pad:modes", call, MATRIX | LINE, WIDTHS, one_of("edge", "wrap", "reflect", "symmetric"))

# Element by element
add("where", call, BROAD, BROAD | one_of(True, 3, 2.5), BROAD | one_of(0, np.float32(0.1)))
add("clip", call, BROAD, st.none() | BROAD | one_of(1, 0.5), one_of(2, 100, 2.5))
add(
    "round around",
    lambda f, x, n: f(x // 2 if x.dtype.kind == "i" else x / 7, n),
    arrays("i2 f2 f4 c16"),
    one_of(0, 2, -1),
    ulps=1,
)
add("angle", call, ANY, FLAG, ulps=8)
add("nan_to_num", call, ANY)
COMPLEX = arrays("c8", one_of((3,), (2, 3)), special=False)
add("clip:complex", call, COMPLEX | BROAD, one_of(None, -1 + 1j), COMPLEX)


def changed(function, x, *args, **keywords):
    function(x := x.copy(), *args, **keywords)
    return x


add("nan_to_num:in_place", changed, FLOATS, st.just(False), SMALL)
MASK = one_of(True, np.array([True, False, True]))
add("copyto", lambda f, x, y, mask: changed(f, x, y, where=mask), arrays("u1 f4", one_of((2, 3))), BROAD | NUMBER, MASK)
NEARLY_SQUARE = arrays("i2 f8", one_of((3, 3), (4, 3), (3, 4), (3,)))
add("fill_diagonal", changed, NEARLY_SQUARE, NUMBER | arrays("i2", one_of((3,))))
add("isclose allclose", lambda f, a, b, n: f(a, b, 0.3, 0.5, n), BROAD, BROAD | NUMBER, FLAG)
add("array_equal", lambda f, a, b: (f(a, b), f(a, a), f(a, a, True)), BROAD, BROAD)

# Along axes
add("all any count_nonzero", lambda f, x, axis, keep: f(x, axis, keepdims=keep), ANY, AXES, FLAG)
REDUCED = "prod ptp mean nansum nanprod nanmean nanmin nanmax"
add(REDUCED, lambda f, x, axis, keep: f(x, axis, keepdims=keep), FLOATS, AXES, FLAG, ulps=4)
add("mean:where", lambda f, x, axis, keep: f(x, axis, keepdims=keep, where=x > 0), FLOATS, AXES, FLAG, ulps=4)
add("mean:mask", lambda f, x, mask: f(x, where=mask), BROAD, BROAD, ulps=4)
add("sum min max amin amax", call, PLAIN, AXES)
add("prod:types mean:types var:types", lambda f, x: f(x), arrays("? u8 i1 f2 c8", special=False), ulps=16)
add("var std nanvar nanstd", lambda f, x, axis, n: f(x, axis, ddof=n), FLOATS, AXES, one_of(0, 1, 2.5), ulps=16)
add("argmin argmax nanargmin nanargmax cumsum cumprod nancumsum nancumprod", call, PLAIN, AXIS_OR_NONE, ulps=1)
add("cumulative_sum cumulative_prod", lambda f, x, a, i: f(x, axis=a, include_initial=i), PLAIN, AXIS_OR_NONE, FLAG)
add("diff", call, arrays("? u1 f4", shapes(1, 2)), st.integers(-1, 3), AXIS)
add("diff:ends", lambda f, x, a: f(x, prepend=a, append=x), MATRIX, NUMBER)
add(
    "median nanmedian",
    lambda f, x, axis, keep: f(x, axis, keepdims=keep),
    SOLID | REAL.filter(np.size),
    one_of(None, 0, -1, (0, 1)),
    FLAG,
    ulps=1,
)
add("median:complex nanmedian:complex", call, COMPLEX, one_of(None, 0), ulps=1)
METHOD = one_of("linear", "linear", "lower", "higher", "nearest", "midpoint")
FINITE = arrays("i2 f4 f8", shapes(1, 2, least=1, most=7), special=False)
HOLED = FINITE | FINITE.map(lambda x: np.where(x == 1, np.nan, x))
SHARE = one_of(0, 0.3, 0.5, 1.0, 1.5, [0.25, 0.75], np.float32(0.25), np.array([[0.125], [1]]), [0.5, -1])
add(
    "quantile nanquantile",
    lambda f, x, q, a, m: f(x, q, a, method=m),
    HOLED,
    SHARE,
    one_of(None, 0, -1),
    METHOD,
    ulps=16,
)
add(
    "percentile nanpercentile",
    lambda f, x, q, k: f(x, q, 0, keepdims=k),
    HOLED,
    one_of(30, 62.5, [25, 50], 101),
    FLAG,
    ulps=16,
)

# Samples
TABLE = arrays("i2 f4 c16", one_of((3,), (2, 3), (3, 3), (3, 1)), special=False)
add("average", call, TABLE, one_of(None, 0, -1, (1, 0)), st.none() | TABLE, ulps=16)
# A number is added so that a result near 0 has some tolerance.
add("cov", lambda f, *args: f(*args) + 99, TABLE, st.none() | TABLE, FLAG, FLAG, one_of(None, 0), ulps=16)
add("corrcoef", lambda f, *args: f(*args) + 9, TABLE, st.none() | TABLE, FLAG, ulps=16)
add("gradient", lambda f, x, h, a: f(x, *h, axis=a), TABLE, one_of((), (0.3,), (2, 0.5)), one_of(None, 0, -1), ulps=4)
add("trapezoid", call, TABLE, st.none() | TABLE, one_of(1.0, 2), one_of(0, -1), ulps=4)
add("polyval", call, LINE.filter(np.size), BROAD | NUMBER, ulps=4)
SIGNAL = arrays("? i1 f2 f4 c16", shapes(1, most=7), special=False)
add("convolve correlate", call, SIGNAL, SIGNAL, one_of("full", "same", "same", "valid", "odd"))

# Searching, sorting and sets
add("nonzero flatnonzero argwhere", call, ANY)
add("where:alone", call, SOLID)
add("sort argsort", lambda f, x, axis: f(x, axis, stable=True), PLAIN, AXIS_OR_NONE)
add(
    "searchsorted",
    lambda f, x, v, side: f(x[x.argsort()], v, side),
    LINE,
    BROAD | NUMBER,
    one_of("left", "right", "up"),
)
add("searchsorted:sorter", lambda f, x, v: f(x, v, sorter=x.argsort(stable=True)), LINE, LINE)
add("isin", lambda f, x, y, invert: f(x, y, invert=invert), LINE | NUMBER, LINE | MATRIX, FLAG)
POINTS = one_of(np.array([-3, -1, -1, 0.5, 2]), np.arange(5), np.array([1.0]))
add(
    "interp",
    call,
    PLAIN,
    POINTS,
    arrays("i2 f8 c16", one_of((5,), (5,), (1,))),
    one_of(None, 7),
    one_of(None, 0.5),
    ulps=4,
)
add("unique", call, arrays("? i1 f4"), FLAG, FLAG, FLAG)
add("unique_all", call, ANY)
add("unique_inverse", call, arrays("? i1 f4 c8", special=False))
add("unique_counts", call, REAL)
add("unique_values", lambda f, x: (values := f(x))[values.argsort()], REAL)
add(
    "bincount",
    lambda f, x, w, n: f(x + 3, x * 0.5 if w else None, n),
    arrays("i2", shapes(1, most=9), special=False),
    FLAG,
    SMALL,
)
add("histogram", call, FINITE, one_of(3, [0, 1, 5]))
add("compress", lambda f, x, axis: f([True, False], x, axis), SOLID, one_of(None, 0))
INDICES = arrays("i1 i8", shapes(0, 2, most=2), special=False)
add(
    "take",
    lambda f, x, i, axis, mode: f(x, i, axis, mode=mode),
    SOLID,
    INDICES,
    AXIS_OR_NONE,
    one_of("raise", "wrap", "clip"),
)
add("take_along_axis", call, arrays("f4", one_of((5, 5), (1, 5), (2, 5))), INDICES, one_of(0, -1, None))

# Questions about types
TYPE = one_of(*map(np.dtype, ["?", "i1", "u1", "i8", "u8", "f2", "f4", "c8"]))
add("result_type", call, TYPE | BROAD, TYPE | NUMBER)
add("can_cast", call, TYPE | BROAD, TYPE)
add("isdtype", call, TYPE, TYPE | one_of("bool", "integral", "numeric", ("real floating", "signed integer"), "odd"))
