"""Runs kernels under Oclgrind, which writes races, stray accesses and diverging barriers to stderr, and exits 0."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# The simulator is slow, so these are the cases in which the emitter's own memory and barriers are at work.
CASES = [
    "atomics.of_32_bits[float32]",
    "barriers.faults_before_barriers[5]",
    "barriers.faults_end",
    "collectives.group_sizes[7]",
    "collectives.several_axes",
    "collectives.types[int64]",
    "layouts.",
    "printing.",
]

# pyopencl asks this of every device as it wraps a kernel, and expects the refusal.
PYOPENCLS_PROBE = (
    "Oclgrind - OpenCL runtime error detected\n\tFunction: clGetDeviceInfo\n\tError:    CL_INVALID_VALUE\n"
    "\tFor argument 'param_name'\n"
)

RACE = """
import numpy as np, manycore as mc
source = "kernel void k(global int *out) { *out = get_global_id(0); }"
mc.Program(source, "opencl").kernel("k")(np.zeros(1, np.int32), grid=2, group=2, device="opencl:0")
"""


@pytest.fixture
def under_oclgrind():
    vendors = os.environ.get("MANYCORE_TEST_OCLGRIND")
    if not vendors:
        stop = pytest.fail if "opencl" in os.environ.get("MANYCORE_REQUIRE_BACKENDS", "") else pytest.skip
        stop("no Oclgrind: run `make drivers`, then `. .drivers/env.sh`")
    environment = os.environ | {
        "OCL_ICD_VENDORS": vendors,
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_CHECK_API": "1",
        "MANYCORE_BACKENDS": "cpu,opencl",
        "MANYCORE_REQUIRE_BACKENDS": "opencl",
    }

    def run(*arguments):
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        done.stderr = done.stderr.replace(PYOPENCLS_PROBE, "").strip()
        return done

    return run


def test_a_race_is_heard(under_oclgrind):
    assert "data race" in under_oclgrind("-c", RACE).stderr


def test_faults_prints_and_barriers_are_clean(under_oclgrind):
    tests = [str(Path(__file__).with_name(name)) for name in ("test_faults.py", "test_barriers.py")]
    done = under_oclgrind("-m", "pytest", "-q", "--capture=sys", "-p", "no:cacheprovider", *tests)
    assert " passed" in done.stdout and done.stderr == ""


def test_conformance_cases_are_clean(under_oclgrind):
    done = under_oclgrind("-m", "manycore", "check", "opencl:0", *(f"-k{case}" for case in CASES))
    assert "Oclgrind" in done.stdout and done.stderr == ""
