import threading

import numpy as np
import pytest

import manycore as mc
from manycore.settings import _cgroup_quotas, _default_threads


@mc.kernel
def halve(x):
    x[mc.global_id(0)] *= 0.5


def test_the_environment_sets_threads_in_order(monkeypatch):
    for name, text, threads in [("OMP", "5,2", 5), ("MKL", " 4 ", 4), ("MANYCORE", "3", 3)]:
        for each in {"MKL", "MANYCORE"} if name == "OMP" else ():
            monkeypatch.delenv(f"{each}_NUM_THREADS", raising=False)
        monkeypatch.setenv(f"{name}_NUM_THREADS", text)
        assert _default_threads() == threads


def test_a_bad_environment_value_is_named_before_anything_runs(python):
    done = python("mc.zeros(1, device='cpu')", check=False, MANYCORE_NUM_THREADS="many")
    assert "DeviceError: MANYCORE_NUM_THREADS must be a whole number" in done.stderr


def test_control_group_quotas(tmp_path):
    files = {
        "membership": "0::/a/b\n3:cpu,cpuacct:/c\n4:memory:/d\n",
        "a/cpu.max": "250000 100000",
        "a/b/cpu.max": "max 100000",
        "cpu,cpuacct/c/cpu.cfs_quota_us": "50000",
        "cpu,cpuacct/c/cpu.cfs_period_us": "100000",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(_cgroup_quotas(tmp_path / "membership", tmp_path)) == [3, 1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("num_threads", 0),
        ("num_threads", 1.5),
        ("num_threads", True),
        ("flush_denormal", "no"),
        ("cache_dir", 3),
        ("threads", 1),
    ],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(mc.DeviceError, match=name):
        setattr(mc.settings, name, value)
    with pytest.raises(mc.DeviceError, match=name), mc.settings.override(**{name: value}):
        pass


def test_override_restores_after_an_exception():
    before = mc.settings.num_threads
    with pytest.raises(KeyError), mc.settings.override(num_threads=before + 1):
        assert mc.settings.num_threads == before + 1
        raise KeyError
    assert mc.settings.num_threads == before


def test_denormals_are_flushed_only_inside_kernels_of_the_block():
    kept, flushed = np.full((2, 100_000), 1e-40, np.float32)
    with mc.settings.override(flush_denormal=True):
        halve(flushed, grid=flushed.size)
        assert np.float32(1e-40) * 1 != 0
    halve(kept, grid=kept.size)
    assert kept.all() and not flushed.any()


def test_queued_work_keeps_the_settings_of_its_launch():
    x, stream, gate = mc.full(4, 1e-40, np.float32, device="cpu"), mc.Stream("cpu"), threading.Event()
    halve(x, grid=0)
    with mc.settings.override(flush_denormal=True):
        stream.native.put(gate.wait)
        halve(x, grid=4, stream=stream)
        threading.Timer(0.05, gate.set).start()
    assert not x.numpy().any()
