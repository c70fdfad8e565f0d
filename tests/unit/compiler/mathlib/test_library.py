"""What holds of the library as a whole."""

import inspect
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from manycore.compiler import frontend, ir, mathlib
from manycore.compiler.mathlib.constants import float32
from tests.unit.compiler.mathlib import accuracy


def operations(name, type, **constants):
    function = mathlib.implementation(name, type)
    program = frontend.translate_function(function, (type,) * mathlib.FUNCTIONS[name], constants)
    return list(ir.operations(program.body))


@pytest.mark.parametrize("name", mathlib.FUNCTIONS)
def test_float32_needs_no_wider_type_and_no_memory(name):
    for op in operations(name, ir.F32, fast=False, fused=True):
        assert op.code in ir.opcodes.PURE - {"saturate", "math"}
        assert op.result.type.bits <= 32, op.code


@pytest.mark.parametrize("name", mathlib.FUNCTIONS)
def test_without_fused_hardware_there_is_no_fma(name):
    assert "fma" not in {op.code for op in operations(name, ir.F64, fast=False, fused=False)}


@pytest.mark.parametrize("name", mathlib.FUNCTIONS)
def test_runs_as_plain_python(name):
    function = mathlib.implementation(name, ir.F32)
    keywords = {"fused": False} if "fused" in inspect.signature(function).parameters else {}
    reference = accuracy.sampled(name, np.float32, 60)
    with np.errstate(all="ignore"):
        results = np.array([function(*operands, **keywords) for operands in zip(*reference.operands, strict=True)])
    error, where = reference.worst(results)
    assert results.dtype == np.float32
    assert error <= accuracy.BOUNDS[name], where


@pytest.mark.extended
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has CPUs without fused multiply-add")
def test_everything_holds_without_fused_multiply_add():
    tests = Path(__file__).with_name("test_functions.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(tests), "-k", "not vulkan"]
    run = subprocess.run(command, env={**os.environ, "MANYCORE_CPU_FEATURES": "sse4"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-4000:]


@pytest.mark.extended
def test_the_float32_constants_are_what_the_script_derives():
    program = "from derive_constants import Format, module; print(*module(Format('float32')), sep='\\n')"
    tools = Path(__file__).parents[4] / "tools"
    derived = subprocess.run([sys.executable, "-c", program], cwd=tools, capture_output=True, text=True, check=True)
    assert derived.stdout == Path(float32.__file__).read_text()


@pytest.mark.parametrize(
    ("name", "x", "result", "error"),
    [
        ("log2", 8, np.nextafter(np.float32(3), 4), 1),
        ("log2", 0, -1e38, np.inf),
        ("log2", -1, 0, np.inf),
        ("log2", 8, np.nan, np.inf),
        ("sin", -0.0, 0.0, np.inf),
        ("exp2", -140, 0, 512),
    ],
)
def test_the_measure_sees_wrong_results(name, x, result, error):
    reference = accuracy.Reference(name, (np.array([x], np.float32),))
    assert reference.errors(np.array([result], np.float32)) == [error]
