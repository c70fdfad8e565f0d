"""Quick bounds on integers, to leave out the steps that only huge values need."""

from __future__ import annotations

from collections.abc import Callable, Container

from manycore.compiler import ir
from manycore.compiler.signature import MAX_EXTENT

EXACT_IN_FLOAT64 = 2**53
UNKNOWN = 2**63

# A loop's variable that grows by at most `_CREEP` in an iteration would take 2**50 of them to pass 1.5 * `_CREEPING`.
_CREEP, _CREEPING = 2**8, 2**59
_SAFE = 2**62  # leaves room for that factor
_MAX_PASSES = 6


def magnitude(value: ir.Value, depth: int = 6) -> int:
    """A number that `abs(value)` never exceeds, unless it is `UNKNOWN` or more."""
    if isinstance(value, ir.Const):
        return abs(int(value.number))
    if value.limit is not None:
        return value.limit
    if value.op is None or (depth <= 0 and value.op.code != "length"):
        return _of_type(value.type)
    return min(_of_type(value.type), _of_result(value.op, lambda operand: magnitude(operand, depth - 1)))


def may_overflow(body: ir.Block, wide: Container[ir.Value]) -> dict[ir.Value, bool]:
    """The results of operations on Python ints that might not fit in int64, even where the operands do.

    Each comes with whether its operands have 32 bits, and it has at most 64 without its sign.
    """
    flows, nodes = ir.inflows(body), list(ir.in_order_of_results(body))
    carried = [p for node in nodes if isinstance(node, ir.Loop) for p in node.parameters if p.type is ir.I64]
    assumed = dict.fromkeys(carried, _CREEPING)
    bounds: dict[ir.Value, int] = {}

    def of(value: ir.Value) -> int:
        if value in wide:
            return UNKNOWN
        return bounds[value] if value in bounds else magnitude(value, 0 if value.type is ir.I64 else 2)

    def evaluate() -> dict[ir.Value, int]:
        """Fills `bounds`, and gives the bound on what each loop's variable becomes."""
        bounds.update(assumed)
        for node in nodes:
            if not isinstance(node, ir.Op):
                bounds.update((r, max(map(of, flows.get(r, ())), default=0)) for r in node.results if r.type is ir.I64)
            elif node.result and node.result.type is ir.I64 and node.result.limit is None:
                bounds[node.result] = min(UNKNOWN, _of_result(node, of))
        return {parameter: max(map(of, flows[parameter])) for parameter in carried}

    for _ in range(_MAX_PASSES):
        following = evaluate()
        growing = [p for p, bound in following.items() if bound > max(assumed[p], _CREEPING + _CREEP)]
        if not growing:
            break
        assumed.update(dict.fromkeys(growing, UNKNOWN))
    else:
        assumed.update(dict.fromkeys(carried, UNKNOWN))
        following = evaluate()
    if any(bound < assumed[parameter] for parameter, bound in following.items()):
        assumed.update((parameter, min(bound, assumed[parameter])) for parameter, bound in following.items())
        evaluate()
    risky = (value for value, bound in bounds.items() if bound > _SAFE and value.op and value.op.unbounded)
    return {v: _of_result(v.op, of) < 2**64 and max(map(of, v.op.operands)) <= 2**32 for v in risky if v.op}


def _of_type(type: ir.Type) -> int:
    return max(-type.lowest, type.highest)


def _of_result(op: ir.Op, of: Callable[[ir.Value], int]) -> int:
    """A bound on the result before it wraps. It grows no faster than in proportion, but for a product."""
    code, operands = op.code, op.operands
    if code in ("global_id", "local_id", "group_id", "length"):
        return MAX_EXTENT
    if code == "popcount":
        return 64
    if op.result is None or not op.result.type.is_signed or code not in _BOUNDED or operands[-1].type.is_float:
        return 2**64
    bounds = [of(operand) for operand in operands[_BOUNDED[code]]]
    last = int(operands[-1].number) if isinstance(operands[-1], ir.Const) else None
    if code in ("add", "sub", "sub_sat"):
        return sum(bounds)
    if code == "mul":
        return bounds[0] * bounds[1]
    if code == "shl":
        return bounds[0] << min(bounds[1], 64)
    if code == "and" and (masks := [v.number for v in operands if isinstance(v, ir.Const) and v.number >= 0]):
        return int(min(masks))
    if code in ("and", "or", "xor", "not"):
        return 2 * max(bounds) + 1
    if code in ("floordiv", "shr") and last and last > 0 and bounds[0] < UNKNOWN:
        return bounds[0] // (last if code == "floordiv" else 1 << min(last, 64)) + 1
    return max(bounds)


# The operands that bound each operation's result.
_BOUNDED = {
    **dict.fromkeys(("add", "sub", "sub_sat", "mul", "shl", "min", "max", "neg", "cast"), slice(None)),
    **dict.fromkeys(("and", "or", "xor", "not"), slice(None)),
    **dict.fromkeys(("select", "bounded", "mod"), slice(1, None)),
    **dict.fromkeys(("floordiv", "shr"), slice(1)),
    "index": slice(1, 2),
}
