"""Differentiates a case in this process, and compares the modes with each other and with differences."""

from __future__ import annotations

import contextlib
import io
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

import manycore as mc
from fuzz import running
from fuzz.gradients.cases import Case, widened
from fuzz.running import Outcome
from manycore.conformance.values import Array

_STEPS = (1e-6, 3e-5)
_SECOND_ORDER_SHARE = 0.2
_STRAYS = 0.25  # the share of narrow floats that may take another branch than float64 does, or lose their digits


class Difference(Exception):
    """Its arguments are a symptom and its details."""


def run(source: str, device: str) -> Outcome:
    if running.has_setting(source, "NEEDS_IEEE") and not mc.device(device).has("ieee"):
        return Outcome(is_unsuited=True)
    is_plain = running.has_setting(source, "PLAIN") and device == "cpu"
    settings = running.plainly() if is_plain else contextlib.nullcontext()
    with settings, contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        try:
            return _Trial(source, device).run()
        except Difference as difference:
            return Outcome(failure="\n".join(difference.args))
        except mc.CompileError as error:
            return running.refused(error)


def _flat(arrays: Sequence[Any]) -> Array:
    """As one vector, whatever their types."""
    hosts = [array.numpy() if isinstance(array, mc.Array) else array for array in arrays]
    return np.concatenate([np.zeros(0, complex), *(np.asarray(array).astype(complex).ravel() for array in hosts)])


def _shaped(vector: Array, parts: Sequence[Array]) -> list[Array]:
    pieces = np.split(vector, np.cumsum([part.size for part in parts], dtype=int))
    return [
        (piece if part.dtype.kind == "c" else piece.real).reshape(part.shape).astype(part.dtype)
        for piece, part in zip(pieces, parts, strict=False)
    ]


def _differences(function: Callable[[Array], Array], x: Array, v: Array) -> tuple[Array, Array, Array]:
    """The value, the slope along `v`, and a bound on its error. That is large at a kink or a jump."""
    y, slopes = function(x), []
    for step in _STEPS:
        slopes += [(function(x + step * v) - y) / step, (y - function(x - step * v)) / step]
    fine, coarse = (slopes[0] + slopes[1]) / 2, (slopes[2] + slopes[3]) / 2
    doubt = 4 * (abs(slopes[0] - slopes[1]) + abs(fine - coarse))
    return y, fine, doubt + 1e-6 * (abs(fine) + 1) + 1e-8 * abs(y)


