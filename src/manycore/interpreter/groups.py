"""Work-items and their groups: what the `mc.` names do while a kernel runs as Python.

The items of a group take turns, in order, each running until its next barrier or collective. Only then do they need
threads, as somewhere to wait; one runs at a time, so a launch does the same thing every time.
"""

from __future__ import annotations

import contextvars
import itertools
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from manycore import lang
from manycore.interpreter import numbers
from manycore.interpreter.numbers import Fault
from manycore.interpreter.views import AccessKind, CheckedView, elements, made

Point = tuple[int, ...]


class GroupRunner(Protocol):
    grid: Point
    group: Point

    def run_item(self, item: WorkItem) -> None: ...

    def call_chain(self) -> Hashable:
        """Names the place that the running work-item has reached."""

    def shared_array(self, shape: Any, dtype: Any) -> CheckedView: ...


class _Abandoned(BaseException):
    """Unwinds a waiting work-item once another has faulted."""


class Group:
    def __init__(self, launch: GroupRunner, position: Point) -> None:
        self.launch = launch
        self.position = position
        self.barriers = 0  # how many the group has passed
        self.shared: dict[Hashable, CheckedView] = {}
        sides = zip(position, launch.group, launch.grid, strict=True)
        ranges = [range(index * size, min((index + 1) * size, extent)) for index, size, extent in sides]
        self.items = [WorkItem(self, number, point) for number, point in enumerate(itertools.product(*ranges))]
        self._turns: list[threading.Lock] = []
        self._threads: list[threading.Thread] = []
        self._arrivals: list[tuple[Hashable, Any]] = []
        self._results: Sequence[Any] = ()
        self._finished = 0
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._run_item(self.items[0])
            if self._threads:
                self._pass_turn(0)
                self._wait(0)
            else:
                for item in self.items[1:]:
                    self._run_item(item)
        except _Abandoned:
            assert self._error is not None
            raise self._error from self._error.__cause__
        except BaseException as error:
            self._error = error
            raise
        finally:
            for turn, thread in zip(self._turns[1:], self._threads, strict=False):
                if self._error and turn.locked():
                    turn.release()
                thread.join()

    def gather(self, number: int, value: Any, combine: Callable[[list[Any]], Sequence[Any]]) -> Any:
        """Waits until each item has brought its value here, and gives this item its part of what `combine` makes."""
        if self._error is not None:  # the caller was interrupted while this item ran
            raise _Abandoned
        place = self.launch.call_chain()
        if self._finished or (self._arrivals and self._arrivals[0][0] != place):
            raise Fault("not every work-item of the group reaches this barrier")
        self._arrivals.append((place, value))
        if len(self._arrivals) == len(self.items):
            self._results = combine([brought for _, brought in self._arrivals])
            self._arrivals = []
        if len(self.items) > 1:
            self._pass_turn(number)
            self._wait(number)
        return self._results[number]

    def _run_item(self, item: WorkItem) -> None:
        token = lang.work_item.set(item)
        try:
            self.launch.run_item(item)
        finally:
            lang.work_item.reset(token)

    def finish(self) -> None:
        if self._arrivals:
            raise Fault("this work-item ended while others of its group wait at a barrier")
        self._finished += 1

    def _pass_turn(self, number: int) -> None:
        if not self._turns:
            self._turns = [threading.Lock() for _ in self.items]
            for turn in self._turns:
                turn.acquire()
        following = (number + 1) % len(self.items)
        if following <= len(self._threads):
            self._turns[following].release()
            return
        thread = threading.Thread(target=contextvars.copy_context().run, args=(self._serve, following), daemon=True)
        self._threads.append(thread)
        try:
            thread.start()
        except RuntimeError:
            self._threads.pop()
            raise Fault(f"the debug device can't start a thread for each of {len(self.items)} work-items") from None

    def _wait(self, number: int) -> None:
        if self._error is None:
            self._turns[number].acquire()
        if self._error is not None:
            raise _Abandoned

    def _serve(self, number: int) -> None:
        try:
            self._run_item(self.items[number])
            self._pass_turn(number)
        except _Abandoned:
            pass
        except BaseException as error:
            if self._error is None:
                self._error = error
                self._turns[0].release()


