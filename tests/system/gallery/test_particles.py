import numpy as np
import pytest
from PIL import Image

import manycore as mc
from examples.gallery import particles
from examples.gallery.particles import GRAVITY, MASS, TIME_STEP, Tank


def test_the_grid_finds_every_neighbour_and_momentum_is_conserved(backend):
    # Crowded, so that a work-item has several particles, and far from the walls.
    positions = np.random.default_rng(1).uniform(6, 11, (450, 2)).astype(np.float32)
    tank = Tank(positions, 17, 19)
    assert tank.grid.counts.numpy().max() > particles.ITEMS
    tank.step()
    squared = ((positions[:, None] - positions) ** 2).sum(axis=2)
    densities = MASS * 4 / np.pi * (np.maximum(1 - squared, 0) ** 3).sum(axis=1)
    np.testing.assert_allclose(tank.pressures.numpy(), np.maximum(densities - 1, 0) / densities**2, atol=1e-5)

    for _ in range(4):
        tank.step()
    velocities = tank.velocities.numpy()
    assert abs(velocities).mean() > 100 * GRAVITY
    np.testing.assert_allclose(velocities.mean(axis=0, dtype=float), (5 * TIME_STEP * GRAVITY, 0), atol=1e-6)
    counts, members = (array.numpy() for array in tank.grid)
    assert sorted(members[np.arange(particles.CAPACITY) < counts[..., None]]) == list(range(450))


def test_water_settles_at_the_level_of_its_volume(cpu):
    positions = particles.dam(20, 24)
    tank = Tank(positions, 20, 24)
    for _ in range(120):
        picture = tank.frame()
    depth = len(positions) * MASS / (24 - 2 * particles.WALL)
    heights = 20 - particles.WALL - tank.positions.numpy()[:, 0]
    assert heights.mean() == pytest.approx(depth / 2, rel=0.15)
    # The flow is chaotic, and tuning changes its last bits, so a few drops may be in the air.
    assert (picture[:80] == particles.NIGHT).mean() > 0.9 and picture[-32:-16, 16:-16, 2].mean() > 140


def test_an_overfull_cell_is_an_error(cpu):
    with pytest.raises(mc.KernelError, match="out of range"):
        Tank(np.full((particles.CAPACITY + 1, 2), 3.5), 8, 8)


def test_the_program_saves_an_animation(backend, tmp_path):
    particles.main(["--device", backend, "--width", "160", "--frames", "2", "--output", str(tmp_path / "out.gif")])
    with Image.open(tmp_path / "out.gif") as saved:
        assert (saved.size, saved.n_frames) == ((160, 88), 2)
        picture = np.asarray(saved.convert("RGB"))
    assert picture[60, 30, 2] > 140 > picture[60, 130, 2]
