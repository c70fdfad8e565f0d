"""Hand-written ISPC under OpenMP, over targets, maths libraries and ways of sharing out the work."""

import ctypes
import hashlib
import itertools
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.catalogue import Launch, Variant
from benchmarks.peers import native
from benchmarks.places import BUILD, ISPC

TARGETS = {  # by the CPU flag that they need
    "avx512bw": ("avx512skx-i32x16", "avx512skx-i16x32", "avx512skx-i8x64"),
    "avx2": ("avx2-i32x8", "avx2-i32x16", "avx2-i16x16", "avx2-i8x32"),
}
MATHS = ("default", "fast")
PARTS_PER_THREAD = (1, 16)
WIDEST_GANG = 64
THREADS = len(os.sched_getaffinity(0))  # read before OpenMP binds this thread to one core

DRIVER = """
typedef void Kernel(int, int, {types});

void run(Kernel *kernel, int count, int part, {parameters}) {{
    #pragma omp parallel for schedule(dynamic)
    for (int start = 0; start < count; start += part)
        kernel(start, start + part < count ? start + part : count, {names});
}}
"""
C_TYPES = {ctypes.c_void_p: "void *", ctypes.c_int: "int", ctypes.c_float: "float"}


def version() -> str:
    banner = subprocess.run([ISPC, "--version"], capture_output=True, text=True, check=True).stdout
    return re.search(r"\d+\.\d+\.\d+", banner).group()


def targets() -> list[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    return [target for flag, names in TARGETS.items() if flag in flags for target in names] or ["host"]


def library(source: str, suffix: str, compiler: list[str]) -> ctypes.CDLL:
    """Compiles and links one file, unless an earlier run has."""
    path = BUILD / "ispc" / f"{hashlib.sha256(repr((source, compiler, version())).encode()).hexdigest()[:16]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, f"code{suffix}").write_text(source)
            subprocess.run([*compiler, f"code{suffix}", "-o", "code.o"], cwd=folder, check=True)
            subprocess.run(["cc", "-shared", "-fopenmp", "code.o", "-o", "code.so"], cwd=folder, check=True)
            Path(folder, "code.so").replace(path)
    return ctypes.CDLL(str(path))


def driver(types: list[str]) -> Callable[..., None]:
    """The OpenMP loop for kernels whose parameters have these C types."""
    names = [f"p{number}" for number in range(len(types))]
    parameters = [f"{kind} {name}" for kind, name in zip(types, names, strict=True)]
    source = DRIVER.format(types=", ".join(types), parameters=", ".join(parameters), names=", ".join(names))
    return library(source, ".c", ["cc", "-c", "-O2", "-fPIC", "-fopenmp"]).run


def c_value(parameter: np.ndarray | np.generic) -> object:
    if isinstance(parameter, np.ndarray):
        return parameter.ctypes.data_as(ctypes.c_void_p)  # holds the array
    return np.ctypeslib.as_ctypes_type(parameter.dtype)(parameter)


def variants(launch: Launch) -> Iterator[Variant]:
    arguments = [c_value(parameter) for parameter in native.parameters(launch)]
    run = driver([C_TYPES[type(argument)] for argument in arguments])
    source = native.source("ispc", "ispc", launch.name)
    count, *inner_axes = launch.axes("grid")
    step = 1 if inner_axes else WIDEST_GANG
    for target, maths in itertools.product(targets(), MATHS):
        options = ["-O3", "--pic", "--woff", "--opt=fast-math", f"--target={target}", f"--math-lib={maths}"]
        kernel = library(source, ".ispc", [str(ISPC), *options])[launch.name]
        for parts in PARTS_PER_THREAD:
            part = step * math.ceil(count / (step * THREADS * parts))
            yield Variant(f"{target}, {maths} maths, {parts} per thread", partial(run, kernel, count, part, *arguments))