class WorkItem:
    def __init__(self, group: Group, number: int, position: Point) -> None:
        self.group = group
        self.number = number  # in its group, in C order
        self.position = position
        self.iterations: dict[Hashable, int] = {}  # the one that it has reached, of each unrolled loop that it is in

    def global_id(self, axis: int) -> int:
        return self.position[axis]

    def local_id(self, axis: int) -> int:
        return self.position[axis] % self.group_size(axis)

    def group_id(self, axis: int) -> int:
        return self.group.position[axis]

    def grid_size(self, axis: int) -> int:
        return self.group.launch.grid[axis]

    def group_size(self, axis: int) -> int:
        return self.group.launch.group[axis]

    def num_groups(self, axis: int) -> int:
        return -(-self.grid_size(axis) // self.group_size(axis))

    def local(self, shape: Any, dtype: Any) -> CheckedView:
        return CheckedView(np.zeros(shape, dtype), "a local array", None)

    def shared(self, shape: Any, dtype: Any) -> CheckedView:
        place = self.group.launch.call_chain(), tuple(self.iterations.values())
        key = place, tuple(shape) if type(shape) is list else shape, np.dtype(dtype)
        if key not in self.group.shared:
            self.group.shared[key] = self.group.launch.shared_array(shape, dtype)
        return self.group.shared[key]

    def barrier(self) -> None:
        def passed(values: list[None]) -> list[None]:
            self.group.barriers += 1
            return values

        self.group.gather(self.number, None, passed)

    def _reduce(self, value: Any, reduce: Callable[[list[Any]], Any]) -> Any:
        return self._gather(value, lambda values: [reduce(values)] * len(values))

    def _gather(self, value: Any, combine: Callable[[list[Any]], Sequence[Any]]) -> Any:
        if not isinstance(value, CheckedView):
            return self.group.gather(self.number, value, combine)
        found = np.array([self.group.gather(self.number, element, combine) for element in np.asarray(value).flat])
        return made(found.reshape(value.shape)) if value.ndim else found[0]

    def group_sum(self, value: Any) -> Any:
        return self._reduce(value, lambda values: _running_sums(values)[-1])

    def group_scan(self, value: Any) -> Any:
        return self._gather(value, _running_sums)

    def group_min(self, value: Any) -> Any:
        return self._reduce(value, lambda values: _extreme(min, values))

    def group_max(self, value: Any) -> Any:
        return self._reduce(value, lambda values: _extreme(max, values))

    def group_any(self, value: Any) -> Any:
        return self._reduce(bool(value), any)

    def group_all(self, value: Any) -> Any:
        return self._reduce(bool(value), all)

    def group_broadcast(self, value: Any, local_index: Any) -> Any:
        is_tuple = isinstance(local_index, tuple)
        sizes = self.group.launch.group if is_tuple else (len(self.group.items),)
        number = 0
        for index, size in zip(local_index if is_tuple else (local_index,), sizes, strict=True):
            if not 0 <= index < size:
                raise Fault(f"index {index} is out of range for mc.group_broadcast among {size} items")
            number = number * size + int(index)
        return self._reduce(value, lambda values: values[number])

    def atomic_add(self, array: CheckedView, index: Any, value: Any) -> Any:
        return _update(array, index, value, operator.add)

    def atomic_min(self, array: CheckedView, index: Any, value: Any) -> Any:
        return _update(array, index, value, lambda *values: _extreme(min, values))

    def atomic_max(self, array: CheckedView, index: Any, value: Any) -> Any:
        return _update(array, index, value, lambda *values: _extreme(max, values))

    def atomic_and(self, array: CheckedView, index: Any, value: Any) -> Any:
        return _update(array, index, value, operator.and_)

    def atomic_or(self, array: CheckedView, index: Any, value: Any) -> Any:
        return _update(array, index, value, operator.or_)

    def atomic_xor(self, array: CheckedView, index: Any, value: Any) -> Any:
        return _update(array, index, value, operator.xor)

    def atomic_exchange(self, array: CheckedView, index: Any, value: Any) -> Any:
        return _update(array, index, value, lambda old, new: new, "exchange")

    def atomic_cas(self, array: CheckedView, index: Any, expected: Any, value: Any) -> Any:
        if not array.resolve(index)[1]:
            return _each(array[index], self.atomic_cas, expected, value)
        bits = numbers.stored(expected, array.dtype).tobytes()
        return _update(array, index, value, lambda old, new: new if old.tobytes() == bits else old, "cas")


def format_point(position: Point) -> str:
    return str(position[0] if len(position) == 1 else position)


def _update(view: CheckedView, key: Any, value: Any, combine: numbers.Operator, kind: AccessKind = "atomic") -> Any:
    index, is_element = view.resolve(key)
    if not is_element:
        return _each(view[key], partial(_update, combine=combine, kind=kind), value)
    value = numbers.stored(value, view.dtype)
    if view.watcher:
        view.watcher.access(kind, view, index)
    old = view.array[index]
    view.array[index] = combine(old, value)
    return old


def _each(part: CheckedView, atomic: Callable[..., Any], *operands: Any) -> Any:
    """An atomic on each element of a row, one after another."""
    columns = [np.broadcast_to(elements(operand), (1,) * 8 + part.shape).flat for operand in operands]
    olds = [atomic(part, *row) for row in zip(np.ndindex(part.shape), *columns, strict=True)]
    return made(np.array(olds, part.dtype).reshape(part.shape)) if part.ndim else olds[0]


def _running_sums(values: list[Any]) -> list[Any]:
    return list(itertools.accumulate(value + 0 if isinstance(value, bool | np.bool_) else value for value in values))


def _extreme(choose: numbers.Operator, values: Sequence[Any]) -> Any:
    """The least or the greatest value. A NaN wins."""
    return next((value for value in values if value != value), choose(values))
