"""Runs a graph's neighbouring small launches as a *chain*: one native launch, in which one group makes them in turn.

A driver takes microseconds over each launch, however little it does. A chain needs a kernel of its own, with a case for
each kernel in it, so one is built only after a list of commands has been run often enough to pay for that.
"""

from __future__ import annotations

import functools
import logging
import math
import struct
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from manycore import hal
from manycore._native.launch import pack_steps, repeat
from manycore.backends.common.reports import ReportingQueue
from manycore.errors import Error

LONGEST = 1024  # launches
_COMMANDS_TO_PAY = 512  # a list gets its chains once so many of its commands have run
_MOST_KERNELS = 16
_CHAINS_AHEAD = 1024  # the caller queues chains faster than a device runs them, so it waits for those this far back
_GRID = struct.Struct("<3q")

Chain = Callable[[int], None]  # makes so many of its launches, and starts again from the first after the last
Link = tuple[hal.LaunchCommand, Any]  # a launch, and the version of its kernel


@dataclass
class _Prepared:
    steps: object
    commands_run: int = 0
    only_chain: Chain | None = None  # if one chain has all of the commands


class ChainingQueue(ReportingQueue):
    """A queue that runs the small launches of a list of commands as chains."""

    most_chained_items: int  # in one launch
    most_chained_memories: int  # in one chain

    @abstractmethod
    def _version(self, launch: hal.LaunchCommand) -> Hashable | None:
        """Finds the version of a kernel that a chain would run for a launch.

        None if that may report, take long, or need a group of its own.
        """

    @abstractmethod
    def _chain(self, links: Sequence[Link], memories: Sequence[hal.Memory | None]) -> Chain:
        """Builds the chain of these launches. `memories` lists the memory that they use, each piece once."""

    def submit(self, commands: hal.CommandList, times: int, check: hal.Check) -> None:
        if commands.prepared is None:
            commands.prepared = _Prepared(pack_steps(tuple(self._step(each, None) for each in commands.commands)))
        prepared, length = commands.prepared, len(commands.commands)
        before, prepared.commands_run = prepared.commands_run, prepared.commands_run + length * times
        if before < _COMMANDS_TO_PAY <= prepared.commands_run:
            try:
                self._prepare_chains(prepared, commands.commands)
            except Error as error:  # the launches still run one by one
                logging.getLogger("manycore").warning("a graph's small launches can't be chained: %s", error)
        if prepared.only_chain is None:
            repeat(prepared.steps, times, 0, check, False)
            return
        share, fence = LONGEST // length, None
        for number, done in enumerate(range(0, times, share)):
            if number:
                check(False)
            if number % _CHAINS_AHEAD == _CHAINS_AHEAD - 1:
                earlier, fence = fence, self.record()
                if earlier is not None:
                    earlier.wait()
            prepared.only_chain(length * min(share, times - done))

    def _prepare_chains(self, prepared: _Prepared, commands: Sequence[hal.Command]) -> None:
        steps: list[object] = []
        for run in self._runs(commands):
            if run[0][1] is None or len(run) == 1 < len(commands):
                steps.append(self._step(run[0][0], None))
                continue
            chain = self._chain(run, [*dict.fromkeys(memory for launch, _ in run for memory in launch.memories)])
            steps.append(functools.partial(chain, len(run)))
            prepared.only_chain = chain if len(run) == len(commands) else None
        prepared.steps = pack_steps(tuple(steps))

    def _runs(self, commands: Sequence[hal.Command]) -> Iterator[list[Any]]:
        """Cuts the commands into the longest runs that fit a chain. One that no chain takes has the version None."""
        run: list[Any] = []
        memories: set[object] = set()
        versions: set[object] = set()
        for command in commands:
            version, own = None, set()
            if isinstance(command, hal.LaunchCommand):
                own = set(command.memories)
                is_small = math.prod(_GRID.unpack_from(command.words)) <= self.most_chained_items
                version = self._version(command) if is_small and len(own) <= self.most_chained_memories else None
            is_full = len(memories | own) > self.most_chained_memories or len(versions | {version}) > _MOST_KERNELS
            if run and (version is None or None in versions or is_full or len(run) == LONGEST):
                yield run
                run, memories, versions = [], set(), set()
            run.append((command, version))
            memories |= own
            versions.add(version)
        yield run
