"""Both fixtures run Python in a process of its own, and give what it printed. Keywords are environment variables."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HEADERS = ("level_zero/ze_ddi.h", "CL/cl.h", "spirv-tools/libspirv.h")


@pytest.fixture(scope="session")
def toolkit():
    """Skips a test if anything is missing, or fails it if MANYCORE_REQUIRE_MOCKS lists level_zero."""
    missing = [tool for tool in ("g++", "ocloc") if not shutil.which(tool)]
    missing += [header for header in HEADERS if not Path("/usr/include", header).exists()]
    missing += ["`. .drivers/env.sh`"] * ("OCL_ICD_VENDORS" not in os.environ)
    if missing:
        is_required = "level_zero" in os.environ.get("MANYCORE_REQUIRE_MOCKS", "").split(",")
        (pytest.fail if is_required else pytest.skip)(f"needs {', '.join(missing)}: run `make drivers`")


def run(command, variables, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MANYCORE", "PYTEST"))}
    environment |= {"MANYCORE_VERIFY_IR": "1"} | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout[-20000:]}\n{done.stderr[-20000:]}"
    return done.stdout


@pytest.fixture(scope="session")
def on_mock_driver(toolkit):
    launch = [sys.executable, HERE / "launch.py", sys.executable]
    return lambda *arguments, **variables: run([*launch, *arguments], variables, HERE.parents[2])


@pytest.fixture
def on_intel_driver(toolkit, tmp_path):
    """Intel's own driver, in the mode in which it writes a GPU's commands to a file. Nothing runs."""

    def start(gpu, *arguments):
        variables = {
            **{"NEOReadDebugKeys": 1, "SetCommandStreamReceiver": 1, "ProductFamilyOverride": gpu},
            **{"ZE_ENABLE_VALIDATION_LAYER": 1, "ZE_ENABLE_PARAMETER_VALIDATION": 1},
            **{"MANYCORE_BACKENDS": "cpu,level_zero", "MANYCORE_CACHE_DIR": tmp_path / "cache"},
        }
        try:
            return run([sys.executable, *arguments], variables, tmp_path)
        finally:
            for commands in tmp_path.glob("*.aub"):
                commands.unlink()

    return start
