"""Refuses a kernel that is nested too deeply, takes too much memory, or needs what the device lacks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude import doubles

# What "lower-float64" can do, once complex numbers are pairs.
_ON_BITS = frozenset(
    {*doubles.OPERATIONS, "cast", "saturate", "argument", "select", "bitcast", "check", "print"}
    | {"complex", "real", "imag", "result", "surrogate", "active"}
)
_OF_ITEMS = frozenset({"global_id", "local_id", "group_id", *ir.opcodes.MEMORY, *ir.opcodes.GROUP})


def check_depth(program: ir.Program) -> None:
    def visit(node: ir.Node, depth: int, position: ir.Position | None) -> None:
        if (own := getattr(node, "position", None)) and own is not ir.NOWHERE:
            position = own
        if isinstance(node, ir.Op):
            if node.code == "call":
                visit(node.callee.body, depth - 1, position)
            is_soft = (
                not program.has_float64
                and bool(_float64s(node))
                and node.code in (*doubles.OPERATIONS, "cast", "saturate")
            )
            depth += is_soft * doubles.MAX_DEPTH - 1
        if depth > limits.MAX_LEVELS:
            raise Refusal(
                f"the kernel is nested over {limits.MAX_LEVELS} levels deep, counting one for each branch and loop, "
                "and one more for each `while`, loop with `break`, loop with `continue` and function that returns "
                "early",
                "Move the inner loops to a kernel of their own, or merge some conditions",
                position,
            )
        for region in getattr(node, "regions", ()):
            for inner in region.nodes:
                if not isinstance(inner, ir.Op) or inner.code == "call" or not program.has_float64:
                    visit(inner, depth + 1, position)

    visit(program.body, 1, None)


def check_memory(program: ir.Program, has: Callable[[str], bool]) -> None:
    """Refuses memory that the device can't give or use. `has` tells whether the device has a feature."""
    accesses = [op for op in ir.operations(program.body) if isinstance(op.attribute, ir.Buffer)]
    totals, seen, is_cooperative = Counter[str](), set(), program.cooperative
    for op in accesses:
        if (buffer := op.buffer).space != "global" and buffer not in seen and (is_cooperative or not buffer.is_scratch):
            seen.add(buffer)
            totals[buffer.space] += buffer.length * buffer.type.size
            limits.check_memory(buffer.space, totals[buffer.space], op.position)
    for op in accesses:
        type = op.buffer.type
        if op.code in ir.opcodes.ATOMICS and type.size == 8 and not has("atomics64"):
            raise Refusal("the device lacks atomics on 64-bit numbers", "Use a 32-bit array", op.position)
        if type in (ir.I64, ir.U64) and not has("int64"):
            raise Refusal("the device lacks arrays of 64-bit integers", "Use int32 or uint32", op.position)
        if type.is_half and not has("float16"):
            raise Refusal("the device lacks arrays of 16-bit floats", "Use float32", op.position)


def check_float64(body: ir.Block, varying: Iterable[ir.Value] = (), call: ir.Op | None = None) -> None:
    """Refuses float64 on a device that lacks it, but for arithmetic on arguments, shapes and constants.

    Only that is fast enough when it is emulated.
    """
    sources: list[ir.Value | None] = list(varying)
    for node in ir.walk(body):
        if isinstance(node, ir.Loop):
            sources.append(node.counter)
        elif isinstance(node, ir.Op) and node.code in _OF_ITEMS:
            sources.append(node.result)
    of_items = ir.reached(body, filter(None, sources), lambda op: True)
    for op in ir.operations(body):
        if op.code == "call":
            pairs = zip(op.callee.parameters, op.operands, strict=True)
            check_float64(op.callee.body, [parameter for parameter, given in pairs if given in of_items], op)
        elif (values := _float64s(op)) and (op.code not in _ON_BITS or not of_items.isdisjoint(values)):
            raise Refusal(
                "this computes in float64, which the device lacks",
                "Use float32 arrays and @mc.kernel(float32=True), or cast with np.float32(...)",
                (call or op).position,
            )


def _float64s(op: ir.Op) -> list[ir.Value]:
    return [value for value in (*op.operands, op.result) if value and value.type.part is ir.F64]
