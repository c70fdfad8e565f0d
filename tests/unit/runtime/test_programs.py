import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manycore as mc

# What differs between the languages: the words before a kernel and before a pointer, and the ids x and y.
SPELLINGS = {
    "c": ("", "", "get_global_id(0)", "get_global_id(1)"),
    "opencl": ("__kernel", "__global", "get_global_id(0)", "get_global_id(1)"),
    "cuda": (
        'extern "C" __global__',
        "",
        "(blockIdx.x * blockDim.x + threadIdx.x)",
        "(blockIdx.y * blockDim.y + threadIdx.y)",
    ),
}
SPELLINGS["hip"] = SPELLINGS["cuda"]
SOURCE = """
#include "scale.h"
KERNEL void saxpy(float a, short shift, GLOBAL const float *x, GLOBAL float *y) { y[X] += SCALE * a * x[X] + shift; }
KERNEL void ids(GLOBAL int *out, int width) { out[Y * width + X] = 100 * Y + X; }
"""
SUFFIXES = {"c": ".c", "opencl": ".cl", "cuda": ".cu", "hip": ".hip"}


@pytest.fixture
def language(device):
    known = device.languages & SPELLINGS.keys()
    if not known:
        pytest.skip("the device runs no native programs")
    with device:
        yield min(known)


def spelled(language, source=SOURCE):
    return (
        "".join(f"#define {a} {b}\n" for a, b in zip(("KERNEL", "GLOBAL", "X", "Y"), SPELLINGS[language], strict=True))
        + source
    )


def program(language, scale=2):
    return mc.Program(spelled(language), language, includes={"scale.h": f"#define SCALE {scale}"})


def scale_of(program):
    y = np.zeros(4, np.float32)
    program.kernel("saxpy")(1, 0, np.ones(4, np.float32), y, grid=4, group=2)
    return y[0]


def test_host_and_device_arrays_on_any_stream(language):
    saxpy, x = program(language).kernel("saxpy"), np.arange(9, dtype=np.float32)[1:]
    x.flags.writeable = False
    y, stream = mc.ones(8, np.float32), mc.Stream()
    saxpy(0.5, np.int16(-3), x, y, grid=8, group=4)
    saxpy(np.float64(1), np.int16(0), y, y, grid=8, group=4, stream=stream)
    assert_array_equal(y.numpy(), 3 * (x - 2))


def test_the_last_axis_is_x(language):
    out = np.zeros((4, 6), np.int32)
    program(language).kernel("ids")(out, 6, grid=(4, 6), group=(2, 3))
    assert_array_equal(out, 100 * np.arange(4)[:, None] + np.arange(6))


