"""One call of a vectorized function: its operands' types, the lengths of its core axes, and its results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from manycore.errors import ArgumentError
from manycore.lang.vectorized import ArrayOutline, Lengths
from manycore.ops import checks
from manycore.ops.elementwise.kernels import Form
from manycore.ops.elementwise.mapping import Mapping, Rule
from manycore.ops.jobs import Buffer, Job, is_array
from manycore.runtime.launch.kernels import Kernel
from manycore.runtime.launch.objects import is_object
from manycore.runtime.memory.views import element_type
from manycore.runtime.traces import tracing
from manycore.runtime.traces.buffers import BUFFERS
from manycore.runtime.traces.symbols import Symbol
from manycore.ufuncs import signatures
from manycore.ufuncs.inference import Inference, Outcome
from manycore.ufuncs.signatures import CoreAxes, Names

# A core axis up to this long is compiled for its length, so that small vectors are in registers.
MAX_CONSTANT_LENGTH = 8


class Call(Mapping):
    prefix = ""

    def passes_whole(self, value: object) -> bool:
        if is_array(value) or isinstance(value, Symbol):
            return False
        return value is None or isinstance(value, str | np.dtype | Enum) or callable(value) or _is_object(value)

    def check_type(self, dtype: np.dtype[Any]) -> None:
        element_type(dtype)  # as for a kernel, so records and times will do

    def run(self, inference: Inference, kernel: Kernel, axes: CoreAxes | None, keywords: type | None) -> Any:
        self._inference, self._keywords, self._axes = inference, keywords, axes
        self._lengths: dict[str, Any] = {}  # of the core axes, by name
        self._fixed: dict[str, int] = {}  # those that are compiled in
        self._cores = self._match_cores()
        self._outcome = self._infer()
        returned = self._outcome.returned
        outlines = self._outlines(returned)
        cores = axes.results if axes else ((),) * len(outlines)
        results = [
            (outline.dtype, self._core_shape(outline, core)) for outline, core in zip(outlines, cores, strict=True)
        ]
        self._fix(name for core in cores for name in core if self._lengths[name] <= MAX_CONSTANT_LENGTH)
        rule = Rule(inference.function, self._form(cores), kernel)
        found = self.apply(rule, list(self.operands.values()), results, in_place=not self._lengths)
        return tuple.__new__(type(returned), found) if isinstance(returned, tuple) else found[0]

    def target(self, part: Job, shape: tuple[int, ...], dtype: np.dtype[Any], in_place: int) -> Buffer:
        # `out` may be a global array, or an attribute, that the function reads.
        if part.out is not None and (self._outcome.hidden or any(map(_is_object, self.operands.values()))):
            checks.need_room(part, shape, dtype)
            return self.scratch(shape, dtype)
        return super().target(part, shape, dtype, in_place)

    def _match_cores(self) -> tuple[Names, ...]:
        if self._axes is None:
            return ((),) * len(self.operands)
        cores = self._axes.operands
        if len(cores) != len(self.operands):
            raise ArgumentError(
                f"the signature of {self.name} has {len(cores)} arguments, and it is given {len(self.operands)}"
            )
        for (key, value), core in zip(self.operands.items(), cores, strict=True):
            if not signatures.match(core, value.shape if isinstance(value, BUFFERS) else (), self._lengths):
                known = {name: self._lengths.get(name, name) for name in core}
                where = "".join(f", {name} = {length}" for name, length in known.items() if name != str(length))
                raise self.refusal(
                    f"the last axes of `{key}` to be ({', '.join(core)}){where.replace(',', ' with', 1)}"
                )
        self._fix(name for name, length in self._lengths.items() if name.isdigit() or length <= MAX_CONSTANT_LENGTH)
        return cores

    def _fix(self, names: Iterable[str]) -> None:
        self._fixed |= {name: int(self._lengths[name]) for name in names}

    def _form(self, results: tuple[Names, ...] = ()) -> Form:
        def lengths(cores: tuple[Names, ...]) -> tuple[Lengths, ...]:
            return tuple(tuple(map(self._fixed.get, core)) for core in cores)

        return Form(lengths(self._cores), lengths(results), self._keywords)

    def _infer(self) -> Outcome:
        """Long core axes are compiled in too where the function needs that, or where it tells the results' shapes."""
        samples = tuple(map(_sample, self.operands.values(), map(len, self._cores)))
        if self._fixed.keys() != self._lengths.keys():
            outcome = self._inference.outcome(samples, self._form(), is_optional=True)
            if outcome is not None and not self._lacks_lengths(outcome.returned):
                return outcome
            self._fix(self._lengths)
        outcome = self._inference.outcome(samples, self._form())
        assert outcome is not None
        return outcome

    def _lacks_lengths(self, returned: Any) -> bool:
        assert self._axes is not None
        outlines = self._outlines(returned)
        return all(part.out is None for part in self.parts) and any(
            length is None and name not in self._lengths and not name.isdigit()
            for outline, core in zip(outlines, self._axes.results, strict=True)
            for name, length in zip(core, outline.lengths, strict=True)
        )

    def _outlines(self, returned: Any) -> list[ArrayOutline]:
        """What the function returns, as one array for each result."""
        cores = self._axes and self._axes.results
        if returned is None:  # it always raises, which the launch will report
            return [ArrayOutline(np.dtype(bool), (1,) * len(core)) for core in cores or [()] * len(self.parts)]
        outlines = list(returned) if isinstance(returned, tuple) else [returned]
        if not outlines or (cores and len(cores) != len(outlines)):
            hint = "Return one value for each result, and write a vector as `np.array((x, y))`"
            raise self._inference.refusal(f"returns {len(outlines)} values, not {len(cores or [()])}", hint)
        for outline, core in zip(outlines, cores or [()] * len(outlines), strict=True):
            if isinstance(outline, str):
                hint = "Return numbers or arrays on every path: one, or a tuple of them"
                raise self._inference.refusal(f"returns {outline}", hint)
            if len(outline.lengths) != len(core):
                kind = f"a {len(outline.lengths)}-D array" if outline.lengths else "a number"
                where = f" where its signature has ({', '.join(core)})" if cores else ""
                raise self._inference.refusal(f"returns {kind}{where}", 'Name its axes, as in signature="(n)->(n)"')
        if len(self.parts) != len(outlines) and (len(self.parts) > 1 or self.out is not None):
            raise ArgumentError(f"{self.name} gives {len(outlines)} results, and `out` has {len(self.parts)}")
        return outlines

    def _core_shape(self, outline: ArrayOutline, core: Names) -> tuple[int, ...]:
        for name, length in zip(core, outline.lengths, strict=True):
            if name not in self._lengths:
                self._lengths[name] = self._new_length(name, length)
        return tuple(self._lengths[name] for name in core)

    def _new_length(self, name: str, returned: int | None) -> int:
        """That of an axis which only results have."""
        assert self._axes is not None
        if name.isdigit():
            return int(name)
        if returned is not None:
            if not self._inference.is_steady:
                tracing.forbid("a global may change the length of a result")
            return returned
        for part, core in zip(self.parts, self._axes.results, strict=False):
            if part.out is not None and name in core and part.out.ndim >= len(core):
                length: int = part.out.shape[core.index(name) - len(core)]
                return length
        raise ArgumentError(f"the length {name} of the result of {self.name} is known only at run time. Give it `out`")


def _is_object(value: object) -> bool:
    return is_object(value) and not (is_array(value) or isinstance(value, Symbol | Sequence))


def _sample(value: Any, ndim: int) -> Any:
    """A value of the type that the function gets. A traced number must not be asked for its own."""
    if isinstance(value, BUFFERS):
        return np.empty((0,) * ndim, value.dtype)
    return value.__class__(0) if isinstance(value, Symbol) else value
