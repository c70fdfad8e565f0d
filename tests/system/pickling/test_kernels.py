import copy
import importlib.util
import linecache
import pickle
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest

import manycore as mc

STORED = Path(__file__).with_name("stored.pickle")

# `stored.pickle` is `pickle.dumps(saved)` from this script, run as waves.py by Python 3.11. Never make it again: it
# stands for the pickles that users have kept. The array's device was edited to one that exists nowhere.
WAVES = """
    import enum
    import math
    from typing import NamedTuple

    SCALE = 3
    TABLE = np.arange(4.0)
    Count = mc.Const[int]
    halves = {"é": 0, "half": lambda v: (v
        / 2), "other": lambda v: v / 4}
    half = halves["half"]

    class Mode(enum.IntEnum):
        UP = 1

    class Point(NamedTuple):
        x: float
        y: float = 4.0

        def __abs__(self):
            return math.sqrt(self.x * self.x + self.__squared)

        @property
        def __squared(self):
            return self.y * self.y

    def pick(i, table=TABLE):
        return table[i]  # é

    def make(offset):
        @mc.kernel(
            fastmath=True,
        )
        def wave(out: mc.Array[np.float64, 1], count: Count = 2):
            i = mc.global_id(0)
            spare = mc.local(count, np.float64)
            out[i] = SCALE * pick(i) + half(abs(Point(3.0))) + offset + spare[0] + Mode.UP
        return wave

    saved = {"kernel": make(100), "array": mc.asarray(np.arange(3, dtype=np.int16), device="cpu")}
"""
FUTURE = "from __future__ import annotations\n"


def launched(kernel, *arguments, size=4, device="cpu"):
    out = np.zeros(size)
    kernel(out, *arguments, grid=size, device=device)
    return out.tolist()


def check_waves(wave, device):
    assert launched(wave, device=device) == [103.5, 106.5, 109.5, 112.5]
    assert wave.options.fastmath
    with pytest.raises(mc.LaunchError, match=r"annotated mc.Array\[float64, 1\]"):
        wave(np.zeros(4, np.int32), grid=4)
    with pytest.raises(mc.KernelError, match=r'(?s)SCALE \* pick\(i\).*", line 32.*table\[i\]  # é\n {11}\^{8}$'):
        launched(wave, size=5, device=device)


@pytest.mark.parametrize("module", ["pickle", "cloudpickle"])
def test_a_kernel_runs_where_its_script_is_gone(run, tmp_path, module):
    run(f"{WAVES}\n    import {module}\n    open('saved', 'wb').write({module}.dumps(saved))", FUTURE)
    wave = pickle.loads((tmp_path / "saved").read_bytes())["kernel"]
    check_waves(wave, "cpu")
    (tmp_path / "données.py").write_text("another = 'file'\n" * 50)
    check_waves(pickle.loads(pickle.dumps(wave)), "debug")


def test_a_stored_pickle_loads():
    saved = pickle.loads(STORED.read_bytes())
    check_waves(saved["kernel"], "cpu")
    assert saved["array"].numpy().tolist() == [0, 1, 2]
    assert saved["array"].device is mc.current_device()


def test_kernels_of_notebook_cells(run, tmp_path):
    run("""
        import linecache

        def cell(name, text):
            linecache.cache[name] = len(text), None, text.splitlines(True), name
            exec(compile(text, name, "exec"), globals())

        cell("<cell 1>", "def twice(v):\\n\\treturn 2 * v")
        cell("<cell 2>", "@mc.kernel\\r\\ndef fill(out):\\r\\n    out[mc.global_id(0)] = twice(21)\\r\\n")
        cell("<cell 3>", "@mc.kernel\\ndef wrong(out):\\n    out[0] = [twice(1)].pop()\\n")
        open("saved", "wb").write(pickle.dumps((fill, wrong)))
    """)
    fill, wrong = pickle.loads((tmp_path / "saved").read_bytes())
    assert not linecache.getlines("<cell 1>")
    assert launched(fill) == [42] * 4
    with pytest.raises(mc.CompileError, match=r'"<cell 3>", line 3.*\n +out\[0\] = \[twice\(1\)\]'):
        launched(wrong)


