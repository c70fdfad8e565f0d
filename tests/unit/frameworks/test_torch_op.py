import copy
import io
import pickle
import types

import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp
from tests.unit.frameworks import samples

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
close = torch.testing.assert_close
layer, plain = mc.torch_op(samples.layer), samples.layer_in(torch)


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    with mc.device("cpu"):
        yield


def inputs(dtype=np.float64, rows=4):
    return tuple(torch.tensor(array, requires_grad=True) for array in samples.inputs(dtype, rows))


def with_gradients(function, *arguments):
    result = function(*arguments)
    weights = torch.linspace(1, 2, result.numel(), dtype=result.dtype).reshape(result.shape)
    return result, torch.autograd.grad(result, [each for each in arguments if torch.is_tensor(each)], weights)


def test_values_and_gradients_on_each_device(device):
    with device:
        close(with_gradients(layer, *inputs(np.float32)), with_gradients(plain, *inputs(np.float32)))
        with torch.no_grad():
            close(layer(*inputs(np.float32), scale=3), plain(*inputs(np.float32), 3))


@pytest.mark.parametrize("tracked", [False, True])
def test_only_what_is_written_is_copied(tracked):
    seen = []

    def watched(x, w):
        seen[:] = x._address, w._address
        return samples.in_place(x, w)

    x, w = (each.requires_grad_(tracked) for each in inputs())
    operation, before = mc.torch_op(watched), x.clone()
    for _ in range(2):
        close(operation(x, w), plain(x, w))
        assert torch.equal(x, before) and x._version == 0
        assert seen[0] != x.data_ptr() and seen[1] == w.data_ptr()


def test_a_gradient_inside_tells_apart_what_shares_memory():
    @mc.torch_op
    def slopes(x):
        both = mc.grad(lambda a, b: (a * b).sum(), (0, 1))(x[:2], x[1:])
        return *both, mc.grad(lambda y: (y * x).sum())(x), mc.jvp(lambda y: y * x, (x,), (xp.ones_like(x),))[1]

    for x in torch.tensor([1.0, 2.0, 3.0]), torch.tensor(2.0).expand(3):
        close(slopes(x), (x[1:], x[:2], x, x))


def test_a_write_that_the_function_hushes_up_is_still_made():
    def hushed(x):
        try:
            x += 1
        except mc.Error:
            return x * 0
        return x

    assert mc.torch_op(hushed)(torch.zeros(2)).tolist() == [1, 1]


def test_results_share_memory_with_nothing():
    kept, x = mc.zeros(3, np.float32), torch.zeros(3)
    results = mc.torch_op(lambda x: (x, kept, *[x + 0] * 2))(x)
    for number, result in enumerate(results):
        result += number + 1
    assert [each[0].item() for each in (*results, x, kept)] == [1, 2, 3, 4, 0, 0]


def test_writes_between_the_passes_change_no_gradient():
    x, _ = inputs()
    close(torch.autograd.grad(mc.torch_op(xp.exp)(x).mul_(2).sum(), x)[0], 2 * x.exp())
    result = mc.torch_op(xp.sin)(middle := x * 1)
    middle += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_views_of_one_tensor_each_get_their_gradient():
    def both(function):
        x, _ = inputs()
        views = [(x, x[0]), (x[0].expand(4, 3), x[1]), (x.flatten().unfold(0, 3, 1), x[:3, 1]), (x[:0], x[0])]
        return [torch.autograd.grad(function(*each).sum(), x) for each in views]

    close(both(layer), both(plain))


def test_opcheck_and_gradcheck():
    operation = mc.torch_op(samples.in_place)
    assert set(torch.library.opcheck(operation, inputs()).values()) == {"SUCCESS"}
    assert torch.autograd.gradcheck(operation, inputs(), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(operation, inputs(), check_fwd_over_rev=True)


def test_complex_gradients_follow_pytorchs_convention():
    z = torch.tensor([1 + 2j, 0.5 - 1j], dtype=torch.complex128, requires_grad=True)
    operation = mc.torch_op(lambda z: (z * z * xp.conj(z), abs(z)))
    assert torch.autograd.gradcheck(lambda z: operation(z.conj()), z) and torch.autograd.gradcheck(operation, z)


def test_bfloat16():
    x = torch.tensor([1.0, 2, 3], dtype=torch.bfloat16, requires_grad=True)
    close(with_gradients(mc.torch_op(lambda x: x * x), x), with_gradients(torch.square, x))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: torch.compile(f, fullgraph=True, backend="aot_eager")])
