import numpy as np
import pytest
from PIL import Image

import manycore as mc
from manycore.cli import demo


@pytest.fixture(autouse=True)
def small_picture(monkeypatch):
    monkeypatch.setattr(demo, "WIDTH", 203)
    monkeypatch.setattr(demo, "HEIGHT", 115)
    monkeypatch.setattr(demo, "BATCH", 10_000)


def test_demo_saves_a_black_hole(tmp_path, capsys):
    path = tmp_path / "trou noir é.png"
    demo.run(path)
    picture = np.asarray(Image.open(path))
    assert picture.shape == (115, 203, 3)
    assert picture[48:54, 97:105].max() < 16, "the hole is dark"
    assert picture[27:31, 97:105, 0].min() > 200, "the far side of the disc shows above it"
    assert "times NumPy's speed" in capsys.readouterr().out


def test_demo_claims_no_speed_when_numpy_disagrees(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "render_with_numpy", lambda image: image.fill(128))
    with pytest.raises(mc.Error, match="of the pixels agree with NumPy's"):
        demo.run(tmp_path / "demo.png")
    assert "times NumPy's speed" not in capsys.readouterr().out


def test_demo_names_a_path_that_it_cannot_write(tmp_path):
    with pytest.raises(mc.Error, match=r"cannot save the picture as .*absent.*No such file"):
        demo.run(tmp_path / "absent" / "demo.png")
