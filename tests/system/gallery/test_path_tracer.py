import numpy as np
import pytest
from PIL import Image

from examples.gallery import path_tracer
from examples.gallery.path_tracer import GLASS, MATTE, METAL, SPHERE, Film, vector


def white_sky(direction):
    return vector(1, 1, 1)


def bright_above(direction):
    return vector(1, 1, 1) * (0.5 + 0.5 * direction[1])


def light_from(material, colour, sky, frames):
    film = Film(np.array([(path_tracer.TARGET, 1.5, colour, material)], SPHERE), sky, 31, 41)
    for _ in range(frames):
        film.frame()
    return film.light.numpy() / film.samples


@pytest.mark.parametrize("material", [MATTE, METAL])
def test_under_a_white_sky_a_sphere_shows_its_own_colour(backend, material):
    light = light_from(material, (0.2, 0.5, 0.8), white_sky, 1)
    np.testing.assert_allclose(light[11:20, 16:25], np.broadcast_to((0.2, 0.5, 0.8), (9, 9, 3)), rtol=1e-5)
    assert (light[:3] == 1).all()


def test_under_a_white_sky_clear_glass_is_invisible(backend):
    light = light_from(GLASS, (1, 1, 1), white_sky, 4)
    assert light.max() == 1 and light.mean() > 0.998  # a few paths stay inside for too many bounces


def test_a_matte_surface_follows_lamberts_law(cpu):
    light = light_from(MATTE, (1, 1, 1), bright_above, 500)
    spheres = np.array([(path_tracer.TARGET, 1.5, (1, 1, 1), MATTE)], SPHERE)
    for y in range(8, 23):
        ray = path_tracer.camera_ray(0, (15 - y) / 31)
        distance, _ = path_tracer.nearest_hit(ray, spheres)
        normal = (ray.at(distance) - path_tracer.TARGET) / 1.5
        assert light[y, 20, 0] == pytest.approx(0.5 + normal[1] / 3, abs=0.015)


def test_the_program_saves_the_picture_in_the_manual(tmp_path, request):
    path_tracer.main(["--device", "cpu", "--width", "160", "--frames", "16", "--output", str(tmp_path / "out.png")])
    files = tmp_path / "out.png", request.config.rootpath / "docs/gallery/path_tracer.jpg"
    saved, known = (np.asarray(Image.open(file).resize((32, 18), Image.Resampling.BOX), float) for file in files)
    assert abs(saved - known).mean() < 2
