"""Runs a kernel's Python once for each work-item."""

from __future__ import annotations

import bdb
import functools
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from types import CodeType, FrameType, FunctionType, SimpleNamespace, TracebackType
from typing import Any

import numpy as np

from manycore.compiler.frontend.source.lookup import is_internal
from manycore.compiler.ir.sites import Position
from manycore.compiler.signature import Options
from manycore.errors import Error, KernelError, kernel_error
from manycore.interpreter import merges, source
from manycore.interpreter.composites import LabelledView, ObjectView, object_view
from manycore.interpreter.groups import Group, Point, WorkItem, format_point
from manycore.interpreter.merges import like
from manycore.interpreter.numbers import Arithmetic, Fault
from manycore.interpreter.records import RecordView
from manycore.interpreter.rewrite import Rewriting
from manycore.interpreter.views import Array, CheckedView, ViewFault, Watcher
from manycore.lang.packed import Attributes, Computed, Constant, Labelled, Packed, Ticks, item_names
from manycore.lang.records import Fields, split
from manycore.lang.subclasses import Instance


class Interpreter:
    """One launch. On its own it checks what every device checks; a subclass may set `watcher` to see more."""

    watcher: Watcher | None = None

    def __init__(
        self, function: Callable[..., object], grid: Point, group: Point | None, options: Options, device: str
    ) -> None:
        assert isinstance(function, FunctionType)
        self.function = function
        self.grid = grid
        self.group = group or (1,) * len(grid)
        self.device = device
        self._options, self._arithmetic = options, Arithmetic(options.float32)
        self._rewriting = Rewriting(self._arithmetic, self._captured)
        self._views: dict[tuple[int, str], tuple[object, CheckedView | RecordView]] = {}
        self._body: Callable[[], object]

    def run(self, arguments: Sequence[Any]) -> None:
        """Takes one argument for each parameter, in the code's order. Raises `KernelError` at the first fault."""
        types = merges.types_for(self.function, arguments, self.group, self._options)
        given = inspect.signature(self.function, follow_wrapped=False).bind_partial()
        for name, argument in zip(self.function.__code__.co_varnames, arguments, strict=False):
            given.arguments[name] = self._captured(argument, name)

        with np.errstate(all="ignore"):
            self._body = functools.partial(self._rewriting.rewrite(self.function, types), *given.args, **given.kwargs)
            counts = (range(-(-extent // size)) for extent, size in zip(self.grid, self.group, strict=True))
            for position in itertools.product(*counts):
                self.run_group(Group(self, position))

    def run_group(self, group: Group) -> None:
        group.run()

    def run_item(self, item: WorkItem) -> None:
        try:
            self._body()
            item.group.finish()
        except (bdb.BdbQuit, Error):
            raise
        except Exception as error:
            steps = list(self._own_steps(error.__traceback__))
            # The cause keeps just the work-item's frames, for a debugger to open after the fact.
            for step, inner in itertools.zip_longest(steps, steps[1:]):
                step.tb_next = inner
            cause = error.with_traceback(steps[0]) if steps else error
            raise self.error(error, item, [(step.tb_frame, step.tb_lasti) for step in steps]) from cause

    def frames(self) -> Iterator[FrameType]:
        """The running work-item's frames, the innermost first."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code is not _RUN_ITEM:
            if id(frame.f_code) in self._rewriting.codes:
                yield frame
            frame = frame.f_back

    def call_chain(self) -> Hashable:
        # By place and not by instruction: CPython compiles a `while` loop's condition twice.
        return tuple((id(frame.f_code), source.span(frame.f_code, frame.f_lasti)) for frame in self.frames())

    def shared_array(self, shape: Any, dtype: Any) -> CheckedView:
        return CheckedView(np.zeros(shape, dtype), "a shared array", self.watcher)

    def view(self, array: Any, name: str) -> CheckedView:
        return CheckedView(_as_numpy(array), name, self.watcher)

    def _captured(self, value: Any, name: str) -> Any:
        """What the kernel sees of an argument, a global or a closure value."""
        if isinstance(value, Instance):
            return value.restored()
        if isinstance(value, Packed):
            return self._unpacked(value, name)
        if isinstance(value, tuple) and not isinstance(value, ObjectView):
            return like(value, map(self._captured, value, item_names(name, type(value), len(value))))
        if value.dtype.names if isinstance(value, np.generic) else hasattr(type(value), "__dlpack__"):
            if (id(value), name) not in self._views:
                array = split(value if isinstance(value, np.void) else _as_numpy(value))
                seen = self._captured(array, name) if isinstance(array, Packed) else self.view(array, name)
                self._views[id(value), name] = value, seen
            return self._views[id(value), name][1]
        return self._arithmetic.rounded(value)

    def _unpacked(self, value: Packed, name: str) -> Any:
        if isinstance(value, Fields):
            return RecordView(value.dtype, [self._captured(field, name) for field in value], value.is_element)
        if isinstance(value, Ticks):
            is_scalar = isinstance(value[0], np.generic)
            return value[0].view(value.dtype) if is_scalar else self.view(_as_numpy(value[0]).view(value.dtype), name)
        items = map(self._captured, value, item_names(name, type(value), len(value)))
        if isinstance(value, Attributes):
            return object_view(type(value), items)
        if isinstance(value, Labelled):
            return LabelledView(type(value), next(items), value.is_series)
        return next(items) if isinstance(value, Constant | Computed) else value

    def position(self, code: CodeType, instruction: int, caller: Position | None = None) -> Position:
        return source.position(code, instruction, self._rewriting.codes[id(code)][1], caller)

    def error(self, cause: Exception, item: WorkItem, frames: Sequence[tuple[FrameType, int]]) -> KernelError:
        """Makes the error for a work-item's fault.

        `frames` are the work-item's, the outermost first, each with the instruction that it had reached.
        """
        position = None
        for frame, instruction in frames:
            around, position = position, self.position(frame.f_code, instruction, position)
            position = replace(position, is_internal=is_internal(frame.f_globals))
            if around and frame.f_code.co_name in ("<genexpr>", "<listcomp>"):  # a part of the function around it
                position = replace(position, function=around.function, caller=around.caller)
        if isinstance(cause, ViewFault):
            headline = cause.describe(frames[-1][0].f_locals)
        elif isinstance(cause, Fault):
            headline = str(cause)
        else:
            headline = traceback.format_exception_only(cause)[0].strip()
        lines = [
            headline,
            f"  in kernel {self.function.__name__}, work-item {format_point(item.position)}, on {self.device}",
        ]
        lines += [position.traceback()] if position else []
        return kernel_error("\n".join([*lines, *getattr(cause, "__notes__", ())]))

    def _own_steps(self, trace: TracebackType | None) -> Iterator[TracebackType]:
        while trace:
            if id(trace.tb_frame.f_code) in self._rewriting.codes:
                yield trace
            trace = trace.tb_next


def _as_numpy(array: Any) -> Array:
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    if not hasattr(array, "_address"):
        return np.from_dlpack(array)
    # A global `mc.Array`. Exporting it would count as the host writing it, and would wait for this very launch.
    layout = {"shape": array.shape, "strides": array.strides, "typestr": f"|V{array.dtype.itemsize}"}
    exporter = SimpleNamespace(
        __array_interface__={"version": 3, "data": (array._address, False), **layout}, owner=array
    )
    dtype: np.dtype[Any] = array.dtype
    return np.asarray(exporter).view(dtype)


_RUN_ITEM = Interpreter.run_item.__code__
