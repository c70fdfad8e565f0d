import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "dask_stencil.py"


def test_two_workers_run_the_stencil_each_on_its_device(tmp_path):
    command = [sys.executable, EXAMPLE, "cpu", "debug", "--size", "16", "--rounds", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    places = dict(re.findall(r"\d+ blocks on (\w+) in worker (\d)", done.stdout))
    assert places == {"cpu": "0", "debug": "1"}
    assert done.stdout.endswith("largest difference from NumPy: 0\n")
