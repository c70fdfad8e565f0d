"""Gives every test a private disk cache, and the fixture `device`, which runs it on each device that is here.

An absent back end is skipped with its reason, unless MANYCORE_REQUIRE_BACKENDS lists it, as in "cpu,opencl".
"""

import os
import shutil
import tempfile

import pytest

import manycore as mc


def required_backends():
    return {name.strip() for name in os.environ.get("MANYCORE_REQUIRE_BACKENDS", "").split(",")} - {""}


def pytest_configure(config):
    folder = tempfile.mkdtemp(prefix="manycore-tests-")
    os.environ["MANYCORE_CACHE_DIR"] = folder  # child processes inherit it
    os.environ["MANYCORE_VERIFY_IR"] = "1"
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    if unknown := required_backends() - {backend.name for backend in mc.backends()}:
        raise pytest.UsageError(f"MANYCORE_REQUIRE_BACKENDS names unknown back ends: {', '.join(sorted(unknown))}")


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    has_own = any("device" in str(mark.args[0]) for mark in marks)
    if "device_spec" in metafunc.fixturenames and not has_own:
        specs = []
        for backend in mc.backends():
            specs += [str(device) for device in mc.devices(backend=backend.name)] or [backend.name]
        metafunc.parametrize("device_spec", specs)


@pytest.fixture(scope="session")
def require_backend():
    """Gives a function that returns a back end's devices, and skips or fails the test if there are none."""

    def require(name):
        backend = next(backend for backend in mc.backends() if backend.name == name)
        if not backend.available:
            stop = pytest.fail if name in required_backends() else pytest.skip
            stop(f"no {name} device: {backend.reason}")
        return mc.devices(backend=name)

    return require


@pytest.fixture
def device(device_spec, require_backend):
    require_backend(device_spec.partition(":")[0])
    return mc.device(device_spec)
