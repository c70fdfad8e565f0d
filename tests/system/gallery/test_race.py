import numpy as np

from benchmarks.gallery import race


def test_the_comparison_of_pictures_forgives_noise_and_sees_a_small_change():
    picture = np.full((90, 180, 3), 100, np.uint8)
    noisy, changed = picture + np.random.default_rng(0).integers(-10, 11, picture.shape), picture.copy()
    changed[20:35, 20:35, 1] = 50
    assert race.difference(picture, noisy) < race.TOLERANCES["path_tracer"] < race.difference(picture, changed)


def test_manycore_runs_alone():
    (result,) = race.play("fluid", (), frames=1)
    assert result.picture.shape == (270, 720, 3) and result.picture.std() > 5
