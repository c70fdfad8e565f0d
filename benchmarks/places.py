"""Where the benchmarks find their peers and keep their files."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "benchmarks"
PEERS_PYTHON = ROOT / ".peers" / "venv" / "bin" / "python"
ISPC = ROOT / ".peers" / "ispc" / "bin" / "ispc"
INTEL_OPENCL = ROOT / ".drivers" / "intel" / "lib" / "libintelocl.so"
