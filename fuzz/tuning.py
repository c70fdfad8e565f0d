"""Runs launches as a tuner does: in slices, which take turns between the first compile and a specialised one."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Iterator
from typing import Any
from unittest import mock

from manycore.backends.cpu.executable import Executable
from manycore.backends.cpu.tuning.watched import Watched
from manycore.compiler import ir, runner
from manycore.compiler.analysis.repeatability import integer_words
from manycore.compiler.ir.parser import parse
from manycore.compiler.schedules.schedule import parse_choices
from manycore.compiler.targets.llvm import kernel, machine
from manycore.compiler.targets.llvm.choosing import forcing
from manycore.compiler.targets.llvm.prepared import Common


@contextlib.contextmanager
def taking_turns(seed: int, schedule: str = "", share: float = 0) -> Iterator[None]:
    """The seed draws the schedule, and the share of the words that become constants, unless those are given."""
    dice = random.Random(seed)

    def consult(base: Watched, words: bytes, reports: list[Any]) -> bool:
        program, numbers = base.program, memoryview(words).cast("q")
        likely, chance = {word: numbers[word] for word in integer_words(program)}, share or dice.choice([1, 1, 0.7])
        known = {word: number for word, number in likely.items() if dice.random() < chance}
        common = Common(runner.lower(parse(ir.to_text(program))), machine.host(), known, likely)
        chosen = (
            forcing.forced(common, parse_choices(schedule)) if schedule else forcing.drawn(common, dice.getrandbits(32))
        )
        module = kernel.emit_as(*chosen, has_general=dice.random() < 0.3)
        tuned = Executable(module.image().encode(), tuple(known.items()), base)
        axis, unit = dice.randrange(3 - program.rank, 3), program.group if base.has_groups else (1, 1, 1)
        cuts = [dice.randint(0, numbers[axis] // unit[axis]) * unit[axis] for _ in range(dice.choice([0, 0, 2]))]
        for code, ends in zip(
            (tuned, base, tuned), itertools.pairwise([0, *sorted(cuts), numbers[axis]]), strict=False
        ):
            start, stop = [0, 0, 0], numbers[:3].tolist()
            start[axis], stop[axis] = ends
            if ends[0] < ends[1] and not any(is_fault for *_, is_fault in reports):
                base.run_slice(code, words, start, stop, reports)
        return True

    with (
        mock.patch.object(Watched, "consult", consult),
        mock.patch("manycore.backends.cpu.tuning.watched.UNWATCHED_SECONDS", 0),
    ):
        yield