def test_a_spawned_process_gets_the_constants_and_knows_the_classes(run):
    printed = run("""
        import enum, multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from typing import NamedTuple

        SCALE = 1

        class Mode(enum.Enum):
            FAST = "fast"

        class Pair(NamedTuple):
            a: float
            b: float

            def total(self):
                return SCALE * (self.a + self.b)

        def work(kernel, array, *arguments, grid=2):
            kernel(array, *arguments, grid=grid)
            return array

        if __name__ == "__main__":
            SCALE = 10

            @mc.kernel
            def fill(out, pair, mode: mc.Const):
                i = mc.global_id(0)
                chosen = pair if i else Pair(5.0, 0.0)
                out[i] = chosen.total() + (mode is Mode.FAST) + SCALE

            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                arguments = fill, mc.zeros(2, device="cpu"), Pair(1.0, 2.0), Mode.FAST
                print(pool.submit(work, *arguments).result().numpy())
                error = pool.submit(work, *arguments, grid=3).exception()
                print(type(error) is mc.KernelError, "out[i] = chosen.total()" in str(error))
    """)
    assert printed == "[61. 41.]\nTrue True"


def test_a_class_is_one_with_that_of_arguments_sent_by_cloudpickle(run, tmp_path):
    run("""
        import cloudpickle
        from math import sqrt
        from typing import NamedTuple

        class Pair(NamedTuple):
            a: float
            b: float

            def norm(self):
                return sqrt(self.a**2 + np.square(self.b))

        @mc.kernel
        def fill(out, pair):
            i = mc.global_id(0)
            out[i] = (pair if i else Pair(6.0, 8.0)).norm()

        open("saved", "wb").write(cloudpickle.dumps((fill, Pair(3.0, 4.0))))
    """)
    assert launched(*pickle.loads((tmp_path / "saved").read_bytes())) == [10, 5, 5, 5]


def test_what_arrives_as_an_argument_needs_an_annotation_or_its_file(run, tmp_path):
    script = """
        import cloudpickle
        from typing import NamedTuple

        class Box(NamedTuple):
            side: float

            def volume(self):
                return self.side**3

        def negated(v):
            return -v

        @mc.kernel
        def fill(out, box: Box, then):
            out[mc.global_id(0)] = then(box.volume())

        open("saved", "wb").write(cloudpickle.dumps((fill, Box(2.0), negated)))
        open("copy", "wb").write(open(__file__, "rb").read())
    """
    run(script, FUTURE)
    fill, box, negated = pickle.loads((tmp_path / "saved").read_bytes())
    assert launched(fill, box, abs) == [8] * 4
    with pytest.raises(mc.CompileError, match="source of negated can't be found"):
        launched(fill, box, negated)
    (tmp_path / "copy").rename(tmp_path / "données.py")
    assert launched(fill, box, negated) == [-8] * 4


def test_a_kernel_of_a_module_goes_by_name_unless_asked(tmp_path, monkeypatch):
    path = tmp_path / "filters.py"
    path.write_text("import manycore as mc\n@mc.kernel\ndef fill(out):\n    out[mc.global_id(0)] = 7\n")
    spec = importlib.util.spec_from_file_location("filters", path)
    filters = importlib.util.module_from_spec(spec)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "filters", filters)
        spec.loader.exec_module(filters)
        assert pickle.loads(pickle.dumps(filters.fill)) is filters.fill
        cloudpickle.register_pickle_by_value(filters)
        saved = pickle.dumps(filters.fill)
        cloudpickle.unregister_pickle_by_value(filters)
    path.unlink()
    assert launched(pickle.loads(saved)) == [7] * 4


@pytest.mark.parametrize("place", [np.array, lambda data: mc.asarray(data, device="cpu")])
def test_kernels_that_are_pickled_together_still_share_their_arrays(place):
    field = place([0.0] * 4)

    @mc.kernel
    def write():
        field[mc.global_id(0)] = 3

    @mc.kernel
    def read(out):
        out[mc.global_id(0)] = field[mc.global_id(0)]

    new_write, new_read, new_field = pickle.loads(pickle.dumps((write, read, field)))
    new_write(grid=4)
    assert launched(new_read) == np.asarray(new_field).tolist() == [3] * 4
    assert launched(read) == [0] * 4


