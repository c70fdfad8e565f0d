"""Structured arrays, on the host and as device arrays."""

import numpy as np
import pytest

import manycore as mc
from manycore.conformance.topics import records
from manycore.conformance.values import LINE, blank
from tests.unit.compiler.support import load, run_in_python

BODY = np.dtype([("name", "U3"), ("mass", "f4"), ("at", "f4", (2, 2))])


def test_a_device_array_holds_records(device):
    state, out = records.particles("packed"), blank((LINE, 3), np.float32)
    there, result = mc.asarray(state, device=device), mc.asarray(out, device=device)
    for _ in range(2):
        mc.kernel(records.advance)(there, result, grid=LINE)
        run_in_python(records.advance, state, out, grid=LINE)
    for name in ("tag", "mass"):
        assert np.array_equal(there.numpy()[name], state[name])
    assert np.allclose(there["at"].numpy(), state["at"], rtol=1e-3)  # a device may fuse
    assert np.array_equal(there[::-3]["tag"]["count"].numpy(), state[::-3]["tag"]["count"])
    zeros = mc.zeros(5, state.dtype, device=device)
    zeros["mass"][1::2] = 2
    assert zeros.numpy().tobytes() == np.array([((0, 0), 2 * (n % 2), 0) for n in range(5)], state.dtype).tobytes()
    assert "'mass'" in repr(zeros)
    with pytest.raises(mc.Error, match="no field 'weight'"):
        zeros["weight"]


@pytest.mark.parametrize("spec", ["cpu", "debug"])
def test_globals_annotations_and_fields_that_kernels_lack(tmp_path, spec):
    text = f"""
    TABLE = np.ones((2, 3), {BODY.descr})
    def kernel(bodies: mc.Array[TABLE.dtype, (2,)], out):
        for row in TABLE:
            for body in row:
                out[0] += body["mass"] * np.trace(body["at"])
        out[1] = bodies["mass"].sum() + len(bodies) + bodies[1][1]
    def named(bodies):
        bodies[0]["name"]
    """
    module, out = load(tmp_path, text), np.zeros(2)
    kernel = mc.kernel(module.kernel)
    for mass in (1, 5):
        module.TABLE["mass"], out[:] = mass, 0
        kernel(module.TABLE[:, 0].copy(), out, grid=1, device=spec)
        assert out.tolist() == [12 * mass, 3 * mass + 2]
    with pytest.raises(mc.LaunchError, match="annotated"):
        kernel(module.TABLE[0].copy(), out, grid=1, device=spec)
    with pytest.raises(mc.CompileError, match="which kernels lack"):
        mc.kernel(module.named)(module.TABLE[0], grid=1, device=spec)


def test_what_cannot_take_records_says_so():
    array = mc.zeros(4, [("a", "f4"), ("b", "u1")], device="cpu")
    with pytest.raises(BufferError, match="field"):
        np.from_dlpack(array)
    with pytest.raises(mc.Error, match="field"):
        mc.ops.sum(array)
    with pytest.raises(mc.Error, match="can't hold"):
        mc.zeros(4, [("a", "f4"), ("b", "O")], device="cpu")


def test_records_of_one_size_are_told_apart(tmp_path):
    kernel = mc.kernel(load(tmp_path, "def kernel(r):\n    r[0]['a'] = 1\n").kernel)
    for fields in [[("a", "f4"), ("b", "f4")], [("b", "f4"), ("a", "f4")], [("a", "i4"), ("b", "f4")]] * 2:
        record = np.zeros(1, fields)
        kernel(record, grid=1, device="cpu")
        assert (record["a"], record["b"]) == (1, 0)
