"""The types in which values merge, as the front end reports them to the interpreter.

A kernel promotes a value at a merge point whichever branch a work-item has taken, so running it doesn't tell its types.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from types import FunctionType

# Names a node in a way that survives copying its tree.
Place = tuple[type, int, int, int | None, int | None]
# A node, and which of its merge points is meant: "end" is after it, or for a function, where it returns. A loop also
# has "head", before each iteration, "continue", after each, and "exhausted", where an unrolled one runs out. `and` and
# `or` have one after each operand but the first, by that operand's number. An expression that gives a list or
# a `nonlocal` variable has "value", which stands for the merge points that these have passed since their last use.
MergeKey = tuple[ast.expr | ast.stmt, str | int]
VALUE = ""  # stands for an expression's value among the names of variables


def place(node: ast.expr | ast.stmt) -> Place:
    return type(node), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


@dataclass(eq=False)
class Promotion:
    """What becomes of one value at one merge point."""

    loops: tuple[tuple[MergeTypes, Place], ...] = ()  # the unrolled ones around it, whose iterations have own types
    # The type to convert to, by their iterations, the position within tuples, and the class or dtype that arrives,
    # which is None for any.
    targets: dict[tuple[tuple[int | None, ...], tuple[int, ...], object], type] = field(default_factory=dict)
    may_be_unset: bool = False


@dataclass(eq=False)
class MergeTypes:
    """Those of one function, as it is called from one place."""

    promotions: defaultdict[tuple[Place, str | int], defaultdict[str, Promotion]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Promotion))
    )
    # By the call's place, and then by the function, or by its place if it is an inner one.
    callees: defaultdict[Place | None, defaultdict[FunctionType | Place, MergeTypes]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(MergeTypes))
    )
    unrolled: set[Place] = field(default_factory=set)
    # Whether a power is always of two constant ints, which alone may have a negative exponent.
    constant_powers: dict[Place, bool] = field(default_factory=dict)
