import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mocks import drivers

python = drivers.Python("hip")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"MOCK_DEVICES": 0}, "HIP_VISIBLE_DEVICES"),
        ({"MOCK_VERSION": 60140091}, "HIP 6.1: install ROCm 6.3"),
        ({"MOCK_ARCHITECTURE": "gfx1999"}, "can't compile for a GPU of the architecture gfx1999"),
        *(
            ({"FAIL": f"hip{name}"}, f"hip{name.removesuffix('R0600')} failed")
            for name in (
                *("Init", "RuntimeGetVersion", "GetDeviceCount"),
                *("GetDevicePropertiesR0600", "DeviceTotalMem", "DeviceGetAttribute"),
            )
        ),
    ],
)
def test_a_runtime_that_cannot_be_used_says_why_and_leaves_the_cpu(variables, cause):
    devices, default, reason, _ = json.loads(python("tests/mocks/gpu/list_devices.py", "hip", **variables))
    assert (devices, default) == (["cpu"], "cpu")
    assert cause in reason


def test_gpus_are_listed_without_being_opened():
    devices, default, reason, calls = json.loads(python("tests/mocks/gpu/list_devices.py", "hip", MOCK_DEVICES=2))
    assert (devices, default, reason) == (["cpu", "hip:0", "hip:1"], "hip:0", None)
    assert "hipInit" in calls and "hipGetDevice" not in calls


def test_an_unknown_gpu_does_not_hide_a_known_one():
    found = python("tests/mocks/gpu/list_devices.py", "hip", MOCK_DEVICES=2, MOCK_ARCHITECTURE="gfx1999")
    assert len(json.loads(found)[0]) == 2


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="needs a machine without an AMD GPU")
def test_the_real_runtime_finds_no_device():
    drivers.require("hip")
    rocm = os.environ["MANYCORE_TEST_ROCM"]
    # It needs a newer C++ library than the system's, which NumPy would load first.
    variables = {"ROCM_PATH": rocm, "LD_PRELOAD": "libstdc++.so.6", "LD_LIBRARY_PATH": f"{rocm}/lib"}
    environment = os.environ | variables | {"MANYCORE_BACKENDS": "hip"}
    script = "import manycore as mc; print([backend.reason for backend in mc.backends()])"
    assert "hipErrorNoDevice" in subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
