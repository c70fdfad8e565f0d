"""Showing, verifying and skipping passes."""

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import ir, pipelines
from manycore.compiler.frontend.passes import pipeline
from manycore.compiler.passes.registry import PASSES, Pass


def smooth(x, out):
    i = mc.global_id(0)
    total = np.float32(0)
    for k in range(3):
        total += x[(i + k) % len(x)]
    out[i] = total // 2


def launch():
    x, out = np.arange(99, dtype=np.float32), np.zeros(99, np.float32)
    mc.kernel(smooth)(x, out, grid=99, device="cpu")
    np.testing.assert_array_equal(out, (x + np.roll(x, -1) + np.roll(x, -2)) // 2)


def stages(target="cpu"):
    return mc.kernel(smooth).inspect(np.zeros(9, np.float32), np.zeros(9, np.float32), grid=9, target=target).stages


def test_inspect_shows_the_pipeline_in_order():
    only_in_some_schedules = ("small-integers", "unroll-far", "interchange")
    passes = {
        "frontend": pipeline.PASSES,
        "high": pipelines.LOWERING,
        "shared": pipelines.CPU.shared,
        "fast": [name for name in pipelines.CPU.fast if name not in only_in_some_schedules],
        "general": pipelines.CPU.general,
    }
    names = ["frontend", *(f"{label}-{name}" for label in passes for name in passes[label])]
    names += [f"{version}-{name}" for version in ("edge", "fast", "general") for name in pipelines.VECTORS]
    assert list(stages("cpu:avx512")) == [f"{number:02}-{name}" for number, name in enumerate(names)]


def test_dumps_go_to_a_folder_even_for_a_cached_kernel(tmp_path):
    launch()
    with mc.settings.override(dump_ir=tmp_path / "é"):
        launch()
    [folder] = (tmp_path / "é").iterdir()
    assert {path.stem: path.read_text() for path in folder.iterdir()} == stages()


def test_dumps_go_to_standard_error(capsys):
    with mc.settings.override(dump_ir="1"):
        launch()
    assert "# kernel smooth, stage 10-shared-lower-group-ids\nprogram of" in capsys.readouterr().err


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with mc.settings.override(dump_ir=tmp_path / "file"), pytest.raises(mc.CompileError, match="can't be dumped"):
        launch()


@pytest.mark.parametrize("name", [name for name in pipelines.CPU.fast if not PASSES[name].is_required])
def test_a_pass_can_be_skipped(name):
    with mc.settings.override(skip_passes=[name]):
        launch()
        assert not any(stage.endswith(f"fast-{name}") for stage in stages())


@pytest.mark.parametrize("name", ["lower", "no-such-pass"])
def test_others_cannot(name):
    with mc.settings.override(skip_passes=name), pytest.raises(mc.CompileError, match=f"{name}' can't be skipped"):
        launch()


def test_the_tests_verify_after_every_pass(monkeypatch):
    def drop_the_first(program, context):
        del program.body.body.nodes[0]
        return program

    monkeypatch.setitem(PASSES, "sink-stores", Pass(drop_the_first, is_in_place=True))
    with pytest.raises(ir.InvalidProgram, match="fast-sink-stores"):
        stages()
