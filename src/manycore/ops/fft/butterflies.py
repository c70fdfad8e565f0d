"""Transforms of a few numbers in registers, and the arithmetic on complex numbers that kernels share."""

from __future__ import annotations

from typing import Any, NamedTuple


class Signs(NamedTuple):
    """Factors that make any transform of a forward one: the inverse is the conjugate of the conjugate's transform."""

    given: Any  # of the imaginary parts that are read
    real: Any  # of the parts that are written
    imaginary: Any

    def read(self, z: Any) -> Any:
        return z.dtype.type(z.real, z.imag * self.given)

    def written(self, z: Any) -> Any:
        return z.dtype.type(z.real * self.real, z.imag * self.imaginary)


def turned(z: Any) -> Any:
    """`z * -1j`."""
    return z.dtype.type(z.imag, -z.real)


def _scaled(z: Any, factor: Any) -> Any:
    return z.dtype.type(z.real * factor, z.imag * factor)


def _rotated(z: Any, exponent: Any, roots: Any) -> Any:
    if exponent == 0:
        return z
    return turned(z) if 4 * exponent == len(roots) else z * roots[exponent]


def _total(terms: Any) -> Any:
    total = terms[0]
    for term in terms[1:]:
        total += term
    return total


def _of_odd_length(x: Any, roots: Any) -> Any:
    """Outputs k and n - k share their products, and so do inputs."""
    n, half = len(x), range(1, len(x) // 2 + 1)
    sums, gaps = [x[j] + x[n - j] for j in half], [turned(x[n - j] - x[j]) for j in half]
    even = [x[0] + _total([_scaled(sums[j - 1], roots[j * k % n].real) for j in half]) for k in half]
    odd = [_total([_scaled(gaps[j - 1], roots[j * k % n].imag) for j in half]) for k in half]
    return x[0] + _total(sums), *[even[k - 1] + odd[k - 1] for k in half], *[even[-k] - odd[-k] for k in half]


def _directly(x: Any, roots: Any) -> Any:
    if len(x) == 1:
        return x
    if len(x) == 2:
        return x[0] + x[1], x[0] - x[1]
    if len(x) == 4:
        even, odd, even_gap, odd_gap = x[0] + x[2], x[1] + x[3], x[0] - x[2], turned(x[1] - x[3])
        return even + odd, even_gap + odd_gap, even - odd, even_gap - odd_gap
    return _of_odd_length(x, roots[:: len(roots) // len(x)])


def transformed(x: Any, height: Any, roots: Any) -> Any:
    """The transform of a tuple, by those of its columns and then its rows, whose lengths must be 2, 4 or odd.

    `roots` are the constant roots of unity of the tuple's length.
    """
    width = len(x) // height
    columns = [_directly(x[j::width], roots) for j in range(width)]
    rows = [_directly((*[_rotated(columns[j][k], j * k, roots) for j in range(width)],), roots) for k in range(height)]
    return (*[rows[k % height][k // height] for k in range(len(x))],)
