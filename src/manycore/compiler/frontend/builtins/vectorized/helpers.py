"""A vectorized function that a kernel calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import shapes, vectors
from manycore.compiler.frontend.core import operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.objects import Closure
from manycore.compiler.frontend.types.symbolic import ArrayView, Static, Symbolic, Tuple
from manycore.lang import vectorized


def call(
    context: Tracing, helper: vectorized.VectorizedHelper, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> Symbolic:
    function, given = helper.function, [*arguments, *keywords.values()]
    name = f"{function.__name__}()"

    def step(*symbolics: Symbolic) -> Symbolic:
        named = dict(zip(keywords, symbolics[len(arguments) :], strict=True))
        return context.call(context, Static(function), symbolics[: len(arguments)], named)

    if helper.ranks is None:
        return _mapped(context, name, step, given) if any(map(vectors.is_array_like, given)) else step(*given)
    order = function.__code__.co_varnames[len(arguments) :]
    in_order = [*arguments, *(keywords[key] for key in order if key in keywords)]
    for symbolic, rank in zip(in_order, helper.ranks, strict=False):
        if isinstance(symbolic, ArrayView) and len(symbolic.shape) != rank:
            raise Refusal(
                f"{name} is given {symbolic.describe()} where its signature has a {rank}-D one",
                "In a kernel it takes just the axes of its signature, so loop over the others",
            )
    return step(*given)


def _mapped(context: Tracing, name: str, step: Callable[..., Symbolic], given: Sequence[Symbolic]) -> Symbolic:
    classes, in_loops = [], not shapes.is_small(context, *given)
    hint = "Loop over the elements, and call it on each"
    if in_loops and any(isinstance(each, Closure) for each in given):  # which could set a variable that no loop carries
        raise Refusal(f"{name} can't be given both an inner function and a long array", hint)

    def step_of_numbers(*symbolics: Symbolic) -> Symbolic:
        nodes, start = context.region.nodes, len(context.region.nodes)
        result = step(*symbolics)
        for item in result.items if isinstance(result, Tuple) else [result]:
            operands.number(context, item, f"what {name} returns for each element")
        if isinstance(result, Tuple):
            classes.append(result.cls)
            # Each result has a loop of its own, which would repeat the effect.
            if in_loops and any(_is_effect(op) for node in nodes[start:] for op in ir.operations(node)):
                raise Refusal(f"{name} gives a tuple and prints or stores, so it can't be given a long array", hint)
        return result

    found = vectors.elementwise(context, name, step_of_numbers, *given)
    return Tuple(found.items, classes[0]) if isinstance(found, Tuple) else found


def _is_effect(op: ir.Op) -> bool:
    return op.code == "print" or (op.code in ir.opcodes.WRITES and op.buffer.space != "local")
