"""Runs other suites through cuda-bindings, the real NVRTC and the stand-in driver, each in a process of its own."""

import re

import pytest

from manycore import conformance

TOPICS = sorted({case.name.partition(".")[0] for case in conformance.cases()})


def checked(on_stand_in, action, topic):
    return int(on_stand_in("tests/cuda/conform.py", action, topic).splitlines()[-1])


def passed(on_stand_in, *selection, **variables):
    output = on_stand_in("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *selection, **variables)
    return int(re.findall(r"(\d+) passed", output)[-1])


@pytest.mark.parametrize("topic", TOPICS)
def test_conforms_and_compiles_for_sm_75_and_sm_90(on_stand_in, topic):
    assert checked(on_stand_in, "run", topic) > 0
    assert checked(on_stand_in, "compile", topic) > 0 or topic == "refusals"


@pytest.mark.parametrize("topic", ["atomics", "layouts", "stencils"])
def test_conforms_with_several_items_to_a_thread(on_stand_in, topic):
    assert checked(on_stand_in, "jam", topic) > 0


def test_the_runtime(on_stand_in):
    assert passed(on_stand_in, "tests/runtime", "-k", "cuda", MANYCORE_REQUIRE_BACKENDS="cuda") > 0


def test_the_back_end(on_stand_in):
    assert passed(on_stand_in, "tests/cuda/on_device", STAND_IN_DEVICES=2) > 0


def test_a_misuse_fails_the_run_even_if_it_is_hidden(on_stand_in):
    with pytest.raises(AssertionError, match="cuMemAlloc needs a current context"):
        on_stand_in("-c", "from cuda.bindings import driver; driver.cuInit(0); driver.cuMemAlloc(8)")
