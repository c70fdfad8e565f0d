"""Builds the peers' variants of a kernel, and remembers how each did on this machine."""

import ctypes
import hashlib
import itertools
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from benchmarks import places
from benchmarks.yardstick.launches import Run, Setup, milliseconds
from benchmarks.yardstick.translation.unit import Unit

PEERS = ("gcc", "clang", "ispc", "intel")
CLANG = os.environ.get("CLANG") or next(filter(shutil.which, ["clang-19", "clang"]), "clang")
ISPC = os.environ.get("ISPC") or str(places.ISPC)

_COMPILERS = {"gcc": ["gcc"], "clang": [CLANG, "-fveclib=libmvec"]}
_C_OPTIONS = ["-O3", "-march=native", "-ffast-math", "-fopenmp-simd", "-fPIC", "-w", "-c", "-xc", "-DINDEX=int"]
_HINTS = {"auto": "", "simd": '_Pragma("omp simd")'}
_ISPC_OPTIONS = ["-O3", "--pic", "--woff", "--opt=fast-math", "-DINDEX=int"]
_INTEL_OPTIONS = [
    "-cl-std=CL2.0",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-finite-math-only",
    "-cl-denorms-are-zero",
]
_INTEL_WIDTHS = {
    "default": "",
    "1": "__attribute__((intel_vec_len_hint(1)))",
    "16": "__attribute__((intel_reqd_sub_group_size(16)))",
    "32": "__attribute__((intel_reqd_sub_group_size(32)))",
}


class Rejected(Exception):
    """A peer's compiler did not take a variant."""


@dataclass(frozen=True)
class Entrant:
    """One variant of one peer."""

    label: str  # starts with the peer's name
    unit: Unit
    options: tuple[str, ...]  # the whole command, where the peer is a program

    @property
    def peer(self) -> str:
        return self.label.split()[0]


def missing_tools() -> list[str]:
    missing = [tool for tool in ("gcc", CLANG, ISPC) if not shutil.which(tool)]
    return missing if places.INTEL_OPENCL.exists() else [*missing, str(places.INTEL_OPENCL)]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


