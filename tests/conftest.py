"""The two tiers of tests, their disk cache, and the fixture `device`, which runs a test on each device that is here.

`--tier=quick` (`make test`) sees only `cpu` and `debug` and can't import a framework or a driver's bindings, so it
runs the same everywhere.

`--tier=extended` has the rest: the files in EXTENDED_FILES, the tests that are marked `extended` or take the fixture
`torch`, and each test's runs on other devices. Without the option, both tiers run.

An absent back end is skipped with its reason, unless MANYCORE_REQUIRE_BACKENDS lists it, as in "cpu,opencl".
"""

import gc
import os
import shutil
import signal
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import pytest

import manycore as mc

HOST_BACKENDS = ("cpu", "debug")
EXTRA_PACKAGES = ("torch", "jax", "transformers", "pandas", "xarray", "numba", "cuda", "rocm", "pyopencl", "wgpu")
EXTENDED_FILES = (
    "*/test_torch*.py",
    "*/test_jax*.py",
    "devices/*/*",
    "devices/test_long_and_deep.py",
    "mocks/*",
    "system/*/*",
    "system/test_check_gpu.py",
    "unit/backends/cpu/test_thread_pool.py",
    "unit/backends/cuda/*",
)
# Single tests in these take up to minutes.
SLOW_FILES = ("mocks/*", "system/fuzz/*", "*/test_sanitizers.py", "*/test_llm.py", "*/test_baseline.py")


class NoExtraPackages:
    """An import hook. It fails a quick test that needs more than `make install` gives, or would skip without it."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name in EXTRA_PACKAGES:
            pytest.fail(f"the quick tier can't import {name}: take the fixture `torch`, or mark the test `extended`")


def is_among(path, patterns):
    name = Path(os.path.relpath(path, Path(__file__).parent)).as_posix()
    return any(fnmatch(name, pattern) for pattern in patterns)


def is_extended(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    spec = str(parameters.get("device_spec", parameters.get("device", "cpu")))
    return (
        spec.partition(":")[0] not in HOST_BACKENDS
        or is_among(item.path, EXTENDED_FILES)
        or "torch" in item.fixturenames
        or item.get_closest_marker("extended") is not None
    )


def slow_first(items, workers):
    """xdist's `worksteal` gives each worker an equal stretch of the list. Each stretch begins with slow tests."""
    slow = [item for item in items if is_among(item.path, SLOW_FILES)]
    others = [item for item in items if not is_among(item.path, SLOW_FILES)]
    cuts = [len(others) * worker // workers for worker in range(workers + 1)]
    return [item for n in range(workers) for item in slow[n::workers] + others[cuts[n] : cuts[n + 1]]]


def required_backends():
    return {name.strip() for name in os.environ.get("MANYCORE_REQUIRE_BACKENDS", "").split(",")} - {""}


def device_specs():
    """Every device, and the bare name of each back end that has none."""
    return [str(spec) for backend in mc.backends() for spec in mc.devices(backend=backend.name) or [backend.name]]


def pytest_addoption(parser):
    parser.addoption("--tier", choices=["quick", "extended"], help="run one tier of the tests, not both")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
    # Child processes inherit these variables, and xdist's workers share the cache that their controller made.
    os.environ["MANYCORE_VERIFY_IR"] = "1"
    if not hasattr(config, "workerinput"):
        os.environ["MANYCORE_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="manycore-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    if config.option.tier == "quick":
        os.environ["MANYCORE_BACKENDS"] = ",".join(HOST_BACKENDS)
        sys.meta_path.insert(0, NoExtraPackages)
    if unknown := required_backends() - {backend.name for backend in mc.backends()}:
        raise pytest.UsageError(f"MANYCORE_REQUIRE_BACKENDS names unknown back ends: {', '.join(sorted(unknown))}")


def pytest_ignore_collect(collection_path, config):
    """The quick tier doesn't even import the extended tier's files."""
    return True if config.option.tier == "quick" and is_among(collection_path, EXTENDED_FILES) else None


def pytest_collection_modifyitems(config, items):
    if tier := config.option.tier:
        tiers = {"quick": [], "extended": []}
        for item in items:
            tiers["extended" if is_extended(item) else "quick"].append(item)
        items[:] = tiers.pop(tier)
        config.hook.pytest_deselected(items=tiers.popitem()[1])
    if hasattr(config, "workerinput"):
        items[:] = slow_first(items, config.workerinput["workercount"])


def pytest_collection_finish():
    gc.freeze()  # or each `gc.collect` in a test would walk through every test and every framework


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    has_own = any("device" in str(mark.args[0]) for mark in marks)
    if "device_spec" in metafunc.fixturenames and not has_own:
        metafunc.parametrize("device_spec", device_specs())


@pytest.fixture(scope="session")
def require_backend(pytestconfig):
    """Gives a function that returns a back end's devices, and skips or fails the test if there are none."""

    def require(name):
        if pytestconfig.option.tier == "quick" and name not in HOST_BACKENDS:
            pytest.fail(f"the quick tier has no {name} device: mark the test `extended`")
        backend = next(backend for backend in mc.backends() if backend.name == name)
        if not backend.available:
            stop = pytest.fail if name in required_backends() else pytest.skip
            stop(f"no {name} device: {backend.reason}")
        return mc.devices(backend=name)

    return require


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def device(device_spec, require_backend):
    require_backend(device_spec.partition(":")[0])
    return mc.device(device_spec)