OUT = np.zeros(8, np.int32)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((OUT, 8), {"group": None}, "needs `group`"),
        ((OUT, 8), {"group": 3}, "up to 6"),
        ((OUT, 8), {"grid": 2**20, "group": 2**20}, "allows"),
        ((OUT,), {}, "takes 2 arguments"),
        ((1, 8), {}, "declared as an array"),
        ((OUT, OUT), {}, "declared as a number"),
        ((OUT, 8.5), {}, "int32"),
        ((OUT, 2**31), {}, "range"),
        ((OUT, "8"), {}, "str"),
        ((OUT.astype(np.int64), 8), {}, "holds int64"),
        ((OUT[::2], 8), {}, "contiguous"),
        ((np.frombuffer(bytes(32), np.int32), 8), {}, "read-only"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_launches(language, arguments, keywords, message):
    with pytest.raises(mc.LaunchError, match=message):
        program(language).kernel("ids")(*arguments, **{"grid": 4, "group": 4} | keywords)
    assert not OUT.any()


def test_warm_launches_are_checked_and_ordered_too(language, device):
    ids, stream = program(language).kernel("ids"), mc.Stream()
    out = mc.zeros(8, np.int32)
    for width, where in ((1, None), (2, stream), (7, None)):
        out.fill(0)
        ids(out, width, grid=(2, 1), group=(1, 1), stream=where)
        assert out.numpy().nonzero()[0].tolist() == [width]
    for array, width in ((out, 2**31), (out[::2], 1), (out.view(np.float32), 1)):
        with pytest.raises(mc.LaunchError):
            ids(array, width, grid=(2, 1), group=(1, 1))
    device.platform.default_context.release_programs(ids.program)
    ids(out, 3, grid=(2, 1), group=(1, 1))
    assert out[3].item() == 100


def test_a_failed_build_has_the_log_and_leaves_nothing(language, fresh_cache):
    broken = mc.Program(spelled(language, "KERNEL void f(GLOBAL int *a) { a[0] = undeclared_thing; }"), language)
    for _ in range(2):
        with pytest.raises(mc.CompileError, match="undeclared_thing"):
            broken.build()
    assert mc.cache.info().entries == 0
    with pytest.raises(mc.CompileError, match="saxpy"):
        program(language).kernel("absent")(grid=1, group=1)


def test_a_context_builds_a_program_once(language, device, fresh_cache):
    with mc.Context([device]) as context:
        before = mc.cache.info()
        threads = [threading.Thread(target=program(language, n % 2).build, args=(device, context)) for n in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert mc.cache.info()[:2] == (before.hits, before.misses + 2)
        context.release_programs(program(language, 1))
        with mc.Stream(context=context):
            assert [scale_of(program(language, scale)) for scale in (0, 1)] == [0, 1]
        assert mc.cache.info()[:2] == (before.hits + 1, before.misses + 2)


def test_files_as_people_save_them_and_edited_headers(language, tmp_path):
    folder = tmp_path / "mes données"
    (folder / "deep").mkdir(parents=True)
    path = folder / f"noyau{SUFFIXES[language]}"
    path.write_text("// café\n" + spelled(language), encoding="utf-8-sig", newline="\r\n")
    (folder / "scale.h").write_text('#include "deep/outer.h"\n')
    (folder / "deep/outer.h").write_text('#include "inner.h"\n', encoding="utf-8-sig")
    for scale in (3, 4):
        (folder / "deep/inner.h").write_text(f"#define SCALE ({scale} + MORE)\n")
        assert scale_of(mc.Program.from_file(path, options=["-DMORE=10"])) == scale + 10


def test_a_header_that_a_macro_names_is_never_stale(language, tmp_path):
    source = spelled(language, SOURCE.replace('#include "scale.h"', '#define NAME "scale.h"\n#include NAME'))
    for scale in (3, 4):
        (tmp_path / "scale.h").write_text(f"#define SCALE {scale}\n")
        assert scale_of(mc.Program(source, language, [f"-I{tmp_path}"])) == scale


def test_bad_programs(tmp_path):
    for act, message in [
        (lambda: mc.Program("", "cobol"), "languages are"),
        (lambda: mc.Program(None, "c"), "must be text"),
        (lambda: mc.Program("", "c", "-O2"), "sequence of strings"),
        (lambda: mc.Program("", "c", includes={"../x.h": ""}), "relative path"),
        (lambda: mc.Program.from_file(tmp_path / "absent.c"), "can't be read"),
        (lambda: mc.Program.from_file(__file__), "suffix"),
    ]:
        with pytest.raises(mc.CompileError, match=message):
            act()
    with pytest.raises(mc.DeviceError, match="cpu doesn't run wgsl"):
        mc.Program("", "wgsl").kernel("f")(grid=1, group=1)


def test_c_signatures_and_queries():
    source = """
        #include <math.h>
        #include <stdint.h>
        typedef struct { float a, b, c; } triple;
        typedef const double *input;
        static void helper(void) {}
        void with_callback(void (*f)(void)) { f(); }
        /* void commented(int a) { */
        __attribute__((noinline)) void mixed(const uint8_t n, triple t, input x, double out[restrict], _Bool on) {
            if (get_global_id(0) == 5 && get_global_id(2) == 1) {
                out[0] = n + t.c + sqrt(x[0]) + on + sizeof "};";
                out[1] = 1000 * get_num_groups(0) + 100 * get_group_id(0) + 10 * get_local_id(0) + get_global_size(2);
            }
        }
    """
    mixed, out = mc.Program(source, "c").kernel("mixed"), np.zeros(2)
    triple, x = np.array((1, 2, 3), "f4,f4,f4")[()], np.frombuffer(np.float64(16).tobytes())
    mixed(200, triple, x, out, True, grid=(2, 1, 9), group=(1, 1, 3))
    assert out.tolist() == [211, 3122]
    with pytest.raises(mc.LaunchError, match=r"`t`.*can't be read"):
        mixed(200, 1.0, x, out, True, grid=1, group=1)


def test_c_programs_leave_denormals_alone():
    mc.Program("void f(void) {}", "c", ["-ffast-math"]).kernel("f")(grid=1, group=1)
    assert np.float32(1e-40) * 1 != 0


def test_a_missing_c_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(mc.DeviceError, match="C compiler"):
        mc.Program("void absent(void) {}", "c").build("cpu")
