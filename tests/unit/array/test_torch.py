"""Work that PyTorch can't see must keep its rules. Each way of writing is tried cold and warm."""

import subprocess
import sys
import weakref

import numpy as np
import pytest

import manycore as mc

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")


@mc.kernel
def double(x, y):
    y[mc.global_id(0)] = 2 * x[mc.global_id(0)]


@mc.kernel
def double_pair(pair):
    pair[1][mc.global_id(0)] = 2 * pair[0][mc.global_id(0)]


def through_a_global(x, y):
    global TARGET
    TARGET = mc.from_dlpack(y)
    double_into_target(x, grid=4)


@mc.kernel
def double_into_target(x):
    TARGET[mc.global_id(0)] = 2 * x[mc.global_id(0)]


native = mc.Program("void twice(const float *x, float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }", "c")
twice = native.kernel("twice")

WRITES = {
    "kernel": lambda x, y: double(x, y, grid=4),
    "keywords": lambda x, y: double(y=y, x=x, grid=4),
    "tuple": lambda x, y: double_pair((x, y), grid=4),
    "global": through_a_global,
    "native": lambda x, y: twice(x, y, grid=4, group=1),
    "operator": lambda x, y: mc.ops.add(x, x, out=y),
    "scan": lambda x, y: mc.ops.cumsum(x, out=y),
    "copy": lambda x, y: mc.copy(y, x),
}
OF_ARRAYS = WRITES | {
    "view": lambda x, y: double(x, y[::-1].reshape(2, 2).reshape(4), grid=4),
    "host view": lambda x, y: double(x, np.asarray(y)[::-1], grid=4),
    "fill": lambda x, y: y.fill(3),
    "assignment": lambda x, y: y.__setitem__(..., x),
    "in place": lambda x, y: y.__iadd__(x),
    "ufunc": lambda x, y: np.exp(x, out=y),
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
each_write_of_arrays = pytest.mark.parametrize("write", OF_ARRAYS.values(), ids=OF_ARRAYS)


@pytest.fixture(autouse=True)
def on_the_cpu():
    with mc.device("cpu"):
        yield


def warmed(write, wrap=lambda tensor: tensor):
    for stride in (1, 1, 2, 2):
        write(wrap(torch.ones(4)), wrap(torch.zeros(4 * stride)[:: 1 if write is WRITES["native"] else stride]))
    return write


def check_versions(write, wrap):
    x, y = torch.ones(4), torch.zeros(4)
    arguments = wrap(x), wrap(y)
    for _ in range(3):
        before = y._version
        write(*arguments)
        assert y._version > before and x._version == 0 and y.all()


@each_write
def test_writes_bump_the_version(write):
    check_versions(write, lambda tensor: tensor)


@each_write_of_arrays
def test_writes_through_an_array_bump_the_version(write):
    check_versions(write, mc.from_dlpack)


def test_every_device_bumps_the_version(device):
    with device:
        check_versions(WRITES["kernel"], lambda tensor: tensor)
        check_versions(WRITES["operator"], lambda tensor: tensor)


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, mc.from_dlpack])
def test_caches_and_products_bump_the_version(wrap):
    q, written = np.ones((1, 4, 4), np.float32), [torch.zeros(1, 4, 4) for _ in range(3)]
    k_cache, v_cache, out = map(wrap, written)
    for _ in range(3):
        before = [tensor._version for tensor in written]
        mc.ops.attention(q, q, q, k_cache, v_cache)
        with mc.settings.override(autotune=True):
            mc.ops.gemm(q, q, out=out)
        assert all(tensor._version > version for tensor, version in zip(written, before, strict=True))


