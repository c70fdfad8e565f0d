"""Runs a command with a mock of Intel's GPU driver: `python tests/mocks/level_zero/launch.py COMMAND...`.

The real loader and its validation layer sit in front of it, and it is built against the real headers. It is strict
about handles, lifetimes and barriers, validates each SPIR-V module, and runs it on Intel's OpenCL runtime for the CPU.
It shows that our calls are well formed, and no more. The command fails if it misused the driver, even where it hid the
error.

| Variable | Meaning |
|---|---|
| MOCK_MEMORY | The bytes on the device (4 GiB) |
| MOCK_MODEST | 1 makes it an integrated GPU without float64 and 64-bit atomics |
"""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILDS = HERE.parents[2] / "build" / "level-zero-mock"
HEADERS = Path("/usr/include/level_zero")
SOURCES = [HERE / f"{name}.cpp" for name in ("devices", "commands", "modules", "tables")]


def empty_tables():
    """The loader gives up on a driver that lacks any table, those for tools and for management too."""
    ours = re.findall(r"^TABLE\((\w+),", SOURCES[-1].read_text(), re.MULTILINE)
    declared = "".join(path.read_text() for path in HEADERS.glob("*_ddi.h"))
    names = set(re.findall(r"\bze[st]?Get\w+ProcAddrTable\b", declared)) - {f"zeGet{n}ProcAddrTable" for n in ours}
    return "".join(f'extern "C" int {name}() {{ return 0; }}\n' for name in sorted(names))


def build_library():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [*SOURCES, HERE / "state.h", HEADERS / "ze_api.h"]))
    folder = BUILDS / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / "libze_mock.so"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            (folder / "unit.cpp").write_text("".join(f"#include <{source.name}>\n" for source in SOURCES))
            (folder / "empty.cpp").write_text(empty_tables())
            command = ["g++", "-std=c++17", "-Wall", "-shared", "-fPIC", f"-I{HERE}", "unit.cpp", "empty.cpp"]
            command += ["-Wl,-Bsymbolic", "-lSPIRV-Tools", "-l:libOpenCL.so.1", "-o", "unfinished"]
            subprocess.run(command, cwd=folder, check=True)
            (folder / "unfinished").rename(library)
    return library


def main(command):
    with tempfile.TemporaryDirectory() as scratch:
        misuses = Path(scratch, "misuses")
        misuses.touch()
        environment = {"MANYCORE_BACKENDS": "cpu,level_zero", **os.environ} | {
            "ZE_ENABLE_ALT_DRIVERS": str(build_library()),
            "ZE_ENABLE_VALIDATION_LAYER": "1",
            "ZE_ENABLE_PARAMETER_VALIDATION": "1",
            "MANYCORE_CACHE_DIR": scratch,
            "MOCK_MISUSES": str(misuses),
        }
        status = subprocess.run(command, env=environment).returncode
        if found := misuses.read_text():
            sys.exit(f"The driver was misused:\n{found}")
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
