"""Runs a command with the stand-in in place of NVIDIA's driver: `python tests/cuda/stand_in/launch.py COMMAND...`.

The stand-in is built against NVIDIA's own cuda.h. It is strict about handles, the thread's current context and the
layout of arguments, and runs each kernel's source compiled for the host. It shows that our calls are well formed, and
no more. The command fails if it misused the driver, even where it hid the error.

| Variable | Meaning |
|---|---|
| STAND_IN_DEVICES | The number of devices (1) |
| STAND_IN_CAPABILITY | The first device's compute capability (90). The others have 75 |
| STAND_IN_MEMORY | The bytes on each device (4 GiB) |
| STAND_IN_VERSION | The driver's version (13000) |
"""

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda import pathfinder

HERE = Path(__file__).resolve().parent
BUILDS = HERE.parents[2] / "build" / "cuda-stand-in"
EXPORTS = "{ global: cuGetProcAddress_v2; stand_in_*; local: *; };"


def folder_for(name, paths):
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths)))
    folder = BUILDS / f"{name}-{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build_library():
    headers = Path(pathfinder.find_nvidia_header_directory("cudart"))
    sources = sorted(HERE.glob("*.cpp"))
    folder = folder_for("driver", [*sources, HERE / "state.h", HERE / "kernel.h", headers / "cuda.h"])
    library = folder / "libcuda.so.1"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            (folder / "exports").write_text(EXPORTS)
            # One unit compiles in a third of the time. Fortified builds refuse a `longjmp` between stacks.
            command = ["g++", "-std=c++17", "-O1", "-Wall", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-pthread"]
            command += [f"-I{headers}", *(f"--include={source}" for source in sources), "-xc++", os.devnull]
            command += ["-Wl,-soname,libcuda.so.1,-Bsymbolic,--version-script=exports", "-ldl", "-o", "unfinished"]
            subprocess.run(command, cwd=folder, check=True)
            (folder / "unfinished").rename(library)
    return library


def prepend(folder, variable):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def main(command):
    library = build_library()
    programs = folder_for("programs", [HERE / "device.h", HERE / "kernel.h", HERE / "site" / "recorder.py"])
    with tempfile.TemporaryDirectory() as scratch:
        misuses = Path(scratch, "misuses")
        misuses.touch()
        environment = os.environ | {
            "LD_LIBRARY_PATH": prepend(library.parent, "LD_LIBRARY_PATH"),
            "PYTHONPATH": prepend(HERE / "site", "PYTHONPATH"),
            "MANYCORE_BACKENDS": "cpu,cuda",
            "MANYCORE_CACHE_DIR": scratch,
            "STAND_IN_LIBRARY": str(library),
            "STAND_IN_PROGRAMS": str(programs),
            "STAND_IN_MISUSES": str(misuses),
            "STAND_IN_PATH": os.environ["PATH"],
        }
        status = subprocess.run(command, env=environment).returncode
        if found := misuses.read_text():
            sys.exit(f"The driver was misused:\n{found}")
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
