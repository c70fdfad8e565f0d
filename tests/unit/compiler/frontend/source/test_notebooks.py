"""Kernels in IPython. A stand-in does to a cell what IPython does, and the real one runs too if it is installed."""

import linecache
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc

CELL = "@mc.kernel\ndef fill(out):\n    out[0] = (lambda: {})()\n"


@pytest.fixture
def timed(monkeypatch):
    """Runs a `%%time` cell."""
    shell = SimpleNamespace(transform_cell=lambda text: text)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))

    def run(body):
        call, name = f"get_ipython().run_cell_magic('time', '', {body!r})\n", f"<cell {hash(body)}>"
        monkeypatch.setitem(linecache.cache, name, (len(call), None, [call], name))
        exec(compile(body, "<timed exec>", "exec"), names := {"mc": mc})
        return names["fill"]

    return run


def test_each_timed_cell_has_its_own_source(timed):
    for value, kernel in enumerate([timed(CELL.format(0)), timed(CELL.format(1))]):
        kernel(out := np.full(1, 9), grid=1)
        assert out[0] == value


def test_an_error_is_shown_without_our_frames(timed):
    with pytest.raises(mc.CompileError) as caught:
        timed(CELL.format("out[0.5]"))(np.zeros(1), grid=1)
    shown = caught.value._render_traceback_()
    assert {line.split('"')[1] for line in shown if "File" in line} == {__file__, "<timed exec>"}
    assert "    out[0] = (lambda: out[0.5])()" in shown


@pytest.mark.extended
def test_in_ipython_itself(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "import numpy as np, manycore as mc",
        "%time three = lambda: 3",
        f"%%time\n\n{CELL.format('three()')}fill(out := np.zeros(1), grid=1)\nprint(out)",
        "%%time\n" + CELL.format("out[0.5]") + "fill(out, grid=1)",
    ]
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})\n"
        f"for cell in {cells!r}: shell.run_cell(cell)"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "[3.]" in shown
    assert "needs an integer" in shown
    assert "kernels.py" not in shown
    assert "interactiveshell.py" not in shown
