import subprocess
import sys
import textwrap

import pytest

PRELUDE = "import pickle, sys\nimport numpy as np\nimport manycore as mc\n"


@pytest.fixture
def run(tmp_path):
    """Runs text as a script that is deleted afterwards, and gives what it printed."""

    def run(text, first=""):
        script = tmp_path / "données.py"
        script.write_text(first + PRELUDE + textwrap.dedent(text), encoding="utf-8")
        command = [sys.executable, "-X", "utf8", script]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=600)
        script.unlink()
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
