"""Profiles, `mc.info` and the command line."""

import importlib.metadata
import json
import subprocess
import sys

import numpy as np
import pytest

import manycore as mc
from manycore.cli import main


def test_a_profile_has_kernels_copies_and_compiles(compiling_device, fresh_cache, tmp_path):
    @mc.kernel
    def añadir(x):
        x[mc.global_id(0)] += 1

    with mc.profile() as profile, mc.Stream(compiling_device):
        x = mc.asarray(np.zeros(1000, np.int32))
        for _ in range(3):
            añadir(x, grid=1000)
        x.numpy()
    añadir(x, grid=1000)
    records = [record for record in profile.records if record.kind != "compile"]
    expected = [("host to device", 4000), *[("añadir", 0)] * 3, ("device to host", 4000)]
    assert [(record.name, record.bytes) for record in records] == expected
    assert all(record.seconds >= 0 and record.device == str(compiling_device) for record in profile.records)
    rows = [line.split()[:4] for line in profile.table().splitlines()]
    assert ["kernel", "añadir", str(compiling_device), "3"] in rows
    assert ["compile", "añadir", str(compiling_device), "1"] in rows

    profile.export_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == [record.name for record in profile.records]
    with pytest.raises(mc.Error, match="can't be written"):
        profile.export_trace(tmp_path)


def test_a_profile_outlives_a_context(device):
    with mc.profile() as profile, mc.Context([device]) as context, mc.Stream(context=context):
        mc.asarray([1])
    assert [record.kind for record in profile.records] == ["copy"]


def test_the_environment_prints_a_profile_at_exit(python):
    assert "host to device" in python("mc.asarray([1], device='cpu')", MANYCORE_PROFILE="1").stderr
    assert "MANYCORE_PROFILE must be" in python("", check=False, MANYCORE_PROFILE="often").stderr


def test_info(capsys):
    assert main(["info", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert [device["spec"] for device in data["devices"]] == [str(device) for device in mc.devices()]
    assert list(data["libraries"]) == ["BLAS", "LAPACK", "MKL", "oneDNN", "OpenMP", "MAGMA", "cuBLAS", "cuDNN"]
    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert all((backend.reason or backend.name) in text for backend in mc.backends())


def test_the_cache_command(capsys, fresh_cache):
    mc.Program("void cached(void) {}", "c").build("cpu")
    for arguments, start in ((["cache"], "1 entries"), (["cache", "clear"], "Removed 1"), (["cache"], "0 entries")):
        assert main(arguments) == 0
        assert capsys.readouterr().out.startswith(start)


def test_errors_are_one_line_without_a_traceback():
    done = subprocess.run([sys.executable, "-m", "manycore", "check", "abacus"], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("manycore: there is no device 'abacus'")


def test_the_version_is_the_packages():
    assert mc.__version__ == importlib.metadata.version("manycore")