def test_loading_at_home_leaves_the_original_live():
    scale = 1

    class Box(NamedTuple):
        side: float

        def scaled(self):
            return self.side * scale

    @mc.kernel
    def fill(out):
        out[mc.global_id(0)] = Box(2.0).scaled()

    pickle.loads(pickle.dumps(fill))
    scale = 5
    assert launched(fill) == [10] * 4
    assert copy.copy(fill) is fill
    assert copy.deepcopy([fill])[0] is fill


SWEEP = """
    import cloudpickle, enum
    from typing import NamedTuple

    def gain():
        return GAIN

    class Model:
        def __call__(self):
            return GAIN

        def apply(self):
            return gain()

        @property
        def size(self):
            return GAIN

        @classmethod
        def of_class(cls):
            return cls.factor

    class Derived(Model):
        def __call__(self):
            return 10 * self.apply()

    class Pair(NamedTuple):
        a: float

        def scaled(self):
            return self.a * GAIN

    class Mode(enum.Enum):
        FAST = 1

        def speed(self):
            return GAIN

    model = Model()

    @mc.kernel
    def fill(out, pair, mode: mc.Const, given, derived):
        out[0], out[1], out[2], out[3] = model(), model.apply(), model.size, Model.of_class()
        out[4], out[5], out[6], out[7] = pair.scaled(), mode.speed(), given(), derived() / 10
        out[8] = GAIN * (type(pair) is Pair and mode is Mode.FAST and type(given) is Model)
        out[9] = GAIN * isinstance(derived, Model)

    saved = []
    for GAIN in (1.0, 2.0, 3.0):
        Model.factor = GAIN
        saved.append(pickle.dumps(fill))
    GAIN = Model.factor = 4.0
    arguments = Pair(1.0), Mode.FAST, Model(), Derived()
    open("saved", "wb").write(cloudpickle.dumps((saved, arguments)))
    open("copy", "wb").write(open(__file__, "rb").read())
    for kernel in [*map(pickle.loads, saved), fill]:
        kernel(out := np.zeros(10), *arguments, grid=1)
        print(*set(out.tolist()))
"""


def test_kernels_keep_their_own_globals_through_methods(run, tmp_path):
    assert run(SWEEP).split() == ["1.0", "2.0", "3.0", "4.0"]
    (tmp_path / "copy").rename(tmp_path / "données.py")  # for `Derived`, which no kernel names
    saved, arguments = pickle.loads((tmp_path / "saved").read_bytes())
    kernels = [pickle.loads(each) for each in saved]
    kernels += [pickle.loads(pickle.dumps(kernel)) for kernel in kernels]
    for device in ("cpu", "cpu", "debug"):
        for kernel, gain in zip(kernels, [1, 2, 3] * 2, strict=True):
            kernel(out := np.zeros(10), *arguments, grid=1, device=device)
            assert out.tolist() == [gain] * 10


def test_a_function_with_no_source_binds_a_pickle_to_its_python(monkeypatch):
    @dataclass(frozen=True)
    class Settings:
        gain: float

    settings = Settings(1.5)

    @mc.kernel
    def fill(out):
        out[mc.global_id(0)] = settings.gain

    saved = pickle.dumps(fill)
    assert launched(pickle.loads(saved)) == [1.5] * 4
    monkeypatch.setattr(importlib.util, "MAGIC_NUMBER", b"else")
    with pytest.raises(pickle.UnpicklingError, match=r"needs Python 3\.\d+.*a function with no source"):
        pickle.loads(saved)


def test_a_value_that_cannot_travel_is_an_error():
    lock = threading.Lock()

    @mc.kernel
    def fill(out):
        out[0] = lock.locked()

    with pytest.raises(pickle.PicklingError, match=r"kernel .*fill uses a value that can't be pickled.*lock"):
        pickle.dumps(fill)
