"""`mc.vectorize`, and the functions that it makes."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, overload

from manycore.errors import ArgumentError, CompileError
from manycore.lang.jitted import unwrapped
from manycore.lang.vectorized import VectorizedHelper
from manycore.ops.elementwise import kernels
from manycore.runtime.launch.kernels import Kernel, kernel
from manycore.runtime.traces.calls import Traced
from manycore.ufuncs import signatures
from manycore.ufuncs.calls import Call
from manycore.ufuncs.inference import Inference, kernel_for


class Vectorized(Traced, VectorizedHelper):
    """A function of elements that is applied to whole arrays: `function(*args, out=None, device=None)`.

    The arguments broadcast, and the results are of their kind. `.function` is the plain Python function.
    """

    __module__ = "manycore"
    __name__: str
    __qualname__: str

    def __init__(self, origin: Kernel, signature: str | None = None) -> None:
        """`origin` is never launched. It holds the function and its options, and pickles them. Pickles call this."""
        self.function, self.options, self.signature = origin.function, origin.options, signature
        functools.update_wrapper(self, self.function, updated=())
        self._origin, self._axes = origin, None if signature is None else signatures.parse(signature)
        self.ranks = self._axes and tuple(map(len, self._axes.operands))
        self._shadowed = sorted({"out", "device"} & set(inspect.getargs(self.function.__code__).args))
        self._kernel = kernel_for(kernels.map_elements, self.function, self.options)
        self._inference = Inference(self.function, self.options, self.forget)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """It is bound as a kernel is, if its first parameter is `self` or `cls`."""
        return MethodType(self, instance) if self._origin._is_method and instance is not None else self

    def _dispatch(self, /, *args: Any, out: Any = None, device: Any = None, **keywords: Any) -> Any:
        operands, names = self._bind(args, keywords)
        for name in self._shadowed:
            if (out if name == "out" else device) is not None:
                raise ArgumentError(f"`{name}=` of {self.__name__} could mean its own parameter. Rename that")
        outs = out if isinstance(out, tuple) and out else (out,)
        with Call(self.__name__, operands, outs, device) as call:
            return call.run(self._inference, self._kernel, self._axes, _keywords_class(names) if names else None)

    def _bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The arguments by name and in the parameters' order, and the names of those that must be given by keyword."""
        code = self.function.__code__
        if keywords or len(args) != code.co_argcount or code.co_kwonlyargcount:
            parameters = inspect.signature(self.function, follow_wrapped=False)
            try:
                bound = parameters.bind(*args, **keywords)
            except TypeError as error:
                raise ArgumentError(f"the arguments don't fit {self.__name__}{parameters}: {error}") from None
            args, keywords = bound.args, bound.kwargs
        names = [code.co_varnames[n] if n < code.co_argcount else f"argument {n}" for n in range(len(args))]
        return dict(zip(names, args, strict=True)) | keywords, tuple(keywords)

    def __reduce__(self) -> str | tuple[Any, ...]:
        from manycore.pickling import reducers

        return self.__qualname__ if reducers.is_importable(self) else (Vectorized, (self._origin, self.signature))

    def __copy__(self) -> Vectorized:
        return self  # like a function

    def __deepcopy__(self, memo: object) -> Vectorized:
        return self

    def __repr__(self) -> str:
        return f"<Vectorized {self.__qualname__}{f' {self.signature}' if self.signature else ''}>"


@functools.cache
def _keywords_class(names: tuple[str, ...]) -> type:
    try:
        return collections.namedtuple("Keywords", names)
    except ValueError as error:
        raise ArgumentError(f"a vectorized function can't take the keywords {', '.join(names)}: {error}") from None


def _as_function(given: Any) -> FunctionType:
    given = given.function if isinstance(given, Vectorized) else unwrapped(given)
    if isinstance(given, FunctionType) and not str(given.__module__).startswith(("numpy", "manycore.lang")):
        return given
    if not callable(given) or isinstance(given, Kernel):
        hint = "Types are inferred, and core axes go in `signature=...`"
        raise CompileError(f"@mc.vectorize takes a function that returns its result, not {given!r}. {hint}")

    def call(*args: Any, **keywords: Any) -> Any:
        return given(*args, **keywords)

    call.__name__ = call.__qualname__ = getattr(given, "__name__", type(given).__name__)
    call.__doc__ = given.__doc__
    return call  # type: ignore[return-value]


@overload
def vectorize(
    function: Callable[..., object],
    /,
    *,
    signature: str | None = ...,
    fastmath: bool = ...,
    checked: bool = ...,
    float32: bool = ...,
) -> Vectorized: ...
@overload
def vectorize(
    *, signature: str | None = ..., fastmath: bool = ..., checked: bool = ..., float32: bool = ...
) -> Callable[[Callable[..., object]], Vectorized]: ...
def vectorize(
    function: Any = None,
    /,
    *,
    signature: str | None = None,
    fastmath: bool = False,
    checked: bool = True,
    float32: bool = False,
) -> Vectorized | Callable[[Callable[..., object]], Vectorized]:
    """Makes a function of numbers one of arrays, as `np.vectorize` does, and runs it as one kernel.

    With a `signature` such as "(n),(n)->()", the function takes and gives those last axes whole. The other options
    are those of `@mc.kernel`.
    """
    with_options = kernel(fastmath=fastmath, checked=checked, float32=float32)

    def decorate(function: Callable[..., object]) -> Vectorized:
        return Vectorized(with_options(_as_function(function)), signature)

    return decorate if function is None else decorate(function)