def test_containers_and_integers(wrap):
    operation, (x, w) = mc.torch_op(samples.nested), inputs()
    best, (cube, same, total) = wrap(lambda x, w: operation({"x": x, "w": w}, power=3))(x, w)
    close((best, cube, same, total), (x.argmax(1), x**3, w, w.sum()))
    close(torch.autograd.grad(cube.sum() + total, (x, w)), (3 * x**2, torch.ones_like(w)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compile(backend):
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    close(with_gradients(compiled, *inputs(), 0.5), with_gradients(plain, *inputs(), 0.5))


def test_a_dynamic_length_is_traced_once_unless_it_is_computed_with():
    graphs = []

    def run(function, twin):
        compiled = torch.compile(
            lambda x, w: function(x, w),
            fullgraph=True,
            dynamic=True,
            backend=lambda graph, _: graphs.append(0) or graph,
        )
        for rows in (4, 5, 9):
            close(compiled(*inputs(rows=rows)), twin(*inputs(rows=rows)))

    run(layer, plain)
    assert len(graphs) == 1
    run(mc.torch_op(lambda x, w: x[::2]), lambda x, w: x[::2])
    assert len(graphs) == 4


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.w = layer, torch.nn.Parameter(inputs()[1].detach())

    def forward(self, x):
        return self.layer(x, self.w, scale=0.5) + 1


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    program = torch.export.export(Model(), inputs()[:1], dynamic_shapes=[{0: torch.export.Dim("rows")}], strict=strict)
    torch.export.save(program, file := io.BytesIO())
    loaded, x, w = torch.export.load(file).module(), inputs(rows=7)[0], Model().w
    close(with_gradients(loaded, x), with_gradients(lambda x: plain(x, w, 0.5) + 1, x))


def test_an_object_reaches_the_function_from_a_trace():
    operation, (x, _) = mc.torch_op(lambda x, dtype: x.astype(dtype)), inputs()
    close(torch.func.vjp(lambda x: operation(x, np.dtype(np.float32)), x)[0], x.float())


def test_a_model_can_be_copied_and_pickled():
    x, _ = inputs()
    for other in (copy.deepcopy(Model()), pickle.loads(pickle.dumps(Model()))):
        close(other(x), Model()(x))


TRANSFORMS = {
    "vmap": lambda f, x, w: with_gradients(torch.vmap(f, (1, None)), torch.stack([x, 2 * x], 1), w),
    "nested vmap": lambda f, x, w: torch.vmap(torch.vmap(f, (None, 0)), (0, None))(torch.stack([x, x + 1]), x),
    "empty vmap": lambda f, x, w: torch.vmap(f, (None, 0))(x, x[:0]),
    "per sample": lambda f, x, w: torch.vmap(torch.func.grad(lambda w: f(x, w).sum()))(x),
    "hessian": lambda f, x, w: torch.func.hessian(lambda w: f(x, w).sum())(w),
    "reverse over forward": lambda f, x, w: torch.func.jacrev(torch.func.jacfwd(lambda w: f(x, w)))(w),
    "compiled vmap": lambda f, x, w: torch.compile(torch.vmap(f, (None, 0)), fullgraph=True, backend="aot_eager")(x, x),
    "checkpoint": lambda f, *xs: with_gradients(lambda *xs: checkpoint(f, *xs, use_reentrant=False), *xs),
    "inference": lambda f, x, w: torch.inference_mode()(f)(x, w),
    "meta": lambda f, x, w: f(x.to("meta"), w.to("meta")).shape,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    close(TRANSFORMS[name](layer, *inputs()), TRANSFORMS[name](plain, *inputs()))


def test_a_function_that_cant_be_repeated_works_only_where_it_runs_once():
    x, state = inputs()[0], mc.zeros((), np.float64)
    cases = [
        (samples.noisy, "draws from a generator"),
        (samples.reading, "needs values"),
        (lambda x: x * state.__iadd__(1), "neither made nor was passed"),
    ]
    for function, cause in cases:
        result = mc.torch_op(function)(x)
        close(torch.autograd.grad(result.sum(), x, retain_graph=True)[0], result / x)
        with pytest.raises(mc.LaunchError, match=cause):
            torch.autograd.grad(result.sum(), x, create_graph=True)
        with pytest.raises(mc.LaunchError, match=cause):
            torch.func.vjp(mc.torch_op(function), x)


def test_a_parameter_that_is_not_passed_is_refused():
    x, w = inputs()
    with pytest.raises(mc.LaunchError, match="requires a gradient"):
        mc.torch_op(lambda x: samples.layer(x, w))(x)


def test_shapes_that_change_after_the_trace_are_noticed():
    rows = [2]
    operation = mc.torch_op(lambda x: x[: rows[0]])
    compiled = torch.compile(operation, fullgraph=True, backend="aot_eager")
    assert len(compiled(inputs()[0])) == 2
    rows[0] = 3
    with pytest.raises(mc.LaunchError, match="has changed since it was traced"):
        compiled(inputs()[0])


def test_wrong_uses_are_named():
    with pytest.raises(mc.LaunchError, match="For a kernel, write a function"):
        mc.torch_op(samples.bend)
    with pytest.raises(mc.LaunchError, match="at least one argument must be a tensor"):
        layer(*samples.inputs())
    with pytest.raises(mc.LaunchError, match=r"must return mc\.Arrays.*a float"):
        mc.torch_op(lambda x: 1.0)(torch.ones(1))
    with pytest.raises(mc.LaunchError, match="on one device"):
        layer(torch.ones(1, 1), torch.ones(1, device="meta"))


@pytest.mark.parametrize("kind", [np.array, mc.asarray])
def test_another_librarys_array_may_change_before_the_function_runs_again(kind):
    scaled = mc.torch_op(lambda x, weights: x * x * weights)
    x, weights = torch.ones(2, dtype=torch.float64, requires_grad=True), kind(np.array([1.0, 2.0]))
    total = scaled(x, weights).sum()
    weights[...] = 0
    assert torch.autograd.grad(total, x, create_graph=True)[0].tolist() == [2, 4]


def test_an_object_is_kept_only_for_a_trace():
    from manycore.frameworks import torch_dispatch

    scaled, kept = mc.torch_op(lambda x, weights: x * weights), len(torch_dispatch._objects)
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    total = checkpoint(scaled, x, np.array([1.0, 2.0]), use_reentrant=False).sum()
    assert len(torch_dispatch._objects) == kept
    torch_dispatch.decoded.cache_clear()
    assert torch.autograd.grad(total, x)[0].tolist() == [1, 2]


def test_a_backward_pass_that_runs_the_function_again_refuses_what_has_changed():
    table, options = np.array([3.0, 4.0]), types.SimpleNamespace(scale=2.0)
    operation = mc.torch_op(lambda x, options: x * x * table * options.scale)
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    for change, name in [(lambda: vars(options).update(scale=5.0), "SimpleNamespace.scale"), (table.sort, "table")]:
        table[:], options.scale = [4, 3], 2.0
        y, pullback = operation(x, options).sum(), torch.func.vjp(lambda x: operation(x, options), x)[1]
        assert pullback(x)[0].tolist() == [16, 12]
        change()
        assert torch.autograd.grad(y, x, retain_graph=True)[0].tolist() == [16, 12]
        with pytest.raises(mc.LaunchError, match=f"`{name}`, which has changed"):
            torch.autograd.grad(y, x, create_graph=True)
        with pytest.raises(mc.LaunchError, match=f"`{name}`, which has changed"):
            pullback(x)
