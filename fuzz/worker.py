"""`python -m fuzz.worker DEVICE` answers pickled requests until its input ends."""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import resource
import signal
import sys
import traceback
from contextlib import suppress

from fuzz import running
from fuzz.gradients import checking

_DEADLOCK_SECONDS = 600


def _processor_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def serve(device: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    gc.set_threshold(20_000, 20, 50)  # a compile makes many objects, and few cycles
    while True:
        request, patience = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, patience)
        faulthandler.dump_traceback_later(_DEADLOCK_SECONDS, exit=True)
        start = _processor_seconds()
        try:
            outcome = checking.run(request.source, device) if request.gradients else running.run(request, device)
        except Exception as error:
            outcome = running.Outcome(failure=f"{error!r:.200}\n{traceback.format_exc()}")
        outcome.seconds = _processor_seconds() - start
        faulthandler.cancel_dump_traceback_later()
        signal.setitimer(signal.ITIMER_PROF, 0)
        pickle.dump(outcome, answers)
        answers.flush()


if __name__ == "__main__":
    with suppress(EOFError):
        serve(sys.argv[1])
