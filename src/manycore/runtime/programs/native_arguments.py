"""Checks the arguments of a native kernel against what its signature declares."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manycore import dtypes, hal
from manycore.errors import LaunchError, OutOfRangeError
from manycore.runtime.launch.operands import Operand
from manycore.runtime.memory import layout
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import View

_UNKNOWN = hal.Parameter(None, None, None)
_HOST = hal.Memory(None, 2**63 - 1, "device", 0, 0)
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}  # a number converts to its own rank or a higher one


def locate(array: View | HostArray) -> tuple[hal.Memory, int]:
    if isinstance(array, View):
        return array._block.storage, array._address - array._block.address if array.size else 0
    return _HOST, array.ctypes.data


def span(array: View) -> hal.Span:
    return hal.Span(*locate(array), array.nbytes)


def check(
    kernel: str, language: str, parameters: Sequence[hal.Parameter] | None, values: Sequence[Any]
) -> tuple[list[bytes | None], list[Operand], list[bool]]:
    """Gives each scalar's bytes, with None in the place of an array; the arrays; and whether each is written."""
    declared = [_UNKNOWN] * len(values) if parameters is None else parameters
    if len(declared) != len(values):
        raise LaunchError(f"kernel {kernel} takes {len(declared)} arguments, not {len(values)}")
    scalars: list[bytes | None] = []
    arrays, written = [], []
    for number, (parameter, value) in enumerate(zip(declared, values, strict=True)):
        name = parameter.name or str(number)
        try:
            if isinstance(value, View | np.ndarray):
                _check_array(parameter, value)
                scalars.append(None)
                arrays.append(Operand(name, value))
                written.append(not parameter.constant)
            else:
                # Compilers declare C's signed integers as unsigned in PTX.
                scalars.append(_scalar(parameter, value, any_sign=language == "ptx"))
        except LaunchError as error:
            raise type(error)(f"argument `{name}` of kernel {kernel}: {error}") from None
    return scalars, arrays, written


def packers(language: str, kernel: hal.Kernel, values: Sequence[Any]) -> list[Callable[[Any], Any]]:
    """For each of the values that `check` has passed, what turns another of its type into a back end's argument.

    Where `check` might not pass that one, it raises `LaunchError`, `OverflowError` or `struct.error`.
    """
    pairs = zip([_UNKNOWN] * len(values) if kernel.parameters is None else kernel.parameters, values, strict=True)
    return [_packer(parameter, value, language == "ptx", kernel.takes_spans) for parameter, value in pairs]


def _packer(parameter: hal.Parameter, value: Any, any_sign: bool, as_span: bool) -> Callable[[Any], Any]:
    if isinstance(value, View):
        return functools.partial(_span_like if as_span else _locate_like, value.dtype, value.dtype.alignment)
    dtype = parameter.dtype
    if dtype is not None and dtype.char in "bBhHiIlLqQfd" and isinstance(value, int | float | np.integer | np.float32):
        return struct.Struct(dtype.char).pack
    return functools.partial(_scalar, parameter, any_sign=any_sign)


def _locate_like(dtype: np.dtype[Any], alignment: int, array: View) -> tuple[hal.Memory, int]:
    block, address = array._block, array._address
    if array.dtype is not dtype or not array._is_dense or address % alignment or array._low == array._high:
        raise LaunchError
    return block.storage, address - block.address


def _span_like(dtype: np.dtype[Any], alignment: int, array: View) -> hal.Span:
    return hal.Span(*_locate_like(dtype, alignment, array), array._high - array._low)


def _check_array(parameter: hal.Parameter, array: View | HostArray) -> None:
    dtype = array.dtype
    if parameter.is_array is False:
        raise LaunchError("it is declared as a number, but is an array")
    if dtype.hasobject or not dtype.isnative:
        raise LaunchError(
            f"a kernel can't take the dtype {dtype.str}: it holds objects, or its byte order isn't native"
        )
    if not layout.is_dense(array.shape, array.strides, array.itemsize):
        raise LaunchError("a native kernel gets only an address, so the array must be contiguous, in C order")
    address = array._address if isinstance(array, View) else array.ctypes.data
    if array.size and address % dtype.alignment:
        raise LaunchError(f"its address is no multiple of {dtype.alignment}. Pass a copy")
    wanted = parameter.dtype if parameter.is_array else None
    if wanted is not None and wanted != dtype and not _stands_for(wanted, dtype, parameter.any_sign):
        raise LaunchError(f"it is declared to hold {wanted.name}, but holds {dtype.name}. `.view(dtype)` reinterprets")


def _stands_for(declared: np.dtype[Any], actual: np.dtype[Any], any_sign: bool) -> bool:
    """Tells whether `declared` may stand for a type that the native languages lack, such as a complex one."""
    if actual.kind == "c":
        return declared.kind == "f" and 2 * declared.itemsize == actual.itemsize
    is_unnamed = actual.kind == "b" or dtypes.is_bfloat16(actual) or (any_sign and actual.kind in "iu")
    return is_unnamed and declared.kind in "iu" and declared.itemsize == actual.itemsize


def _rank(dtype: np.dtype[Any]) -> int | None:
    return _RANKS["f"] if dtypes.is_bfloat16(dtype) else _RANKS.get(dtype.kind)


def _scalar(parameter: hal.Parameter, value: Any, any_sign: bool) -> bytes:
    is_numpy = isinstance(value, np.generic) and not value.dtype.hasobject and not isinstance(value, str)
    if parameter.is_array:
        raise LaunchError(f"it is declared as an array, but is a {type(value).__name__}")
    if not is_numpy and not isinstance(value, int | float | complex):
        raise LaunchError(f"a native kernel takes arrays and numbers, not a {type(value).__name__}")
    dtype = parameter.dtype
    if dtype is None:
        if not is_numpy:
            raise LaunchError("its type can't be read from the program, so give it one, as in np.float32(x)")
        if parameter.size not in (None, value.itemsize):
            raise LaunchError(f"it is declared with {parameter.size} bytes, but a {value.dtype} has {value.itemsize}")
        return bytes(value.tobytes())
    given = _rank(value.dtype if is_numpy else np.dtype(type(value)))
    if given is None or given > (_rank(dtype) or 0):
        raise LaunchError(f"it is declared as {dtype.name}, but is the {type(value).__name__} {value}")
    if dtype.kind not in "iu":
        try:
            with np.errstate(over="ignore"):
                return bytes(dtype.type(value).tobytes())
        except OverflowError:
            raise OutOfRangeError(f"it is too large for {dtype.name}") from None
    number, any_sign = int(value), any_sign or parameter.any_sign
    try:
        return number.to_bytes(dtype.itemsize, "little", signed=number < 0 if any_sign else dtype.kind == "i")
    except OverflowError:
        raise OutOfRangeError(f"it is declared as {dtype.name}, and is out of that range") from None
