"""Minimax polynomials by the Remez exchange, on mpmath."""

from collections.abc import Callable, Sequence
from itertools import count, groupby

from mpmath import mp, mpf

Curve = Callable[[mpf], mpf]
Sample = tuple[mpf, mpf, mpf]  # a point, the value wanted there, and the weight of an error there

SAMPLES = 400


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def fit(target: Curve, weight: Curve, low: mpf, high: mpf, tolerance: mpf, bits: int) -> tuple[list[mpf], mpf]:
    """The shortest polynomial whose weighted error is within `tolerance`, and that error.

    Its coefficients come lowest power first and are rounded to `bits`, which may add a little to the error.
    """
    angles = (mp.pi * (n + 0.5) / SAMPLES for n in range(SAMPLES))
    points = [(low + high) / 2 - (high - low) / 2 * mp.cos(angle) for angle in angles]
    samples = [(point, target(point), abs(weight(point))) for point in points]
    terms = next(terms for terms in count(2) if _minimax(samples, terms, give_up_above=tolerance))

    # Round one coefficient at a time, so that the higher ones can make up for it.
    coefficients = []
    rest = samples
    for remaining in range(terms, 0, -1):
        lowest = rounded(_minimax(rest, remaining)[0], bits)
        coefficients.append(lowest)
        rest = [(point, (value - lowest) / point, scale * abs(point)) for point, value, scale in rest]
    return coefficients, max(map(abs, _errors(samples, coefficients)))


def evaluate(coefficients: Sequence[mpf], point: mpf) -> mpf:
    """The coefficients come lowest power first."""
    total = mpf(0)
    for coefficient in reversed(coefficients):
        total = total * point + coefficient
    return total


def _errors(samples: Sequence[Sample], coefficients: Sequence[mpf]) -> list[mpf]:
    return [weight * (evaluate(coefficients, point) - value) for point, value, weight in samples]


def _minimax(samples: Sequence[Sample], terms: int, give_up_above: mpf = mp.inf) -> list[mpf]:
    """The best coefficients, or none once it is clear that their error exceeds `give_up_above`."""
    reference = [(len(samples) - 1) * n // terms for n in range(terms + 1)]
    while True:
        coefficients, level = _level([samples[n] for n in reference])
        if level > give_up_above:
            return []
        errors = _errors(samples, coefficients)
        if max(map(abs, errors)) <= level * 1.01:
            return coefficients
        reference = _peaks(errors, terms + 1)


def _level(reference: Sequence[Sample]) -> tuple[list[mpf], mpf]:
    """The polynomial whose errors at the reference are of one size and alternate in sign, and that size."""
    powers = range(len(reference) - 1)
    rows = [[*(point**k for k in powers), (-1) ** n / weight] for n, (point, _, weight) in enumerate(reference)]
    *coefficients, level = mp.lu_solve(rows, [value for _, value, _ in reference])
    return coefficients, abs(level)


def _peaks(errors: Sequence[mpf], wanted: int) -> list[int]:
    """Where the errors peak with alternating signs, the largest included."""

    def size(n: int) -> mpf:
        return abs(errors[n])

    peaks = [max(run, key=size) for _, run in groupby(range(len(errors)), key=lambda n: errors[n] > 0)]
    while len(peaks) > wanted:
        least = peaks.index(min(peaks, key=size))
        if len(peaks) == wanted + 1 or least in (0, len(peaks) - 1):
            peaks.remove(min(peaks[0], peaks[-1], key=size))
        else:  # an inner peak goes with a neighbour, so that the signs still alternate
            peaks.remove(min(peaks[least - 1], peaks[least + 1], key=size))
            peaks.remove(min(peaks, key=size))
    return peaks
