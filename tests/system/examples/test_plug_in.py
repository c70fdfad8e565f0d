"""The example plug-in, installed by pip beside one that is broken."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "plug_in"
# It shares the CPU's compiler, so these are the topics that reach its own code: memory, launches and reports.
TOPICS = ["faults.", "layouts.", "printing."]


@pytest.fixture(scope="module")
def manycore(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-ins")
    source, target = shutil.copytree(EXAMPLE, folder / "source"), folder / "installed"
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, source], check=True)

    (target / "broken-1.dist-info").mkdir()
    (target / "broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    (target / "broken-1.dist-info/entry_points.txt").write_text("[manycore.backends]\nbroken = manycore_broken\n")
    (target / "manycore_broken.py").write_text("import the_vendors_library\n")
    path = os.pathsep.join(filter(None, [str(target), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "MANYCORE_BACKENDS": "annex,broken"}

    def run(*words):
        command = [sys.executable, "-m", "manycore", *words]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_the_example_passes_the_check(manycore):
    result = manycore("check", "annex", *(f"-k{topic}" for topic in TOPICS))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Checking annex:0 (Example accelerator" in result.stdout
    assert re.search(r"^[1-9]\d+ passed, 0 failed, 0 known to fail, 0 skipped", result.stdout, re.M)


def test_a_plug_in_that_fails_to_load_is_listed_with_its_reason(manycore):
    backends = {backend["name"]: backend for backend in json.loads(manycore("info", "--json").stdout)["backends"]}
    assert backends["annex"]["available"]
    assert not backends["broken"]["available"]
    assert "No module named 'the_vendors_library'" in backends["broken"]["reason"]


def test_choosing_a_broken_plug_in_gives_its_reason(manycore):
    result = manycore("check", "broken")
    assert result.returncode != 0
    assert "the_vendors_library" in result.stderr
