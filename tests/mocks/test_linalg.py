"""Runs the operators on the mock CUDA and HIP drivers, and `gemm` on a mock cuBLAS."""

import subprocess
from pathlib import Path

import pytest

from tests.mocks.drivers import Python, require


@pytest.mark.parametrize("backend", ["cuda", "hip"])
def test_our_own_kernels(backend):
    chosen = f"{backend} and (test_on_every_device or (a_cache_on_every_device and asarray))"
    files = [f"tests/unit/ops/linalg/test_{name}.py" for name in ("gemm", "conv", "attention")]
    assert Python(backend).passed(*files, "-k", chosen) == 4


def test_cublas(tmp_path):
    require("cuda")
    from cuda import pathfinder

    headers, source = pathfinder.find_nvidia_header_directory("cudart"), Path(__file__).parent / "cublas/cublas.cpp"
    library, dependency = tmp_path / "libcublas.so.13", tmp_path / "libcublasLt.so.13"
    for target, sources in ((library, source), (dependency, "/dev/null")):
        options = ["-std=c++17", "-shared", "-fPIC", "-isystem", headers, f"-Wl,-soname,{target.name}"]
        subprocess.run(["g++", *options, "-xc++", sources, "-ldl", "-o", target], check=True)
    # Libraries that are loaded already win over any that are installed.
    variables = {"LD_PRELOAD": f"{library} {dependency}", "MOCK_CUBLAS": library, "MOCK_DEVICES": 2}
    assert Python("cuda").passed("tests/devices/cublas", **variables) == 13
