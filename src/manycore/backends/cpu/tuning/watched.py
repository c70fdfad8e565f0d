"""A kernel's first compile. It gets a tuner, and loads the tuner's modules, only once it has run for a while."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from manycore import forks, hal
from manycore.backends.cpu.executable import Executable
from manycore.backends.cpu.tuning.failures import is_own

if TYPE_CHECKING:
    from manycore.backends.cpu.tuning.tuner import Tuner
    from manycore.compiler import ir

UNWATCHED_SECONDS = 0.02  # of launches


class Watched(Executable):
    tuner: Tuner | None = None

    def tune(self, program: ir.Program, shelf: hal.Shelf) -> None:
        self.program, self.shelf, self.licence, self.due = program, shelf, self.ALWAYS, UNWATCHED_SECONDS

    def consult(self, words: bytes, reports: list[Any]) -> bool:
        """The pool calls this when it is due. It gives true if it has run the launch."""
        if not self.tuner:
            with forks.held_off():
                try:
                    from manycore.backends.cpu.tuning.tuner import Tuner

                    self.tuner = Tuner(self, self.program, self.shelf)
                except Exception as error:
                    if not is_own(error):
                        raise
                    self.licence = self.NEVER
                    return False
        return self.tuner.launch(self, words, reports)
