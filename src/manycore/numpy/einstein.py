"""`einsum`. It multiplies two operands at a time, and takes the pair with the smallest product first."""

from __future__ import annotations

import itertools
import math
import operator
import re
import string
from collections import Counter
from typing import Any, NamedTuple

from manycore import ops
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy import elementwise, products
from manycore.numpy.datatypes import can_cast, result_type
from manycore.numpy.functions import DType, as_type, composite
from manycore.ops.arithmetic import working_type
from manycore.ops.jobs import Buffer, element_type
from manycore.runtime.internal import Layout, place_of, viewed

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

Label = str | int  # the axes under an ellipsis are numbered from its end: -1, -2 and so on


class Factor(NamedTuple):
    array: Buffer
    labels: list[Label]  # all different

    def arranged(self, labels: list[Label]) -> Buffer:
        """A view with these axes. Those that the factor lacks have the length 1."""
        ordered = self.array.transpose([self.labels.index(label) for label in labels if label in self.labels])
        return ordered[(*(slice(None) if label in self.labels else None for label in labels), ...)]


def _labels(term: str, ndim: int | None, hidden: int = 0) -> list[Label]:
    """Of an operand that has `ndim` axes, or else of the result, whose ellipsis stands for `hidden` axes."""
    if not (parts := _TERM.fullmatch(term)):
        raise ArgumentError(f"a term of einsum has letters and at most one ellipsis, unlike {term!r}")
    before, ellipsis, after = parts.groups()
    hidden = hidden if ndim is None else ndim - len(before + after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ArgumentError(f"the term {term!r} of einsum doesn't name {ndim or hidden + len(term)} axes")
    return [*before, *range(-hidden, 0), *after]


def _parse(subscripts: str, operands: tuple[Buffer, ...]) -> tuple[list[list[Label]], list[Label]]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands):
        raise ArgumentError(f"{subscripts!r} has {len(terms)} terms, but einsum has {len(operands)} operands")
    inputs = [_labels(term, x.ndim) for term, x in zip(terms, operands, strict=True)]
    counts = Counter(itertools.chain(*inputs))
    if not arrow:
        wanted = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    output = _labels(wanted, None, sum(isinstance(label, int) for label in counts))
    if len(set(output)) < len(output) or not all(label in counts for label in output):
        raise ArgumentError(f"the result's letters in {subscripts!r} must all differ, and be among the operands'")
    return inputs, output


def _lengths(inputs: list[list[Label]], operands: tuple[Buffer, ...]) -> dict[Label, int]:
    lengths: dict[Label, int] = {}
    for labels, x in zip(inputs, operands, strict=True):
        for label, length in zip(labels, x.shape, strict=True):
            known = lengths.get(label, 1)
            if length != x.shape[labels.index(label)] or (known != 1 and length != 1 and known != length):
                shown = ", ".join(str(each.shape) for each in operands)
                name = label if isinstance(label, str) else "..."
                raise ArgumentError(f"the axes named {name!r} in einsum have different lengths in the shapes {shown}")
            lengths[label] = length if known == 1 else known
    return lengths


def _factor(x: Buffer, labels: list[Label], lengths: dict[Label, int]) -> Factor:
    """Takes the diagonal of the axes that share a label, and drops those that are broadcast."""
    address, shape, strides = place_of(x)
    steps: dict[Label, int] = {}
    for label, length, stride in zip(labels, shape, strides, strict=True):
        if length == lengths[label]:
            steps[label] = steps.get(label, 0) + stride
    return Factor(viewed(x, Layout(address, tuple(lengths[label] for label in steps), (*steps.values(),))), [*steps])


def _summed(factor: Factor, needed: set[Label], dtype: DType) -> Factor:
    gone = tuple(axis for axis, label in enumerate(factor.labels) if label not in needed)
    kept = [label for label in factor.labels if label in needed]
    return Factor(ops.sum(factor.array, gone, dtype), kept) if gone else factor


def _multiplied(a: Factor, b: Factor, needed: set[Label], dtype: DType) -> Factor:
    a, b = _summed(a, needed | {*b.labels}, dtype), _summed(b, needed | {*a.labels}, dtype)
    shared = [label for label in a.labels if label in b.labels]
    stack, summed = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in each.labels if label not in shared] for each in (a, b))
    labels = stack + rows + columns
    if not summed:
        return Factor(elementwise.multiply(as_type(a.arranged(labels), dtype), b.arranged(labels)), labels)
    left, right = a.arranged(stack + summed + rows), b.arranged(stack + summed + columns)
    axes = [*range(len(stack), len(shared))]
    wider = None if result_type(left.dtype, right.dtype) == dtype else dtype
    return Factor(products.contracted(left, right, (axes, axes), len(stack), wider), labels)


def _needed(factors: list[Factor], pair: tuple[int, int], output: list[Label]) -> set[Label]:
    return {*output, *(label for n, each in enumerate(factors) if n not in pair for label in each.labels)}


def _next_pair(factors: list[Factor], output: list[Label], lengths: dict[Label, int]) -> tuple[int, int]:
    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        first, second = (factors[n].labels for n in pair)
        kept = _needed(factors, pair, output) & {*first, *second}
        return {*first}.isdisjoint(second), math.prod(length for label, length in lengths.items() if label in kept)

    return min(itertools.combinations(range(len(factors)), 2), key=cost)


@composite("")
def _einsum(subscripts: str, *operands: Any, dtype: Any = None, out: Any = None) -> Any:
    inputs, output = _parse(subscripts, operands)
    lengths, types = _lengths(inputs, operands), [x.dtype for x in operands]
    dtype = result_type(*types) if dtype is None else element_type(dtype)
    if not all(can_cast(each, dtype) for each in types):
        raise ArgumentTypeError(f"a `dtype` of {dtype} in einsum can't hold {', '.join(map(str, types))}")
    factors, working = (
        [_factor(x, labels, lengths) for x, labels in zip(operands, inputs, strict=True)],
        working_type(dtype),
    )
    while len(factors) > 1:
        first, second = pair = _next_pair(factors, output, lengths)
        factors[first] = _multiplied(factors[first], factors[second], _needed(factors, pair, output), working)
        del factors[second]
    return as_type(_summed(factors[0], {*output}, working).arranged(output), dtype)


def _spelled(axes: Any) -> str:
    numbers = [each if each is ... else operator.index(each) for each in axes]
    if not all(each is ... or 0 <= each < len(_LETTERS) for each in numbers):
        raise ArgumentError(f"the axes of einsum are numbered from 0 to {len(_LETTERS) - 1}, unlike those of {axes}")
    return "".join("..." if each is ... else _LETTERS[each] for each in numbers)


def einsum(*operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    """Einstein's summation, with a string of subscripts or a list of axes after each operand.

    The order of the products is always optimised, whatever `optimize` says.
    """
    if len(operands) < 2:
        raise ArgumentError("einsum needs subscripts and at least one operand")
    subscripts, *arrays = operands
    if not isinstance(subscripts, str):
        result = f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
        subscripts, arrays = ",".join(map(_spelled, operands[1::2])) + result, [*operands[:-1:2]]
    if dtype is None and out is not None:
        dtype = result_type(*arrays, out)
    return _einsum(subscripts, *arrays, dtype=dtype, out=out)
