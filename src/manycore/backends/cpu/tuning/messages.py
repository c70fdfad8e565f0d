"""What a tuner and the process that compiles for it say to each other."""

from __future__ import annotations

from typing import NamedTuple

from manycore.compiler.targets.llvm.machine import Machine

Words = tuple[tuple[int, int], ...]  # of the argument block, each after its number


class Request(NamedTuple):
    program: str  # the IR's text
    machine: Machine
    known: Words  # what the code may take as constants
    likely: Words
    times: dict[str, float]  # of the schedules so far
    whole: str = ""  # asks for this schedule with a general version of its own, and not for a new one


class Answer(NamedTuple):
    schedule: str  # empty if none is worth timing
    binary: bytes
    seconds: float  # of processor time
