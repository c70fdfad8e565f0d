"""Starts the process that compiles for all tuners, and talks to it without waiting for its work.

A thread would hold the GIL against the launches, and could be neither stopped nor forked in the middle of LLVM.
"""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
import weakref
from dataclasses import dataclass
from multiprocessing.connection import wait

from manycore import forks
from manycore.backends.cpu.tuning.failures import is_own
from manycore.backends.cpu.tuning.messages import Answer, Request
from manycore.compiler.fingerprint import own_fingerprint

_SCRIPT = "import sys; sys.path[:] = sys.argv[1:]; from manycore.backends.cpu.tuning.worker import serve; serve()"
_MAX_ATTEMPTS = 2  # since the process may have ended for want of work

clients: weakref.WeakSet[object] = weakref.WeakSet()  # it is dismissed when the last one leaves


@dataclass(eq=False)
class Order:
    request: Request
    answer: Answer | None = None
    attempts: int = 0


class _Helper:
    def __init__(self) -> None:
        if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("python"):
            raise ChildProcessError("there is no Python to start")
        environment = {name: text for name, text in os.environ.items() if not name.startswith("MANYCORE_")}
        self.socket, theirs = socket.socketpair()
        self.socket.setblocking(True)
        with theirs:
            theirs.setblocking(True)
            self.process = subprocess.Popen(
                [sys.executable, "-c", _SCRIPT, *map(str, sys.path)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # out of reach of Ctrl-C
            )
        self.stop = weakref.finalize(self, _stop, self.process, self.socket, os.getpid())
        self.order: Order | None = None

    def attend(self, order: Order) -> None:
        if self.order and wait([self.socket], 0):
            with self.socket.makefile("rb") as file:
                fingerprint, answer = pickle.load(file)
            if fingerprint != own_fingerprint():
                raise ChildProcessError("manycore has changed on disk")
            self.order.answer, self.order = answer, None
        if not self.order and not order.answer:
            self.order = order
            # The program may have asked to be killed by SIGPIPE.
            self.socket.sendall(pickle.dumps(order.request), getattr(socket, "MSG_NOSIGNAL", 0))


def _stop(process: subprocess.Popen[bytes], connection: socket.socket, parent: int) -> None:
    connection.close()
    if os.getpid() == parent:
        process.kill()
        process.wait()
    else:
        process.returncode = 0  # it is not a child of this process


_helper: _Helper | None = None


def attend(order: Order) -> None:
    """Moves an order on, if that takes no waiting. Raises an error if it will never be answered."""
    global _helper
    try:
        _helper = _helper or _Helper()
        _helper.attend(order)
    except BaseException as error:  # after Ctrl-C too, half a message may be left
        dismiss()
        order.attempts += is_own(error)
        if not is_own(error) or order.attempts >= _MAX_ATTEMPTS:
            raise


def leave(client: object, order: Order | None) -> None:
    clients.discard(client)
    if not clients or (order and _helper and _helper.order is order):
        dismiss()


def dismiss() -> None:
    global _helper
    helper, _helper = _helper, None
    if helper:
        helper.stop()


forks.register(after_in_child=dismiss)
