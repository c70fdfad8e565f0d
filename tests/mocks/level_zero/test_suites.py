"""Runs other suites through the real loader and its validation layer, over the mock driver and over Intel's driver."""

import re
from pathlib import Path

import pytest

from manycore import conformance

CONFORM = Path(__file__).with_name("conform.py")
TOPICS = sorted({case.name.partition(".")[0] for case in conformance.cases()})


def count(output):
    return int(output.splitlines()[-1])


def passed(on_mock_driver, *selection, **variables):
    arguments = "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *selection
    output = on_mock_driver(*arguments, MANYCORE_REQUIRE_BACKENDS="level_zero", **variables)
    return int(re.findall(r"(\d+) passed", output)[-1])


@pytest.mark.parametrize("topic", TOPICS)
def test_conforms(on_mock_driver, topic):
    assert count(on_mock_driver(CONFORM, "run", topic)) > 0


def test_conforms_without_float64_and_wide_atomics(on_mock_driver):
    assert count(on_mock_driver(CONFORM, "run", "atomics", "pitfalls", MOCK_MODEST=1)) > 0


def test_the_runtime(on_mock_driver):
    assert (
        passed(on_mock_driver, "tests/unit/runtime", "tests/unit/array", "tests/devices/spirv", "-k", "level_zero") > 0
    )


def test_the_operators(on_mock_driver):
    files = "tests/unit/ops/test_pointwise.py", "tests/unit/ops/test_layers.py"
    assert passed(on_mock_driver, *files, "-k", "level_zero and (bfloat16 or keeps_the_bits)") > 0


def test_the_back_end(on_mock_driver):
    assert passed(on_mock_driver, "tests/devices/level_zero") > 0


def test_a_misuse_fails_the_run_even_if_it_is_hidden(on_mock_driver):
    script = "import ctypes; ze = ctypes.CDLL('libze_loader.so.1'); ze.zeInit(0); ze.zeEventHostReset(8)"
    with pytest.raises(AssertionError, match="zeEventHostReset got a handle that is dead"):
        on_mock_driver("-c", script)


def test_the_validation_layer_is_in_front(on_mock_driver):
    script = "import ctypes; ze = ctypes.CDLL('libze_loader.so.1'); ze.zeInit(0); print(ze.zeEventHostReset(None))"
    assert count(on_mock_driver("-c", script)) == 0x78000005  # INVALID_NULL_HANDLE, and the mock driver saw no misuse


def test_without_ocloc_the_back_end_gives_a_hint_and_leaves_the_gpu_to_others(on_mock_driver):
    script = "import os, manycore as mc; os.environ['PATH'] = ''; print(mc.current_device(), *mc.backends(), sep='\\n')"
    output = on_mock_driver("-c", script)
    assert output.startswith("cpu\n") and "level_zero: `ocloc`, Intel's compiler, isn't on PATH: install" in output


@pytest.mark.parametrize(("gpu", "topics"), [("skl", ["barriers", "printing"]), ("tgllp", ["faults"])])
def test_intels_driver_builds_and_takes_the_kernels(on_intel_driver, gpu, topics):
    assert count(on_intel_driver(gpu, CONFORM, "submit", *topics)) > 0


def test_intels_driver_takes_every_call(on_intel_driver):
    assert on_intel_driver("skl", Path(__file__).parents[2] / "devices/level_zero/every_call.py").split() == []
