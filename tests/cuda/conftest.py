import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

if not importlib.util.find_spec("cuda"):

    def pytest_runtest_setup():
        pytest.skip("needs the `cuda` extra")


@pytest.fixture(scope="session")
def on_stand_in():
    """Runs Python with the stand-in for a driver, and gives what it printed. Keywords are environment variables."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the stand-in driver needs Linux and g++")

    def run(*arguments, **variables):
        command = [sys.executable, HERE / "stand_in" / "launch.py", sys.executable, *arguments]
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("MANYCORE", "PYTEST"))}
        environment |= {name: str(value) for name, value in variables.items()}
        done = subprocess.run(command, env=environment, cwd=HERE.parent.parent, capture_output=True, text=True)
        assert done.returncode == 0, f"{done.stdout[-20000:]}\n{done.stderr[-20000:]}"
        return done.stdout

    return run
