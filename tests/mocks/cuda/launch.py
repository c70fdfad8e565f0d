"""Runs a command with a mock in place of NVIDIA's driver: `python tests/mocks/cuda/launch.py COMMAND...`.

It is built against NVIDIA's own cuda.h. MOCK_CAPABILITY is the first device's compute capability (90), and the
others have 75. tests/mocks/gpu/launching.py has the other variables.
"""

import sys
from pathlib import Path

from cuda import pathfinder

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "gpu"))
import launching

headers = Path(pathfinder.find_nvidia_header_directory("cudart"))
library = launching.build_library("cuda", "libcuda.so.1", headers, "cuda.h", "cuGetProcAddress_v2")
launching.run("cuda", library, {"LD_LIBRARY_PATH": launching.prepend(library.parent, "LD_LIBRARY_PATH")})
