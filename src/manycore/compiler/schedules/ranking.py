"""Picks the next schedule to time, from the prices of all and the times of some.

A price is unsure, and the errors of like schedules are alike. So the errors are taken to be a Gaussian process, and the
next schedule is the one that may well be fastest.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from manycore.compiler.schedules.schedule import Schedule

_ERROR, _NOISE = 0.5, 0.04  # the standard deviations of a price's logarithm, and of a time's
_TRUST = 0.7  # in the differences between prices
_OPTIMISM = 1.8  # in standard deviations
_WORTHWHILE = 0.97


def next_to_time(prices: Mapping[Schedule, float], times: Mapping[Schedule, float]) -> Schedule | None:
    """None once no schedule is likely to beat the best time."""
    schedules, known = list(prices), [number for number, schedule in enumerate(prices) if schedule in times]
    if not known:
        return min(prices, key=prices.__getitem__)
    options = sorted({option for schedule in schedules for option in schedule.options})
    places = np.array([_place(schedule, options) for schedule in schedules])
    distances = np.linalg.norm(places[:, None] - places[known], axis=2)
    covariance = _ERROR**2 * (1 + 1.7 * distances) * np.exp(-1.7 * distances)
    priced, timed = _TRUST * np.log(list(prices.values())), np.log([times[schedules[number]] for number in known])
    errors = timed - priced[known]
    weights = np.linalg.solve(covariance[known] + _NOISE**2 * np.eye(len(known)), covariance.T).T
    level = errors[timed.argmin()]
    doubt = np.sqrt(np.maximum(_ERROR**2 - (weights * covariance).sum(axis=1), 0))
    hopes = priced + level + weights @ (errors - level) - _OPTIMISM * doubt
    hopes[known] = math.inf
    return schedules[hopes.argmin()] if hopes.min() < timed.min() + math.log(_WORTHWHILE) else None


def _place(schedule: Schedule, options: list[tuple[str, int]]) -> list[float]:
    """Schedules that lie further apart differ more in what their prices miss."""
    is_scalar, lanes = schedule.width == 1, schedule.width * schedule.columns
    return [
        3 * is_scalar,
        3 * schedule.axis,
        1.5 * schedule.order,
        3 * schedule.groups,
        0.3 * math.log2(schedule.width),
        0.2 * math.log2(lanes),
        0.25 * math.log2(schedule.rows),
        1.5 * schedule.loops,
        (0.5 if is_scalar else 0.2) * schedule.optimise,
        0.6 * schedule.unpacked,
        0.05 * math.log2(1 + schedule.prefetch),
        0.08 * schedule.masked,
        0.2 * bool(schedule.tile),
        *(0.5 * (option in schedule.options) for option in options),
    ]
