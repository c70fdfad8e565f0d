"""A vectorized function that a kernel calls."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler.frontend.arrays import vectors
from manycore.compiler.frontend.core import operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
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

    def step_of_numbers(*symbolics: Symbolic) -> Symbolic:
        result = step(*symbolics)
        for item in result.items if isinstance(result, Tuple) else [result]:
            operands.number(context, item, f"what {name} returns for each element")
        return result

    if helper.ranks is None:
        is_mapped = any(map(vectors.is_array_like, given))
        return vectors.elementwise(context, name, step_of_numbers, *given) if is_mapped else step(*given)
    order = function.__code__.co_varnames[len(arguments) :]
    in_order = [*arguments, *(keywords[key] for key in order if key in keywords)]
    for symbolic, rank in zip(in_order, helper.ranks, strict=False):
        if isinstance(symbolic, ArrayView) and len(symbolic.shape) != rank:
            raise Refusal(
                f"{name} is given {symbolic.describe()} where its signature has a {rank}-D one",
                "In a kernel it takes just the axes of its signature, so loop over the others",
            )
    return step(*given)
