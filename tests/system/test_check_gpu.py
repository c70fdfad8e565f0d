"""tools/check_gpu.sh, on a copy of the tree that is not installed, with a software driver in place of a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def check(tmp_path):
    tree = tmp_path / "a trée"
    for folder in ("src", "native", "tools"):
        shutil.copytree(ROOT / folder, tree / folder, ignore=shutil.ignore_patterns("*.so", "*.egg-info"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)
    (tmp_path / "platformdirs.py").write_text("raise ImportError('a bare machine has no platformdirs')")

    def run(*steps, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "MANYCORE_CACHE_DIR"}
        environment |= {"PYTHON": sys.executable, "PYTHONPATH": str(tmp_path), "LOGS": "my logs", **variables}
        command = [tree / "tools/check_gpu.sh", *steps]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_a_step_runs_without_platformdirs_and_logs_where_it_is_told(check, tmp_path, require_backend):
    require_backend("vulkan")
    done = check("first", BACKEND="vulkan")
    log = (tmp_path / "my logs/first.log").read_text()
    assert done.returncode == 0, log
    assert "Checking vulkan:0" in log and " 0 failed" in log


def test_a_step_that_runs_out_of_time_fails(check, tmp_path):
    slow = tmp_path / "slow"
    slow.write_text("#!/bin/sh\necho started\nexec sleep 600\n")
    slow.chmod(0o755)
    assert check("first", PYTHON=str(slow), STEP_SECONDS="1").returncode == 1
    assert (tmp_path / "my logs/first.log").read_text().startswith("started\n== first: exit status 124")


def test_an_unknown_step_is_refused(check):
    done = check("memcheck", BACKEND="hip")
    assert done.returncode == 2 and "not memcheck" in done.stderr
