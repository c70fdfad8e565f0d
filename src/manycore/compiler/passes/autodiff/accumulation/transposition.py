"""Solves the indices of an addition for the work-item and the iteration that make it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from manycore.compiler.analysis.affine import AffineForm
from manycore.compiler.analysis.uses import outer_targets
from manycore.compiler.ir import I64, Loop, Value
from manycore.compiler.passes.autodiff.accumulation.indices import Access, Indices, position_axis

# What numbers the runs of an addition: an axis of the grid, or a loop around it.
Variable = int | Loop


@dataclass(frozen=True)
class Equation:
    """An index is `sign * unknown`, plus the other terms and the constant."""

    axis: int  # of the array
    unknown: Variable
    sign: int
    variables: frozenset[tuple[Variable, int]]  # each with its factor
    uniforms: frozenset[tuple[Value, int]]
    constant: int


def transpose(access: Access, indices: Indices) -> tuple[Equation, ...] | None:
    """An equation for each index that varies, or None if one of them can't be solved."""
    if access.indices is None:
        return None
    forms = {axis: indices.usual(index) for axis, index in enumerate(access.indices) if not indices.is_uniform(index)}
    terms = {axis: _variables(form, access, indices) for axis, form in forms.items()}
    uses = Counter(variable for found in terms.values() for variable in found or ())
    equations = []
    for axis, found in terms.items():
        if not found or axis >= access.op.buffer.ndim or access.indices[axis].type is not I64:
            return None
        # The unknown must be what spans the axis, or most of the gather's iterations would find nothing.
        spanning = [each for each in found if isinstance(each, int) or len(found) == 1]
        unknown = next((each for each in spanning if abs(found[each]) == 1 and uses[each] == 1), None)
        if unknown is None:
            return None
        sign = found.pop(unknown)
        if any(isinstance(each, Loop) and not (each.count and indices.is_uniform(each.count)) for each in found):
            return None
        uniforms = frozenset(term for term in forms[axis].terms.items() if indices.is_uniform(term[0]))
        equations.append(Equation(axis, unknown, sign, frozenset(found.items()), uniforms, forms[axis].constant))
    return tuple(equations) if len(equations) <= 3 else None


def _variables(form: AffineForm, access: Access, indices: Indices) -> dict[Variable, int] | None:
    found: dict[Variable, int] = {}
    for value, factor in form.terms.items():
        if value.type is not I64:
            return None
        if indices.is_uniform(value):
            continue
        variable = indices.loops.get(value, position_axis(value))
        # An early exit makes an iteration depend on those before it.
        if variable is None or (
            isinstance(variable, Loop) and (variable not in access.loops or outer_targets(variable))
        ):
            return None
        found[variable] = found.get(variable, 0) + factor
    return found
