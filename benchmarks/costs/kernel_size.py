"""How compile time grows with a kernel's size, for several kinds of line."""

import runpy
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import manycore as mc
from benchmarks.targets import Figure

SHORT, LONG = 200, 2000  # lines
HEAD = """\
import math
import manycore as mc
def kernel(x, n, out):
    i = mc.global_id(0)
    a, b = x[i], x[i] + 1
"""
PIECES = {
    "arithmetic": "a, b = b * 1.{k} + a, a - b * a",
    "loads and stores": "a += x[i + {k}] * b\nout[{k}, i] = a",
    "branches": "if x[i + {k}] > a:\n    out[{k}, i] = a + b\nelse:\n    a = a * 1.{k} + b",
    "loops": "for j in range(n + {k}):\n    a += x[j] * b",
    "maths functions": "a = math.sin(a) + math.exp(b * 0.{k})",
}


def compile_seconds(piece: str, length: int) -> float:
    """Processor time to the first result on the CPU, with an empty cache."""
    lines = [line for k in range(length) for line in piece.format(k=k).splitlines()][:length]
    with tempfile.TemporaryDirectory() as folder, mc.settings.override(cache_dir=folder):
        path = Path(folder, "generated.py")
        path.write_text(HEAD + "".join(f"    {line}\n" for line in [*lines, "out[0, i] = a + b"]))
        kernel = mc.kernel(runpy.run_path(str(path))["kernel"])
        start = time.process_time()
        kernel(np.zeros(2 * LONG, np.float32), 1, np.zeros((LONG, 64), np.float32), grid=64, device="cpu")
        return time.process_time() - start


def figures() -> Iterator[Figure]:
    compile_seconds(PIECES["maths functions"], 1)  # loads the compiler
    for kind, piece in PIECES.items():
        short, long = compile_seconds(piece, SHORT), compile_seconds(piece, LONG)
        title = f"Compiling {LONG:,} lines of {kind}: time over {SHORT} lines'"
        yield Figure(title, long / short, at_most=15, detail=f"{long:.2f} against {short:.2f} s")
