"""The methods of numbers and of NamedTuples."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.frontend.builtins import arithmetic, reals
from manycore.compiler.frontend.builtins.registry import Handler
from manycore.compiler.frontend.core import changing, conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import floats, integers
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic, Tuple, storable


@changing.folds
def part(context: Tracing, x: Symbolic, name: str) -> Symbolic:
    """`x.real` or `x.imag`."""
    if isinstance(x, Static):
        return Static(getattr(x.value, name))
    assert isinstance(x, Number)
    if x.kind.is_complex:
        return Number(x.kind.real, context.parts(x.value)[name == "imag"])
    kind = scalars.INT if x.kind is scalars.BOOL else x.kind
    return conversions.cast(context, x if name == "real" else Static(0), kind)


def conjugate(context: Tracing, x: Symbolic, /) -> Symbolic:
    if not context.kind(x).is_complex:
        return part(context, x, "real")
    number = conversions.materialize(context, x)
    real, imag = context.parts(number.value)
    return Number(number.kind, context.from_parts(real, context.op("neg", imag)))


def bit_count(context: Tracing, x: Symbolic, /) -> Symbolic:
    """The bits that are set in `abs(x)`."""
    if isinstance(x, Static):
        return Static(int(x.value).bit_count())
    size = arithmetic.unsigned_size(context, x)
    return Number(scalars.INT, context.op("cast", context.op("popcount", size.value), type=ir.I64))


def _bit_length(context: Tracing, x: Symbolic, /) -> Symbolic:
    if isinstance(x, Static):
        return Static(x.value.bit_length())
    return context.expand(
        integers.bit_length, conversions.cast(context, arithmetic.unsigned_size(context, x), scalars.UINT64)
    )


def _is_integer(context: Tracing, x: Symbolic, /) -> Symbolic:
    kind = context.kind(x)
    if kind.is_integral:
        return Number(scalars.BOOL, ir.Const(ir.BOOL, True))
    return operands.truth(context, context.expand(floats.is_integer, operands.working(context, x, kind)))


def _astype(context: Tracing, x: Symbolic, dtype: Symbolic) -> Symbolic:
    return conversions.explicitly(context, x, operands.element_kind(dtype, "astype()"))


def _item(context: Tracing, x: Symbolic, /) -> Symbolic:
    weak = (scalars.BOOL, scalars.INT, context.float, context.float.complex)[context.kind(x).rank]
    return conversions.convert(context, x, weak)


def replace_fields(context: Tracing, record: Tuple, /, **changes: Symbolic) -> Symbolic:
    fields: tuple[str, ...] = getattr(record.cls, "_fields")  # noqa: B009
    if unknown := [name for name in changes if name not in fields]:
        raise Refusal(f"{record.cls.__name__} has no field `{unknown[0]}`", f"Its fields are ({', '.join(fields)})")
    pairs = zip(fields, record.items, strict=True)
    return Tuple(tuple(storable(changes.get(name, item)) for name, item in pairs), record.cls)


OF_NUMBERS: dict[str, Handler] = {
    "conjugate": conjugate,
    "conj": conjugate,
    "bit_count": bit_count,
    "bit_length": _bit_length,
    "is_integer": _is_integer,
    "astype": _astype,
    "item": _item,
    "view": reals.bitcast,
}
