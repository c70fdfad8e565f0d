"""Where cases run. Each target has a long-lived process, so that a crash or a hang is only one more difference."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import manycore as mc
from fuzz.running import Outcome, Request
from manycore.compiler.targets.llvm import machine

_WGPU = ("vulkan", "metal", "d3d12")


@dataclass
class Target:
    name: str
    device: str
    environment: dict[str, str] = field(default_factory=dict)
    weight: int = 1  # its share of a rotation
    patience: float = 60  # the seconds of processor time after which a case counts as hung
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False, repr=False)

    def run(self, request: Request) -> Outcome:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump((request, self.patience), process.stdin)
            process.stdin.flush()
            outcome: Outcome = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            status = process.wait()
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace")
            outcome = Outcome(failure=f"the process ended with status {status}\n{last_words[-4000:]}")
        if outcome.failure:  # the device may be lost
            self.close()
        return outcome

    def _start(self) -> subprocess.Popen[bytes]:
        backend = self.device.partition(":")[0]
        environment = {
            **os.environ,
            "MANYCORE_BACKENDS": "cpu" if backend in ("oracle", "reference") else f"cpu,{backend}",
            "MANYCORE_CACHE_SIZE": "0",
            "MANYCORE_VERIFY_IR": "1",
            "POCL_KERNEL_CACHE": "0",
            "MESA_SHADER_CACHE_DISABLE": "true",
            "OPENBLAS_NUM_THREADS": "1",
            **self.environment,
        }
        command = [sys.executable, "-m", "fuzz.worker", self.device]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen(command, env=environment, cwd=Path(__file__).parent.parent, **pipes)
        return self._process

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._log.close()
            self._process = None


def available() -> list[Target]:
    """This processor, the narrower ones that it can imitate, and every other device. Slow compilers weigh less."""
    targets = [Target("cpu", "cpu", weight=10)]
    for name in ("cpu:avx512", "cpu:avx2", "cpu:sse4"):
        if machine.named(name).features <= machine.host().features:
            targets.append(Target(name, "cpu", {"MANYCORE_CPU_FEATURES": name.partition(":")[2]}, weight=10))
    for device in mc.devices():
        if device.backend not in ("cpu", "debug"):
            targets.append(Target(str(device), str(device), weight=1 if "Portable" in device.platform.name else 3))
        if device.backend in _WGPU:
            targets.append(Target(f"{device}:baseline", str(device), {"MANYCORE_WGPU_BASELINE": "1"}, weight=2))
    return targets
