"""Calls. To add a function, write a handler in one of these modules and mark it with `@handles(function)`."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from manycore.compiler.bindings import MISSING, Binding
from manycore.compiler.frontend.arrays import vectors
from manycore.compiler.frontend.builtins import (  # noqa: F401 (they register their handlers)
    arrays,
    gradients,
    groups,
    iterables,
    linear_algebra,
    numpy_module,
    python,
    random_numbers,
    ufuncs,
    vectorized,
)
from manycore.compiler.frontend.builtins.registry import ELEMENTWISE, HANDLERS, Handler
from manycore.compiler.frontend.builtins.routines import calling, outputs, views  # noqa: F401 (likewise)
from manycore.compiler.frontend.core import changing, heap, identity, operands, subclasses, text
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.doubts import Use
from manycore.compiler.frontend.limits import PARALLEL_LOOP, Refusal, no_random_numbers
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import Closure, List
from manycore.compiler.frontend.types.symbolic import (
    NONE,
    ArrayView,
    Failure,
    Method,
    Number,
    Static,
    Symbolic,
    Text,
    Tuple,
    is_derived,
    storable,
)
from manycore.lang.gradients import CustomDerivative, is_stop_gradient, stop_gradient
from manycore.lang.jitted import WITHOUT_TYPES, is_jitted, objection
from manycore.lang.outputs import split as split_outputs
from manycore.lang.vectorized import VectorizedHelper

# To other functions, a number of a subclass is a plain one.
_SEE_CLASSES = (type, isinstance, str, repr, print, min, max, sum, pow, math.prod, functools.reduce, next)
_PASS_OBJECTS_ON = frozenset({"builtins", "_operator", "_functools"})  # other packages make the numbers that they give
_SEE_LISTS = _PASS_OBJECTS_ON | {"manycore"}  # to other packages, a list is as a tuple
_LIBRARIES = frozenset({"numpy", "math", "cmath", "builtins", "random", "time", "scipy", "ml_dtypes", "_operator"})
_SKIP_NAN = (np.sum, np.prod, np.cumsum, np.cumprod, np.argmin, np.argmax)  # where xarray's gives no NaN for a NaN
_GIVE_VIEWS = (np.asarray, np.ascontiguousarray, np.reshape, np.ravel, np.transpose)
_REPLACEMENTS = {
    sorted: "Use np.sort(...), which takes a list or a tuple and gives an array",
    map: "Write a generator expression or a list comprehension, as in `f(x) for x in items`",
    filter: "Write a generator expression, as in `x for x in items if f(x)`",
    functools.partial: "Write a lambda",
    operator.attrgetter: "Write a lambda, as in `lambda p: p.x`",
    operator.methodcaller: "Write a lambda, as in `lambda v: v.sum()`",
}


def call(context: Tracing, callee: Symbolic, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]) -> Symbolic:
    if isinstance(callee, Method):
        if callee.built_in:
            if not isinstance(callee.owner, Tuple | List):
                arguments = subclasses.as_operands(context, [callee.owner, *arguments])[1:]
                arguments, keywords = _frozen(context, arguments, keywords)
            found = _handle(context, callee.function, "the method", [callee.owner, *arguments], keywords)
            return found if isinstance(callee.owner, Tuple) else identity.made(context, found, callee.owner)
        return call(context, Static(callee.function), [callee.owner, *arguments], keywords)
    if isinstance(callee, Closure):
        return context.inliner(context, callee, arguments, keywords)
    if isinstance(callee, Tuple) and isinstance(inspect.getattr_static(callee.cls, "__call__", None), FunctionType):
        method = context.captures.watch(context, Binding(callee.cls, "__call__"))
        return context.inliner(context, method, [callee, *arguments], keywords)
    if isinstance(callee, Composite):
        return callee.called(context, arguments, keywords)
    if not isinstance(callee, Static) or not callable(callee.value):
        raise Refusal(f"{callee.describe()} can't be called", "Call a function, or index an array with [...]")
    function = stop_gradient if is_stop_gradient(callee.value) else callee.value
    name = getattr(function, "__name__", type(function).__name__)
    if is_jitted(function):
        if problem := objection(function):
            raise Refusal(problem, WITHOUT_TYPES)
        return call(context, Static(context.captures.watch(context, Binding(function, "py_func"))), arguments, keywords)
    for argument in arguments if not keywords and _is_from_library(function) else ():
        if isinstance(argument, Composite) and (own := argument.passed_to(context, function, arguments)):
            return own
    if not context.in_prelude:
        _doubt(context, function, arguments or [keywords.get("a", NONE)])
    if isinstance(function, np.ufunc) and id(function) not in HANDLERS:
        ufuncs.adopt(function)
    if handler := HANDLERS.get(id(function)):
        if context.cells and _package(function) not in _SEE_LISTS:
            arguments, keywords = _frozen(context, arguments, keywords)
        if split := split_outputs(function, arguments, keywords):
            return outputs.call(context, function, split)
        if any(map(is_derived, (*arguments, *keywords.values()))) and not _sees_classes(function):
            arguments, keywords = _without_classes(context, function, arguments, keywords)
        if id(function) in ELEMENTWISE and any(map(vectors.is_array_like, (*arguments, *keywords.values()))):
            return _elementwise(context, handler, f"{name}()", arguments, keywords)
        start = len(context.births)
        found = _handle(context, handler, f"{name}()", arguments, keywords)
        if function is np.where and isinstance(found, Number) and not context.in_prelude:
            context.doubts.made.add(found.value)
        if function is not float and _package(function) in _PASS_OBJECTS_ON:
            return found
        return _made(context, start, found, *arguments, *keywords.values())
    if isinstance(function, type | BuiltinFunctionType) and function in _REPLACEMENTS:
        raise Refusal(f"{name}() can't be called in a kernel", _REPLACEMENTS[function])
    if name == "prange" and _package(function) == "numba":
        if len(context.calls) == 1:
            raise Refusal("a kernel can't have a parallel loop of its own", PARALLEL_LOOP)
        return call(context, Static(range), arguments, keywords)  # as it is to Numba, inside a parallel loop
    if isinstance(function, VectorizedHelper):
        if function.ranks is None:
            arguments, keywords = _frozen(context, arguments, keywords)
        return vectorized.call(context, function, arguments, keywords)
    if isinstance(function, CustomDerivative):
        return gradients.call(context, function, arguments, keywords)
    if isinstance(function, type):
        return _construct(context, function, arguments, keywords)
    if isinstance(function, MethodType) and not _is_from_library(function):
        owner = context.captures.lift(context, function.__self__, "self")
        return call(context, Method(function.__func__, owner), arguments, keywords)
    if isinstance(function, functools.partial):
        lift = functools.partial(context.captures.lift, context)
        names = getattr(getattr(function.func, "__code__", None), "co_varnames", ())  # which may get a keyword later
        given = {
            key: context.captures.watch(context, Binding(function.keywords, key))
            for key in (*function.keywords, *names)
        }
        fixed = {key: lift(value, key) for key, value in given.items() if value is not MISSING}
        return call(
            context,
            Static(function.func),
            [*(lift(value, name) for value in function.args), *arguments],
            fixed | keywords,
        )
    if _is_from_library(function):
        raise _unavailable(function, name)
    if isinstance(function, FunctionType):
        return context.inliner(context, function, arguments, keywords)
    if _package(type(function)) == "numba":
        raise Refusal(f"{name}() is compiled by Numba, but not by @njit", "Use @mc.vectorize, or the plain function")
    if isinstance(method := context.captures.watch(context, Binding(type(function), "__call__")), FunctionType):
        return context.inliner(context, method, [callee, *arguments], keywords)
    raise _unavailable(function, name)


def _made(context: Tracing, start: int, result: Symbolic, *given: Symbolic) -> Symbolic:
    """What a function that makes new numbers has given, since there were `start` values."""
    if isinstance(result, Number) and context.births.get(result.value, -1) >= start:
        context.doubts.new.add(result.value)
    return identity.made(context, result, *given)


def _doubt(context: Tracing, function: Any, arguments: Sequence[Symbolic]) -> None:
    """Notes a call that tells one of NumPy's numbers from an array with no axes, or that from a DataArray."""
    operand = arguments[0]
    if not ((isinstance(operand, ArrayView) and not operand.shape) or isinstance(operand, Number)) or operand.kind.weak:
        return
    own = operand.kind.python_type if isinstance(operand, Number) else np.ndarray

    def note(problem: str, differs: Callable[[type], bool]) -> None:
        value = operand.value if isinstance(operand, Number) else None
        context.doubts.uses.append(Use(value, problem, context.position, differs))

    if function is type:
        note("A kernel doesn't keep its class", lambda _: True)
    elif function is isinstance and len(arguments) == 2:
        wanted = operands.constant(arguments[1], "a type")
        note("A kernel doesn't keep its class", lambda cls: issubclass(cls, wanted) != issubclass(own, wanted))
    elif isinstance(operand, Number) and any(function is each for each in _GIVE_VIEWS):
        note(f"{function.__name__}() would give a view of it", lambda _: True)
    elif not operand.kind.is_integral and any(function is each for each in _SKIP_NAN):
        note(f"Its {function.__name__}() would skip NaN", lambda cls: cls is not np.ndarray)


