"""How tests start a process on the mock drivers, and steer them from inside it."""

import ctypes
import gc
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import manycore as mc
from manycore import conformance

TESTS = Path(__file__).resolve().parents[1]
TOPICS = sorted({case.name.partition(".")[0] for case in conformance.cases()})


def require(backend):
    """Skips the test if that mock driver can't run here, or fails it if MANYCORE_REQUIRE_MOCKS lists the back end."""
    needs = {
        "Linux and g++": sys.platform == "linux" and shutil.which("g++"),
        f"the `{backend}` extra": importlib.util.find_spec({"cuda": "cuda", "hip": "rocm"}[backend]),
        "`make drivers`": backend != "hip" or "MANYCORE_TEST_ROCM" in os.environ,
    }
    if missing := [need for need, is_met in needs.items() if not is_met]:
        is_required = backend in os.environ.get("MANYCORE_REQUIRE_MOCKS", "").split(",")
        (pytest.fail if is_required else pytest.skip)(f"the {backend} mock driver needs {' and '.join(missing)}")


class Python:
    """Runs Python with mock drivers for these back ends' drivers. Keywords are environment variables."""

    def __init__(self, *backends):
        self.backends = backends

    def __call__(self, *arguments, **variables):
        """What it printed."""
        command = [sys.executable, *arguments]
        for backend in self.backends:
            require(backend)
            command = [sys.executable, TESTS / "mocks" / backend / "launch.py", *command]
        ours = re.compile("MANYCORE_(?!TEST_|VERIFY_IR)|PYTEST")
        environment = {name: value for name, value in os.environ.items() if not ours.match(name)}
        environment |= {name: str(value) for name, value in variables.items()}
        done = subprocess.run(command, env=environment, cwd=TESTS.parent, capture_output=True, text=True)
        assert done.returncode == 0, f"{done.stdout[-20000:]}\n{done.stderr[-20000:]}"
        return done.stdout

    def checked(self, *arguments, **variables):
        """How many cases passed in conform.py."""
        return int(self("tests/mocks/gpu/conform.py", *arguments, **variables).splitlines()[-1])

    def passed(self, *selection, **variables):
        """How many of these tests passed."""
        output = self("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *selection, **variables)
        return int(re.findall(r"(\d+) passed", output)[-1])


def is_active(backend):
    return f"MOCK_{backend.upper()}" in os.environ


class MockDriver:
    """The one that this process runs on."""

    def __init__(self, backend):
        if not is_active(backend):
            pytest.skip("needs the mock driver")
        self.library = ctypes.CDLL(os.environ[f"MOCK_{backend.upper()}"])
        self.library.mock_calls.restype = ctypes.c_char_p

    @contextmanager
    def counting(self):
        """Gives a dict, which after the block has how often each function was called in it."""
        made, before = {}, json.loads(self.library.mock_calls())
        try:
            yield made
        finally:
            after = json.loads(self.library.mock_calls())
            made |= {name: count - before.get(name, 0) for name, count in after.items() if count != before.get(name)}

    def live(self):
        """The driver's objects that are held, once all that can be given back has been."""
        gc.collect()
        mc.synchronize()
        mc.empty_cache()
        return self.library.mock_live()

    @contextmanager
    def failing(self, name, result, after=0):
        self.library.mock_fail(name.encode(), int(result), after)
        try:
            yield
        finally:
            self.library.mock_fail(name.encode(), 0, 0)
