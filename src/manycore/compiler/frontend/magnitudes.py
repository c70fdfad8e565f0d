"""A quick bound on an integer, to leave out the steps that only huge values need."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.frontend.context import Context
from manycore.compiler.signature import MAX_EXTENT

EXACT_IN_FLOAT64 = 2**53


def magnitude(context: Context, value: ir.Value, depth: int = 6) -> int:
    """A number that `abs(value)` never exceeds."""
    if isinstance(value, ir.Const):
        return abs(int(value.number))
    widest = max(-value.type.lowest, value.type.highest)
    op = value.op
    if value in context.magnitudes or op is None or depth == 0:
        return context.magnitudes.get(value, widest)
    if op.code in ("global_id", "local_id", "group_id"):
        return MAX_EXTENT
    if op.code == "popcount":
        return 64
    if not value.type.is_signed or op.code not in _BOUNDED:
        return widest
    bounds = [magnitude(context, operand, depth - 1) for operand in op.operands]
    if op.code in ("add", "sub", "sub_sat"):
        return min(widest, sum(bounds))
    if op.code == "mul":
        return min(widest, bounds[0] * bounds[1])
    if op.code == "and":
        return min((v.number for v in op.operands if isinstance(v, ir.Const) and v.number >= 0), default=widest)
    return min(widest, max(bounds[_BOUNDED[op.code]]))


# The operands that bound each operation's result.
_BOUNDED = {
    **dict.fromkeys(("add", "sub", "sub_sat", "mul", "and", "min", "max", "neg", "cast"), slice(None)),
    **dict.fromkeys(("select", "bounded", "mod"), slice(1, None)),
    **dict.fromkeys(("floordiv", "shr"), slice(1)),
}
