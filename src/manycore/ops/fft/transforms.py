"""Complex and real transforms of any length, along the middle of three axes.

Each cuts or pads its input to the length that `out` calls for. `out` is C-ordered, and has elements.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore import lang
from manycore.ops.arithmetic import DType
from manycore.ops.fft import stockham, tables
from manycore.ops.fft.butterflies import Signs, turned
from manycore.ops.jobs import Buffer, Job
from manycore.ops.linalg.steps import fused
from manycore.runtime import internal as runtime


@fused
def fill_lines(out: Any, source: Any, arguments: Any, element: lang.Const[Any], across: lang.Const[bool]) -> None:
    outer, i, j = lang.global_id(0), lang.global_id(1), lang.global_id(2)
    k, line = (i, source[outer, :, j]) if across else (j, source[outer, i])
    out[outer, i, j] = element(k, line, out.dtype, *arguments)


def _fill(job: Job, out: Buffer, element: Any, source: Buffer, *arguments: Any) -> Buffer:
    """Element k of each line of `out` becomes `element(k, the line of source, out.dtype, *arguments)`."""
    across = bool(out.shape[2] >= job.tuning.lanes // 2)
    target, source = (each if across else each.transpose(0, 2, 1) for each in (out, source))
    job.launch(fill_lines, target, source, arguments, element, across, grid=target.shape)
    return out


def _like(job: Job, lines: Buffer, length: int, dtype: DType) -> Buffer:
    return job.scratch((lines.shape[0], length, lines.shape[2]), dtype)


def _signs(dtype: DType, given: float, real: float, imaginary: float) -> Signs:
    return Signs(*map(np.finfo(dtype).dtype.type, (given, real, imaginary)))


def _padded(k: Any, line: Any, dtype: Any) -> Any:
    return dtype.type(line[k]) if k < len(line) else dtype.type(0)


def complex_to_complex(job: Job, x: Buffer, out: Buffer, is_inverse: bool, scale: float) -> Buffer:
    sign = -1 if is_inverse else 1
    return _transform(job, x, out, _signs(out.dtype, sign, scale, sign * scale))


def _transform(job: Job, x: Buffer, out: Buffer, signs: Signs) -> Buffer:
    length = int(out.shape[1])
    x, factors = x[:, :length], stockham.radices(length)
    if factors is None:
        return _by_convolution(job, x, out, signs)
    if x.dtype != out.dtype or x.shape != out.shape:
        x = _fill(job, job.scratch(out.shape, out.dtype), _padded, x)
    stockham.transform(job, x, out, factors, signs)
    return out


# Bluestein's method: since 2jk = j² + k² - (k - j)², a transform is a convolution with a chirp, of any greater length.


def _chirp(_: DType, length: int) -> Any:
    return tables.roots(np.arange(length) ** 2 % (2 * length), 2 * length)


def _chirp_spectrum(dtype: DType, length: int, padded: int) -> Any:
    wrapped = np.zeros(padded, dtype)
    wrapped[:length] = _chirp(dtype, length).conj() / padded
    wrapped[:-length:-1] = wrapped[1:length]
    with Job("fft", runtime.asarray(wrapped.reshape(1, -1, 1))) as job:
        return complex_to_complex(job, job.given[0], job.scratch((1, padded, 1), dtype), False, 1).reshape(-1)


def _weighted(k: Any, line: Any, dtype: Any, weights: Any, signs: Signs) -> Any:
    return signs.written(signs.read(dtype.type(line[k])) * weights[k]) if k < len(line) else dtype.type(0)


def _by_convolution(job: Job, x: Buffer, out: Buffer, signs: Signs) -> Buffer:
    length, dtype, plain = int(out.shape[1]), out.dtype, _signs(out.dtype, 1, 1, 1)
    padded = min(odd << (-(-(2 * length - 1) // odd) - 1).bit_length() for odd in (1, 3, 5))
    chirp, spectrum = (
        tables.table(job, _chirp, dtype, length),
        tables.table(job, _chirp_spectrum, dtype, length, padded),
    )
    one, other = (_like(job, out, padded, dtype) for _ in range(2))
    _transform(job, _fill(job, one, _weighted, x, chirp, plain._replace(given=signs.given)), other, plain)
    complex_to_complex(job, _fill(job, one, _weighted, other, spectrum, plain), other, True, 1)
    return _fill(job, out, _weighted, other, chirp, signs._replace(given=plain.given))


# A real line of even length is transformed as a complex one of half that, whose parts are its even and odd elements.


def _half_turn(_: DType, half: int) -> Any:
    return tables.roots(np.arange(half + 1), 2 * half)


def _as_pairs(lines: Buffer, dtype: DType) -> Buffer | None:
    """A view of neighbouring reals as complex numbers, if the layout allows it."""
    address, (_, _, inner), (pitch, step, _) = runtime.place_of(lines)
    is_regular = inner == 1 and step == lines.itemsize and not address % dtype.itemsize and not pitch % dtype.itemsize
    return lines[:, :, 0].view(dtype)[:, :, None] if is_regular and lines.dtype == np.finfo(dtype).dtype else None


def _paired(k: Any, line: Any, dtype: Any) -> Any:
    real = dtype.type(0).real.dtype
    return dtype.type(_padded(2 * k, line, real), _padded(2 * k + 1, line, real))


def _untangled(k: Any, line: Any, _: Any, roots: Any, signs: Signs) -> Any:
    if 0 < k < len(line):
        one, other = line[k], line[len(line) - k].conjugate()
        return signs.written(one + other + turned(one - other) * roots[k])
    return signs.written(line.dtype.type(2 * (line[0].real + (line[0].imag if k == 0 else -line[0].imag))))


def _cut(k: Any, line: Any, dtype: Any) -> Any:
    return dtype.type(line[k].real) if k == 0 else line[k]


def real_to_complex(job: Job, x: Buffer, out: Buffer, length: int, is_inverse: bool, scale: float) -> Buffer:
    """`out` takes the first `length // 2 + 1` elements of the transform."""
    x, dtype, half = x[:, :length], out.dtype, length // 2
    if length % 2:
        return _fill(job, out, _cut, complex_to_complex(job, x, _like(job, out, length, dtype), is_inverse, scale))
    pairs = _as_pairs(x, dtype) if x.shape[1] == length else None
    if pairs is None:
        pairs = _fill(job, _like(job, out, half, dtype), _paired, x)
    tangled = complex_to_complex(job, pairs, _like(job, out, half, dtype), False, 1)
    signs = _signs(dtype, 1, scale / 2, -scale / 2 if is_inverse else scale / 2)
    return _fill(job, out, _untangled, tangled, tables.table(job, _half_turn, dtype, half), signs)


def _mirrored(k: Any, line: Any, dtype: Any, length: Any) -> Any:
    z = _padded(min(k, length - k), line, dtype)
    return dtype.type(z.real) if k == 0 else z if 2 * k < length else z.conjugate()


def _real_part(k: Any, line: Any, dtype: Any) -> Any:
    return dtype.type(line[k].real)


def _tangled(k: Any, line: Any, dtype: Any, roots: Any, signs: Signs) -> Any:
    one, other = signs.read(_padded(k, line, dtype)), signs.read(_padded(len(roots) - 1 - k, line, dtype)).conjugate()
    if k == 0:
        one, other = dtype.type(one.real), dtype.type(other.real)
    return one + other - turned(one - other) * roots[k].conjugate()


def _unpaired(k: Any, line: Any, dtype: Any) -> Any:
    return dtype.type(line[k // 2].imag if k % 2 else line[k // 2].real)


def complex_to_real(job: Job, x: Buffer, out: Buffer, dtype: DType, is_inverse: bool, scale: float) -> Buffer:
    """`x` is the first half of lines with Hermitian symmetry, and `dtype` the complex type to compute in."""
    length = int(out.shape[1])
    half = length // 2
    if length % 2:
        whole = _fill(job, _like(job, out, length, dtype), _mirrored, x, length)
        return _fill(
            job, out, _real_part, complex_to_complex(job, whole, _like(job, out, length, dtype), is_inverse, scale)
        )
    roots, signs = tables.table(job, _half_turn, dtype, half), _signs(dtype, 1 if is_inverse else -1, 1, 1)
    tangled, pairs = _fill(job, _like(job, out, half, dtype), _tangled, x, roots, signs), _as_pairs(out, dtype)
    found = complex_to_complex(job, tangled, _like(job, out, half, dtype) if pairs is None else pairs, True, scale)
    return _fill(job, out, _unpaired, found) if pairs is None else out
