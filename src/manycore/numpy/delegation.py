"""Which calls of the namespace NumPy makes, when their arrays are small and on the CPU.

Only a call whose result is ours bit for bit is here, so no sum of floats and no maths function. It saves the time in
Python, and the compile. Whatever NumPy refuses goes the usual way, which raises the error.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manycore._native.launch import Shortcut, named_classes
from manycore.errors import Error
from manycore.numpy.datatypes import result_type
from manycore.numpy.ufuncs import Ufunc
from manycore.ops import registry
from manycore.runtime.internal import Traced, element_type, is_tensor, may_overlap, untraced
from manycore.runtime.traces import shortcuts
from manycore.runtime.traces.shortcuts import Constant, Pick, Route, is_array, kind_of, leaves, to_numpy

# The kinds of the operands for which each ufunc is exact. The zero that `maximum` gives may have either sign.
_UFUNCS = {
    "biufc": "add subtract negative positive conjugate isfinite isinf isnan equal not_equal",
    "biuf": """
        multiply divide square absolute fabs sign sqrt ceil floor trunc rint signbit less less_equal greater
        greater_equal logical_and logical_or logical_xor logical_not
    """,
    "biu": """
        floor_divide remainder fmod maximum minimum fmax fmin bitwise_and bitwise_or bitwise_xor invert left_shift
        right_shift
    """,
    "f": "reciprocal copysign",
}
_EXACT = {name: kinds for kinds, names in _UFUNCS.items() for name in names.split()}


def _ufunc_route(ours: Ufunc, /, *args: Any, **keywords: Any) -> Route | None:
    values, count = (*args, *keywords.values()), ours.nin
    if registry.has_registrations() or len(args) < count or len(values) > count + 1 or keywords.keys() - {"out"}:
        return None
    if not all(kind_of(each) in _EXACT[ours.__name__] + "i" * (type(each) is int) for each in values[:count]):
        return None
    if len(values) == count:
        return to_numpy(ours._ufunc, values)
    return to_numpy(ours._ufunc, values, written=count) if is_array(values[count]) else None


def _at_route(ours: Ufunc, /, *args: Any, **keywords: Any) -> Route | None:
    if (
        keywords
        or len(args) != 3
        or registry.has_registrations()
        or not all(is_array(each) and each.ndim == 1 for each in args)
    ):
        return None
    target, indices, values = args
    is_exact = kind_of(target) in _EXACT.get(ours.__name__, "") and ours.nin == 2 and ours._element is not None
    if not is_exact or kind_of(indices) not in "iu" or values.dtype != target.dtype or any(map(is_tensor, args)):
        return None
    if may_overlap(target, indices) or may_overlap(target, values):
        return None
    return to_numpy(ours._ufunc.at, (ours, *args), (1, 2, 3), written=1)


class Rule(NamedTuple):
    """NumPy's function, and which of our parameters it gets. One that it doesn't get must have its default."""

    function: Callable[..., Any]
    parameters: str  # `name=` for a keyword
    kinds: str = "biufc"  # of the operands
    allows: Callable[..., Any] | None = None  # is given the parameters' values
    counted: str = ""  # the parameters whose ints make the result larger
    limit: int = shortcuts.SMALL
    mode: int = shortcuts.WORKS
    gives: int | None = None
    computes: bool = False  # so that it could warn of an overflow
    fixed: tuple[tuple[str, Any], ...] = ()  # further keywords


_INTS = "axis axis1 axis2 axes source destination offset k n num shape N M minlength bins"
_FLAGS = "keepdims return_index return_inverse return_counts equal_nan endpoint upper full_matrices compute_uv"
_WORDS = ("side", "mode", "UPLO")
_NUMBERS = ("obj", "fill_value", "x1", "x2", "repeats", "indices")  # which may be no arrays


def _is_taken(rule: Rule, name: str, value: Any) -> bool:
    if name in _INTS.split():
        return name in ("axis", "axes", "M") if value is None else all(type(each) is int for each in leaves(value))
    if name in (*_FLAGS.split(), *_WORDS):
        return type(value) is (str if name in _WORDS else bool)
    if name in ("start", "stop", "step", "d"):
        return value is None or (type(value) in (int, float) and kind_of(value) in rule.kinds)
    if name == "weights" and value is None:
        return True
    if name in _NUMBERS:
        return all(kind_of(each) in rule.kinds for each in leaves(value))
    items = value if name in ("arrays", "tup") and isinstance(value, tuple | list) else [value]
    return all(is_array(each) and each.ndim and kind_of(each) in rule.kinds for each in items)


def _route(signature: inspect.Signature, rule: Rule, /, *args: Any, **keywords: Any) -> Route | None:
    values = (*args, *keywords.values())
    try:
        places = signature.bind(*range(len(args)), **{name: n for n, name in enumerate(keywords, len(args))}).arguments
    except TypeError:
        return None
    wanted = [name.rstrip("=") for name in rule.parameters.split()]
    given = {name: each.default for name, each in signature.parameters.items()}
    picks: dict[str, Pick] = {name: Constant(given[name]) for name in wanted} | places
    given |= {name: values[at] for name, at in places.items()}
    unused = places.keys() - {*wanted, *(["device"] if rule.gives == shortcuts.DEVICE_ARRAYS else [])}
    if any(given[name] is not signature.parameters[name].default or type(given[name]) is int for name in unused):
        return None
    if given.get("dtype") is not None:
        try:
            given["dtype"] = dtype = element_type(given["dtype"])
        except Error:
            return None
        sources = leaves(
            [given[name] for name in wanted if name not in (*_INTS.split(), "dtype") and given[name] is not None]
        )
        if kind_of(dtype) not in rule.kinds or not all(shortcuts.converts_alike(each, dtype) for each in sources):
            return None
        picks["dtype"] = Constant(dtype)
    if registry.has_registrations() or not all(
        _is_taken(rule, name, given[name]) for name in wanted if name != "dtype"
    ):
        return None
    if rule.allows is not None and not rule.allows(*(given[name] for name in wanted)):
        return None
    names = [name[:-1] for name in rule.parameters.split() if name[-1] == "="]
    return to_numpy(
        rule.function,
        values,
        [*(picks[name] for name in wanted), *(Constant(value) for _, value in rule.fixed)],
        [*names, *(name for name, _ in rule.fixed)],
        mode=rule.mode,
        gives=rule.gives,
        limit=rule.limit,
        counted=[places[name] for name in rule.counted.split() if name in places],
        device=given.get("device"),
        computes=given.get("dtype") is not None or rule.computes,
    )


def _is_dense(x: Any, *rest: Any) -> bool:
    return bool(x.flags.c_contiguous if type(x) is np.ndarray else getattr(x, "is_contiguous", lambda: x._is_dense)())


def _is_complex(x: Any) -> bool:
    return kind_of(x) == "c"


def _is_cast_to_an_array(x: Any, dtype: Any) -> bool:
    return dtype is not None and not getattr(x, "_is_scalar", False)


def _is_host_data(obj: Any, dtype: Any) -> bool:
    """An array on the device may be the result itself."""
    return type(obj) is np.ndarray or is_tensor(obj) or not any(map(is_array, leaves(obj)))


def _has_no_weak_int(condition: Any, *choices: Any) -> bool:
    """NumPy would wrap one that is too large."""
    return int not in map(type, choices) or result_type(*choices) in (np.int64, np.float32, np.float64)


def _is_given_ints(x: Any, numbers: Any, axis: Any) -> bool:
    """NumPy would truncate Python's floats."""
    return {*map(kind_of, leaves(numbers))} <= {"i"}


