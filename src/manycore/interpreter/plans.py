"""What is settled about a launch before any of its work-items runs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from types import FunctionType

from manycore.interpreter.functions import Functions
from manycore.interpreter.numbers import Arithmetic
from manycore.interpreter.samples import Meeting
from manycore.interpreter.source import Place


@dataclass(eq=False)
class Plan:
    """The meetings of one function, as called from one place.

    A statement has those of its names at its "end", and a loop also at the "head" of each round. An expression, and
    the function's own returns, have one under the name "".
    """

    meetings: defaultdict[tuple[Place, str], defaultdict[str, Meeting]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Meeting))
    )
    # Whether an operator only ever meets constant ints. Those keep all their bits, so that `2**64 - 1` is a uint64.
    exact: dict[Place, bool] = field(default_factory=dict)
    overloaded: set[Place] = field(default_factory=set)  # the operators that may be a NamedTuple's own
    callees: defaultdict[tuple[Place, FunctionType], Plan] = field(default_factory=lambda: defaultdict(Plan))


@dataclass(frozen=True)
class Rules:
    arithmetic: Arithmetic
    functions: Functions
    group: tuple[int, ...]
