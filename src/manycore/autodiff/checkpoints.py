"""`mc.checkpoint`: the tape keeps a function's inputs and its list of work, and does that work again on the way back.

The work is repeated, and not the Python that asked for it. So a closure that has changed since, a random draw or a side
effect can't make the second run differ from the first.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from manycore.autodiff import calls
from manycore.autodiff.calls import frozen
from manycore.autodiff.layers import Layer, stack
from manycore.autodiff.places import Extent, Place, bounds_of
from manycore.autodiff.saving import Keeper
from manycore.autodiff.shadows import Sweep
from manycore.autodiff.tape import Record, Run, Saved, Tape
from manycore.autodiff.watches import is_private, watched
from manycore.compiler import ir
from manycore.compiler.analysis.uses import used_values
from manycore.compiler.ir import opcodes
from manycore.errors import ArgumentTypeError
from manycore.runtime.copies import transfer
from manycore.runtime.devices.device import Device
from manycore.runtime.launch import commands
from manycore.runtime.launch.commands import Command
from manycore.runtime.launch.derivatives.derived import cached
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import View, without_repeats
from manycore.runtime.streams.state import StreamState

_F = TypeVar("_F", bound=Callable[..., Any])


class Slot(Extent):
    """A block that the function uses. The second run has other memory for it."""

    __slots__ = ("imports", "is_new", "is_written", "watch")

    def __init__(self, view: View, is_new: bool) -> None:
        super().__init__(*bounds_of(view))
        self.watch = weakref.ref(watched(view))
        self.is_new = self.is_written = is_new
        self.imports: set[tuple[Any, ...]] = set()  # if it is not new, the places whose elements the second run has


class _Step(NamedTuple):
    """`work` takes an array for each of `operands`, which is a `Place` or is `Saved`. It writes the first `writes`."""

    work: Callable[..., Any] | None  # None for the tape's keeping of an array
    operands: Sequence[Any]
    writes: int
    is_kept: bool = False  # whether the tape needs its result


def _copy(target: View, source: View) -> None:
    transfer._copy(target, source, None)


def _record(tracked: list[bool], launch: CompiledLaunch, state: StreamState) -> Run:
    return Record(launch, tracked).run(launch, state)


def _import(target: View, source: View) -> None:
    transfer._copy(without_repeats(target), without_repeats(source), None)


class Recipe:
    """The work of one call. On the tape, it marks where the way back leaves the call."""

    outputs = ()

    def __init__(self) -> None:
        self.steps: dict[int, _Step] = {}

    def go_back(self, sweep: Sweep, number: int) -> None:
        sweep.recomputed.pop(self, None)

    def prune(self) -> None:
        """Drops the steps that nothing kept depends on, and with them the inputs that only they need."""
        needed: set[Slot] = set()
        for number, step in reversed([*self.steps.items()]):
            if step.is_kept or any(place.extent in needed for place in step.operands[: step.writes]):
                needed.update(each.extent for each in step.operands if isinstance(each, Place))
            else:
                del self.steps[number]

    def run(self, sweep: Sweep) -> dict[int, Saved]:
        """What the tape would have kept, by the number of its step."""
        keeper, kept = Keeper(is_open=False), dict[int, Saved]()
        steps = self.steps.items()
        last = {each.extent: number for number, step in steps for each in step.operands if isinstance(each, Place)}
        memory: dict[Slot, View] = {}
        unchanged: dict[Place, Saved] = {}  # the inputs that the function only reads need no memory of their own

        def array(operand: Any) -> Any:
            if not isinstance(operand, Place):
                return operand.get(sweep)
            if not operand.extent.is_written:
                return unchanged[operand].get(sweep)
            if operand.extent not in memory:
                memory[operand.extent] = operand.extent.new_memory()
            return operand.within(memory[operand.extent])

        for number, (work, operands, _, is_kept) in steps:
            if work is None:
                kept[number] = keeper.keep(array(operands[0]), operands[0].extent.device)
            elif work is _import and not operands[0].extent.is_written:
                unchanged[operands[0]] = operands[1]
            elif is_kept:
                kept[number] = work(*map(array, operands))
            else:
                work(*map(array, operands))
            for each in operands:
                if isinstance(each, Place) and last[each.extent] == number:
                    memory.pop(each.extent, None)
        return kept


class _Recomputed(NamedTuple):
    recipe: Recipe
    number: int

    def get(self, sweep: Sweep) -> Any:
        if self.recipe not in sweep.recomputed:
            sweep.recomputed[self.recipe] = self.recipe.run(sweep)
        return sweep.recomputed[self.recipe][self.number].get(sweep)


def _repeats(program: ir.Program) -> bool:
    """Whether each run gives the same results. It doesn't if they depend on which item came first to an atomic."""
    used, atomics = used_values(program.body), (op for op in ir.operations(program.body) if op.code in opcodes.ATOMICS)
    return not any(op.code in ("atomic_exchange", "atomic_cas") or op.result in used for op in atomics)


def _is_own(array: Any) -> bool:
    return is_private(array) and array._block.memory is not None