class Lineup:
    """The peers of one setup. With `avx2`, the process must have been started with Intel's runtime narrowed too."""

    def __init__(self, setup: Setup, avx2: bool = False) -> None:
        self.setup, self.avx2 = setup, avx2
        facts = Path("/proc/cpuinfo").read_text()
        self.avx512 = "avx512bw" in facts and not avx2
        root = os.environ.get("YARDSTICK_BUILD") or platformdirs.user_cache_path("manycore-yardstick")
        self.store = Path(root, _digest(re.findall(r"model name.*", facts)[:1], self.avx512))
        self.store.mkdir(parents=True, exist_ok=True)
        contents = [(a.shape, zlib.crc32(a.tobytes())) if isinstance(a, np.ndarray) else a for a in setup.start]
        self.inputs = _digest(contents, setup.grid, setup.workload.strays)

    def entrants(self) -> Iterator[Entrant]:
        setup = self.setup
        units = {
            language: Unit(language, setup.workload.kernel, setup.args, setup.grid, setup.group)
            for language in (["opencl"] if setup.group else ["opencl", "c", "ispc"])
        }
        tried = slice(1 if math.prod(setup.grid) == 1 else None)  # one work-item has no use for other widths
        for index, (width, attribute) in itertools.product(("int", "long"), [*_INTEL_WIDTHS.items()][tried]):
            yield Entrant(f"intel {index} {width}", units["opencl"], (f"INDEX {index}", f"WIDTH {attribute}"))
        if setup.group:
            return
        narrowing = ["-mno-avx512f"] * self.avx2
        for (name, compiler), (kind, hint) in itertools.product(_COMPILERS.items(), [*_HINTS.items()][tried]):
            yield Entrant(f"{name} {kind}", units["c"], (*compiler, *_C_OPTIONS, *narrowing, f"-DHINT={hint}"))
        for target in (["avx2-i32x8", "avx2-i32x16"] + ["avx512skx-i32x16"] * self.avx512)[tried]:
            yield Entrant(f"ispc {target}", units["ispc"], (ISPC, *_ISPC_OPTIONS, f"--target={target}"))

    def build(self, entrant: Entrant) -> Run:
        return self._intel(entrant) if entrant.peer == "intel" else self._native(entrant)

    def note(self, entrant: Entrant) -> Path:
        """The file that holds the entrant's milliseconds, or null if it is out of the race."""
        return self.store / f"{_digest(self._key(entrant), self.inputs)}.json"

    def fastest(self, wanted: list[np.ndarray], trying: Callable[[Path | None], object]) -> dict[str, Entrant]:
        """Each peer's fastest variant that gives `wanted`. `trying` hears of each attempt, since one may crash."""
        times = {}
        for entrant in self.entrants():
            note = self.note(entrant)
            if note.exists():
                times[entrant] = json.loads(note.read_text())
                continue
            trying(note)
            times[entrant] = self._attempt(entrant, wanted)
            trying(None)
            if any(times.values()):  # until a peer agrees, `wanted` itself may be wrong
                for each, time in times.items():
                    self._keep(self.note(each), json.dumps(time).encode())
        ranked = sorted(filter(times.get, times), key=times.get, reverse=True)
        return {entrant.peer: entrant for entrant in ranked}

    def _attempt(self, entrant: Entrant, wanted: list[np.ndarray]) -> float | None:
        try:
            run = self.build(entrant)
        except Rejected as error:
            print(f"  {entrant.label} can't compile it: {str(error)[:300]}", file=sys.stderr)
            return None
        if self.setup.gives(run, wanted):
            return milliseconds(run, 0.008)
        print(f"  {entrant.label} gives another result", file=sys.stderr)
        return None

    def _keep(self, path: Path, contents: bytes) -> None:
        """Writes a whole file or none, since races may share the store."""
        draft = self.store / f"draft-{os.getpid()}"
        draft.write_bytes(contents)
        draft.replace(path)

    def _key(self, entrant: Entrant) -> str:
        options = [os.path.realpath(option) if os.path.isabs(option) else option for option in entrant.options]
        return _digest(entrant.unit.source, options)

    def _native(self, entrant: Entrant) -> Run:
        library = self.store / f"{self._key(entrant)}.so"
        if not library.exists():
            self._keep(library, _compiled(entrant))
        values = entrant.unit.flat(lambda array: ctypes.c_void_p(array.ctypes.data))
        values = [np.ctypeslib.as_ctypes_type(v.dtype)(v) if isinstance(v, np.generic) else v for v in values]
        function = ctypes.CDLL(str(library)).run
        return lambda: function(*values)

    def _intel(self, entrant: Entrant) -> Run:
        import pyopencl as cl

        context, queue = _intel_queue()
        source = "".join(f"#define {option}\n" for option in entrant.options) + entrant.unit.source
        binary = self.store / f"{self._key(entrant)}.bin"
        given = (context.devices, [binary.read_bytes()]) if binary.exists() else (source,)
        try:
            program = cl.Program(context, *given).build(_INTEL_OPTIONS)
        except cl.Error as error:
            raise Rejected(error) from None
        if not binary.exists():
            self._keep(binary, program.binaries[0])
        kernel = cl.Kernel(program, "run")
        values = list(entrant.unit.flat(lambda a: cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=a)))
        kernel.set_args(*values)
        sizes = self.setup.grid[::-1], self.setup.group[::-1] or None
        return lambda buffers=values: cl.enqueue_nd_range_kernel(queue, kernel, *sizes).wait()


def _compiled(entrant: Entrant) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel").write_text(entrant.unit.source)
        link = ["gcc", "-shared", "kernel.o", "-lmvec", "-lm", "-Wl,--no-undefined", "-o", "kernel.so"]
        for command in ([*entrant.options, "kernel", "-o", "kernel.o"], link):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise Rejected(done.stderr)
        return Path(folder, "kernel.so").read_bytes()


@cache
def _intel_queue() -> tuple[Any, Any]:
    import pyopencl as cl

    warnings.simplefilter("ignore", cl.CompilerWarning)
    context = cl.Context(next(p for p in cl.get_platforms() if "Intel" in p.name).get_devices())
    return context, cl.CommandQueue(context)
