"""The modules are made by the compilers that users have: Intel's ocloc, and glslang."""

import os
import shutil
import subprocess

import pytest

import manycore as mc
from manycore.backends.level_zero import ocloc


def lack(what):
    is_required = "level_zero" in os.environ.get("MANYCORE_REQUIRE_MOCKS", "").split(",")
    (pytest.fail if is_required else pytest.skip)(f"needs {what}: run `make drivers`")


def require(tool):
    if not shutil.which(tool):
        lack(tool)


@pytest.fixture(scope="session")
def from_opencl_c():
    require("ocloc")
    return lambda text, *options: ocloc.to_spirv(text, "pvc", options)


@pytest.fixture(scope="session")
def from_glsl(tmp_path_factory):
    require("glslangValidator")
    module = tmp_path_factory.mktemp("glsl") / "shader.spv"

    def compile(text, environment="vulkan1.0"):
        command = ["glslangValidator", "--target-env", environment, "--stdin", "-S", "comp", "-o", module]
        subprocess.run(command, input=f"#version 450\n{text}".encode(), check=True)
        return module.read_bytes()

    return compile


def pytest_generate_tests(metafunc):
    for name, is_vulkan in (("kernel_device", False), ("shader_device", True)):
        if name in metafunc.fixturenames:
            able = [d for d in mc.devices() if "spirv" in d.languages and ("wgsl" in d.languages) == is_vulkan]
            metafunc.parametrize(name, able or [None], ids=str, indirect=True)


def current(device):
    if device is None:
        lack("a device that takes this flavour of SPIR-V")
    with device:
        yield device


@pytest.fixture
def kernel_device(request):
    yield from current(request.param)


@pytest.fixture
def shader_device(request):
    yield from current(request.param)
