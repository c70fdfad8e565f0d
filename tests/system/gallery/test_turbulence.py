import numpy as np
import pytest
from PIL import Image

import manycore as mc
from examples.gallery import turbulence

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("backend", ["cpu", "vulkan"], indirect=True)
def test_without_viscosity_the_flow_changes_but_keeps_its_energy(backend, monkeypatch):
    monkeypatch.setattr(turbulence, "VISCOSITY", 0)
    monkeypatch.setattr(turbulence, "EDDY_SIZE", 16)
    flow = turbulence.Flow(16, 64)
    before = flow.velocity(flow.spectrum).numpy()
    flow.graph.replay(times=20)
    after = flow.velocity(flow.spectrum).numpy()
    assert abs((after**2).sum() / (before**2).sum() - 1) < 1e-3
    assert abs(after - before).max() > 0.1 * turbulence.TOP_SPEED


def test_a_shear_wave_fades_at_the_rate_of_the_viscosity_and_carries_the_specks(cpu):
    flow, k, steps = turbulence.Flow(32, 64), 2 * np.pi / 32, 200
    y = np.arange(32)[:, None] + np.zeros(64)
    flow.spectrum[...] = np.fft.rfft2(-0.1 * k * np.cos(k * y))  # a speed of 0.1 * sin(k * y) along x
    flow.specks[...] = mc.asarray([8, 1])
    flow.graph.replay(times=steps)
    rate = turbulence.VISCOSITY * k**2
    fading = np.exp(-rate * steps)
    np.testing.assert_allclose(flow.velocity(flow.spectrum).numpy(), [0 * y, 0.1 * fading * np.sin(k * y)], atol=1e-5)
    np.testing.assert_allclose(flow.specks.numpy()[0], [8, 1 + 0.1 * (1 - fading) / rate], atol=1e-3)


def test_the_program_saves_an_animation(tmp_path):
    turbulence.main(["--device", "cpu", "--width", "64", "--frames", "3", "--output", str(tmp_path / "out.webp")])
    with Image.open(tmp_path / "out.webp") as saved:
        assert (saved.size, saved.n_frames) == ((64, 32), 3)