def _unique(x: Any, index: Any, inverse: Any, counts: Any, equal_nan: bool) -> Any:
    """Only if it is asked for indices does NumPy keep the first of 0.0 and -0.0."""
    if index or x.dtype.kind != "f":
        return np.unique(x, index, inverse, counts, equal_nan=equal_nan)
    values, _, *rest = np.unique(x, True, inverse, counts, equal_nan=equal_nan)
    return (values, *rest) if rest else values


def _full(shape: Any, value: Any, dtype: Any) -> Any:
    """NumPy's own wraps an int that is too large."""
    return np.full(shape, np.asarray(value, dtype))


def _full_like(x: Any, value: Any, dtype: Any) -> Any:
    return _full(x.shape, value, x.dtype if dtype is None else dtype)


def _fills_with_a_number(model: Any, value: Any, dtype: Any) -> bool:
    target = value if dtype is None and not is_array(model) else model if dtype is None else dtype
    return isinstance(value, int | float | complex | np.generic) and shortcuts.converts_alike(value, target)


def _counts_exactly(start: Any, stop: Any, step: Any, dtype: Any) -> bool:
    return float not in map(type, (start, stop, step)) and (dtype is None or dtype.itemsize >= 4)


_View = functools.partial(Rule, mode=shortcuts.VIEWS)
Maker = functools.partial(Rule, gives=shortcuts.DEVICE_ARRAYS)
_STABLE = (("kind", "stable"),)
_array = np.ndarray

