import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.unit.conftest import fresh_cache, lazy  # noqa: F401

PRELUDE = """\
import atexit, os, signal, sys, threading, time
import numpy as np
import manycore as mc

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored

@mc.kernel
def add(step, x):
    x[mc.global_id(0)] += step

@mc.kernel
def spin(flag):
    mc.atomic_add(flag, 1, 1)
    while mc.atomic_add(flag, 0, 0) == 0:
        pass

def until(condition):
    while not condition():
        time.sleep(0.001)

def daemon(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread

def adder(step):
    @mc.kernel
    def fresh(x):
        x[mc.global_id(0)] += step
    return fresh

def added(step, device="cpu"):
    x = np.zeros(100, np.int32)
    adder(step)(x, grid=100, device=device)
    return set(x.tolist()) == {step}
"""


class Script:
    """A program that begins with PRELUDE."""

    def __init__(self, path, text):
        path.write_text(PRELUDE + textwrap.dedent(text))
        self.path = path

    def start(self, *arguments, **environment):
        command = [sys.executable, "-X", "faulthandler", self.path, *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)

    @staticmethod
    def outcome(process):
        """The exit status, stdout and stderr. A hang fails the test."""
        try:
            output, errors = process.communicate(timeout=int(os.environ.get("MANYCORE_TEST_TIMEOUT", 300)))
        finally:
            process.kill()
        return process.returncode, output.strip(), errors.strip()

    def run(self, *arguments, **environment):
        return self.outcome(self.start(*arguments, **environment))


@pytest.fixture
def script(tmp_path):
    return lambda text: Script(Path(tmp_path, "script.py"), text)
