"""Builds a mock driver, and runs a command on it. Each vendor's launch.py uses this.

A mock driver is strict about handles, the thread's current device and the layout of arguments, and runs each kernel's
source compiled for the host. It shows that our calls are well formed, and no more. The command fails if it misused the
driver, even where it hid the error. One launch.py may run the other, for a process with both.

| Variable | Meaning |
|---|---|
| MOCK_DEVICES | The number of devices (1) |
| MOCK_MEMORY | The bytes on each device (4 GiB) |
| MOCK_VERSION | The driver's version, as its own number |
"""

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
MOCKS = HERE.parent
BUILDS = HERE.parents[2] / "build" / "mocks"
# All that decides how a program is compiled for the host.
PROGRAM_FILES = [HERE / "device.h", HERE / "kernel.h", HERE / "site/recorder.py", MOCKS / "hip/builtins.h"]


def folder_for(name, paths):
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths)))
    folder = BUILDS / f"{name}-{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build_library(backend, name, headers, main_header, exports):
    """The shared library `name`, alone in a folder called lib."""
    own = MOCKS / backend
    sources = [*sorted(HERE.glob("*.cpp")), *sorted(own.glob("*.cpp"))]
    inputs = [*sources, HERE / "state.h", HERE / "kernel.h", own / "vendor.h", headers / main_header]
    folder = folder_for(backend, inputs)
    library = folder / "lib" / name
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            (folder / "exports").write_text(f"{{ global: {exports}; mock_*; local: *; }};")
            # One unit compiles in a third of the time. Fortified builds refuse a `longjmp` between stacks.
            command = ["g++", "-std=c++17", "-O1", "-Wall", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-pthread"]
            command += [f"-I{HERE}", f"-I{own}", "-isystem", headers]
            command += [*(f"--include={source}" for source in sources), "-xc++", os.devnull]
            command += [f"-Wl,-soname,{name},-Bsymbolic,--version-script=exports", "-ldl", "-o", "unfinished"]
            subprocess.run(command, cwd=folder, check=True)
            library.parent.mkdir(exist_ok=True)
            (folder / "unfinished").rename(library)
    return library


def prepend(folder, variable):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def run(backend, library, variables):
    """Runs the command line's command, and exits."""
    outer = os.environ["MANYCORE_BACKENDS"] if "MOCK_MISUSES" in os.environ else "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        misuses = Path(scratch, "misuses")
        misuses.touch()
        environment = {
            **os.environ,
            **variables,
            "PYTHONPATH": prepend(HERE / "site", "PYTHONPATH"),
            "MANYCORE_BACKENDS": f"{outer},{backend}",
            "MANYCORE_CACHE_DIR": scratch,
            f"MOCK_{backend.upper()}": str(library),
            "MOCK_PROGRAMS": str(folder_for("programs", PROGRAM_FILES)),
            "MOCK_MISUSES": str(misuses),
            "MOCK_PATH": os.environ["PATH"],
        }
        status = subprocess.run(sys.argv[1:], env=environment).returncode
        if found := misuses.read_text():
            sys.exit(f"The driver was misused:\n{found}")
    sys.exit(status)
