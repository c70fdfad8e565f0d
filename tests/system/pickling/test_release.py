"""Pickles that version 0.1 wrote."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import manycore as mc

# `release.pickle` is `pickle.dumps(saved)` from this script, run by version 0.1. Never make it again.
SCRIPT = """
import numpy as np
import manycore as mc
from manycore import copy, from_dlpack, global_id, kernel

generator = mc.Generator(7, "cpu")
generator.random(5)
table = mc.asarray([1.0, 2.0, 3.0], device="cpu")

class Model:
    gain = 10

    def host_only(self, x):
        return copy, from_dlpack, kernel, mc.random

model = Model()

@mc.kernel
def inner(x):
    return x + 1

@mc.kernel(float32=True)
def outer(out: mc.Array[np.float64, 1], count: mc.Const[int] = 2):
    i = global_id(0)
    out[i] = inner.function(table[i]) * model.gain + count

saved = {
    "kernel": outer,
    "table": table,
    "halves": mc.full((2, 2), 1.5, "bfloat16", device="cpu").T,
    "records": mc.zeros(2, np.dtype([("a", "i4"), ("b", "f4")]), device="debug"),
    "device": mc.device("debug"),
    "generator": generator,
    "state": generator.state,
    "error": mc.KernelError("lost"),
}
"""


@pytest.fixture
def saved():
    return pickle.loads(Path(__file__).with_name("release.pickle").read_bytes())


def test_a_kernel_runs_and_shares_its_array(saved):
    saved["table"][0] = 5
    saved["kernel"](out := np.zeros(3), grid=3)
    assert out.tolist() == [62, 32, 42]


def test_arrays_keep_their_types_and_devices(saved):
    assert type(saved["halves"]) is mc.Array
    assert (saved["halves"].dtype.name, saved["halves"].numpy().tolist()) == ("bfloat16", [[1.5, 1.5]] * 2)
    assert saved["records"].numpy().tolist() == [(0, 0.0)] * 2
    assert saved["records"].device is saved["device"] is mc.device("debug")
    assert type(saved["error"]) is mc.KernelError


def test_a_generator_goes_on_where_it_was(saved):
    assert saved["generator"].state == saved["state"] == (7, 5)
    assert saved["generator"].random(3).numpy().tolist() == mc.Generator(7, "cpu").random(8).numpy()[5:].tolist()


def test_new_pickles_name_the_loaders_that_never_move(saved):
    again = pickle.dumps([saved[name] for name in ("table", "device")]) + pickle.dumps(saved["kernel"])
    assert b"manycore.pickling.loaders" in again
    assert b"manycore.runtime.arrays" not in again and b"manycore.runtime.pickling" not in again


@pytest.mark.parametrize("path", ["runtime.streams.synchronize", "runtime.transfer.copy", "random.generators.seed"])
def test_a_public_function_that_was_pickled_by_name(path):
    module, _, name = f"manycore.{path}".rpartition(".")
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is getattr(mc, name)
