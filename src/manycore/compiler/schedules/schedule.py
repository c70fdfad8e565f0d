"""A schedule, and its text form. It imports no pass, since loading a cached kernel needs none."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields

from manycore.errors import CompileError


@dataclass(frozen=True)
class Schedule:
    """How the CPU runs a kernel's work-items. It changes no result, unless `fastmath` allows that."""

    width: int = 1  # the lanes of a vector, or 1 for one work-item at a time
    axis: int = 0  # the axis that is walked innermost, and that lanes run along, counted back from the grid's last
    order: int = 0  # 1 if the other two axes swap, so that the rows lie along the earlier one
    columns: int = 1  # a gang's vectors along that axis; with a width of 1, those of a vectorised loop
    rows: int = 1  # and the neighbouring rows that are jammed into it
    masked: int = 0  # 1 if even whole gangs run the masked code, which halves what is compiled
    loops: int = 0  # 1 if the lanes share out the iterations of the loops that gain by it
    groups: int = 0  # 1 if each lane runs a whole group of a cooperative kernel
    tile: int = 0  # the width in which to walk the grid; 0 for whole rows
    unpacked: int = 0  # 1 if gathers and scatters take an instruction for each lane, as is quicker on some processors
    prefetch: int = 0  # the bytes beyond each run of global memory that are prefetched
    optimise: int = 0  # 1 if LLVM's optimiser runs, which takes long
    options: tuple[tuple[str, int], ...] = ()  # the optional passes that run, by name, each with its setting

    @staticmethod
    def of(choices: Mapping[str, int]) -> Schedule:
        options = sorted(pair for pair in choices.items() if pair[0] not in FIELDS and pair[1])
        return Schedule(**{name: choices[name] for name in FIELDS if name in choices}, options=tuple(options))

    @staticmethod
    def parse(text: str) -> Schedule:
        return Schedule.of(parse_choices(text))

    @property
    def choices(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in FIELDS} | dict(self.options)

    def __str__(self) -> str:
        """Names the width, and whatever else is not at its default."""
        shown = [pair for pair in self.choices.items() if pair[0] == "width" or pair[1] != FIELDS.get(pair[0])]
        return " ".join(f"{name}={number}" for name, number in shown)


FIELDS = {field.name: field.default for field in fields(Schedule) if field.name != "options"}


def parse_choices(text: str) -> dict[str, int]:
    """What a text such as `width=8 rows=2` names."""
    words = [re.fullmatch(r"([a-z][a-z-]*)=([0-9]{1,9})", word) for word in text.replace(",", " ").split()]
    if not all(words):
        raise CompileError(f"{text!r} is not a schedule, which reads like 'width=8 columns=2'")
    return {word[1]: int(word[2]) for word in words if word}
