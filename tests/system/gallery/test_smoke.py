import numpy as np
from PIL import Image

import manycore as mc
from examples.gallery import smoke


def test_the_gradient_agrees_with_differences(backend):
    random = np.random.default_rng(0)
    start, target = smoke.stripes(16, 0.5), random.random((16, 16), np.float32)
    wind = random.uniform(0.3, 0.6, (2, 16, 16)).astype(np.float32)  # clear of the interpolation's kinks
    slope = mc.grad(smoke.error)(wind, start, target, 2)
    nudge = 0.01 * np.sign(slope)
    more, less = (float(smoke.error(*map(mc.asarray, (wind + by, start, target)), 2)) for by in (nudge, -nudge))
    np.testing.assert_allclose(more - less, 2 * (slope * nudge).sum(), rtol=0.01)


def test_the_smoke_takes_the_shape_of_the_words(tmp_path):
    smoke.main(["L", "--device", "cpu", "--size", "32", "--iterations", "20", "--output", str(tmp_path / "out.png")])
    target = np.asarray(smoke.picture(mc.asarray(smoke.lettering("L", 32), device="cpu")), float)
    with Image.open(tmp_path / "out.png") as saved:
        first = np.asarray(saved.convert("RGB"))
        saved.seek(saved.n_frames - 1)
        assert ((np.asarray(saved.convert("RGB")) - target) ** 2).mean() < 0.6 * ((first - target) ** 2).mean()
