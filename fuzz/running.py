"""Runs a case in this process, on a device, on the oracle, or on the reference that judges big launches."""

from __future__ import annotations

import contextlib
import inspect
import io
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np

import manycore as mc
from fuzz import tuning
from fuzz.inputs import allocation
from manycore.compiler.passes.registry import PASSES
from manycore.conformance import comparison
from manycore.conformance.values import Array
from manycore.interpreter import numbers
from manycore.interpreter.groups import Point, WorkItem
from manycore.interpreter.interpreter import Interpreter

_FILE = "case.py"
BIG = -1  # the number of the case's BIG_LAUNCH


@dataclass(frozen=True)
class Request:
    source: str
    launches: tuple[int, ...] | None = None  # by default, all but the big one
    item: Point | None = None  # asks the oracle to run this work-item alone
    gradients: bool = False  # asks for its derivatives to be checked instead


@dataclass
class Result:
    """Of one launch."""

    fault: str = ""
    has_excess: bool = False  # the oracle held an integer exactly where a device, which can't, may fault
    printed: list[str] = field(default_factory=list)
    arrays: dict[str, Array] = field(default_factory=dict)
    changed: dict[str, Array] = field(default_factory=dict)
    surroundings: dict[str, bytes] = field(default_factory=dict)


@dataclass
class Outcome:
    results: dict[int, Result] = field(default_factory=dict)
    refusal: str = ""  # a CompileError
    failure: str = ""  # any other error, a crash or a hang
    is_unsuited: bool = False  # the device lacks a feature
    seconds: float = 0  # of processor time


def has_setting(source: str, name: str) -> bool:
    return f"\n{name} = " in source


def load(source: str, file: str = _FILE) -> dict[str, Any]:
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    case: dict[str, Any] = {"__name__": "case"}
    exec(compile(source, file, "exec", dont_inherit=True), case)
    return case


def kernel_of(source: str, case: dict[str, Any], is_checked: bool) -> mc.Kernel:
    """`is_checked` overrides the case's own setting."""
    fastmath, float32, unchecked = (has_setting(source, name) for name in ("FASTMATH", "FLOAT32", "UNCHECKED"))
    return mc.kernel(case["kernel"], fastmath=fastmath, float32=float32, checked=is_checked or not unchecked)


def refused(error: mc.CompileError) -> Outcome:
    return Outcome(refusal=str(error), is_unsuited=bool(re.match(r".* lacks\b", str(error))))


def run(request: Request, device: str) -> Outcome:
    source, outcome = request.source, Outcome()
    if (
        device not in ("oracle", "reference")
        and has_setting(source, "NEEDS_IEEE")
        and not mc.device(device).has("ieee")
    ):
        return Outcome(is_unsuited=True)
    case = load(source)
    kernel = kernel_of(source, case, is_checked=device == "reference")
    with contextlib.ExitStack() as stack:
        if device == "reference":
            stack.enter_context(plainly())
            device = "cpu"
        elif device == "cpu":
            if case.get("TUNED"):
                stack.enter_context(tuning.taking_turns(case["TUNED"]))
            else:
                stack.enter_context(mc.settings.override(schedule=case.get("SCHEDULE")))
            if case.get("SPLIT"):
                stack.enter_context(_splitting())
        for number in range(len(case["LAUNCHES"])) if request.launches is None else request.launches:
            try:
                outcome.results[number] = _launch(kernel, case, number, device, request.item)
            except mc.CompileError as error:
                return refused(error)
    return outcome


def plainly() -> contextlib.AbstractContextManager[None]:
    """One work-item at a time, on one thread, with every check and no optimisation."""
    skipped = {name for name, each in PASSES.items() if not each.is_required} - {"simplify", "dce"}
    return mc.settings.override(schedule="width=1", skip_passes=skipped, num_threads=1)


def _splitting() -> contextlib.AbstractContextManager[object]:
    """Work-items that seem costly are cut into the smallest tasks, and all threads take part."""
    return mock.patch("manycore.compiler.targets.llvm.kernel.cost_of", lambda program: (10**6, True))


def _launch(kernel: mc.Kernel, case: dict[str, Any], number: int, device: str, item: Point | None) -> Result:
    grid, *values = case["BIG_LAUNCH"] if number == BIG else case["LAUNCHES"][number]
    group, given = case.get("GROUP"), case["arguments"](*grid, *values)
    arguments = [given[name] for name in inspect.signature(kernel.function).parameters]
    arrays = {
        f"{name}{field}": value[field] if field else value
        for name, value in given.items()
        if isinstance(value, np.ndarray)
        for field in value.dtype.names or [""]
    }
    before, result = {name: array.copy() for name, array in arrays.items()}, Result()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            if device == "oracle":
                with _noting_excess(result):
                    kernel._with_types(tuple(arguments), _Oracle(kernel, grid, group, item).run)
            else:
                kernel(*arguments, grid=grid, group=group, device=device)
        except mc.KernelError as error:
            result.fault = str(error)
    result.printed = sorted(output.getvalue().splitlines())
    result.arrays = {name: array.copy() for name, array in arrays.items()}
    if item is not None:
        result.changed = {name: comparison.differences(before[name], result.arrays[name]) for name in arrays}
    writable = {name: array for name, array in arrays.items() if array.flags.writeable}
    for array in writable.values():
        array[...] = 0
    result.surroundings = {name: allocation(array).tobytes() for name, array in writable.items()}
    return result


@contextlib.contextmanager
def _noting_excess(result: Result) -> Iterator[None]:
    settle, merged = numbers.Arithmetic.settle, numbers.merged

    def noting_width(arithmetic: numbers.Arithmetic, value: Any) -> Any:
        result.has_excess |= type(value) is int and value != numbers.wrap(value)
        return settle(arithmetic, value)

    def noting_rounding(value: Any, kind: type) -> Any:
        converted = merged(value, kind)
        result.has_excess |= type(converted) is not kind
        return converted

    with (
        mock.patch.object(numbers.Arithmetic, "settle", noting_width),
        mock.patch.object(numbers, "merged", noting_rounding),
    ):
        yield


class _Oracle(Interpreter):
    def __init__(self, kernel: mc.Kernel, grid: Point, group: Point | None, only: Point | None) -> None:
        super().__init__(kernel.function, grid, group, kernel.options, "the oracle")
        self.only = only

    def run_item(self, item: WorkItem) -> None:
        if self.only in (None, item.position):
            super().run_item(item)