class _Scribe(Layer):
    """Writes a recipe. It stands just below the tape, whose keeping it takes over.

    What can't be done again is not written down. Its results then count as inputs, and are kept.
    """

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.outer, self._store = tape.outer, tape.store
        self.recipe = Recipe()

    def _add(
        self, work: Callable[..., Any] | None, written: Sequence[Place], read: Sequence[Any], is_kept: bool = False
    ) -> int:
        for place in written:
            place.extent.is_written = True
        steps = self.recipe.steps
        steps[len(steps)] = _Step(work, (*written, *read), len(written), is_kept)
        return len(steps) - 1

    def _slot(self, array: View, is_new: bool = False) -> Slot:
        slot: Slot | None = None if is_new else self.extent_of(array)
        if slot is None:
            self.adopt(slot := Slot(array, is_new))
        return slot

    def _operand(self, array: Any, device: Device) -> Any:
        """Makes sure that the second run has the array's present elements."""
        if not _is_own(array):
            return self._store.keep(array, device)
        slot = self._slot(array)
        place = slot.place(array)
        if not slot.is_new and place[1:] not in slot.imports:
            slot.imports.add(place[1:])
            steps = self.recipe.steps
            steps[len(steps)] = _Step(_import, (place, self._store.keep(array, device)), 1)
        return place

    def _target(self, array: View) -> Place:
        """For an array that is overwritten whole."""
        slot = self._slot(array)
        place = slot.place(array)
        slot.imports.add(place[1:])
        return place

    def _lose(self, array: Any) -> None:
        if (slot := self.extent_of(array)) is not None:
            self.forget(slot)

    def keep(self, array: Any, device: Device) -> Saved:
        if not _is_own(array) or self.extent_of(array) is None:
            return self._store.keep(array, device)
        return _Recomputed(self.recipe, self._add(None, (), [self._operand(array, device)], is_kept=True))

    def bypassed(self, extent: Slot, view: View, writes: bool, what: str) -> None:
        if writes:
            self.forget(extent)

    def allocated(self, array: View) -> None:
        self._slot(array, is_new=True)
        super().allocated(array)

    def _add_launch(self, command: Command, device: Device, run: Callable[..., Any], is_kept: bool) -> int | None:
        """The second run calls `run(launch, state)`. None if the command can't be done again."""
        arrays, count = command.arrays, sum(command.written)
        order = sorted(range(len(arrays)), key=lambda n: not command.written[n])
        if not isinstance(command, CompiledLaunch) or not all(_is_own(arrays[n]) for n in order[:count]):
            return None
        if not cached(command, "repeats", _repeats):
            return None
        model, positions = command.without_arrays(), [*map(order.index, range(len(order)))]

        def work(*given: View) -> Any:
            return run(model.on([given[n] for n in positions]), device._current_state())

        operands = [self._operand(arrays[n], device) for n in order]
        return self._add(work, operands[:count], operands[count:], is_kept)

    def run(self, record: Record, launch: CompiledLaunch, state: StreamState) -> Saved:
        """A journal is as large as the arrays, so it is left to the second run."""
        number = self._add_launch(launch, state.device, functools.partial(_record, record.tracked), is_kept=True)
        if number is None:
            return record.run(launch, state)
        with self.passing_on():
            commands.issue(launch, state)
        return _Recomputed(self.recipe, number)

    def issue(self, command: Command, state: StreamState, explicit: bool) -> None:
        if self._add_launch(command, state.device, commands.issue, is_kept=False) is None:
            for array in itertools.compress(command.arrays, command.written):
                self._lose(array)
        with self.passing_on():
            commands.issue(command, state, explicit)

    def copy(self, target: View, source: View | HostArray, named: StreamState | None) -> None:
        if _is_own(target):
            operand = self._operand(source, source.device if isinstance(source, View) else target.device)
            self._add(_copy, [self._target(target)], [operand])
        with self.passing_on():
            transfer._copy(target, source, named)

    def fill(self, target: View, number: HostArray, named: StreamState | None) -> None:
        if _is_own(target):
            self._add(
                functools.partial(transfer.fill_with, number=number.copy(), named=None), [self._target(target)], ()
            )
        with self.passing_on():
            transfer.fill_with(target, number, named)

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = calls.bind(function, args, keywords)
        if call is None:
            return self.in_steps(function, args, keywords)
        with self.passing_on():
            found = call.run()
        arrays = {name: value for name, value in call.arguments.items() if isinstance(value, View | np.ndarray)}
        results = calls.listed(found)
        if all(map(_is_own, results)):
            rest = call._replace(
                arguments={name: None if name in arrays else frozen(value) for name, value in call.arguments.items()},
                out=None,
            )
            names, count = [*arrays], len(results)

            def work(*given: Any) -> None:
                again = rest.run(**dict(zip(names, given[count:], strict=True)))
                for target, result in zip(given[:count], calls.listed(again), strict=True):
                    _copy(target, result)

            operands = [self._operand(array, results[0].device) for array in arrays.values()]
            slots = {result._block: self._slot(result, is_new=True) for result in results}
            self._add(work, [slots[result._block].place(result) for result in results], operands)
        return found if call.out is None else call.store(found)


def checkpoint(function: _F) -> _F:
    """A function like `function` of which a gradient keeps only the inputs. Its work is done again on the way back.

    If n steps are cut into about √n calls of it, memory grows as √n. It may use and write any arrays.
    """
    if not callable(function):
        raise ArgumentTypeError(f"mc.checkpoint takes a function, not {function!r}")

    @functools.wraps(function)
    def checkpointed(*args: Any, **keywords: Any) -> Any:
        tape = next((layer for layer in stack() if isinstance(layer, Tape)), None)
        if tape is None:
            return function(*args, **keywords)
        scribe, before = _Scribe(tape), (tape.outer, tape.store)
        tape.entries.append(scribe.recipe)
        try:
            tape.outer = tape.store = scribe
            return function(*args, **keywords)
        finally:
            tape.outer, tape.store = before
            scribe.forget_all()
            scribe.recipe.prune()

    return cast("_F", checkpointed)
