import ctypes
import subprocess

import numpy as np
import pytest

import manycore as mc
from manycore.backends.level_zero import api

STRUCTURES = [kind for kind in vars(api).values() if isinstance(kind, type) and hasattr(kind, "STYPE")]
PRELUDE = """
#include <cstddef>
#include <level_zero/ze_api.h>
template <class... P>
constexpr bool takes(ze_result_t (*)(P...), auto... sizes) { return ((sizeof(P) == sizes) && ...); }
"""


def claims():
    for name, value in vars(api).items():
        if name.isupper() and isinstance(value, int):
            yield f"ZE_{name} == {value}"
    for value, name in api.ERRORS.items():
        yield f"ZE_RESULT_ERROR_{name} == {value}"
    for structure in STRUCTURES:
        name = structure.__name__
        tag = name[3:-2].upper() + "_1_2" * (structure is api.DeviceProperties)
        yield f"sizeof({name}) == {ctypes.sizeof(structure)} && ZE_STRUCTURE_TYPE_{tag} == {structure.STYPE}"
        for field, _ in structure._fields_:
            place = getattr(structure, field)
            yield f"offsetof({name}, {field}) == {place.offset} && sizeof({name}::{field}) == {place.size}"
    for name, letters in api.FUNCTIONS.items():
        yield f"takes({name}, {', '.join(str(ctypes.sizeof(api.PARAMETER_TYPES[letter])) for letter in letters)})"


def test_the_bindings_agree_with_the_header(toolkit):
    assert len(STRUCTURES) > 10
    source = PRELUDE + "".join(f"static_assert({claim});\n" for claim in claims())
    command = ["g++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@mc.kernel
def halve(x):
    x[mc.global_id(0)] /= 2


@pytest.mark.parametrize("target", ["level_zero", "level_zero:acm-g10"])
def test_inspect_gives_valid_spirv(toolkit, target):
    seen = halve.inspect(np.zeros(4, np.float32), grid=4, target=target)
    assert "kernel void" in seen.source
    subprocess.run(["spirv-val", "-"], input=seen.binary, check=True)


@pytest.mark.parametrize("target", ["level_zero:", "level_zero:-help", "level_zero:no-such-gpu"])
def test_a_bad_target_is_named(toolkit, target):
    with pytest.raises(mc.CompileError, match=target.partition(":")[2] or "no target"):
        halve.inspect(np.zeros(4, np.float32), grid=4, target=target)
