import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_requirement_would_fetch_manycore_from_an_index():
    for path in [ROOT / "pyproject.toml", *ROOT.glob("examples/*/pyproject.toml")]:
        project = tomllib.loads(path.read_text())["project"]
        groups = [project.get("dependencies", []), *project.get("optional-dependencies", {}).values()]
        assert [name for group in groups for name in group if re.match(r"manycore\b", name)] == [], path
