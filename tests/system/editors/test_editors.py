import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jedi
import numpy as np
import pytest

import manycore as mc

SAMPLE = Path(__file__).with_name("sample.py")
WRONG = {number for number, line in enumerate(SAMPLE.read_text().splitlines(), 1) if line.endswith("  # wrong")}


def check(folder, *command):
    """Away from this project's settings, so that manycore is a library like any other."""
    (folder / SAMPLE.name).write_bytes(SAMPLE.read_bytes())
    done = subprocess.run([sys.executable, "-m", *command, SAMPLE.name], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def test_mypy_flags_the_wrong_lines_alone(tmp_path):
    report = check(tmp_path, "mypy", "--strict")
    assert {int(line) for line in re.findall(r"^sample.py:(\d+): error", report, re.MULTILINE)} == WRONG, report


def test_pyright_flags_the_wrong_lines_alone(tmp_path):
    report = check(tmp_path, "pyright", "--outputjson", "--pythonpath", sys.executable)
    assert {each["range"]["start"]["line"] + 1 for each in json.loads(report)["generalDiagnostics"]} == WRONG, report


def test_the_sample_runs_and_its_annotations_are_checked():
    sample = runpy.run_path(str(SAMPLE))
    assert sample["main"]() > 64
    with pytest.raises(mc.LaunchError, match=r"annotated mc.Array\[float32, \(None, 3\)\]"):
        sample["lengths"](np.zeros((4, 2), np.float32), np.zeros(4, np.float32), (0, 1), grid=4)


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("mc.", mc.__all__),
        ("mc.ops.", mc.ops.__all__),
        ("mc.Generator(1).", ["random", "normal", "integers"]),
        ("mc.zeros(3).", ["numpy", "shape", "to"]),
    ],
)
def test_jedi_completes(typed, names, tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    script = jedi.Script(f"import manycore as mc\n{typed}", environment=jedi.InterpreterEnvironment())
    assert set(names) - {each.name for each in script.complete()} == set()
