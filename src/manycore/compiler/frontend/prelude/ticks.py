"""The arithmetic of datetime64 and timedelta64, on their int64 counts. Each result is NumPy's, NaT included."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

NAT = np.int64(-(2**63))
_DAYS_IN_400_YEARS = 146097
_DAYS_BEFORE_1970 = 719468  # from 1 March of the year 0. A year that starts in March ends with its leap day


def add(a: Any, b: Any) -> Any:
    return NAT if (a == NAT) | (b == NAT) else a + b


def subtract(a: Any, b: Any) -> Any:
    return NAT if (a == NAT) | (b == NAT) else a - b


def minimum(a: Any, b: Any) -> Any:
    return min(a, b)  # NaT is the lowest count


def maximum(a: Any, b: Any) -> Any:
    return NAT if (a == NAT) | (b == NAT) else max(a, b)


def equal(a: Any, b: Any) -> Any:
    return (a == b) & (a != NAT)


def not_equal(a: Any, b: Any) -> Any:
    return (a != b) | (a == NAT)


def less(a: Any, b: Any) -> Any:
    return (a < b) & (a != NAT)


def less_equal(a: Any, b: Any) -> Any:
    return (a <= b) & (a != NAT)


def times_integer(a: Any, n: Any) -> Any:
    return NAT if a == NAT else a * n


def over_integer(a: Any, n: Any) -> Any:
    """Rounds toward zero, for `//` too."""
    if (a == NAT) | (n == 0):
        return NAT
    quotient = a // n
    return quotient + np.int64((quotient < 0) & (quotient * n != a))


def times_float(a: Any, x: Any) -> Any:
    return _whole(a, np.float64(a) * x)


def over_float(a: Any, x: Any) -> Any:
    return _whole(a, np.float64(a) / x)


def _whole(a: Any, result: Any) -> Any:
    return np.int64(result) if (a != NAT) & (abs(result) < 2.0**63) else NAT


def ratio(a: Any, b: Any) -> Any:
    return np.float64(math.nan) if (a == NAT) | (b == NAT) else np.float64(a) / np.float64(b)


def floor_ratio(a: Any, b: Any) -> Any:
    return np.int64(0) if (a == NAT) | (b == NAT) | (b == 0) else a // b


def remainder(a: Any, b: Any) -> Any:
    return NAT if (a == NAT) | (b == NAT) | (b == 0) else a % b


def rescaled(a: Any, numerator: Any, denominator: Any) -> Any:
    """Rounds down."""
    if a == NAT:
        return NAT
    if denominator == 1:
        return a * numerator
    return over_integer(a * numerator - (denominator - 1) if a < 0 else a * numerator, denominator)


def days_of_months(months: Any) -> Any:
    """The first day of a month. Both count from January 1970."""
    years, month = divmod(months + (1970 * 12 - 2), 12)
    era, year = divmod(years, 400)
    days = era * _DAYS_IN_400_YEARS + year * 365 + year // 4 - year // 100 + (153 * month + 2) // 5
    return NAT if months == NAT else days - _DAYS_BEFORE_1970


def months_of_days(days: Any) -> Any:
    era, day = divmod(days + _DAYS_BEFORE_1970, _DAYS_IN_400_YEARS)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    month = (5 * (day - (year * 365 + year // 4 - year // 100)) + 2) // 153
    return NAT if days == NAT else (era * 400 + year) * 12 + month - (1970 * 12 - 2)