def test_autograd_notices_that_a_saved_tensor_was_overwritten():
    y = torch.ones(4, requires_grad=True).exp()
    warmed(WRITES["kernel"])(y.detach(), y.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_tensors_and_their_arrays_stay_on_the_native_path(slow_launches):
    x, y = torch.nn.Parameter(torch.ones(4)), torch.zeros(4)
    array = mc.from_dlpack(y)
    for _ in range(2):
        slow_launches.clear()
        with torch.no_grad():
            double(x, y, grid=4)
        double(array, array, grid=4)
    assert not slow_launches and y._version == 4


def test_inference_tensors_have_no_version_to_bump():
    with torch.inference_mode():
        y = torch.ones(4)
        for each in (y, y, mc.from_dlpack(y)):
            double(each, each, grid=4)
    assert y.tolist() == [8] * 4


def test_an_array_keeps_no_graph_alive():
    y = torch.ones(4, requires_grad=True) * 2
    with torch.no_grad():
        array, alive = mc.from_dlpack(y), weakref.ref(y)
    del y
    assert alive() is None and array.numpy().tolist() == [2] * 4


@each_write
def test_a_gradient_is_never_dropped(write):
    weights, plain = torch.ones(4, requires_grad=True), torch.zeros(4)
    warmed(write)
    for x, y in ((weights, plain), (plain, weights), (weights * 2, plain)):
        with pytest.raises(mc.LaunchError, match=r"requires a gradient.*detach.*no_grad.*autograd\.Function"):
            write(x, y)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(mc.LaunchError, match="tangent"):
        write(torch.autograd.forward_ad.make_dual(torch.ones(4), torch.ones(4)), plain)
    assert not plain.any() and plain._version == weights._version == 0
    with torch.no_grad():
        write(weights, plain)
    assert plain.all()


def test_only_the_elements_need_a_gradient():
    weights = torch.ones(4, requires_grad=True)
    for read in (mc.asarray, mc.from_dlpack, mc.ops.sum, mc.zeros(4).__add__, mc.zeros(4).__eq__):
        with pytest.raises(mc.LaunchError, match="requires a gradient"):
            read(weights)
    with pytest.raises(mc.LaunchError, match="requires a gradient"):
        mc.ops.sum(np.ones(2), initial=weights[0])
    assert mc.zeros_like(weights).shape == (4,) and double.inspect(weights, weights, grid=4)


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.empty_like(x)
        double(x, y, grid=4)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return Double.apply(gradient)


@torch.library.custom_op("manycore_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return Double.forward(None, x)


doubled.register_fake(torch.empty_like)
doubled.register_autograd(lambda ctx, gradient: doubled(gradient))


@pytest.mark.parametrize("function", [Double.apply, doubled])
def test_the_ways_out_give_gradients_and_traces(function):
    x = torch.ones(4, requires_grad=True)
    (first,) = torch.autograd.grad(function(x).square().sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), x)
    assert first.tolist() == second.tolist() == [8] * 4
    assert torch.jit.trace(lambda x: function(x), torch.ones(4))(torch.full((4,), 5.0)).tolist() == [10] * 4


TRACERS = {
    "make_fx": make_fx,
    "pre-dispatch": lambda function: make_fx(function, pre_dispatch=True),
    "fake": lambda function: make_fx(function, tracing_mode="fake"),
    "symbolic": lambda function: make_fx(function, tracing_mode="symbolic"),
    "jit": lambda function: lambda x: torch.jit.trace(function, x),
    "vmap": lambda function: lambda x: torch.vmap(function)(x[None])[0],
    "grad": lambda function: torch.func.grad(lambda x: function(x).sum()),
    "functionalize": torch.func.functionalize,
}


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
@each_write
def test_no_trace_loses_a_write(write, trace):
    def function(x):
        y = torch.empty_like(x)
        write(x, y)
        return y

    warmed(write)
    with pytest.raises(mc.LaunchError, match="custom_op"):
        trace(function)(torch.ones(4))


@each_write_of_arrays
def test_no_trace_loses_a_write_through_an_array(write):
    y = torch.zeros(4)
    arguments = mc.ones(4, np.float32), mc.from_dlpack(y)
    for _ in range(2):
        write(*arguments)
    with pytest.raises(mc.LaunchError, match="custom_op"):
        make_fx(lambda x: (write(*arguments), x + y)[1])(torch.ones(4))


def test_a_custom_op_is_traced_and_other_modes_are_no_tracers():
    from torch.utils.flop_counter import FlopCounterMode

    for name in ("make_fx", "pre-dispatch", "fake"):
        graph = TRACERS[name](lambda x: doubled(x))(torch.ones(4))
        assert graph(torch.full((4,), 5.0)).tolist() == [10] * 4
    with FlopCounterMode(display=False), torch.device("cpu"):
        check_versions(WRITES["kernel"], lambda tensor: tensor)


@pytest.mark.parametrize("name", sorted(OF_ARRAYS.keys() - {"native", "view"}))
def test_an_expanded_tensor_is_read_but_never_written(name):
    one, y = torch.ones(1), torch.zeros(4)
    for wrap in (mc.from_dlpack, *[lambda tensor: tensor] * (name in WRITES)):
        write = warmed(OF_ARRAYS[name], wrap)
        write(wrap(one.expand(4)), wrap(y))
        with pytest.raises(mc.LaunchError, match="expanded"):
            write(wrap(y), wrap(one.expand(4)))
    assert y.all() and one.item() == 1


def test_only_elements_that_really_overlap_are_refused():
    @mc.kernel
    def count(out):
        out[mc.global_id(0), mc.global_id(1)] += 1

    memory = torch.zeros(9)
    for _ in range(2):
        count(memory.as_strided((3, 2), (2, 3)), grid=(3, 2))
        count(memory[:2].expand(3, 2)[:1], grid=(1, 2))
        for overlapping in (memory[:4].unfold(0, 2, 1), memory.as_strided((3, 2), (2, 4))):
            with pytest.raises(mc.LaunchError, match="overlap"):
                count(overlapping, grid=(3, 2))
    assert memory.tolist() == [4, 2, 2, 2, 2, 2, 0, 2, 0]


@each_write
def test_a_lazily_negated_tensor_is_refused(write):
    negated = torch.ones(4, dtype=torch.complex64).conj().imag
    for x, y in ((negated, torch.zeros(4)), (torch.ones(4), negated)):
        with pytest.raises(mc.LaunchError, match="resolve_neg"):
            warmed(write)(x, y)


COMPILED = """
import sys, torch, numpy as np
import manycore as mc
from torch._dynamo import convert_frame

@mc.kernel
def double(x, y):
    y[mc.global_id(0)] = 2 * x[mc.global_id(0)]

traced, compile_frame = [], convert_frame._compile
convert_frame._compile = lambda code, *args, **options: traced.append(code) or compile_frame(code, *args, **options)

@torch.compile(backend="eager")
def step(x):
    y = torch.empty_like(x)
    double(x + 1, y, grid=4)
    double(y, y, grid=4, device="debug")
    mc.ops.add(y, y, out=y)
    array = mc.asarray(y, device="cpu") * 2 + mc.zeros(4, np.float32, device="cpu")
    mc.copy(y, array)
    return y + 1

for value in (1.0, 2.0, 3.0):
    assert step(torch.full((4,), value)).tolist() == [16 * (value + 1) + 1] * 4
others = [code for code in traced if code.co_filename != __file__ and not code.co_filename.endswith("dynamo.py")]
assert traced and not others, others
"""


def test_dynamo_traces_none_of_our_code(tmp_path):
    (tmp_path / "compiled.py").write_text(COMPILED)
    done = subprocess.run([sys.executable, tmp_path / "compiled.py"], capture_output=True, text=True)
    assert done.returncode == 0 and "dynamo" not in done.stderr.lower(), done.stderr
