"""Measures a stretch of code by its chains of dependent operations, and by the registers that it holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.ir import BOOL, Loop, Value

_MAX_CHAINS = 6  # of a loop's parameters, whose recurrences are followed


class Step(NamedTuple):
    result: Value | None
    inputs: Sequence[Value]
    latency: int = 0  # in cycles


def longest_path(steps: Sequence[Step], start: Value | None = None, end: Value | None = None) -> int:
    """Its cycles. With a `start`, only paths from there to `end` count."""
    depths: dict[Value | None, int] = {start: 0}
    for result, inputs, latency in steps:
        before = [depths[value] for value in inputs if value in depths]
        if result and (before or not start):
            depths[result] = max(before, default=0) + latency
    return depths.get(end, 0) if start else max(depths.values())


def recurrence(loop: Loop, steps: Sequence[Step]) -> int:
    """The cycles from one iteration to the next."""
    following = loop.body.exit.values if loop.body.exit and loop.body.exit.target is loop else ()
    pairs = list(zip(loop.parameters, following, strict=False))[:_MAX_CHAINS]
    return max((longest_path(steps, *pair) for pair in pairs), default=1)


def held_bits(steps: Sequence[Step], loop: Loop | None, divergence: Divergence) -> tuple[int, int]:
    """A lane's bits in registers at the peak: those that rows share, and the others.

    A vector that comes from outside a loop lives all through it.
    """
    end, born = len(steps), {step.result: place for place, step in enumerate(steps)}
    last = {value: place for place, step in enumerate(steps) for value in step.inputs}
    changes, carried = [[0, 0] for _ in range(end + 1)], loop.parameters if loop else ()
    for value, place in last.items():
        pattern = divergence[value]
        if pattern.stride is None and value.type is not BOOL and (value in born or loop):
            changes[born.get(value, 0)][pattern.by_row] += value.type.bits
            changes[place if value in born or value in carried else end][pattern.by_row] -= value.type.bits
    peak = now = (0, 0)
    for shared, own in changes:
        now = now[0] + shared, now[1] + own
        peak = max(peak, now, key=sum)
    return peak
