import numpy as np
from PIL import Image

from examples.gallery import cartoon


def two_halves(noise):
    picture = np.empty((37, 90, 3))
    picture[:, :45], picture[:, 45:] = (200, 60, 40), (40, 130, 220)
    return (picture + np.random.default_rng(0).normal(0, noise, picture.shape)).round().astype(np.uint8)


def test_smoothing_is_a_bilateral_filter(backend):
    picture, radius = two_halves(8), cartoon.RADIUS
    out = np.empty_like(picture)
    cartoon.smooth(picture, out, grid=picture.shape[:2])
    padded = np.pad(picture.astype(float), ((radius, radius), (radius, radius), (0, 0)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * radius + 1,) * 2, axis=(0, 1))
    distances = (np.mgrid[-radius : radius + 1, -radius : radius + 1] ** 2).sum(axis=0)
    gaps = ((windows - picture[..., None, None]) ** 2).sum(axis=2, keepdims=True)
    weights = np.exp(-distances / radius**2 - gaps / (2 * cartoon.LIKENESS**2))
    assert abs(out - (weights * windows).sum(axis=(3, 4)) / weights.sum(axis=(3, 4))).max() < 0.501


def test_noise_goes_and_only_the_edge_is_inked(backend):
    result = cartoon.cartoon(two_halves(5))
    assert result[:, :43].std(axis=(0, 1)).max() < 1.5 and result[:, 47:].std(axis=(0, 1)).max() < 1.5
    assert np.flatnonzero(result.max(axis=(0, 2)) < 40).tolist() == [44, 45]
    assert result[0, 0].argmax() == 0 and result[-1, -1].argmax() == 2


def test_the_program_takes_a_picture_of_any_mode(tmp_path):
    Image.new("LA", (30, 20), (128, 255)).save(tmp_path / "gré.png")
    cartoon.main([str(tmp_path / "gré.png"), "--device", "cpu", "--output", str(tmp_path / "out.png")])
    with Image.open(tmp_path / "out.png") as saved:
        assert saved.getcolors() == [(600, (128, 128, 128))]
