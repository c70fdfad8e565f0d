import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch")

from examples.gallery import torch_splats  # noqa: E402

SIZE = (13, 21)


def ellipses(dtype, count=6):
    """Some cross the picture's border."""
    generator = torch.Generator().manual_seed(0)
    centres = (1.2 * torch.rand(count, 2, generator=generator) - 0.1) * torch.tensor(SIZE)
    shapes = 0.2 * torch.eye(2) + 0.06 * torch.randn(count, 2, 2, generator=generator)
    shapes[0] = torch.tensor([[0.125, 0.25], [0.25, 0.5]])  # singular
    colours = torch.randn(count, 3, generator=generator)
    return [tensor.to(dtype).requires_grad_() for tensor in (centres, shapes, colours)]


def unfused(centres, shapes, colours, height, width):
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).reshape(height, width, 1, 2)
    places = torch.einsum("nab,yxnb->yxna", shapes, pixels - centres)
    return (1 - (places**2).sum(dim=-1)).relu() ** 3 @ colours


def test_values_and_gradients_are_those_of_plain_pytorch(backend):
    inputs, weights = ellipses(torch.float32), torch.linspace(-1, 2, 3 * 13 * 21).reshape(*SIZE, 3)
    ours, theirs = torch_splats.splat(*inputs, *SIZE), unfused(*inputs, *SIZE)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(picture, inputs, weights) for picture in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


def test_the_gradient_agrees_with_finite_differences(cpu):
    inputs = (*ellipses(torch.float64), *SIZE)
    rounding = 1e-10  # threads add their terms in any order
    assert torch.autograd.gradcheck(torch_splats.splat, inputs, fast_mode=True, nondet_tol=rounding)


def test_the_operation_is_registered_rightly(cpu):
    assert set(torch.library.opcheck(torch_splats.splat, (*ellipses(torch.float32), *SIZE)).values()) == {"SUCCESS"}


def test_the_program_learns_the_picture(tmp_path):
    options = ["--device", "cpu", "--size", "48", "--ellipses", "100", "--steps", "80"]
    torch_splats.main([*options, "--output", str(tmp_path / "out.png")])
    with Image.open(tmp_path / "out.png") as saved, Image.open(torch_splats.SAMPLE) as sample:
        target, first = np.asarray(sample.resize(saved.size), float), np.asarray(saved, float)
        saved.seek(saved.n_frames - 1)
        assert abs(np.asarray(saved) - target).mean() < 0.2 * abs(first - target).mean()
