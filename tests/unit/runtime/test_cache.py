import dataclasses
import inspect
import itertools
import os
import stat

import numpy as np
import pytest

import manycore as mc
from manycore.backends.cpu.device import CpuDevice
from manycore.compiler import ir


def make(value, **options):
    @mc.kernel(**options)
    def put(out):
        out[0] = value

    return put


def outcome(value, device="cpu", **options):
    """Launches a new kernel, and tells how its code was had."""
    before, out = mc.cache.info(), np.zeros(1, np.int32)
    make(value, **options)(out, grid=1, device=device)
    assert out[0] == value
    after = mc.cache.info()
    return {(1, 0): "hit", (0, 1): "miss"}[after.hits - before.hits, after.misses - before.misses]


def entries(folder):
    return sorted((folder / "binaries").iterdir())


def test_the_key_covers_constants_and_options(compiling_device, fresh_cache):
    seen = [outcome(value, compiling_device) for value in (1, 2, 1)]
    assert [*seen, outcome(1, compiling_device, checked=False)] == ["miss", "miss", "hit", "miss"]
    assert mc.cache.info()[2:] == (3, sum(path.stat().st_size for path in entries(fresh_cache)))


def compares(x, n, out):
    out[mc.global_id(0)] = x[0] < x[1]


def truncates(x, n, out):
    out[mc.global_id(0)] = np.int32(x[0])


def counts(x, n, out):
    for k in range(n):
        out[mc.global_id(0)] += k * n


def computes(x, n, out):
    x[mc.global_id(0)] = np.exp(x[mc.global_id(0)]) / 3 + 0.1 * n


def accumulates(x, n, out):
    mc.atomic_add(x, 0, np.float32(1))


def knows_its_place(x, n, out):
    out[mc.global_id(0)] = mc.local_id(0) + mc.group_id(0)


def cooperates(x, n, out):
    x[mc.global_id(0)] = mc.group_sum(x[mc.global_id(0)])


@pytest.mark.extended
@pytest.mark.parametrize("target", ["cpu", "opencl", "vulkan"])
@pytest.mark.parametrize("function", [compares, truncates, counts, computes, accumulates, knows_its_place, cooperates])
def test_one_key_means_one_binary(function, target):
    binaries, arguments = {}, (np.zeros(64, np.float32), 3, np.zeros(64, np.int32))
    for fastmath, checked, float32, group in itertools.product(*[(False, True)] * 3, (4, 64)):
        kernel = mc.kernel(function, fastmath=fastmath, checked=checked, float32=float32)
        found = kernel.inspect(*arguments, grid=64, group=group, target=target)
        assert binaries.setdefault(found.ir, found.binary) == found.binary


def test_every_field_of_the_ir_is_in_the_key_or_only_in_messages():
    """A new field belongs in `ir.to_text` if any generated code depends on it."""
    in_messages = {"name", "position", "serial", "stage_numbers"}
    before_the_key = {"born_in"}  # only the reverse pass reads it, and the key is the text of what that makes
    printed = inspect.getsource(ir.printer) + "".join(f".is_{flag}" for flag in ir.printer.BUFFER_FLAGS)
    for cls in (ir.Program, ir.Buffer, ir.Op, ir.If, ir.Loop, ir.Region, ir.Exit):
        exempt = in_messages | before_the_key | {"then", "otherwise"}  # the last two are reached as regions
        for field in {field.name for field in dataclasses.fields(cls)} - exempt:
            assert f".{field}" in printed, (cls, field)


def test_another_processor_misses(fresh_cache, monkeypatch):
    outcome(1)
    monkeypatch.setattr(CpuDevice, "fingerprint", "another processor")
    assert outcome(1) == "miss"


def test_kernels_of_the_same_code_keep_their_own_messages(fresh_cache):
    @mc.kernel
    def first(apples):
        apples[5] = 1

    @mc.kernel
    def second(pears):
        pears[5] = 1

    for kernel, message in ((first, r"(?s)apples.*first"), (second, r"(?s)pears.*second")):
        with pytest.raises(mc.KernelError, match=message):
            kernel(np.zeros(1), grid=1)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + b"?!" + data[101:]]
)
def test_a_damaged_entry_is_rebuilt(fresh_cache, damage):
    outcome(1)
    (path,) = entries(fresh_cache)
    path.write_bytes(damage(path.read_bytes()))
    assert [outcome(1), outcome(1)] == ["miss", "hit"]


def test_an_entry_under_another_name_is_not_believed(fresh_cache):
    outcome(1), outcome(2)
    first, second = entries(fresh_cache)
    first.write_bytes(second.read_bytes())
    assert sorted([outcome(1), outcome(2)]) == ["hit", "miss"]


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    with mc.settings.override(cache_dir=tmp_path / "file" / "cache"):
        assert [outcome(1), outcome(1)] == ["miss", "miss"]
        mc.cache.clear()


def test_the_cache_is_private(fresh_cache):
    outcome(1)
    paths = [fresh_cache, fresh_cache / "binaries", *entries(fresh_cache)]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o600]
    paths[1].chmod(0o777)
    assert outcome(1) == "miss"


def test_the_least_recently_used_go_first(fresh_cache):
    for value in (1, 2, 3):
        outcome(value)
    for path in entries(fresh_cache):
        os.utime(path, (0, 0))
    outcome(1)
    with mc.settings.override(cache_size=mc.cache.info().bytes):
        outcome(4)
        assert mc.cache.info().bytes <= mc.settings.cache_size
    assert [outcome(1), outcome(4)] == ["hit", "hit"]


def test_clearing_spares_other_files(fresh_cache):
    outcome(1)
    (fresh_cache / "binaries/notes.txt").touch()
    mc.cache.clear()
    assert [path.name for path in entries(fresh_cache)] == ["notes.txt"] and mc.cache.info()[2:] == (0, 0)


@pytest.mark.extended
def test_new_processes_hit_until_a_helper_is_edited(python, tmp_path):
    script = """
        import sys
        from helpers import shift

        @mc.kernel
        def put(out):
            a, b, c = 1, 2, 3
            for i in range(out.size):
                if i:
                    a, b, c = b, c, a
                out[i] = shift(a + b - c)

        out = np.zeros(1, np.int32)
        put(out, grid=1)
        assert "ml_dtypes" not in sys.modules, "it takes half a second to import"
        print(out[0], mc.cache.info().hits, "manycore.compiler.passes" in sys.modules)
    """
    seen = []
    for seed, amount in enumerate((5, 5, 6)):
        (tmp_path / "helpers.py").write_text(f"def shift(x):\n    return x + {amount}\n")
        seen.append(python(script, MANYCORE_CACHE_DIR=str(tmp_path / "cache"), PYTHONHASHSEED=str(seed)).stdout)
    assert seen == ["5 0 True\n", "5 1 False\n", "6 0 True\n"]
