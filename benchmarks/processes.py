"""Child processes that run only while they are being asked something, so that no idle thread pool spins."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from benchmarks.catalogue import OURS
from benchmarks.places import BUILD, INTEL_OPENCL, PEERS_PYTHON, ROOT

# Left unbound, two OpenMP threads can land on one core and spin away each other's time slices.
OPENMP_RUNNERS = ("numba", "ispc")


class Failure(Exception):
    """A measurement could not be made, or gave a wrong result."""


def python_for(runner: str) -> Path:
    return Path(sys.executable) if runner in OURS else PEERS_PYTHON


def environment(**overrides: str) -> dict[str, str]:
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "src")]),
        "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode, as the peers do
        "MANYCORE_DEVICE": "cpu",
        "OCL_ICD_VENDORS": str(INTEL_OPENCL),
        "OPENBLAS_NUM_THREADS": "1",  # its pool would spin after each reference
        **overrides,
    }


class Child:
    """A process that serves the methods of one object: see `worker.serve`."""

    def __init__(self, name: str, command: list[str | Path], **variables: str) -> None:
        self.log = BUILD / "logs" / f"{name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.cache = tempfile.TemporaryDirectory()  # empty, so that no stale binary is measured
        with self.log.open("w") as log:
            # In a group of its own, a stopped child is ended by the system if this process dies.
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=environment(MANYCORE_CACHE_DIR=self.cache.name, **variables),
                process_group=0,
            )
        self.process.send_signal(signal.SIGSTOP)

    @classmethod
    def for_runner(cls, runner: str) -> Self:
        variables = {"OMP_PROC_BIND": "true"} if runner in OPENMP_RUNNERS else {}
        return cls(runner, [python_for(runner), "-m", "benchmarks.worker", runner], **variables)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def ask(self, method: str, *arguments: object) -> Any:
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # the missing answer reports it
            print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise Failure(f"the process ended with status {self.process.wait()}; see {self.log.relative_to(ROOT)}")
        self.process.send_signal(signal.SIGSTOP)
        answer = json.loads(line)
        if "error" in answer:
            raise Failure(f"{answer['error']}; see {self.log.relative_to(ROOT)}")
        return answer["value"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.process.kill()
        self.process.communicate()
        self.cache.cleanup()
