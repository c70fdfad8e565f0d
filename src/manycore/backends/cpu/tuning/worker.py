"""The process that compiles a tuner's candidates. It answers one request at a time, and ends once none comes."""

from __future__ import annotations

import pickle
import socket
import time
from functools import lru_cache
from multiprocessing.connection import wait

from manycore.backends.cpu.tuning.messages import Answer, Request, Words
from manycore.compiler import runner
from manycore.compiler.fingerprint import own_fingerprint
from manycore.compiler.ir.parser import parse
from manycore.compiler.ir.printer import to_text
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.search import Search

_IDLE_SECONDS = 5


def serve() -> None:
    spent = 0.0
    with socket.socket(fileno=0) as connection, connection.makefile("rb") as requests:
        while wait([connection], _IDLE_SECONDS):
            schedule, binary = answer(pickle.load(requests))
            connection.sendall(pickle.dumps((own_fingerprint(), Answer(schedule, binary, time.process_time() - spent))))
            spent = time.process_time()


def answer(request: Request) -> tuple[str, bytes]:
    search = _search(request.program, request.machine, request.known, request.likely)
    times = {Schedule.parse(text): time for text, time in request.times.items()}
    schedule = Schedule.parse(request.whole) if request.whole else search.next_schedule(times)
    return (str(schedule), search.emit(schedule, bool(request.whole)).image().encode()) if schedule else ("", b"")


@lru_cache(16)
def _search(program: str, machine: Machine, known: Words, likely: Words) -> Search:
    if to_text(parsed := parse(program)) != program:
        raise ValueError("the program's text does not stand for it")
    return Search(runner.lower(parsed), machine, dict(known), dict(likely))