def _sees_classes(function: object) -> bool:
    return function in _SEE_CLASSES or _package(function) == "_operator"


def _without_classes(
    context: Tracing, function: object, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> tuple[list[Symbolic], dict[str, Symbolic]]:
    symbolics, is_numpys = [*arguments, *keywords.values()], _package(function) == "numpy"
    if is_numpys or function is divmod:
        symbolics = subclasses.as_operands(context, symbolics, is_numpys)
    symbolics = [subclasses.plain(context, symbolic) for symbolic in symbolics]
    return symbolics[: len(arguments)], dict(zip(keywords, symbolics[len(arguments) :], strict=True))


def _frozen(
    context: Tracing, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> tuple[list[Symbolic], dict[str, Symbolic]]:
    freeze = functools.partial(heap.frozen, context)
    return list(map(freeze, arguments)), {name: freeze(symbolic) for name, symbolic in keywords.items()}


def _elementwise(
    context: Tracing, handler: Handler, name: str, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> Symbolic:
    def step(*symbolics: Symbolic) -> Symbolic:
        named = dict(zip(keywords, symbolics[len(arguments) :], strict=True))
        return _handle(context, handler, name, symbolics[: len(arguments)], named)

    return vectors.elementwise(context, name, step, *arguments, *keywords.values())


def _handle(
    context: Tracing, handler: Handler, name: str, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> Symbolic:
    try:
        return changing.call(context, handler, *arguments, **keywords) or NONE
    except TypeError:
        signature = inspect.signature(handler)
        try:
            signature.bind(context, *arguments, **keywords)
        except TypeError as error:
            names = ", ".join(list(signature.parameters)[1:])
            raise Refusal(f"{name} can't be called this way: {error}", f"In a kernel it takes ({names})") from None
        raise


def _package(function: object) -> str:
    return "numpy" if isinstance(function, np.ufunc) else str(getattr(function, "__module__", "")).partition(".")[0]


def _is_from_library(function: object) -> bool:
    module = str(getattr(function, "__module__", ""))
    host_only = "manycore.runtime", "manycore.array", "manycore.ops.random.generators"
    return _package(function) in _LIBRARIES or module.startswith(host_only)


def _unavailable(function: object, name: str) -> Refusal:
    if "random" in str(getattr(function, "__module__", "")) or "Random" in str(getattr(function, "__qualname__", "")):
        return no_random_numbers()
    if str(getattr(function, "__module__", "")).startswith("manycore.numpy"):
        return Refusal(f"{name}() of manycore.numpy takes whole arrays", f"Call it through its module, as in xp.{name}")
    if isinstance(getattr(function, "function", None), FunctionType):
        return Refusal("a kernel can't launch a kernel", "Move the shared code to a plain function, and call that")
    return Refusal(
        f"{name}() can't be called in a kernel",
        "Write it as a plain Python function of numbers and arrays, or call it before the launch",
    )


def _construct(context: Tracing, cls: Any, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]) -> Symbolic:
    if issubclass(cls, np.generic):
        kind = operands.element_kind(Static(cls), "a cast")
        arguments, keywords = _frozen(context, arguments, keywords)
        if len(arguments) == 1 and not keywords and vectors.is_array_like(arguments[0]):
            return arrays.as_array(context, arguments[0], Static(cls))
        start = len(context.births)
        found = _handle(context, python.caster(kind), f"{cls.__name__}()", arguments, keywords)
        return _made(context, start, found, *arguments)
    if issubclass(cls, np.finfo):  # that of ml_dtypes
        return _handle(context, numpy_module.about_types(cls), "finfo()", arguments, keywords)
    if issubclass(cls, BaseException):
        shown = arguments[0] if len(arguments) == 1 else Tuple(tuple(arguments))
        return Failure(cls, text.show(context, shown) if arguments else Text(()))
    if cls is super:
        raise Refusal("kernels can't use super()", "Name the base class, as in Base.method(self, ...)")
    maker = next((base for base in cls.__mro__ if "_fields" in vars(base)), None)
    if maker is None or not issubclass(cls, tuple) or cls.__new__ is not maker.__new__:
        raise Refusal(f"kernels can't make a {cls.__name__}", "Use a tuple or a plain NamedTuple")
    try:
        bound = inspect.signature(cls).bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise Refusal(f"{cls.__name__}(): {error}", f"Its fields are ({', '.join(maker._fields)})") from None
    defaults = maker._field_defaults
    items = (bound.get(field) or context.captures.lift(context, defaults[field], field) for field in maker._fields)
    return Tuple(tuple(storable(item) for item in items), cls)