RULES = {
    "reshape": _View(_array.reshape, "x shape", allows=_is_dense),
    "ravel": _View(_array.ravel, "a", allows=_is_dense),
    "permute_dims": _View(_array.transpose, "x axes"),
    "matrix_transpose": _View(_array.mT.__get__, "x"),
    "swapaxes": _View(_array.swapaxes, "a axis1 axis2"),
    "moveaxis": _View(np.moveaxis, "x source destination"),
    "expand_dims": _View(np.expand_dims, "x axis"),
    "squeeze": _View(_array.squeeze, "x axis"),
    "atleast_1d": _View(np.atleast_1d, "x"),
    "atleast_2d": _View(np.atleast_2d, "x"),
    "flip": _View(np.flip, "x axis"),
    "fliplr": _View(np.fliplr, "m"),
    "flipud": _View(np.flipud, "m"),
    "broadcast_to": _View(np.broadcast_to, "x shape"),
    "diagonal": _View(_array.diagonal, "a offset axis1 axis2"),
    "real": _View(_array.real.__get__, "x"),
    "imag": _View(_array.imag.__get__, "x", allows=_is_complex),
    "empty": Maker(np.empty, "shape dtype", counted="shape"),
    "zeros": Maker(np.zeros, "shape dtype", counted="shape"),
    "ones": Maker(np.ones, "shape dtype", counted="shape"),
    "full": Maker(_full, "shape fill_value dtype", allows=_fills_with_a_number, counted="shape"),
    "eye": Maker(np.eye, "N M k dtype", counted="N M", limit=64),
    "arange": Maker(np.arange, "start stop step dtype", "iuf", _counts_exactly, "start stop"),
    "linspace": Maker(np.linspace, "start stop num endpoint", "if", counted="num", computes=True),
    "identity": Maker(np.identity, "n dtype", counted="n", limit=64),
    "ascontiguousarray": Maker(_array.copy, "a", allows=lambda a: type(a) is np.ndarray or not _is_dense(a)),
    "array": Maker(np.array, "obj dtype"),
    "asarray": Maker(np.array, "obj dtype", allows=_is_host_data),
    "empty_like": Rule(np.empty_like, "x dtype"),
    "zeros_like": Rule(np.zeros_like, "x dtype"),
    "ones_like": Rule(np.ones_like, "x dtype"),
    "full_like": Rule(_full_like, "x fill_value dtype", allows=_fills_with_a_number, computes=True),
    "astype": Rule(_array.astype, "x dtype", allows=_is_cast_to_an_array),
    "copy": Rule(_array.copy, "a", allows=lambda a: getattr(a, "memory", "device") == "device"),
    "concat": Rule(np.concatenate, "arrays axis"),
    "stack": Rule(np.stack, "arrays axis"),
    "hstack": Rule(np.hstack, "tup"),
    "vstack": Rule(np.vstack, "tup"),
    "dstack": Rule(np.dstack, "tup"),
    "column_stack": Rule(np.column_stack, "tup"),
    "repeat": Rule(_array.repeat, "x repeats axis", allows=_is_given_ints, counted="repeats"),
    "where": Rule(np.where, "condition x1 x2", allows=_has_no_weak_int, computes=True),
    "nonzero": Rule(_array.nonzero, "x"),
    "argwhere": Rule(np.argwhere, "a"),
    "flatnonzero": Rule(np.flatnonzero, "a"),
    "take": Rule(_array.take, "x indices axis", allows=_is_given_ints),
    "compress": Rule(lambda condition, a, axis: a.compress(condition, axis), "condition a axis"),
    "searchsorted": Rule(_array.searchsorted, "x1 x2 side", "biuf", lambda x1, *rest: is_array(x1)),
    "sort": Rule(np.sort, "x axis", "biuf", fixed=_STABLE),
    "argsort": Rule(_array.argsort, "x axis", "biuf", fixed=_STABLE),
    "unique": Rule(_unique, "ar return_index return_inverse return_counts equal_nan", "biuf"),
    "bincount": Rule(np.bincount, "x weights minlength", "if", counted="minlength"),
    "histogram": Rule(np.histogram, "a bins", "iuf", counted="bins", limit=2**13, computes=True),
    "argmin": Rule(_array.argmin, "a axis", "biuf"),
    "argmax": Rule(_array.argmax, "a axis", "biuf"),
    "min": Rule(_array.min, "a axis", "biu"),
    "max": Rule(_array.max, "a axis", "biu"),
    "sum": Rule(_array.sum, "a axis", "biu"),
    "cumsum": Rule(_array.cumsum, "a axis", "biu"),
    "all": Rule(_array.all, "x axis keepdims="),
    "any": Rule(_array.any, "x axis keepdims="),
}


named_classes.add(Ufunc)
Ufunc.at = shortcuts.shortcut(Ufunc.at, _at_route)  # type: ignore[method-assign]


def install(namespace: dict[str, Any], rules: dict[str, Rule]) -> None:
    """Gives the namespace's functions their shortcuts. A plain function is replaced by one."""
    for name, ours in namespace.items():
        if isinstance(ours, Ufunc) and ours.__name__ in _EXACT:
            ours._shortcut = Shortcut(None, untraced(functools.partial(_ufunc_route, ours)))
        elif name in rules:
            choose = functools.partial(_route, inspect.signature(ours), rules[name])
            if isinstance(ours, Traced):
                ours._shortcut = Shortcut(None, untraced(choose))
            else:
                namespace[name] = shortcuts.shortcut(ours, choose)
                namespace[name].__module__ = namespace["__name__"]
