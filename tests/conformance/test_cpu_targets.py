"""The suite for other CPUs than this one: narrower vectors are run, and the rest is compiled."""

import os
import platform
import subprocess
import sys

import pytest

from manycore import conformance
from manycore.compiler.signature import describe

CASES = [case for case in conformance.cases() if not case.huge]
TOPICS = sorted({case.name.partition(".")[0] for case in CASES})
ELF_MACHINES = {"cpu:aarch64": 183, "cpu:avx512": 62}


@pytest.mark.parametrize("target", ELF_MACHINES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_compiles(case, target):
    launches = conformance.launches(case)
    distinct = {(one.function, one.options, one.group, describe(one.arguments)): one for one in launches}
    for launch in distinct.values():
        binary = launch.inspect(target).binary
        assert binary[:4] == b"\x7fELF"
        assert int.from_bytes(binary[18:20], "little") == ELF_MACHINES[target]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
@pytest.mark.parametrize("features", ["avx2", "sse4"])
@pytest.mark.parametrize("topic", TOPICS)
def test_conforms_with_narrower_vectors(topic, features):
    command = [sys.executable, "-m", "manycore.conformance", "cpu", "-k", f"{topic}."]
    environment = os.environ | {"MANYCORE_CPU_FEATURES": features}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
