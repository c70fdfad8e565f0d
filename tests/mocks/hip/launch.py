"""Runs a command with a mock in place of AMD's HIP runtime: `python tests/mocks/hip/launch.py COMMAND...`.

MANYCORE_TEST_ROCM names a ROCm folder, as `make drivers` makes one. The mock is built against its headers, and its
hiprtc is used as it is. MOCK_ARCHITECTURE is the first device's (gfx942:sramecc+:xnack-), and the others are
gfx1100. tests/mocks/gpu/launching.py has the other variables.
"""

import contextlib
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "gpu"))
import launching

if "MANYCORE_TEST_ROCM" not in os.environ:
    sys.exit("MANYCORE_TEST_ROCM is not set: run `make drivers`, then `. .drivers/env.sh`")
rocm = Path(os.environ["MANYCORE_TEST_ROCM"]).resolve()
library = launching.build_library("hip", "libamdhip64.so", rocm / "include", "hip/hip_runtime_api.h", "hip*; __ocml_*")
# The bindings take all their libraries from one folder.
for real in (rocm / "lib").glob("*.so*"):
    if not real.name.startswith("libamdhip64"):
        with contextlib.suppress(FileExistsError):
            (library.parent / real.name).symlink_to(real)
launching.run("hip", library, {"ROCM_PATH": str(library.parents[1])})
