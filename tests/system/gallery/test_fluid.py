import numpy as np
from PIL import Image

import manycore as mc
from examples.gallery import fluid


def test_mass_is_conserved_and_the_cylinder_casts_a_wake(backend):
    tunnel = fluid.Tunnel(45, 123)
    mass = tunnel.cells.numpy().sum(dtype=float)
    for _ in range(100):
        tunnel.step()
    cells = tunnel.cells.numpy()
    assert abs(cells.sum(dtype=float) / mass - 1) < 2e-5
    behind, beside = (fluid.velocity_of(cells[:, y, x])[1] for y, x in ((22, 23), (15, 18)))
    assert behind < 0.2 * fluid.WIND < fluid.WIND < beside


def test_a_rigid_rotation_has_one_colour(backend):
    y, x = np.mgrid[-5:5, -20:20]
    velocities = 0.001 * np.stack([x, -y], axis=-1)
    cells = np.apply_along_axis(lambda velocity: fluid.equilibrium(1, velocity), 2, velocities)
    picture = np.empty((10, 40, 3), np.uint8)
    fluid.paint(cells.transpose(2, 0, 1).astype(np.float32, "C"), np.zeros(y.shape, bool), picture, grid=y.shape)
    assert abs(picture[1:-1, 1:-1] - 255 * (0.004 * np.array(fluid.WARM) + fluid.NIGHT)).max() < 1


def test_a_shear_wave_fades_at_the_rate_of_the_viscosity(cpu, monkeypatch):
    monkeypatch.setattr(fluid, "FAN_WIDTH", 0)
    wave, steps = np.sin(np.arange(64) * 2 * np.pi / 64), 2000
    tunnel = fluid.Tunnel(64, 20)
    tunnel.solid.fill(False)
    rows = np.stack([fluid.equilibrium(1, np.array((0, 0.05 * height))) for height in wave], axis=1)
    tunnel.cells = mc.asarray(np.repeat(rows[:, :, None], 20, axis=2), np.float32)
    for _ in range(steps):
        tunnel.step()
    speeds = [fluid.velocity_of(cell)[1] for cell in tunnel.cells.numpy()[:, :, 7].T]
    fading = np.exp(-fluid.VISCOSITY * (2 * np.pi / 64) ** 2 * steps)
    np.testing.assert_allclose(speeds, 0.05 * fading * wave, atol=1e-4)


def test_the_program_saves_an_animation(tmp_path, capsys):
    fluid.main(["--device", "cpu", "--width", "80", "--frames", "3", "--output", str(tmp_path / "out.webp")])
    with Image.open(tmp_path / "out.webp") as saved:
        assert (saved.size, saved.n_frames) == ((80, 30), 3)
    assert "3/3" in capsys.readouterr().err
