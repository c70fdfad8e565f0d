"""The suite for other CPUs than this one: narrower vectors are run, and the rest is compiled."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from manycore import conformance
from manycore.compiler.targets.llvm import machine

CASES = [case for case in conformance.cases() if not case.huge]
TOPICS = sorted({case.name.partition(".")[0] for case in CASES})
ELF_MACHINES = {"cpu:aarch64": 183, "cpu:avx512": 62}
ARITHMETIC = {"conversions", "functions", "library", "operators"}

needs_avx2 = pytest.mark.skipif("avx2" not in machine.host().features, reason="needs a processor with AVX2")


@pytest.mark.parametrize("target", ELF_MACHINES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_compiles(case, target):
    launches = conformance.launches(case)
    distinct = {one.variant: one for one in launches}
    for launch in distinct.values():
        binary = launch.inspect(target).binary
        assert binary[:4] == b"\x7fELF"
        assert int.from_bytes(binary[18:20], "little") == ELF_MACHINES[target]


def check(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_avx2
@pytest.mark.parametrize("features", ["avx2", "sse4"])
@pytest.mark.parametrize("topic", TOPICS)
def test_conforms_with_narrower_vectors(topic, features):
    check("-m", "manycore", "check", "cpu", "-k", f"{topic}.", MANYCORE_CPU_FEATURES=features)


@needs_avx2
@pytest.mark.parametrize("topic", [topic for topic in TOPICS if topic not in ARITHMETIC])
def test_conforms_with_the_gangs_and_masks_of_avx512(topic):
    check(Path(__file__).with_name("as_another_cpu.py"), "cpu:avx512", "-k", f"{topic}.")
