import re
import runpy
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent


def test_the_example_runs(tmp_path):
    script = tmp_path / "example.py"
    script.write_text(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
    names = runpy.run_path(str(script))
    np.testing.assert_array_equal(names["y"], 4 * names["x"] + 1)


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / link for page in pages for link in re.findall(r"\]\(([\w/.-]+\.(?:md|png))", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