class _Trial:
    """Vectors have an entry for each element of each of the case's parts."""

    def __init__(self, source: str, device: str) -> None:
        self.source, self.case = source, Case(source, device)
        self.random = np.random.default_rng(zlib.crc32(repr(self.case.names["LAUNCHES"]).encode()))
        self.parts = self.case.parts
        self.is_wide = widened(source) == source
        self.epsilon = float(
            ml_dtypes.finfo(ml_dtypes.bfloat16 if "float16" in source else float if self.is_wide else np.float32).eps
        )
        self.tracked = [number for number in range(len(self.parts)) if self.random.random() < 0.85]
        self.is_tracked = _flat([np.full(part.shape, n in self.tracked) for n, part in enumerate(self.parts)]) != 0
        self.x = self.noise(2)

    def noise(self, scale: Any = 1) -> Array:
        real, imag = self.random.uniform(-1, 1, (2, len(self.is_tracked)))
        return _flat(_shaped((real + 1j * imag) * scale, self.parts))

    def run(self) -> Outcome:
        if not self.tracked:
            return Outcome(is_unsuited=True)
        v = self.noise(self.is_tracked)
        can_widen = "bitcast" not in self.source  # which needs its sizes
        reference = Case(widened(self.source) if can_widen else self.source, "cpu", is_reference=True)
        try:
            with running.plainly():
                expected = _differences(lambda x: _flat(reference(_shaped(x, reference.parts))), self.x, v)
        except mc.KernelError as error:
            return self.faulted(v, error)
        try:
            y, tangent = self.forward(v)
        except mc.KernelError as error:
            if self.is_wide:
                raise
            return Outcome(results={0: running.Result(fault=str(error))})  # a narrow float has overflowed
        if self.is_wide or can_widen:
            self.compare("forward mode", y, tangent, *expected)
        if not ((y != self.x) & (tangent != 0)).any():  # no result depends on a tracked float
            return Outcome(is_unsuited=True)
        w = self.check_reverse(y, v, tangent)
        if self.is_wide and self.random.random() < _SECOND_ORDER_SHARE:
            self.compare(
                "forward over reverse", *self.second(v, w), *_differences(lambda x: self.reverse(w, x), self.x, v)
            )
        return Outcome()

    def faulted(self, v: Array, error: mc.KernelError) -> Outcome:
        """The derivative must fault too. Without checks, or in narrow floats, it need not."""
        if not self.is_wide or running.has_setting(self.source, "UNCHECKED"):
            return Outcome(is_unsuited=True)
        try:
            self.forward(v)
        except mc.KernelError:
            return Outcome(results={0: running.Result(fault=str(error))})
        raise Difference("missed fault", str(error))

    def on_device(self, vector: Array, chosen: Sequence[int]) -> tuple[Any, ...]:
        arrays = _shaped(vector, self.parts)
        return tuple(mc.asarray(arrays[number], device=self.case.device) for number in chosen)

    def function(self, *tracked: Any) -> tuple[Any, ...]:
        contents = dict(enumerate(_shaped(self.x, self.parts))) | dict(zip(self.tracked, tracked, strict=True))
        return tuple(self.case(list(contents.values()), on_device=True))

    def spread(self, of_tracked: Sequence[Any]) -> Array:
        vector = np.zeros_like(self.x)
        vector[self.is_tracked] = _flat(of_tracked)
        return vector

    def forward(self, v: Array) -> tuple[Array, Array]:
        y, tangent = mc.jvp(self.function, self.on_device(self.x, self.tracked), self.on_device(v, self.tracked))
        return _flat(y), _flat(tangent)

    def pulled_back(self, w: Array, *tracked: Any) -> tuple[Any, ...]:
        pullback = mc.vjp(self.function, *tracked)[1]
        mc.synchronize(self.case.device)  # or the way forward's prints may come late
        with contextlib.redirect_stdout(io.StringIO()) as output:
            gradients: tuple[Any, ...] = pullback(self.on_device(w, range(len(self.parts))))
            mc.synchronize(self.case.device)
        if output.getvalue():
            raise Difference("the way back prints", output.getvalue())
        return gradients

    def reverse(self, w: Array, x: Array) -> Array:
        return self.spread(self.pulled_back(w, *self.on_device(x, self.tracked)))

    def second(self, v: Array, w: Array) -> tuple[Array, Array]:
        primals, tangents = self.on_device(self.x, self.tracked), self.on_device(v, self.tracked)
        gradient, slope = mc.jvp(lambda *tracked: self.pulled_back(w, *tracked), primals, tangents)
        return self.spread(gradient), self.spread(slope)

    def is_tame(self, y: Array) -> bool:
        """Whether every slope on the way to a result is finite."""
        is_singular = running.has_setting(self.source, "NEEDS_IEEE") or "linalg" in self.source
        return bool((abs(y) < 1e12).all()) and not is_singular and "float16" not in self.source

    def compare(self, mode: str, y: Array, tangent: Array, wide: Array, slope: Array, doubt: Array) -> None:
        is_alike = abs(y - wide) <= max(16 * self.epsilon, 1e-9) * (abs(wide) + self.is_wide)
        if (
            self.is_wide
            and not (is_alike | ~np.isfinite(wide)).all()
            and not running.has_setting(self.source, "FASTMATH")
        ):
            at = int(np.argmin(is_alike | ~np.isfinite(wide)))
            raise Difference(f"{mode} changes a value", f"entry {at} is {y[at]}, not {wide[at]}")
        doubt = doubt + 100 * self.epsilon * (abs(slope) + 1)
        is_judged = is_alike & np.isfinite(doubt) & (np.isfinite(tangent) | self.is_tame(y))
        wrong = is_judged & ~(abs(tangent - slope) <= doubt)
        if wrong.sum() > (0 if self.is_wide else 2 + _STRAYS * (is_judged & (y != self.x)).sum()):
            at = int(np.argmax(wrong))
            detail = f"{wrong.sum()} entries, such as {at}: {tangent[at]}, not {slope[at]} within {doubt[at]:.2g}"
            raise Difference(f"{mode} differs from differences", detail)

    def check_reverse(self, y: Array, v: Array, tangent: Array) -> Array:
        """Each result has about the same weight in `w`, so that a large one hides no other. Gives `w`."""
        w = self.noise(np.where(np.isfinite(y) & np.isfinite(tangent), 1 / (1 + abs(tangent)), 0))
        gradient = self.reverse(w, self.x)
        if not (is_finite := np.isfinite(gradient)).all():
            if self.is_tame(y) and np.isfinite(tangent).all():
                raise Difference("reverse mode gives NaN", f"at entry {np.argmin(is_finite)}")
            v = v * is_finite
            tangent = self.forward(v)[1]
        ahead, back = np.where(w != 0, w * tangent, 0), np.where(is_finite, gradient * v, 0)
        size = abs(ahead).sum() + abs(back).sum()
        if abs(ahead.real.sum() - back.real.sum()) > max(1e-9, 2 * self.epsilon, 1e-5 * (not self.is_wide)) * size:
            detail = f"{back.real.sum()}, not {ahead.real.sum()}, from terms of the total size {size:.3g}"
            raise Difference("reverse mode differs from forward mode", detail)
        return w
