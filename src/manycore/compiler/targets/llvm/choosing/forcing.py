"""Finds the schedule that `settings.schedule` asks for."""

from __future__ import annotations

import random
from collections.abc import Mapping

from manycore.compiler.passes.registry import Offers
from manycore.compiler.runner import most_promising
from manycore.compiler.schedules.schedule import FIELDS, Schedule
from manycore.compiler.targets.llvm.choosing.enumeration import form_of, legal_forms, legal_schedules
from manycore.compiler.targets.llvm.prepared import Common, Prepared
from manycore.errors import CompileError


def drawn(common: Common, seed: int) -> tuple[Prepared, Schedule]:
    """Draws each field from its legal values in turn, so that a rare kind of schedule is as likely as a common one."""
    dice, forms = random.Random(seed), legal_forms(common)
    kind = dice.choice([*dict.fromkeys(form.lanes_run for form in forms), *[forms[0].lanes_run] * 2])
    walks = [form for form in forms if form.lanes_run == kind]
    for form in (dice.choice([walks[0], dice.choice(walks)] if kind != "groups" else walks), forms[0]):
        kernel = Prepared(common, form, lambda name, offers: dice.choice([0, *offers]))
        if legal := legal_schedules(kernel):
            break
    optimise = dice.random() < 0.15  # it is slow, and the work of LLVM
    left = [schedule for schedule in legal if schedule.optimise == optimise]
    for name in dice.sample(list(FIELDS), len(FIELDS)):
        value = dice.choice(sorted({getattr(schedule, name) for schedule in left}))
        left = [schedule for schedule in left if getattr(schedule, name) == value]
    return kernel, left[0]


def forced(common: Common, wanted: Mapping[str, int]) -> tuple[Prepared, Schedule]:
    """The first legal schedule with the wanted choices."""

    def choose(name: str, offers: Offers) -> int:
        setting = wanted.get(name, most_promising(name, offers))
        return setting if setting in offers else 0

    forms, form = legal_forms(common), form_of(Schedule.of({"width": 2, **wanted}))
    kernel = Prepared(common, form if form in forms else forms[0], choose)
    left = legal_schedules(kernel)
    for name, value in wanted.items():
        if not (left := [schedule for schedule in left if schedule.choices.get(name, 0) == value]):
            text = " ".join(f"{name}={value}" for name, value in wanted.items())
            raise CompileError(f"kernel {common.program.name} has no schedule with {text}: {name} can't be {value}")
    return kernel, left[0]
