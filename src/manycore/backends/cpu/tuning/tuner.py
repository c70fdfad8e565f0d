"""Watches one kernel's launches, holds sessions for it, and keeps their winners.

The pool shows it a launch now and then, and never two at once, so it needs no lock that Ctrl-C or a fork could strand.
"""

from __future__ import annotations

import logging
import marshal
import math
import time
from typing import Any

from manycore import forks, hal, settings
from manycore.backends.cpu.executable import Executable
from manycore.backends.cpu.tuning.failures import is_own
from manycore.backends.cpu.tuning.messages import Request, Words
from manycore.backends.cpu.tuning.session import START, Session
from manycore.backends.cpu.tuning.slices import Slicer
from manycore.compiler import ir
from manycore.compiler.analysis.repeatability import depends_on_order, integer_words, is_relaxed
from manycore.compiler.signature import GRID_WORD
from manycore.compiler.targets.llvm import machine

_LOOK_SECONDS = 0.002  # of launches, between two looks at the helper
_BURST = 3  # launches in a row that are looked at, so that words which take turns are seen to change
_MAX_SESSIONS, _MAX_KEPT = 4, 8


class Tuner:
    def __init__(self, base: Executable, program: ir.Program, shelf: hal.Shelf) -> None:
        self.program, self.shelf, self.candidates = program, shelf, integer_words(program)
        self.session: Session | None = None
        self.steady: dict[int, int] | None = None  # the words that have not changed
        self.sessions = self.looks = 0
        self.run = self.counted = 0.0  # the seconds of launches since the last session, and the processor's time then
        self.item_seconds = 0.0
        self.winners: list[Executable] = []
        if depends_on_order(program):
            base.licence = Executable.NEVER
            return
        base.licence = Executable.UNLESS_DETERMINISTIC if is_relaxed(program) else Executable.ALWAYS
        for known, binary, schedule in marshal.loads(shelf.fetch() or marshal.dumps([])):
            self.winners.append(Executable(binary or base.binary, known, base))
            self.winners[-1].schedule = schedule
        base.routes = tuple(self.winners)

    def launch(self, base: Executable, words: bytes, reports: list[Any]) -> bool:
        """Runs the launch and gives true, or leaves it to the pool."""
        numbers = memoryview(words).cast("q").tolist()
        if not base.is_licensed or any(winner.takes(words) for winner in self.winners):
            return False
        self._watch(numbers)
        self._advance(base, numbers)
        grid, reported = numbers[GRID_WORD : GRID_WORD + 3], len(reports)
        slicer = Slicer(grid, self.program.group if base.has_groups else None, self.item_seconds)
        clock = time.thread_time if settings.num_threads == 1 else time.perf_counter
        while not slicer.is_done and not any(is_fault for *_, is_fault in reports[reported:]):
            reported = len(reports)
            session = self.session if self.session and self.session.champion.takes(words) else None
            if session:
                code = session.duel.next if session.duel else session.champion
            else:
                code = next((winner for winner in self.winners if winner.takes(words)), base)
            start, stop = slicer.take(all_left=not session and code is not base)
            items, began = math.prod(b - a for a, b in zip(start, stop, strict=True)), clock()
            base.run_slice(code, words, start, stop, reports)
            seconds = clock() - began
            base.seconds += seconds
            self.item_seconds = seconds / max(1, items)
            if session and session.duel:
                session.duel.note(seconds, max(1, items))
            if session or code is base:
                self._advance(base, numbers)
        return True

    def _watch(self, numbers: list[int]) -> None:
        steady = {word: numbers[word] for word in self.candidates} if self.steady is None else self.steady
        self.steady, self.looks = {word: x for word, x in steady.items() if numbers[word] == x}, self.looks + 1

    def _advance(self, base: Executable, numbers: list[int]) -> None:
        try:
            with forks.held_off():
                self._step(base, numbers)
        except Exception as error:
            if not is_own(error):
                raise
            logging.getLogger("manycore").debug("gave up tuning %s: %r", self.program.name, error)
            if self.session:
                self.session.end()
            self.session, self.sessions = None, _MAX_SESSIONS
        session = self.session
        is_urgent = self.looks % _BURST or (session and session.duel)
        wait = 0 if is_urgent else _LOOK_SECONDS if session else START / 8
        base.routes = (*self.winners, *([session.champion] if session else []))
        for code in (base, *([session.champion] if session else [])):
            code.due = wait if self.sessions < _MAX_SESSIONS else math.inf
        if session:
            base.due = 0  # a launch that the champion can't take must be seen

    def _step(self, base: Executable, numbers: list[int]) -> None:
        self._count_time(base)
        if self.sessions >= _MAX_SESSIONS or self.run < START or self.looks < _BURST - 1 or self.steady is None:
            return
        known: Words = tuple(self.steady.items())
        if not self.session or self.session.request.known != known:
            if self.session:
                self.session.end()
            likely = tuple((word, numbers[word]) for word in self.candidates)
            request = Request(ir.to_text(self.program), machine.host(), known, likely, {})
            self.session = Session(base, request, self.session.spent if self.session else 0)
        self.session.advance(self.run)
        if self.session.is_over:
            self._keep(base, self.session)

    def _count_time(self, base: Executable) -> None:
        """Time in which the process was kept waiting, as by the helper, is no time that the kernel has run."""
        codes, now = [base, *([self.session.champion] if self.session else [])], time.process_time()
        self.run += max(0, min(sum(code.seconds for code in codes), now - self.counted))
        self.counted = now
        for code in codes:
            code.seconds = 0

    def _keep(self, base: Executable, session: Session) -> None:
        session.champion.due, session.champion.schedule = math.inf, session.schedule
        self.winners = [session.champion, *self.winners][:_MAX_KEPT]
        self.session, self.sessions, self.run, self.looks = None, self.sessions + 1, 0, 0
        if self.sessions < 2:  # later sessions take as constants only what has never changed
            self.steady = None
        message = "tuned %s: %s takes %.2f of the first compile's time"
        logging.getLogger("manycore").debug(
            message, self.program.name, session.schedule or "the first schedule", session.time
        )
        kept = [
            (each.known, b"" if each.binary is base.binary else each.binary, each.schedule) for each in self.winners
        ]
        self.shelf.store(marshal.dumps(kept))
